#include "tools/cordon/cli/trial.h"

#include <poll.h>

#include <fmt/core.h>

#include "sentry/kernel/credentials.h"
#include "tools/cordon/cli/host_view.h"
#include "tools/cordon/sandbox/sandbox.h"

namespace cordon::cli {
namespace {

using sandbox::Sandbox;

constexpr int kPatienceSeconds = 30;
constexpr const char* kProgram = "/cordon";

Outcome<void> spawn_own_binary(Sandbox& sandbox) {
  const std::string binary =
      TRY(RealHost().read_link("/proc/self/exe").context("cannot read /proc/self/exe"));
  sandbox::Container container{
      .host_name = "cordon",
      .mounts = {{"/", control::Tmpfs{}}, {"/dev", control::KernelTree::kDev}}};
  container.mount_host({.path = binary}, kProgram, control::Sharing::kReadOnly);
  const control::Command command{.arguments = {kProgram, "--version"},
                                 .capabilities = sentry::kAllCapabilities};
  TRY(sandbox.spawn(TRY(sandbox.create_container(container)), command, {}));
  return {};
}

Outcome<void> judge(const control::Exited& end, std::string_view name) {
  if (end.signal != 0) return Failure{fmt::format("{} was killed by signal {}", name, end.signal)};
  if (end.code != 0) return Failure{fmt::format("{} exited with status {}", name, end.code)};
  return {};
}

Failure explain(const control::Refused& refusal, std::string_view name) {
  if (!refusal.preparation.empty()) return {refusal.preparation};
  return failure(fmt::format("{} could not be executed", name), Errno{refusal.error});
}

// Adds to `said` what the roles write meanwhile.
Outcome<void> await_end(Sandbox& sandbox, std::string_view name, std::optional<int> seconds,
                        std::string& said) {
  for (;;) {
    while (const auto event = TRY(sandbox.next_event())) {
      if (const auto* end = std::get_if<control::Exited>(&*event)) return judge(*end, name);
      if (const auto* refusal = std::get_if<control::Refused>(&*event))
        return explain(*refusal, name);
      if (const auto* line = std::get_if<control::LogLine>(&*event)) said += line->text + "; ";
    }
    pollfd request{.fd = sandbox.fd(), .events = POLLIN};
    if (poll(&request, 1, seconds ? *seconds * 1000 : -1) == 0) {
      return Failure{fmt::format("{} did not end within {} seconds", name, seconds.value_or(0))};
    }
  }
}

}  // namespace

Outcome<void> await_success(Sandbox& sandbox, std::string_view name, std::optional<int> seconds) {
  std::string said;
  const Outcome<void> end = await_end(sandbox, name, seconds, said);
  if (!end.ok()) return Failure{said + end.error().message};
  return {};
}

Outcome<void> try_isolation(sandbox::Isolation isolation) {
  const auto sandbox = TRY(Sandbox::start(isolation, sandbox::configuration_for({}, "")));
  TRY(spawn_own_binary(*sandbox));
  return await_success(*sandbox, "a trial", kPatienceSeconds);
}

}  // namespace cordon::cli
