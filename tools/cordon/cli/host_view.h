// What planning a sandbox may know of the host. Plans depend on nothing else, so that tests can
// describe any host.
#pragma once

#include <sys/stat.h>

#include <map>
#include <string>
#include <vector>

#include "platform/base/result.h"

namespace cordon::cli {

using Environment = std::map<std::string, std::string, std::less<>>;

struct Caller {
  uint32_t uid = 0;
  uint32_t gid = 0;
  std::vector<uint32_t> groups;
  std::string directory;  // Without symlinks. Empty if it has been deleted.
  Environment environment;

  static Caller current();
  // Empty if it is not set.
  [[nodiscard]] std::string variable(std::string_view name) const;
};

struct FileFacts {
  mode_t mode = 0;
  uint32_t owner = 0;

  [[nodiscard]] bool is_directory() const { return S_ISDIR(mode); }
  [[nodiscard]] bool is_regular() const { return S_ISREG(mode); }
  [[nodiscard]] bool is_symlink() const { return S_ISLNK(mode); }
};

struct Symlink {
  std::string path;
  std::string target;
};

// Where a path leads, and how.
struct Resolved {
  std::string path;  // Without symlinks.
  FileFacts facts;
  std::vector<Symlink> followed;
};

class HostView {
 public:
  static constexpr size_t kMaxTextSize = 16 << 20;

  explicit HostView(Caller caller) : caller_(std::move(caller)) {}
  virtual ~HostView() = default;

  [[nodiscard]] const Caller& caller() const { return caller_; }

  // Does not follow a symlink at the end.
  [[nodiscard]] virtual Result<FileFacts> examine(const std::string& path) const = 0;
  [[nodiscard]] virtual Result<std::string> read_link(const std::string& path) const = 0;
  // The names in a directory, without "." and "..".
  [[nodiscard]] virtual Result<std::vector<std::string>> list(const std::string& path) const = 0;
  // Up to `limit` bytes from the start. Waits for the writer of a pipe.
  [[nodiscard]] virtual Result<std::string> read(const std::string& path, size_t limit) const = 0;

  // Follows symlinks as a process would whose root directory is `root`. The paths in the result
  // are the host's. A relative `path` starts at the caller's directory.
  [[nodiscard]] Result<Resolved> resolve(std::string_view path, std::string_view root = "/") const;
  // A regular file's text. Whatever else is at `path`, or nothing, reads as empty, so this is safe
  // on a tree that somebody else made.
  [[nodiscard]] std::string text_of(std::string_view path, std::string_view root = "/") const;

 private:
  Caller caller_;
};

class RealHost final : public HostView {
 public:
  RealHost() : HostView(Caller::current()) {}

  [[nodiscard]] Result<FileFacts> examine(const std::string& path) const override;
  [[nodiscard]] Result<std::string> read_link(const std::string& path) const override;
  [[nodiscard]] Result<std::vector<std::string>> list(const std::string& path) const override;
  [[nodiscard]] Result<std::string> read(const std::string& path, size_t limit) const override;

 private:
  // Most paths in a plan start with the same few directories.
  mutable std::map<std::string, Result<FileFacts>> examined_;
};

// Where a sandbox's large private files go, without a name: the first of $TMPDIR, /var/tmp and /tmp
// that is writable and on a disk. Empty if none is.
std::string scratch_directory();

}  // namespace cordon::cli
