#include "tools/cordon/oci/config/process.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <set>

#include "platform/base/ascii.h"
#include "tools/cordon/sandbox/capability_names.h"

namespace cordon::oci {
namespace {

// In order of number.
constexpr std::string_view kResourceNames =
    "CPU FSIZE DATA STACK CORE RSS NPROC NOFILE MEMLOCK AS LOCKS SIGPENDING MSGQUEUE NICE RTPRIO "
    "RTTIME";

std::string_view name_of(std::string_view variable) {
  return variable.substr(0, variable.find('='));
}

// Programs disagree on which of two values counts, so only the last is kept.
std::vector<std::string> read_environment(const Field& list) {
  std::vector<std::string> environment;
  std::set<std::string> names;
  const std::vector<Field> items = list.items();
  for (auto item = items.rbegin(); item != items.rend(); ++item) {
    std::string variable = item->text();
    if (variable.find('=') == std::string::npos || variable.starts_with('='))
      item->refuse("expected NAME=VALUE");
    if (names.emplace(name_of(variable)).second) environment.push_back(std::move(variable));
  }
  std::ranges::reverse(environment);
  return environment;
}

// As the specification asks, one that this kernel does not know is not granted, and is no error.
uint64_t read_capabilities(const Field& list) {
  uint64_t set = 0;
  for (const std::string& name : list.texts()) set |= sandbox::capability_named(name).value_or(0);
  return set;
}

std::vector<control::ResourceLimit> read_limits(const Field& list) {
  // Docker sets none, and counts on the container's inheriting the daemon's.
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  std::vector<control::ResourceLimit> limits{{RLIMIT_NOFILE, files.rlim_cur, files.rlim_max}};
  const auto names = split(kResourceNames, ' ');
  for (const Field& item : list.items()) {
    const std::string type = item["type"].text();
    const auto found = std::ranges::find(names, type.starts_with("RLIMIT_") ? type.substr(7) : "");
    if (found == names.end()) item["type"].refuse("there is no such limit as '" + type + "'");
    limits.push_back({static_cast<uint32_t>(found - names.begin()),
                      item["soft"].natural().value_or(0), item["hard"].natural().value_or(0)});
    if (limits.back().soft > limits.back().hard) item.refuse("the soft limit is over the hard one");
  }
  return limits;
}

void read_user(const Field& user, control::Command& command) {
  command.uid = user["uid"].id();
  command.gid = user["gid"].id();
  command.umask = static_cast<uint32_t>(user["umask"].natural(0777).value_or(command.umask));
  for (const Field& group : user["additionalGids"].items()) command.groups.push_back(group.id());
  if (command.groups.size() > NGROUPS_MAX) user["additionalGids"].refuse("there are over 65536");
}

}  // namespace

Process read_process(const Field& process) {
  const Field capabilities = process["capabilities"];
  control::Command command{
      .arguments = process["args"].texts(),
      .environment = read_environment(process["env"]),
      .directory = process["cwd"].text(),
      .capabilities = read_capabilities(capabilities["permitted"]),
      .bounding_capabilities = read_capabilities(capabilities["bounding"]),
      .inheritable_capabilities = read_capabilities(capabilities["inheritable"]),
      .ambient_capabilities = read_capabilities(capabilities["ambient"]),
      .no_new_privileges = process["noNewPrivileges"].flag(),
      .limits = read_limits(process["rlimits"]),
      .oom_score_adjustment =
          static_cast<int32_t>(process["oomScoreAdj"].integer(-1000, 1000).value_or(0)),
      .leads_session = true,
      .enters_directory_as_root = true,
      .finds_home = true};
  read_user(process["user"], command);
  if (command.arguments.empty()) process["args"].refuse("there is no command to run");
  if (!command.directory.starts_with('/')) process["cwd"].refuse("expected an absolute path");
  for (const char* name : {"scheduler", "ioPriority", "execCPUAffinity"}) {
    process[name].forbid("the host schedules a sandbox as a whole; use linux.resources");
  }
  const auto extent = [&](const char* name) {
    return static_cast<uint16_t>(process["consoleSize"][name].natural(UINT16_MAX).value_or(0));
  };
  return {std::move(command), process["terminal"].flag(), {extent("height"), extent("width")}};
}

Outcome<void> check_user(const control::Command& command) {
  if (geteuid() == 0 || command.uid == 0) return {};
  return Failure{
      "process.user.uid: without root, a container has only user 0; a rootless engine can map "
      "more"};
}

void set_variable(control::Command& command, const std::string& variable) {
  std::erase_if(command.environment,
                [&](const std::string& old) { return name_of(old) == name_of(variable); });
  command.environment.push_back(variable);
}

}  // namespace cordon::oci
