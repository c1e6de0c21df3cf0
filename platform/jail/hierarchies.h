// Where the host shows cgroups, and where among them the caller is.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace cordon::jail {

struct Hierarchy {
  std::string controllers;         // With commas between. Empty for version 2.
  std::string top;                 // Where it is mounted.
  std::optional<std::string> own;  // The caller's directory, unless the mount leaves that out.

  [[nodiscard]] int version() const { return controllers.empty() ? 2 : 1; }
};

// Each that is mounted, once.
std::vector<Hierarchy> find_hierarchies();
// The same, from the text of /proc/self/cgroup and /proc/self/mountinfo.
std::vector<Hierarchy> parse_hierarchies(std::string_view memberships, std::string_view mounts,
                                         bool (*is_visible)(const Hierarchy&));

// Whether one of the kernel's lists has `word`.
bool lists(std::string_view words, char separator, std::string_view word);

// Which of `places` is to serve `controller`: the one of version 1 that has it, or else that of
// version 2, or else none.
template <class Place>
const Place* place_of(const std::vector<Place>& places, std::string_view controller) {
  const Place* unified = nullptr;
  for (const Place& place : places) {
    if (place.controllers.empty()) {
      unified = &place;
    } else if (lists(place.controllers, ',', controller)) {
      return &place;
    }
  }
  return unified;
}

}  // namespace cordon::jail
