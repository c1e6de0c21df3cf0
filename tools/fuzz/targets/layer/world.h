// The host's side of a layer: a workspace, its rules, and what lies outside it.
#pragma once

#include "tools/cordon/layer/manifest.h"

namespace cordon::fuzz {

// In the scratch directory.
inline constexpr const char* kWorkspace = "workspace";
inline constexpr const char* kOutside = "outside";
inline constexpr const char* kLayer = "layer";
inline constexpr const char* kGitObject = ".git/objects/ab/cd";

void plant_host(int scratch);
// The workspace, a home that starts out empty, a single file and a linked work tree's git
// directory. `top` is the path of the scratch directory.
std::vector<layer::StoredTree> stored_trees(const std::string& top);

// What the workspace's rules say, put another way.
bool is_hidden_path(const std::string& path, mode_t mode);
bool is_protected_path(const std::string& path);
bool is_git_control_path(const std::string& path);

// Every file that a sandbox may not read holds a secret, which no input can spell.
bool tells_secret(std::string_view text);
std::string without_secret(std::string text);

// Git's index, of version 2, 3 or 4.
std::string make_index(uint32_t version, bool has_long_ids, const std::vector<std::string>& paths);

}  // namespace cordon::fuzz
