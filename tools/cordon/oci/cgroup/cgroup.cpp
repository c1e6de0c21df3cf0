#include "tools/cordon/oci/cgroup/cgroup.h"

#include <sys/sysinfo.h>

#include <algorithm>

#include <fmt/core.h>

#include "platform/base/ascii.h"
#include "platform/jail/hierarchies.h"
#include "tools/cordon/oci/cgroup/paths.h"
#include "tools/cordon/oci/cgroup/settings.h"
#include "tools/cordon/oci/cgroup/systemd.h"
#include "tools/cordon/oci/cgroup/tree.h"

namespace cordon::oci {
namespace {

using Directory = Cgroup::Directory;
using Hierarchies = std::vector<jail::Hierarchy>;

bool has_only_version_2(const Hierarchies& hierarchies) {
  // A hierarchy with only a name, which some hosts mount for old containers, has no controller.
  return std::ranges::all_of(hierarchies, [](const jail::Hierarchy& hierarchy) {
    return hierarchy.version() == 2 || hierarchy.controllers.starts_with("name=");
  });
}

Outcome<Cgroup> plan_directly(const Hierarchies& hierarchies, const std::string& path,
                              const std::string& id) {
  const std::string clean = TRY(clean_cgroup_path(path, id));
  Cgroup cgroup;
  for (const jail::Hierarchy& hierarchy : hierarchies) {
    const auto place = locate_cgroup(hierarchy, clean, has_only_version_2(hierarchies));
    if (!place) continue;
    Directory directory{hierarchy.controllers, *place};
    if (may_enter(directory, hierarchy.own.value_or(hierarchy.top))) {
      cgroup.directories.push_back(std::move(directory));
    }
  }
  return cgroup;
}

Outcome<Cgroup> plan_with_systemd(const Hierarchies& hierarchies, const std::string& path,
                                  const std::string& id) {
  const ServiceManager manager = TRY(ServiceManager::find());
  const Scope scope = TRY(parse_scope(path, id, manager.is_users()));
  // systemd delegates no controller of version 1 to a user.
  if (hierarchies.empty() || (manager.is_users() && !has_only_version_2(hierarchies))) {
    return Cgroup{};
  }
  if (TRY(manager.has(scope.unit))) {
    return Failure{fmt::format("linux.cgroupsPath: systemd already has a unit {}", scope.unit)};
  }
  const std::string inner = TRY(manager.cgroup()) + scope.path;
  Cgroup cgroup{{}, scope.unit, manager.is_users()};
  for (const jail::Hierarchy& hierarchy : hierarchies) {
    if (manager.is_users() && hierarchy.version() == 1) continue;
    // systemd does not delegate this one, and removes what it finds there. Cordon sets nothing in
    // it.
    if (hierarchy.controllers == "devices") continue;
    cgroup.directories.push_back({hierarchy.controllers, hierarchy.top + inner});
  }
  return cgroup;
}

bool is_in_version_1(const Cgroup& cgroup, std::string_view controller) {
  const Directory* directory = jail::place_of(cgroup.directories, controller);
  return directory != nullptr && !directory->controllers.empty();
}

Outcome<void> start_unit(const Cgroup& cgroup) {
  const ServiceManager manager(cgroup.is_user_unit);
  const Directory* tracked = jail::place_of(cgroup.directories, "name=systemd");
  if (tracked == nullptr) return Failure{"systemd's hierarchy of cgroups is not mounted"};
  std::vector<UnitProperty> properties{{"Slice", "s", slice_of(tracked->path)}};
  // Delegation leaves this hierarchy out, and systemd would remove the directory there.
  if (is_in_version_1(cgroup, "blkio")) properties.push_back({"BlockIOAccounting", "b", "true"});
  TRY(manager.start_scope(cgroup.unit, std::move(properties)));
  // busctl cannot wait for the job. A scope that fails to start disappears.
  constexpr int kLooksForEachRequest = 50;
  int looks = 0;
  wait_until([&] {
    return holds_caller(tracked->path) ||
           (++looks % kLooksForEachRequest == 0 && !manager.has(cgroup.unit).value_or(false));
  });
  if (holds_caller(tracked->path)) return {};
  return Failure{fmt::format("systemd did not start {}; its journal may say why", cgroup.unit)};
}

std::string_view controller_of(std::string_view file) { return file.substr(0, file.find('.')); }

// The usual ones are wanted even with no limit, for statistics and for later updates.
std::string controllers_for(const Resources& resources) {
  std::string controllers = "cpu cpuset io memory pids";
  for (const auto& [file, text] : resources.unified) {
    controllers += fmt::format(" {}", controller_of(file));
  }
  return controllers;
}

bool host_has_swap() {
  struct sysinfo host {};
  return sysinfo(&host) != 0 || host.totalswap != 0;
}

// Writes settings to a cgroup's files.
class Limiter {
 public:
  explicit Limiter(const Cgroup& cgroup) : cgroup_(cgroup) {}

  // Linux checks some against others: memory against memory and swap, a quota against its period
  // and its burst. Which must go first depends on the old values, so what it refuses goes again.
  Outcome<void> write_all(const std::vector<Setting>& settings) {
    std::vector<const Setting*> refused;
    for (const Setting& setting : settings) {
      const Result<void> result = write(setting);
      if (result.failed_with(EINVAL)) {
        refused.push_back(&setting);
      } else if (!result.ok()) {
        return explain(setting, result.error());
      }
    }
    for (const Setting* setting : refused) {
      if (auto result = write(*setting); !result.ok()) return explain(*setting, result.error());
    }
    return {};
  }

  [[nodiscard]] const std::vector<std::string>& written() const { return written_; }

 private:
  [[nodiscard]] const Directory* directory_of(const Setting& setting) const {
    return jail::place_of(cgroup_.directories, controller_of(setting.choices.front().file));
  }

  Result<void> write(const Setting& setting) {
    if (const Directory* directory = directory_of(setting)) {
      for (const auto& [file, text] : setting.choices) {
        const Result<void> result = write_cgroup_file(directory->path, file, text);
        if (result.failed_with(ENOENT)) continue;
        if (result.ok() && std::ranges::count(written_, file) == 0) written_.push_back(file);
        return result;
      }
    }
    // Engines limit swap unasked, and a host that has none may not count it.
    if (setting.lifts || (setting.field == "memory.swap" && !host_has_swap())) return {};
    return Errno{ENOENT};
  }

  [[nodiscard]] Failure explain(const Setting& setting, Errno error) const {
    return {fmt::format("linux.resources.{}: {}", setting.field, cause(setting, error))};
  }

  [[nodiscard]] std::string cause(const Setting& setting, Errno error) const {
    const auto& [file, text] = setting.choices.front();
    const std::string_view controller = controller_of(file);
    const Directory* directory = directory_of(setting);
    if (directory == nullptr) {
      return fmt::format("no {} cgroup is mounted that this user may use", controller);
    }
    if (error == EBUSY && controller == "memory") return "the container is using more than that";
    if (error != ENOENT) {
      return fmt::format("the host refuses \"{}\" for {}: {}", trim(text), file, error.text());
    }
    const std::string enabled = read_cgroup_file(directory->path, "cgroup.controllers");
    if (read_cgroup_file(directory->path, "cgroup.type").empty() || controller == "cgroup" ||
        jail::lists(enabled, ' ', controller)) {
      return fmt::format("the host has no {}/{}", directory->path, file);
    }
    return fmt::format("the {} controller is not delegated to {}", controller, directory->path);
  }

  const Cgroup& cgroup_;
  std::vector<std::string> written_;
};

}  // namespace

Outcome<Cgroup> plan_cgroup(const std::string& path, const std::string& id, bool with_systemd) {
  const Hierarchies hierarchies = jail::find_hierarchies();
  Cgroup cgroup = TRY(with_systemd ? plan_with_systemd(hierarchies, path, id)
                                   : plan_directly(hierarchies, path, id));
  for (const Directory& directory : cgroup.directories) TRY(check_vacant(directory.path));
  return cgroup;
}

Outcome<void> enter_cgroup(const Cgroup& cgroup, const Resources& resources) {
  if (!cgroup.unit.empty()) TRY(start_unit(cgroup));
  // systemd leaves out the hierarchies of version 1 that it does not know, such as cpuset.
  for (const Directory& directory : cgroup.directories) {
    TRY(make_directory(directory));
    if (cgroup.unit.empty() && directory.controllers.empty()) {
      enable_controllers(directory.path, controllers_for(resources));
    }
  }
  TRY(update_cgroup(cgroup, resources));
  return join_cgroup(cgroup);
}

Outcome<void> join_cgroup(const Cgroup& cgroup) {
  for (const Directory& directory : cgroup.directories) {
    Result<void> moved = move_into(directory);
    // A login session is outside the tree that the user may change.
    if (moved.failed_with(EACCES) && !cgroup.unit.empty()) {
      TRY(ServiceManager(cgroup.is_user_unit).attach(cgroup.unit));
    } else {
      TRY(std::move(moved).context("cannot enter the cgroup " + directory.path));
    }
  }
  return {};
}

Outcome<void> update_cgroup(const Cgroup& cgroup, const Resources& resources) {
  const auto is_version_1 = [&](std::string_view controller) {
    return is_in_version_1(cgroup, controller);
  };
  const auto read = [&](std::string_view file) {
    const Directory* directory = jail::place_of(cgroup.directories, controller_of(file));
    return directory == nullptr ? "" : read_cgroup_file(directory->path, file);
  };
  const CgroupView view{is_version_1, read};
  const std::vector<Setting> settings = TRY(settings_for(resources, view));
  Limiter limiter(cgroup);
  TRY(limiter.write_all(settings));
  if (cgroup.unit.empty()) return {};

  const std::vector<UnitProperty> properties = unit_properties(limiter.written(), view);
  if (properties.empty()) return {};
  TRY(ServiceManager(cgroup.is_user_unit).set(cgroup.unit, properties));
  // systemd has now rounded the quota, and reset the files that it has no property for.
  return limiter.write_all(settings);
}

Outcome<void> remove_cgroup(const Cgroup& cgroup) {
  // This comes first because systemd would send SIGTERM, and wait.
  TRY(destroy_directories(cgroup.directories));
  if (cgroup.unit.empty()) return {};
  return ServiceManager(cgroup.is_user_unit).stop(cgroup.unit);
}

}  // namespace cordon::oci
