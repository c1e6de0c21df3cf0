// What linux.cgroupsPath means to each driver. Nothing here looks at the host.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "platform/base/result.h"
#include "platform/jail/hierarchies.h"

namespace cordon::oci {

// Without "." or empty names. It names something beneath where it starts. An empty `path` is `id`.
Outcome<std::string> clean_cgroup_path(std::string_view path, std::string_view id);

// Where a clean path leads. A relative one starts at the caller's cgroup, or at its parent on a
// host with only version 2, since there a cgroup with processes gives its children no controller.
std::optional<std::string> locate_cgroup(const jail::Hierarchy& hierarchy, const std::string& path,
                                         bool has_only_version_2);

struct Scope {
  std::string unit;
  std::string path;  // From its manager's cgroup, such as /a.slice/a-b.slice/prefix-name.scope.
};
// Reads "slice:prefix:name".
Outcome<Scope> parse_scope(std::string_view path, std::string_view id, bool is_user_unit);
// The slice that holds the scope whose cgroup is `directory`.
std::string slice_of(const std::string& directory);

inline std::string parent_of(const std::string& path) { return path.substr(0, path.rfind('/')); }

}  // namespace cordon::oci
