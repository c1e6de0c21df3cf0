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

Outcome<void> judge(const control::Exited& end) {
  if (end.signal != 0) return Failure{fmt::format("a trial was killed by signal {}", end.signal)};
  if (end.code != 0) return Failure{fmt::format("a trial exited with status {}", end.code)};
  return {};
}

Failure explain(const control::Refused& refusal) {
  if (!refusal.preparation.empty()) return {refusal.preparation};
  return failure("a trial could not be executed", Errno{refusal.error});
}

// Adds to `said` what the roles write meanwhile.
Outcome<void> await_end(Sandbox& sandbox, std::string& said) {
  for (;;) {
    while (const auto event = TRY(sandbox.next_event())) {
      if (const auto* end = std::get_if<control::Exited>(&*event)) return judge(*end);
      if (const auto* refusal = std::get_if<control::Refused>(&*event)) return explain(*refusal);
      if (const auto* line = std::get_if<control::LogLine>(&*event)) said += line->text + "; ";
    }
    pollfd request{.fd = sandbox.fd(), .events = POLLIN};
    if (poll(&request, 1, kPatienceSeconds * 1000) == 0) {
      return Failure{fmt::format("a trial did not end within {} seconds", kPatienceSeconds)};
    }
  }
}

}  // namespace

Outcome<void> try_isolation(sandbox::Isolation isolation) {
  const auto sandbox = TRY(Sandbox::start(isolation, sandbox::configuration_for({}, "")));
  TRY(spawn_own_binary(*sandbox));
  std::string said;
  const Outcome<void> end = await_end(*sandbox, said);
  if (!end.ok()) return Failure{said + end.error().message};
  return {};
}

}  // namespace cordon::cli
