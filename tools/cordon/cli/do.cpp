// cordon do: one command in a sandbox of its own.
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "platform/base/log.h"
#include "sentry/kernel/limits.h"
#include "tools/cordon/cli/advice.h"
#include "tools/cordon/cli/commands.h"
#include "tools/cordon/cli/job.h"

namespace cordon::cli {
namespace {

using sandbox::Sandbox;

constexpr int kKilledBySignal = 128;
// Counting a whole node_modules would keep the user waiting for a number that nobody needs.
constexpr uint32_t kChangesCounted = 1000;

// What a bare command would have got from its parent, besides descriptors and the environment.
struct Heritage {
  std::vector<control::ResourceLimit> limits;
  uint32_t umask = 0;
  uint64_t ignored_signals = 0;

  // Call it before the launcher changes any of these for its own ends.
  static Heritage current() {
    Heritage heritage{.umask = ::umask(0)};
    ::umask(heritage.umask);
    for (const auto resource :
         {RLIMIT_CPU, RLIMIT_FSIZE, RLIMIT_DATA, RLIMIT_STACK, RLIMIT_NOFILE, RLIMIT_AS}) {
      rlimit limit{};
      getrlimit(resource, &limit);
      const uint64_t most = resource == RLIMIT_NOFILE ? sentry::kMaxOpenFiles : sentry::kUnlimited;
      heritage.limits.push_back(
          {resource, std::min(limit.rlim_cur, most), std::min(limit.rlim_max, most)});
    }
    for (int signal = 1; signal < NSIG; ++signal) {
      struct sigaction action {};
      if (sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_IGN) {
        heritage.ignored_signals |= uint64_t{1} << (signal - 1);
      }
    }
    return heritage;
  }
};

Outcome<std::optional<std::string>> find_discarded(Sandbox& sandbox, control::ContainerId container,
                                                   const Plan& plan) {
  const auto trees = watched_trees(plan);
  if (trees.empty()) return std::nullopt;
  sandbox.list_changes({.container = container, .trees = trees, .count_limit = kChangesCounted});
  for (;;) {
    const control::Event event = TRY(sandbox.wait_for_event());
    if (const auto* line = std::get_if<control::LogLine>(&event)) log_line(line->text);
    if (const auto* changes = std::get_if<control::Changes>(&event)) {
      return describe_discarded(plan, *changes, kChangesCounted);
    }
  }
}

// Relays for a step, or until `fd` is readable. The command has ended, and a reader that never
// reads could hold the launcher up, so signals now act on the launcher.
void relay_after_exit(Streams& streams, int signals, int fd = -1) {
  std::array polls{pollfd{.fd = signals, .events = POLLIN}, pollfd{.fd = fd, .events = POLLIN}};
  streams.relay(polls);
  const int signal = polls[0].revents != 0 ? Intercepted::read(signals).signal : 0;
  struct sigaction action {};
  if (signal != 0 && sigaction(signal, nullptr, &action) == 0 && action.sa_handler != SIG_IGN) {
    suffer(signal, false);
  }
}

// On Linux, what a program has written to a socket is still delivered after it exits.
Outcome<void> finish_network(Sandbox& sandbox, NetworkLog& network, Streams& streams, int signals) {
  sandbox.finish_network();
  for (;;) {
    while (const auto event = TRY(sandbox.next_event())) {
      if (std::holds_alternative<sandbox::NetworkFinished>(*event)) return {};
      if (const auto* line = std::get_if<control::LogLine>(&*event)) log_line(line->text);
      network.note(*event);
    }
    relay_after_exit(streams, signals, sandbox.fd());
  }
}

// A shell gives up a loop or a script after Ctrl-C only if its child died of the signal, and shows
// the same status either way. A session's leader has no such shell above it.
void share_interrupt(Job::Interrupt interrupt) {
  if (interrupt == Job::Interrupt::kNone || getsid(0) == getpid()) return;
  suffer(SIGINT, interrupt == Job::Interrupt::kSwallowed);
}

int exit_status(const Job::End& end, const Plan& plan, const HostView& host) {
  if (const auto* refusal = std::get_if<control::Refused>(&end)) {
    const Verdict verdict = explain_refusal(*refusal, plan, host);
    log_line(verdict.message);
    return verdict.status;
  }
  const auto& exited = std::get<control::Exited>(end);
  if (exited.code == kNotFound) {
    if (const auto advice = explain_missing_interpreter(plan, host)) log_line(*advice);
  }
  return exited.signal != 0 ? kKilledBySignal + exited.signal : exited.code;
}

Outcome<control::ContainerId> create_container(Sandbox& sandbox, const SandboxOptions& options,
                                               const Plan& plan) {
  sandbox::Container container = plan.layout.container();
  container.host_name = options.host_name;
  container.scratch_directory = scratch_directory();
  return sandbox.create_container(container);
}

}  // namespace

Outcome<int> run(const DoCommand& command) {
  const auto closed = plug_closed_streams();
  const Heritage heritage = Heritage::current();
  std::signal(SIGCHLD, SIG_DFL);  // If it were ignored, the roles could not be waited for.

  // The sentry gets ready while the rest is planned.
  control::Configuration configuration = sandbox::configuration_for_this_host();
  configuration.strace = command.options.strace;
  auto sandbox = TRY(Sandbox::start(command.options.isolation, std::move(configuration)));

  const RealHost host;
  Plan plan = TRY(make_plan(command.options, command.arguments, host));
  // Remarks are for people. A script's stderr holds only what the command wrote.
  const bool is_watched = isatty(STDERR_FILENO) != 0;
  if (is_watched) std::for_each(plan.warnings.begin(), plan.warnings.end(), log_line);
  if (const auto advice = explain_substitution(plan, host)) {
    log_line(*advice);
    return kNotFound;
  }
  plan.command.limits = heritage.limits;
  plan.command.umask = heritage.umask;
  plan.command.ignored_signals = heritage.ignored_signals;
  if (plan.gateway) TRY(sandbox->attach_gateway(*plan.gateway));
  const auto container = TRY(create_container(*sandbox, command.options, plan));

  const UniqueFd signals = TRY(intercept_signals().context("cannot receive signals"));
  Streams streams = TRY(Streams::connect(closed));
  const auto id = TRY(sandbox->spawn(container, plan.command, streams.guest_side()));
  streams.hand_over();
  NetworkLog network;
  Job job(*sandbox, id, streams, network, signals.get());
  const Outcome<Job::End> end = job.run();
  const Job::Interrupt interrupt = job.interrupt();
  streams.close_input();

  std::optional<std::string> discarded;
  if (end.ok() && std::holds_alternative<control::Exited>(*end)) {
    // The command's status matters more than a failure of either step.
    const Outcome<void> finished = finish_network(*sandbox, network, streams, signals.get());
    if (!finished.ok()) {
      log_line(finished.error().message);
    } else if (is_watched) {
      discarded = find_discarded(*sandbox, container, plan).value_or(std::nullopt);
    }
  }
  sandbox.reset();
  while (streams.has_output()) relay_after_exit(streams, signals.get());
  if (!end.ok()) return end.error();

  const int status = exit_status(*end, plan, host);
  if (status != 0) network.note_failure();
  if (discarded) log_line(*discarded);
  TRY(streams.check_output());
  if (status == kKilledBySignal + SIGINT) share_interrupt(interrupt);
  return status;
}

}  // namespace cordon::cli
