#include "tools/cordon/oci/cgroup/paths.h"

#include <algorithm>

#include <fmt/core.h>

#include "platform/base/ascii.h"

namespace cordon::oci {
namespace {

constexpr std::string_view kSlice = ".slice";
constexpr std::string_view kRootSlice = "-.slice";

Failure bad_path(std::string_view path, std::string_view why) {
  return {fmt::format("linux.cgroupsPath: \"{}\" {}", path, why)};
}

bool is_unit_name(std::string_view name) {
  constexpr size_t kLongest = 255;
  return name.size() <= kLongest && std::ranges::all_of(lower_case(name), [](char letter) {
           return (letter >= 'a' && letter <= 'z') || (letter >= '0' && letter <= '9') ||
                  std::string_view("-_.\\").find(letter) != std::string_view::npos;
         });
}

// systemd puts an underscore before a name that could be taken for one of the kernel's files.
std::string directory_name(std::string_view unit) {
  const bool clashes = unit.starts_with('_') || unit.starts_with('.') ||
                       unit.starts_with("cgroup.") ||
                       jail::lists("blkio cpu cpuacct cpuset devices io memory pids", ' ',
                                   unit.substr(0, unit.rfind('.')));
  return fmt::format("/{}{}", clashes ? "_" : "", unit);
}

// Each dash in a slice's name is a level of the tree.
std::optional<std::string> slice_path(std::string_view slice) {
  if (slice == kRootSlice) return "";
  if (!slice.ends_with(kSlice) || !is_unit_name(slice)) return std::nullopt;
  slice.remove_suffix(kSlice.size());
  std::string path;
  std::string stem;
  for (const std::string_view level : split(slice, '-')) {
    if (level.empty()) return std::nullopt;
    stem += level;
    path += directory_name(stem + std::string(kSlice));
    stem += '-';
  }
  return path;
}

}  // namespace

Outcome<std::string> clean_cgroup_path(std::string_view path, std::string_view id) {
  if (path.empty()) path = id;
  if (path.find('\0') != std::string_view::npos || path.find('\n') != std::string_view::npos) {
    return Failure{"linux.cgroupsPath: a cgroup's name cannot have a null or a newline"};
  }
  std::string clean;
  for (const std::string_view name : split(path, '/')) {
    if (name == "..") return bad_path(path, "may not have \"..\" in it");
    if (!name.empty() && name != ".") clean += fmt::format("/{}", name);
  }
  if (clean.empty()) return bad_path(path, "is not a cgroup that a container can have to itself");
  return path.starts_with('/') ? clean : clean.substr(1);
}

std::optional<std::string> locate_cgroup(const jail::Hierarchy& hierarchy, const std::string& path,
                                         bool has_only_version_2) {
  if (path.starts_with('/')) return hierarchy.top + path;
  if (!hierarchy.own) return std::nullopt;
  const bool goes_beside = has_only_version_2 && hierarchy.own != hierarchy.top;
  return (goes_beside ? parent_of(*hierarchy.own) : *hierarchy.own) + "/" + path;
}

Outcome<Scope> parse_scope(std::string_view path, std::string_view id, bool is_user_unit) {
  const auto parts =
      path.empty() ? std::vector<std::string_view>{"", "cordon", id} : split(path, ':');
  if (parts.size() != 3 || parts[2].empty()) {
    return bad_path(path, "is not \"slice:prefix:name\", as --systemd-cgroup needs");
  }
  if (parts[2].ends_with(kSlice)) return bad_path(path, "names a slice, which holds no processes");
  const std::string_view usual_slice = is_user_unit ? "user.slice" : "system.slice";
  const auto parent = slice_path(parts[0].empty() ? usual_slice : parts[0]);
  if (!parent) return bad_path(parts[0], "is not the name of a slice");
  const std::string unit = fmt::format("{}-{}.scope", parts[1], parts[2]);
  if (!is_unit_name(unit)) return bad_path(unit, "is not a name that systemd allows");
  return Scope{unit, *parent + directory_name(unit)};
}

std::string slice_of(const std::string& directory) {
  const std::string parent = parent_of(directory);
  std::string_view name = split(parent, '/').back();
  if (name.starts_with('_')) name.remove_prefix(1);
  return std::string(name.ends_with(kSlice) ? name : kRootSlice);
}

}  // namespace cordon::oci
