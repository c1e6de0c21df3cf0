#include "tools/fuzz/targets/oci/cgroups.h"

#include <cstdlib>
#include <map>

#include "platform/base/ascii.h"
#include "tools/cordon/oci/cgroup/paths.h"
#include "tools/cordon/oci/cgroup/unit_properties.h"
#include "tools/cordon/oci/config/allowance.h"
#include "tools/cordon/text/text.h"

namespace cordon::fuzz {
namespace {

using namespace oci;

// Linux would refuse a processor or a node that it does not have.
bool is_possible_list(std::string_view list) {
  static constexpr uint32_t kMostProcessors = 8192;
  return std::ranges::all_of(split(list, ','), [](std::string_view range) {
    return std::ranges::all_of(split(range, '-'), [](std::string_view end) {
      return parse_number(end).value_or(kMostProcessors) < kMostProcessors;
    });
  });
}

void check_file_name(const std::string& file) {
  CHECK(file.find('.') != std::string::npos && !file.starts_with('.'));
  CHECK(file.find_first_of(std::string_view("/\0", 2)) == std::string::npos);
  for (const char* control : {"procs", "threads", "kill", "freeze", "subtree_control", "type"}) {
    CHECK(file != std::string("cgroup.") + control);
  }
}

// busctl takes all the properties as one run of words, so a wrong count would shift the rest.
void check_property(const UnitProperty& property) {
  CHECK(property.size() >= 3);
  const size_t count = strtoull(property[2].c_str(), nullptr, 10);
  const std::string& signature = property[1];
  CHECK(signature == "t" || signature == "ay" || signature == "a(st)");
  CHECK(property.size() - 3 == (signature == "t" ? 0 : signature == "ay" ? count : 2 * count));
}

void check_version(const Resources& resources, bool is_version_1) {
  std::map<std::string, std::string> files{{"memory.max", "1048576"}, {"cpu.max", "max 100000"}};
  const CgroupView view{[&](std::string_view) { return is_version_1; },
                        [&](std::string_view file) { return files[std::string(file)]; }};
  const auto settings = settings_for(resources, view);
  if (!settings.ok()) return CHECK(settings.error().message.starts_with("linux.resources."));

  std::vector<std::string> written;
  for (const Setting& setting : *settings) {
    CHECK(!setting.choices.empty());
    for (const auto& [file, text] : setting.choices) {
      check_file_name(file);
      CHECK(!text.empty());
      if (file.starts_with("cpuset.") && !is_possible_list(text)) return;
      files[file] = trim(text);
      if (std::ranges::count(written, file) == 0) written.push_back(file);
    }
  }
  const std::vector<UnitProperty> properties = unit_properties(written, view);
  std::ranges::for_each(properties, check_property);

  const auto has = [&](const char* name, int64_t value) {
    return std::ranges::count(properties, UnitProperty{name, "t", std::to_string(value)}) == 1;
  };
  if (!resources.unified.empty()) return;
  if (resources.memory.limit > 0)
    CHECK(has(is_version_1 ? "MemoryLimit" : "MemoryMax", *resources.memory.limit));
  if (resources.pids > 0) CHECK(has("TasksMax", *resources.pids));
}

void check_scope(const std::string& path, bool is_user_unit) {
  const Outcome<Scope> scope = parse_scope(path, "id", is_user_unit);
  if (!scope.ok()) return CHECK(scope.error().message.starts_with("linux.cgroupsPath: "));
  CHECK(scope->unit.ends_with(".scope") && scope->path.ends_with(scope->unit));
  CHECK(normal_path(scope->path) == scope->path);
  const std::string slice = path.substr(0, path.find(':'));
  CHECK(slice.empty() || slice_of("/top" + scope->path) == slice);
}

}  // namespace

void check_resources(const Resources& resources) {
  for (const bool is_version_1 : {false, true}) check_version(for_host(resources), is_version_1);

  Allowance allowance;
  allowance.change(Allowance::of(resources));
  CHECK(wire::encode(allowance) == wire::encode(Allowance::of(resources)));
  const control::Configuration configuration = allowance.configuration();
  CHECK(configuration.task_limit > 0);
  CHECK(resources.pids <= 0 || configuration.task_limit <= *resources.pids);
  CHECK((configuration.millicpus != 0) == (resources.cpu.quota > 0));
  CHECK(configuration.is_memory_limited == (resources.memory.limit > 0));
}

void check_cgroup_path(const std::string& path) {
  for (const bool is_user_unit : {false, true}) check_scope(path, is_user_unit);
  const Outcome<std::string> clean = clean_cgroup_path(path, "id");
  if (!clean.ok()) return CHECK(clean.error().message.starts_with("linux.cgroupsPath: "));
  CHECK(*clean_cgroup_path(*clean, "other") == *clean);
  for (const bool has_only_version_2 : {false, true}) {
    const std::string place = *locate_cgroup({"", "/top", "/top/own"}, *clean, has_only_version_2);
    CHECK(place.starts_with("/top/") && normal_path(place) == place);
  }
}

}  // namespace cordon::fuzz
