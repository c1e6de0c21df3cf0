#include "gofer/server/git_files.h"

#include <algorithm>

#include "platform/base/ascii.h"

namespace cordon::gofer {
namespace {

bool is(const std::string& name, std::string_view lower) {
  return name.size() == lower.size() && lower_case(name) == lower;
}

// `path` starts in a git directory.
bool is_control_path(Names path) {
  if (is(path[0], "hooks")) return true;
  if (path.size() == 1) {
    return is(path[0], "config") || is(path[0], "config.worktree") || is(path[0], "commondir") ||
           is(path[0], "gitdir");
  }
  return path.size() == 3 && is(path[0], "objects") && is(path[1], "info") &&
         (is(path[2], "alternates") || is(path[2], "http-alternates"));
}

// Where the git directories along a path are.
struct Survey {
  Survey(Names path, HasHead has_head) {
    for (size_t depth = 0; depth < path.size(); ++depth) {
      const bool is_named = depth != 0 && is(path[depth - 1], ".git");
      if (!is_named && (is_among_references || !has_head(path.first(depth)))) continue;
      depths.push_back(depth);
      is_among_references = is(path[depth], "refs") || is(path[depth], "logs");
    }
  }

  std::vector<size_t> depths;
  // There HEAD and config are the names of branches.
  bool is_among_references = false;
};

}  // namespace

bool controls_git(Names path, uint32_t type, HasHead has_head) {
  if (path.empty()) return false;
  if (is(path.back(), ".git") && type != S_IFDIR) return true;
  const bool is_head = path.back() == "HEAD";
  bool is_suspect = is_head || type == S_IFLNK;
  for (size_t depth = 0; depth < path.size(); ++depth) {
    is_suspect = is_suspect || is_control_path(path.subspan(depth));
  }
  if (!is_suspect) return false;

  const Survey survey(path, has_head);
  if (is_head && !survey.is_among_references &&
      std::ranges::count(survey.depths, path.size() - 1) == 0) {
    return true;
  }
  // A link could put any of them somewhere that is not protected.
  return std::ranges::any_of(survey.depths, [&](size_t depth) {
    return type == S_IFLNK || is_control_path(path.subspan(depth));
  });
}

bool belongs_to_git(Names path, HasHead has_head) {
  return (!path.empty() && is(path.back(), ".git")) || !Survey(path, has_head).depths.empty();
}

}  // namespace cordon::gofer
