#include "platform/jail/hierarchies.h"

#include <sys/vfs.h>

#include <linux/magic.h>

#include <algorithm>

#include "platform/base/ascii.h"
#include "platform/base/kernel_text.h"

namespace cordon::jail {
namespace {

struct Mount {
  std::string root;  // The cgroup at its top. Empty for the hierarchy's own root.
  std::string point;
  bool is_unified;
  std::string options;

  [[nodiscard]] bool has(std::string_view controllers) const {
    if (controllers.empty()) return is_unified;
    return !is_unified && lists(options, ',', split(controllers, ',').front());
  }

  [[nodiscard]] std::optional<std::string> directory_of(std::string_view cgroup) const {
    if (!cgroup.starts_with(root) || cgroup.starts_with("/..")) return std::nullopt;
    const std::string_view rest = cgroup == "/" ? "" : cgroup.substr(root.size());
    if (!rest.empty() && !rest.starts_with('/')) return std::nullopt;
    return point + std::string(rest);
  }
};

// In a mount's paths, a blank or a backslash is a backslash and three octal digits.
std::string unescape(std::string_view field) {
  std::string path;
  for (size_t i = 0; i < field.size(); ++i) {
    if (field[i] == '\\' && i + 3 < field.size()) {
      const auto digit = [&](size_t place) { return field[i + place] - '0'; };
      path += static_cast<char>(digit(1) * 64 + digit(2) * 8 + digit(3));
      i += 3;
    } else {
      path += field[i];
    }
  }
  return path;
}

std::vector<Mount> parse_mounts(std::string_view text) {
  std::vector<Mount> mounts;
  for (const std::string_view line : split(text, '\n')) {
    if (line.find(" - cgroup") == std::string_view::npos) continue;
    const auto fields = split(line, ' ');
    if (fields.size() < 10) continue;
    const std::string_view type = fields[fields.size() - 3];
    if (type != "cgroup" && type != "cgroup2") continue;
    mounts.push_back({fields[3] == "/" ? "" : unescape(fields[3]), unescape(fields[4]),
                      type == "cgroup2", std::string(fields.back())});
  }
  return mounts;
}

// Something else may have been mounted over it.
bool is_uncovered(const Hierarchy& hierarchy) {
  struct statfs found {};
  return statfs(hierarchy.own.value_or(hierarchy.top).c_str(), &found) == 0 &&
         found.f_type == (hierarchy.version() == 1 ? CGROUP_SUPER_MAGIC : CGROUP2_SUPER_MAGIC);
}

}  // namespace

bool lists(std::string_view words, char separator, std::string_view word) {
  return std::ranges::count(split(trim(words), separator), word) != 0;
}

std::vector<Hierarchy> parse_hierarchies(std::string_view memberships, std::string_view mounts,
                                         bool (*is_visible)(const Hierarchy&)) {
  const std::vector<Mount> candidates = parse_mounts(mounts);
  std::vector<Hierarchy> hierarchies;
  for (const std::string_view line : split(memberships, '\n')) {
    const auto parts = split(line, ':');
    if (parts.size() < 3) continue;
    const std::string_view cgroup = line.substr(parts[0].size() + parts[1].size() + 2);
    std::optional<Hierarchy> best;
    for (const Mount& mount : candidates) {
      if (!mount.has(parts[1])) continue;
      Hierarchy found{std::string(parts[1]), mount.point, mount.directory_of(cgroup)};
      const bool is_better = !best || (found.own && !best->own);
      if (is_better && is_visible(found)) best = std::move(found);
    }
    if (best) hierarchies.push_back(std::move(*best));
  }
  return hierarchies;
}

std::vector<Hierarchy> find_hierarchies() {
  return parse_hierarchies(host::read_text("/proc/self/cgroup").value_or(""),
                           host::read_text("/proc/self/mountinfo").value_or(""), is_uncovered);
}

}  // namespace cordon::jail
