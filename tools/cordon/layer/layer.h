// A directory that holds what sandboxes have changed. Format 1:
//
//   .cordon-layer      "cordon layer 1\n" and a Manifest, as platform/base/wire.h encodes it.
//   .gitignore         So that a layer in a workspace is not committed.
//   .cordon-trees/N/   The changes to the manifest's tree N: see sentry/fs/overlay/format.h.
//
// A sandbox gets the trees and nothing else, so what is in there is hostile.
#pragma once

#include "platform/base/unique_fd.h"
#include "tools/cordon/layer/manifest.h"

namespace cordon::layer {

// No sandbox may see or make a file of these names, so none reaches into another's layer.
inline constexpr const char* kManifestName = ".cordon-layer";
inline constexpr const char* kTreesName = ".cordon-trees";

// Holds a lock on the directory.
class Layer {
 public:
  enum class Access : uint8_t { kPeek, kRead, kWrite };  // The first takes no lock.

  [[nodiscard]] static bool exists(const std::string& path);
  static Outcome<Layer> open(const std::string& path, Access access);
  // Makes one if `path` is missing or empty. A layer belongs to one workspace for good.
  static Outcome<Layer> open_or_create(const std::string& path, const std::string& workspace);

  [[nodiscard]] const std::string& path() const { return path_; }
  // What the sandbox's gofer is to export.
  [[nodiscard]] std::string trees_path() const;
  [[nodiscard]] const Manifest& manifest() const { return manifest_; }
  Manifest& manifest() { return manifest_; }
  // Another tree may have been mounted at the same path.
  [[nodiscard]] bool is_workspace(const StoredTree& tree) const;
  // The index of the tree that holds the workspace's changes.
  [[nodiscard]] std::optional<size_t> workspace_tree() const;
  // And of the one that is its git directory, if that lies outside it.
  [[nodiscard]] std::optional<size_t> git_tree() const;
  [[nodiscard]] Result<UniqueFd> provide_tree(size_t index) const;
  // ENOENT if no sandbox has used it.
  [[nodiscard]] Result<UniqueFd> open_tree(size_t index) const;

  // Replaces the manifest on disk, in one step.
  Outcome<void> save() const;
  // If this is interrupted, what is left is a layer with no changes.
  Outcome<void> destroy() &&;

 private:
  Layer(std::string path, UniqueFd directory)
      : path_(std::move(path)), directory_(std::move(directory)) {}

  static Outcome<Layer> lock(const std::string& path, Access access);
  Outcome<void> load();
  Outcome<void> initialize(const std::string& workspace);
  [[nodiscard]] Result<void> replace_file(const std::string& name, std::string_view text) const;

  std::string path_;
  UniqueFd directory_;
  Manifest manifest_;
};

}  // namespace cordon::layer
