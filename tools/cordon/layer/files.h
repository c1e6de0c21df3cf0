// Host calls on trees that a hostile program has made. None follows a symbolic link.
#pragma once

#include <string>
#include <vector>

#include "gofer/server/host_file.h"

namespace cordon::layer {

using gofer::checked;
using gofer::open_beneath;
using gofer::Status;
using gofer::status_at;

// No recursive walk goes deeper, so that none needs much stack or many descriptors.
inline constexpr size_t kMaxDepth = 256;

// Relative paths. The top of a tree is the empty one.
std::string child_path(std::string_view directory, std::string_view name);
std::string directory_of(std::string_view path);
std::string name_of(std::string_view path);
std::vector<std::string> names_of(std::string_view path);
bool is_at_or_below(std::string_view path, std::string_view directory);

// `path` is absolute. The descriptor is only good for finding things.
Result<UniqueFd> locate(const std::string& path);
Result<UniqueFd> open_directory(int top, const std::string& path);
// For reading. ESTALE if it is not a regular file.
Result<UniqueFd> open_regular(int top, const std::string& path);
// Replaces whatever file has that name. Only its owner may use it.
Result<UniqueFd> create_file(int directory, const std::string& name);
// Makes it, for its owner alone, if it is missing.
Result<UniqueFd> provide_directory(int parent, const std::string& name);

// In order.
Result<std::vector<std::string>> names_in(int directory);
// EFBIG if it has more than `limit` bytes.
Result<std::string> read_all(int file, uint64_t limit);
Result<void> write_all(int file, Bytes bytes);
// Holes stay holes.
Result<void> copy_contents(int from, int to);
// A hole that both have is not read, so its size costs no time.
Result<bool> have_same_contents(int one, int other);
Result<void> set_modified(int file, gofer::Time time);

// Of any type and depth; it may be missing. `on_link` sees each symbolic link before it goes.
Result<void> remove_tree(
    int directory, const std::string& name,
    FunctionRef<void(const Status&)> on_link = [](const Status&) {});
// Of any depth. ESTALE if a directory is moved meanwhile.
Result<uint64_t> space_of(int directory);

}  // namespace cordon::layer
