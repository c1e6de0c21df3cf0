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
  Command command{TRY(find_runsc()), "--platform=systrap", "--network=none", "--ignore-cgroups"};
  if (geteuid() != 0) command.emplace_back("--rootless");
  command.push_back(fmt::format("--root={}/runsc", environment("PWD", ".")));
  command.insert(command.end(), {"do", "--quiet"});
  return command;
}

}  // namespace cordon::bench
