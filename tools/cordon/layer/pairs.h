// Walks a tree of a layer beside the host's.
#pragma once

#include "tools/cordon/layer/view.h"

namespace cordon::layer {

// The two sides of a path that the layer has a say in. They may well be alike. What the layer has
// counts only if it is a directory, a regular file or a symbolic link.
struct Pair {
  std::string path;
  std::optional<Status> before;
  std::optional<File> after;
  bool is_hidden = false;  // The host has something there, and it is not `before`.
  Errno error;             // If not 0, this or what is below it cannot be read.

  [[nodiscard]] bool was_directory() const { return before && before->type() == S_IFDIR; }
  [[nodiscard]] bool is_directory() const { return after && after->type() == S_IFDIR; }
  [[nodiscard]] bool stays_directory() const { return was_directory() && is_directory(); }
  [[nodiscard]] bool is_removal() const { return !after && error == 0; }
};

enum class Next : uint8_t { kEnter, kPassOver, kStop };

// Visits a directory before what is in it, and again if that turns out to be unreadable. The root
// is visited only if it is a regular file. The answer to a failure is only heeded if it is kStop.
Result<void> walk_pairs(const View& view, FunctionRef<Next(const Pair&)> visit);

// In type, mode, contents or target. For a directory, only the type counts.
Result<bool> differs(const View& view, const Pair& pair);

}  // namespace cordon::layer
