// What a layer's changes mean to git.
#pragma once

#include <set>

#include "tools/cordon/layer/view.h"

namespace cordon::layer {

inline constexpr const char* kIndexPath = ".git/index";

// The .git that `path` lies below.
std::optional<std::string> git_directory_of(const View& view, const std::string& path);
bool is_index(const View& view, const std::string& path);
// Whether it is, or is among, the objects of a git directory that the sandbox has left in place.
bool is_git_object(const View& view, const std::string& path);

// What the host's index of the workspace lists.
std::set<std::string> tracked_paths(const View& view);
// Whether `index`, in place of that, would record a hidden file as deleted.
bool forgets_hidden_file(const View& view, const File& index);

// Of the contents of the file at `path`; of an index, only of what is staged. 0 if it cannot be
// read or is large. It is no defence against a forger.
uint64_t digest_of(const View& view, const std::string& path, const Result<UniqueFd>& file);

}  // namespace cordon::layer
