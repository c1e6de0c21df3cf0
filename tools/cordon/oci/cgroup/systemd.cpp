#include "tools/cordon/oci/cgroup/systemd.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

#include <fmt/core.h>

#include "platform/base/ascii.h"
#include "platform/base/defer.h"
#include "platform/base/host_io.h"
#include "platform/base/processes.h"
#include "tools/cordon/oci/cgroup/tree.h"

namespace cordon::oci {
namespace {

// Podman runs some commands with no PATH.
Outcome<std::string> find_busctl() {
  const char* path = getenv("PATH");
  const std::string places =
      fmt::format("/usr/bin:/bin:/run/current-system/sw/bin:{}", path == nullptr ? "" : path);
  for (const std::string_view place : split(places, ':')) {
    std::string program = fmt::format("{}/busctl", place);
    if (place.starts_with('/') && access(program.c_str(), X_OK) == 0) return program;
  }
  return Failure{"busctl, which comes with systemd, is not installed"};
}

// It gets none of the caller's descriptors, which may be the container's.
Result<pid_t> spawn(std::vector<std::string> command, int output) {
  const std::vector<char*> arguments = host::pointers_to(command);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  const Defer destroy([&] { posix_spawn_file_actions_destroy(&actions); });
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
  pid_t pid = 0;
  const int error = posix_spawn(&pid, arguments[0], &actions, nullptr, arguments.data(), environ);
  if (error != 0) return Errno{error};
  return pid;
}

// What the command printed is the value, or else the failure.
Outcome<std::string> run(const std::vector<std::string>& command) {
  const std::string what = "cannot run " + command[0];
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return failure(what, Errno::last());
  const UniqueFd reader(ends[0]);
  UniqueFd writer(ends[1]);
  const pid_t pid = TRY(spawn(command, writer.get()).context(what));
  writer.reset();
  std::string output;
  std::array<std::byte, 512> chunk{};
  while (const size_t size = host::read(reader.get(), chunk).value_or(0)) {
    output += as_text(Bytes(chunk).first(size));
  }
  int status = 0;
  if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0) return failure(what, Errno::last());
  output = std::string(trim(output));
  if (status != 0) return Failure{output.empty() ? "busctl failed" : output};
  return output;
}

void append(std::vector<std::string>& words, const std::vector<UnitProperty>& properties) {
  words.push_back(std::to_string(properties.size()));
  for (const UnitProperty& one : properties) words.insert(words.end(), one.begin(), one.end());
}

// busctl prints an error's message, but not its name. systemd does not translate this one.
bool says_no_such_unit(const Outcome<std::string>& answer) {
  return !answer.ok() && answer.error().message.ends_with(" not loaded.");
}

}  // namespace

Outcome<ServiceManager> ServiceManager::find() {
  struct stat status {};
  if (stat("/run/systemd/system", &status) != 0) {
    return Failure{"--systemd-cgroup needs systemd, which is not running on this host"};
  }
  // A rootless engine is root in its user namespace, where the system's files belong to nobody.
  return ServiceManager(status.st_uid != geteuid());
}

Outcome<std::string> ServiceManager::ask(const char* verb,
                                         const std::vector<std::string>& words) const {
  std::vector<std::string> command{TRY(find_busctl())};
  command.insert(command.end(),
                 {is_users_ ? "--user" : "--system", "--", verb, "org.freedesktop.systemd1",
                  "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager"});
  command.insert(command.end(), words.begin(), words.end());
  Outcome<std::string> answer = run(command);
  if (answer.ok()) return answer;
  return Failure{fmt::format("cannot ask {} systemd for {}: {}",
                             is_users_ ? "the user's" : "the system's", words[0],
                             answer.error().message)};
}

Outcome<std::string> ServiceManager::cgroup() const {
  const std::string answer = TRY(ask("get-property", {"ControlGroup"}));
  const auto pieces = split(answer, '"');
  if (pieces.size() != 3) return Failure{"systemd did not say where its cgroup is: " + answer};
  // busctl doubles the backslashes of a unit's name.
  std::string path(pieces[1] == "/" ? "" : pieces[1]);
  for (size_t at = 0; (at = path.find("\\\\", at)) != std::string::npos; ++at) path.erase(at, 1);
  return path;
}

Outcome<bool> ServiceManager::has(const std::string& unit) const {
  const Outcome<std::string> answer = ask("call", {"GetUnit", "s", unit});
  if (says_no_such_unit(answer)) return false;
  if (!answer.ok()) return answer.error();
  return true;
}

Outcome<void> ServiceManager::start_scope(const std::string& unit,
                                          std::vector<UnitProperty> properties) const {
  properties.push_back({"Description", "s", "Cordon container"});
  properties.push_back({"PIDs", "au", "1", std::to_string(getpid())});
  properties.push_back({"Delegate", "b", "true"});
  // The engine stops its containers at shutdown, in its own order.
  properties.push_back({"DefaultDependencies", "b", "false"});
  // Otherwise one that failed would keep its name.
  properties.push_back({"CollectMode", "s", "inactive-or-failed"});
  std::vector<std::string> words{"StartTransientUnit", "ssa(sv)a(sa(sv))", unit, "fail"};
  append(words, properties);
  words.emplace_back("0");
  TRY(ask("call", words));
  return {};
}

Outcome<void> ServiceManager::attach(const std::string& unit) const {
  TRY(ask("call", {"AttachProcessesToUnit", "ssau", unit, "", "1", std::to_string(getpid())}));
  return {};
}

Outcome<void> ServiceManager::set(const std::string& unit,
                                  const std::vector<UnitProperty>& properties) const {
  std::vector<std::string> words{"SetUnitProperties", "sba(sv)", unit, "true"};
  append(words, properties);
  TRY(ask("call", words));
  return {};
}

Outcome<void> ServiceManager::stop(const std::string& unit) const {
  const Outcome<std::string> answer = ask("call", {"StopUnit", "ss", unit, "replace"});
  if (says_no_such_unit(answer)) return {};
  if (!answer.ok()) return answer.error();
  if (!wait_until([&] { return !has(unit).value_or(false); })) {
    return Failure{"systemd has not stopped " + unit};
  }
  return {};
}

}  // namespace cordon::oci
