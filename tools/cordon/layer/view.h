// One tree of a layer as the guest would find it, read without a sentry. It trusts nothing in the
// layer, and sees no more of the host than the sandbox's gofer did.
#pragma once

#include <map>

#include "gofer/server/tree.h"
#include "sentry/fs/overlay/format.h"
#include "tools/cordon/layer/files.h"
#include "tools/cordon/layer/layer.h"

namespace cordon::layer {

namespace overlay = sentry::overlay;

struct File {
  uint32_t mode = 0;
  uint64_t size = 0;
  gofer::Time modified;
  std::string link_target;
  // Where the layer has its contents, if it does.
  std::optional<std::string> upper;
  // Where the host has them otherwise, or has the directory that this one is merged with.
  std::optional<std::string> lower;
  std::string key;  // If it is a stub. Its hard links have the same.

  [[nodiscard]] uint32_t type() const { return mode & S_IFMT; }
};

// What the host has at a path.
struct HostEntry {
  std::optional<Status> status;
  bool is_hidden = false;  // There is something, and it has no `status`.
};

class View {
 public:
  // Nothing stands for a whiteout.
  using Entries = std::map<std::string, Result<std::optional<File>>>;

  // Nothing if no sandbox has used that tree.
  static Outcome<std::optional<View>> open(const Layer& layer, size_t index);

  [[nodiscard]] const StoredTree& description() const { return description_; }
  [[nodiscard]] int upper_fd() const { return upper_.get(); }
  // Null if the tree started out empty.
  [[nodiscard]] const gofer::Tree* host() const { return host_ ? &*host_ : nullptr; }

  [[nodiscard]] Result<File> root() const;
  [[nodiscard]] Result<std::optional<File>> find(gofer::Names path) const;
  // Only what the layer says of a directory.
  [[nodiscard]] Result<Entries> own_entries(const File& directory) const;
  // With those of the directory that it is merged with.
  [[nodiscard]] Result<Entries> entries(const File& directory) const;
  [[nodiscard]] Result<UniqueFd> open_contents(const File& file) const;

  [[nodiscard]] Result<HostEntry> on_host(const std::string& path) const;
  // Empty if there is no such directory.
  [[nodiscard]] Result<std::map<std::string, HostEntry>> host_entries(
      const std::string& path) const;
  [[nodiscard]] Result<UniqueFd> open_on_host(const std::string& path) const;

 private:
  View(StoredTree description, UniqueFd upper)
      : description_(std::move(description)), upper_(std::move(upper)) {}

  [[nodiscard]] Result<std::optional<File>> own_entry(const File& directory,
                                                      const std::string& name) const;
  [[nodiscard]] Result<void> read_stub(File& file) const;
  [[nodiscard]] Result<void> read_directory_record(File& directory) const;

  StoredTree description_;
  UniqueFd upper_;
  std::optional<gofer::Tree> host_;
};

// These are relative to a tree's directory in the layer.
std::string upper_path(const std::string& directory, const std::string& name);
std::string record_path(const std::string& directory);
std::string stub_file_path(const std::string& name);

Result<overlay::Record> read_record(int upper, const std::string& path);

}  // namespace cordon::layer
