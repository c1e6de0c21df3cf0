// What a layer would change on the host, and what speaks against each change.
#pragma once

#include "tools/cordon/layer/pairs.h"

namespace cordon::layer {

// Apply writes each file under this name, beside its place, and then renames it.
inline constexpr const char* kDraftName = ".cordon-apply";

struct Change : Pair {
  bool is_conflict = false;
  bool controls_git = false;
  bool is_protected = false;
  bool has_hidden_name = false;  // The next sandbox would not see it.
  bool untracks_hidden = false;  // It is git's index, and has lost a file that was hidden.
  bool is_reserved = false;      // The name is for Cordon's own use.
};

struct Scope {
  // Only these, what is below them and the directories on the way. If empty, everything.
  std::vector<std::string> paths;
  size_t limit = SIZE_MAX;  // The list ends early once it is this long.

  [[nodiscard]] bool includes(const std::string& path) const;
  [[nodiscard]] bool leads_through(const std::string& path) const;
};

// A directory comes before what is in it, and a removed one is followed by all of that. Only the
// workspace's changes can be conflicts.
Outcome<std::vector<Change>> list_changes(const Layer& layer, const View& view,
                                          const Scope& scope = {});

// 0 if there is no such tree.
Outcome<size_t> count_changes(const Layer& layer, std::optional<size_t> tree, size_t limit);

}  // namespace cordon::layer
