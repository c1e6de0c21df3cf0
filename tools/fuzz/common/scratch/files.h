// Makes and inspects trees in a scratch directory. This shares no code with what it is to check,
// and follows no symbolic link.
#pragma once

#include <sys/stat.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "platform/base/unique_fd.h"

namespace cordon::fuzz {

using Path = std::vector<std::string>;

Path path_from(std::string_view text);

// The directory that is to hold `path`, made if need be. Invalid if a name is not a plain one, or
// something is in the way.
UniqueFd provide_parent(int top, const Path& path);
// Makes a file of the type and permissions in `mode`, in place of any but a directory. `text` is
// its contents, or its target. False if that cannot be done.
bool plant(int top, const Path& path, mode_t mode, const std::string& text = {});

// Without "." and "..". Empty if it cannot be read.
std::vector<std::string> list_directory(int directory);
void remove_entry(int directory, const std::string& name);
void remove_contents(int directory);

// The first 64 KiB.
std::string head_of(int file);

struct Specimen {
  mode_t mode = 0;
  ino_t number = 0;
  off_t size = 0;                   // 0 for a directory.
  std::optional<std::string> text;  // Its head or its target, if it can be read.

  bool operator==(const Specimen&) const = default;
};
// All that is below a directory, by relative path.
using Snapshot = std::map<std::string, Specimen>;

Snapshot take_snapshot(int parent, const std::string& directory);

}  // namespace cordon::fuzz
