#include "tools/bench/runtimes.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include <fmt/core.h>

namespace cordon::bench {
namespace {

constexpr std::string_view kRunscAdvice =
    "Download Debian 13's runsc package (20240729; the program is static and runs on Debian 12), "
    "unpack it with `dpkg -x runsc_*.deb DIR` and set RUNSC=DIR/usr/bin/runsc";

std::string environment(const char* name, const char* fallback) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : fallback;
}

// The absolute path of a runsc that is a fair peer. Older builds lack the systrap platform.
Outcome<std::string> find_runsc() {
  constexpr uint64_t kOldestRelease = 20240729;
  const auto path = run({"sh", "-c", "command -v \"$0\"", environment("RUNSC", "runsc")});
  const auto version = path.ok() ? run({*path, "--version"}) : path;
  if (!version.ok()) return Failure{fmt::format("there is no runsc to run. {}", kRunscAdvice)};
  const size_t date = std::min(version->find("20"), version->size());
  if (std::strtoull(version->substr(date).c_str(), nullptr, 10) < kOldestRelease) {
    return Failure{fmt::format("{} ({}) is too old to be a fair peer, as Debian 12's is. {}", *path,
                               *version, kRunscAdvice)};
  }
  return *path;
}

// Up to the subcommand.
Outcome<Command> runsc_command() {
  Command command{TRY(find_runsc()), "--platform=systrap", "--network=none", "--ignore-cgroups"};
  if (geteuid() != 0) command.emplace_back("--rootless");
  command.push_back(fmt::format("--root={}/runsc", environment("PWD", ".")));
  return command;
}

Outcome<std::string> find_runc() {
  auto path = run({"sh", "-c", "command -v \"$0\"", environment("RUNC", "runc")});
  if (!path.ok()) return Failure{"there is no runc to run. Set RUNC to its path"};
  return path;
}

}  // namespace

Outcome<Command> launcher_for(Runtime runtime) {
  if (is_tier(runtime)) {
    const std::string tier(kRuntimeNames[runtime]);
    return Command{environment("CORDON", "cordon"), "do", "--isolation", tier, "--"};
  }
  if (runtime == kNative) {
    return Command{
        "bwrap",  "--unshare-all", "--die-with-parent", "--ro-bind", "/", "/", "--dev", "/dev",
        "--proc", "/proc",         "--tmpfs",           "/tmp"};
  }
  return TRY(runsc_command()) + Command{"do", "--quiet"};
}

Outcome<Command> sharing_launcher_for(Runtime runtime) {
  if (runtime == kGvisor) {
    return TRY(runsc_command()) + Command{"--overlay2=none", "--file-access=shared", "do",
                                          "--quiet", "--force-overlay=false"};
  }
  Command launcher = TRY(launcher_for(runtime));
  const std::string here = environment("PWD", ".");
  if (runtime == kNative) return launcher + Command{"--bind", here, here};
  launcher.insert(launcher.end() - 1, {"--workspace", "rw", "--allow-git-files"});
  return launcher;
}

Outcome<void> make_bundle() {
  const std::string runc = TRY(find_runc());
  TRY(run({"./bundle", runc}));
  return {};
}

Outcome<Command> bundle_runner_for(Runtime runtime) {
  const std::string name(kRuntimeNames[runtime]);
  // The id also names the cgroup.
  const Command rest{"run", "--bundle", "true", fmt::format("cordon-bench-{}-{}", getpid(), name)};
  const std::string root = fmt::format("--root={}/state-{}", environment("PWD", "."), name);
  if (runtime == kGvisor) return TRY(runsc_command()) + rest;
  if (runtime == kNative) return Command{TRY(find_runc()), root} + rest;
  return Command{environment("CORDON", "cordon"), root, "--isolation", name} + rest;
}

}  // namespace cordon::bench
