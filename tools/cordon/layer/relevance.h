// Which changes a reviewer can take as a whole, and which deserve a second look.
#pragma once

#include <set>

#include "tools/cordon/layer/changes.h"

namespace cordon::layer {

// Finds git's own directories, and those that it ignores.
//
// A guest could hide its edits from review by ignoring them. So for a directory that the host has,
// only the host's ignore files count. Where git's rules are subtle, a directory is not ignored.
class BulkFinder {
 public:
  explicit BulkFinder(const View& view) : view_(view) {}

  // The outermost such directory that holds the change, or is it, and that lies below `top`.
  std::optional<std::string> bulk_of(const Change& change, const std::string& top);

 private:
  bool is_bulk(const std::string& directory);
  // Whether the host's git tracks it, or has a rule that may bring it back.
  bool is_excepted(const std::string& path);
  const std::vector<gofer::Rule>& rules_of(const std::string& directory, bool of_guest);
  [[nodiscard]] std::string text_of(const std::string& path, bool of_guest) const;

  const View& view_;
  std::optional<std::set<std::string>> tracked_;
  std::map<std::string, bool> verdicts_;
  std::map<std::pair<std::string, bool>, std::vector<gofer::Rule>> rules_;
};

// Whether a shell, an editor or a hook manager may run what is in this file without being asked to.
bool runs_by_itself(const std::string& path);

}  // namespace cordon::layer
