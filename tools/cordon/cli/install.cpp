#include "tools/cordon/cli/install.h"

#include <algorithm>

#include <fmt/core.h>

#include "platform/base/log.h"
#include "tools/cordon/cli/commands.h"
#include "tools/cordon/cli/daemon_json.h"
#include "tools/cordon/cli/settings_file.h"
#include "tools/cordon/text/text.h"

namespace cordon::cli {
namespace {

// dockerd makes a file of that name, and a user types it in a shell.
Outcome<void> check_runtime_name(std::string_view name) {
  const auto is_plain = [](unsigned char c) { return std::isalnum(c) != 0; };
  const auto is_allowed = [&](char c) { return is_plain(c) || c == '-' || c == '_' || c == '.'; };
  if (name.empty() || name.size() > 64 || !is_plain(name[0]) ||
      !std::ranges::all_of(name, is_allowed)) {
    return Failure{"expected up to 64 letters, digits and '-_.', with none of those three first"};
  }
  if (name == "runc" || name.starts_with("io.containerd.")) {
    return Failure{"Docker keeps that name for itself"};
  }
  return {};
}

// The dockerd that is to run this program.
struct Daemon {
  std::string config_file;
  bool is_rootless = false;
};

Daemon find_daemon(const InstallCommand& command, const HostView& host) {
  const Caller& caller = host.caller();
  std::string settings = caller.variable("XDG_CONFIG_HOME");
  if (settings.empty()) settings = caller.variable("HOME") + "/.config";
  const std::string own_file = settings + "/docker/daemon.json";
  const std::string run_directory = caller.variable("XDG_RUNTIME_DIR");
  const auto exists = [&](const std::string& path) { return host.examine(path).ok(); };
  const bool is_rootless =
      caller.uid != 0 && (exists(own_file) || exists(settings + "/systemd/user/docker.service") ||
                          (!run_directory.empty() && exists(run_directory + "/docker.sock")));
  if (!command.config_file.empty()) return {command.config_file, is_rootless};
  return {is_rootless ? own_file : "/etc/docker/daemon.json", is_rootless};
}

// The file or directory by which somebody other than root and `user` could replace `program`.
std::optional<std::string> weak_point(const std::string& program, uint32_t user,
                                      const HostView& host) {
  for (std::string path = program; path != "/"; path = parent_path(path)) {
    const FileFacts facts = host.examine(path).value_or({});
    const bool is_sticky = facts.is_directory() && (facts.mode & S_ISVTX) != 0;
    const bool is_shared = (facts.mode & (S_IWGRP | S_IWOTH)) != 0 && !is_sticky;
    if (is_shared || (facts.owner != 0 && facts.owner != user)) return path;
  }
  return std::nullopt;
}

void warn_if_replaceable(const std::string& program, const Daemon& daemon, const HostView& host) {
  const auto path = weak_point(program, daemon.is_rootless ? host.caller().uid : 0, host);
  if (!path) return;
  log_line(fmt::format(
      "warning: dockerd will run {} as {}, but another user can change {}; copy cordon to "
      "/usr/local/bin, and install that copy",
      program, daemon.is_rootless ? "you" : "root", *path));
}

std::vector<std::string> with_isolation(Words arguments, sandbox::Isolation isolation) {
  std::vector<std::string> result;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i] == "--isolation") {
      ++i;
    } else if (!arguments[i].starts_with("--isolation=")) {
      result.push_back(arguments[i]);
    }
  }
  result.insert(result.end(), {"--isolation", std::string(sandbox::name_of(isolation))});
  return result;
}

// The entry of that name, unless it is another program's.
Outcome<std::optional<DockerRuntime>> own_entry(const DaemonJson& config, const std::string& name,
                                                const std::string& program) {
  auto entry = TRY(config.runtime(name));
  if (!entry || entry->path == program) return entry;
  if (entry->path.substr(entry->path.rfind('/') + 1).starts_with("cordon")) return entry;
  return Failure{fmt::format("the runtime '{}' is {}, not Cordon; name another with --runtime",
                             name, entry->path.empty() ? "a shim" : entry->path)};
}

// Each of these two returns what then holds, for the user to read.
Outcome<std::string> add(DaemonJson& config, const InstallCommand& command,
                         const std::string& program) {
  // The old arguments stay, so that registering a new copy cannot lower the tier.
  DockerRuntime entry = TRY(own_entry(config, command.runtime, program)).value_or(DockerRuntime{});
  entry.path = program;
  if (command.isolation) entry.arguments = with_isolation(entry.arguments, *command.isolation);
  if (!entry.arguments.empty() && shell_quoted(program) != program) {
    return Failure{fmt::format(
        "dockerd puts a runtime with arguments in a script, unquoted, where {} would not work; "
        "move cordon to a plainer path",
        shell_quoted(program))};
  }
  TRY(config.set_runtime(command.runtime, entry));
  std::string line = program;
  for (const std::string& argument : entry.arguments) line += " " + argument;
  return fmt::format("the runtime '{}' is {}", command.runtime, line);
}

Outcome<std::string> remove(DaemonJson& config, const std::string& name,
                            const std::string& program) {
  if (TRY(own_entry(config, name, program)) && TRY(config.is_default_runtime(name))) {
    return Failure{fmt::format(
        "dockerd would not start without '{}'; change \"default-runtime\" first", name)};
  }
  TRY(config.remove_runtime(name));
  return fmt::format("there is no runtime '{}'", name);
}

struct Report {
  std::string state;
  bool has_changed = false;
};

Outcome<Report> update(const std::string& path, const InstallCommand& command,
                       const std::string& program, const HostView& host) {
  if (command.removes && host.resolve(path).failed_with(ENOENT)) {
    return Report{"there is no such file"};
  }
  const SettingsFile file = TRY(SettingsFile::open(path));
  DaemonJson config = TRY(DaemonJson::parse(file.text()));
  const std::string before = config.text();
  const std::string state = TRY(command.removes ? remove(config, command.runtime, program)
                                                : add(config, command, program));
  if (config.text() == before) return Report{state};
  TRY(file.replace(config.text()));
  return Report{state, true};
}

}  // namespace

Outcome<void> parse_install_options(Parser& parser, Words words, InstallCommand& command) {
  parser.option("--runtime", "NAME", "The name for docker run --runtime; cordon by default",
                [&](const std::string& name) {
                  command.runtime = name;
                  return check_runtime_name(name);
                });
  parser.option("--isolation", "TIER", "The lowest tier of its containers: seccomp, kvm or microvm",
                [&](const std::string& word) -> Outcome<void> {
                  command.isolation = TRY(sandbox::parse_isolation(word));
                  return {};
                });
  parser.option("--config-file", "FILE", "Edit FILE instead of Docker's usual daemon.json",
                command.config_file);
  parser.flag("--remove", "Take the runtime out again", command.removes);
  TRY(parser.parse(words));
  if (command.removes && command.isolation) {
    return parser.usage_error("choose one of --isolation and --remove");
  }
  return {};
}

Outcome<int> run(const InstallCommand& command) {
  const RealHost host;
  const std::string program =
      TRY(host.resolve("/proc/self/exe").context("cannot find cordon's own file")).path;
  const Daemon daemon = find_daemon(command, host);
  const auto report = update(daemon.config_file, command, program, host);
  if (!report.ok()) {
    return Failure{fmt::format("{} is unchanged: {}", daemon.config_file, report.error().message)};
  }
  if (!command.removes) warn_if_replaceable(program, daemon, host);

  std::string text =
      printable(fmt::format("{} {}: {}", daemon.config_file,
                            report->has_changed ? "is updated" : "needs no change", report->state));
  if (report->has_changed) {
    text += fmt::format(
        "\nTo make dockerd read it, run '{} reload docker' or send it SIGHUP. Containers keep "
        "running.",
        daemon.is_rootless ? "systemctl --user" : "sudo systemctl");
  }
  return run(PrintCommand{text + "\n"});
}

}  // namespace cordon::cli
