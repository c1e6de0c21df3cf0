// Small operations on text and on path names. None of them looks at a file.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "platform/base/ascii.h"

namespace cordon {

// The lines of a text file, whichever system ended them, without a leading byte-order mark.
std::vector<std::string_view> lines(std::string_view text);
// Decimal digits and nothing else.
std::optional<uint32_t> parse_number(std::string_view text);
// As one word of a shell's command line.
std::string shell_quoted(std::string_view word);

// `path` if it is absolute, else `path` under `directory`.
std::string join_path(std::string_view directory, std::string_view path);
// An absolute path without ".", ".." or spare slashes. The functions below expect such paths.
std::string normal_path(std::string_view path);
// The parent of / is /.
std::string parent_path(std::string_view path);
// Whether `path` is `directory` or lies beneath it.
bool is_within(std::string_view path, std::string_view directory);
// The rest of a `path` that is within `directory`; empty if they are the same.
std::string relative_path(std::string_view path, std::string_view directory);
// Whether `path` is in /proc, /sys or /dev, but for /dev/shm.
bool is_kernel_tree(std::string_view path);

}  // namespace cordon
