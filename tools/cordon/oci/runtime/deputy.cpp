#include "tools/cordon/oci/runtime/deputy.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

#include <fmt/core.h>

#include "platform/base/processes.h"
#include "tools/cordon/relay/job.h"

namespace cordon::oci {
namespace {

// A step that is done has no failure.
struct Report {
  std::optional<std::string> failure;
  int32_t status = 0;
  WIRE_FIELDS(failure, status);
};

}  // namespace

Outcome<void> Principal::report() {
  if (channel_.send(wire::encode(Report{})).ok() && channel_.receive().ok()) return {};
  return Failure{"the command that started this process has gone"};
}

Outcome<void> Principal::take_over() {
  TRY(report());
  channel_ = {};
  // It must not keep a file system busy.
  if (chdir("/") != 0) return failure("cannot change to /", Errno::last());
  return {};
}

Outcome<Deputy> Deputy::start(Context& context, bool detaches,
                              FunctionRef<Outcome<int>(Principal&)> work) {
  auto [near, far] = TRY(Channel::create_pair().context("cannot make a channel"));
  const pid_t pid = fork();
  if (pid < 0) return failure("cannot fork", Errno::last());
  if (pid > 0) return Deputy(context, pid, std::move(near));

  near = {};
  Principal principal;
  principal.channel_ = std::move(far);
  const auto serve = [&]() -> Outcome<int> {
    principal.signals_ = TRY(relay::intercept_signals().context("cannot receive signals"));
    if (detaches) setsid();
    return work(principal);
  };
  const Outcome<int> status = serve();
  if (!status.ok() && principal.channel_.fd() < 0) {
    context.journal.error(status.error().message);
  } else if (!status.ok()) {
    // A parent that has gone has had a failure of its own to tell of.
    ignore(principal.channel_.send(
        wire::encode(Report{status.error().message, context.failure_status})));
  }
  // The callers' objects are the parent's to destroy.
  _exit(status.value_or(context.failure_status));
}

// One that is waiting for leave ends by itself, and has then reaped its roles.
Deputy::~Deputy() {
  constexpr int kPatienceMilliseconds = 2000;
  if (pid_ == 0) return;
  channel_ = {};
  const UniqueFd process = host::open_process(pid_);
  pollfd end{.fd = process.get(), .events = POLLIN};
  poll(&end, 1, kPatienceMilliseconds);
  kill(pid_, SIGKILL);
  reap();
}

Outcome<void> Deputy::await_report() {
  const Result<Channel::Message> message = channel_.receive();
  const Result<Report> report =
      message.ok() ? wire::decode<Report>(message->bytes) : message.error();
  if (!report.ok()) {
    const int status = reap();
    return Failure{
        status == kKilledBySignal + SIGKILL
            ? "the container's process was killed as it started; is its limit on memory too low?"
            : fmt::format("the container's process ended with status {} as it started", status)};
  }
  if (!report->failure) return {};
  context_.failure_status = report->status;
  return Failure{*report->failure};
}

// If it has gone, that is the container's end, and whoever waits for it will hear.
void Deputy::proceed() const { ignore(channel_.send({})); }

int Deputy::wait(int signals) {
  const UniqueFd process = host::open_process(pid_);
  std::array polls{pollfd{.fd = process.get(), .events = POLLIN},
                   pollfd{.fd = signals, .events = POLLIN}};
  while (process.valid() && polls[0].revents == 0) {
    if (poll(polls.data(), polls.size(), -1) <= 0 || polls[1].revents == 0) continue;
    // It is in this process's group, and so gets the terminal's by itself.
    const relay::Intercepted received = relay::Intercepted::read(signals);
    if (received.signal != 0 && !received.from_terminal) kill(pid_, received.signal);
  }
  return reap();
}

int Deputy::reap() { return host::reap(std::exchange(pid_, 0)); }

Outcome<void> write_pid_file(const std::string& path, pid_t pid) {
  if (path.empty()) return {};
  return write_atomically(AT_FDCWD, path, fmt::format("{}.{}", path, pid), std::to_string(pid),
                          0644)
      .context("cannot write the pid file " + path);
}

}  // namespace cordon::oci
