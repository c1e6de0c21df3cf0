// The gofer's wrappers around host calls. None of them knows of exports.
#pragma once

#include <dirent.h>

#include "gofer/protocol/messages.h"
#include "platform/base/function_ref.h"
#include "platform/base/unique_fd.h"

namespace cordon::gofer {

// A host file of any type, held by an O_PATH descriptor, which neither blocks nor touches it.
struct HostFile {
  std::shared_ptr<const UniqueFd> descriptor;
  Status status;  // With owners as this process sees them.

  static Result<HostFile> of(std::shared_ptr<const UniqueFd> descriptor);
  static Result<HostFile> of(UniqueFd descriptor);
  [[nodiscard]] int fd() const { return descriptor->get(); }
};

// For a host call that returns -1 on failure.
inline Result<void> checked(int64_t result) {
  if (result < 0) return Errno::last();
  return {};
}

// `path` must stay beneath `directory`, and follows no symbolic link. With O_PATH, a link at its
// end is opened itself.
Result<UniqueFd> open_beneath(int directory, const std::string& path, int flags, uint32_t mode = 0);
// The same with O_PATH, but follows the links that stay beneath `directory`.
Result<UniqueFd> locate_through_links(int directory, const std::string& path);

// Of `name` in `directory`, without following it; of `directory` itself if `name` is empty.
Result<Status> status_at(int directory, const std::string& name = {});

// Whether `fd` is on a file system such as /proc, whose files are controls of the host's kernel and
// windows into its processes.
Result<bool> is_kernel_interface(int fd);

// Visits a directory's entries from `position` on, until `visit` returns false. Returns the
// position after that entry, or nothing at the end.
Result<std::optional<int64_t>> read_directory(int fd, int64_t position,
                                              FunctionRef<bool(const dirent64&)> visit);

// Does to the file behind an O_PATH descriptor what such a descriptor does not allow, by way of
// /proc/self/fd. Unlike a second walk, this cannot arrive at another file.
class Reopener {
 public:
  explicit Reopener(UniqueFd own_descriptors) : directory_(std::move(own_descriptors)) {}

  [[nodiscard]] Result<UniqueFd> open(int fd, int flags) const;
  Result<void> set_permissions(int fd, uint32_t permissions) const;
  Result<void> link(int fd, int directory, const std::string& name) const;

 private:
  UniqueFd directory_;
};

}  // namespace cordon::gofer
