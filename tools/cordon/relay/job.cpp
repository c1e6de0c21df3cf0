#include "tools/cordon/relay/job.h"

#include <sys/signalfd.h>
#include <unistd.h>

#include <csignal>

namespace cordon::relay {
namespace {

using Target = control::SendSignal::Target;

bool is_stop_signal(int signal) {
  return signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU;
}

bool is_pending(int signal) {
  sigset_t pending;
  return sigpending(&pending) == 0 && sigismember(&pending, signal) == 1;
}

}  // namespace

Result<UniqueFd> intercept_signals() {
  sigset_t signals;
  sigfillset(&signals);
  // These are about the launcher itself.
  for (const int own : {SIGCHLD, SIGSEGV, SIGBUS, SIGILL, SIGFPE}) sigdelset(&signals, own);
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  UniqueFd fd(signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC));
  if (!fd.valid()) return Errno::last();
  return fd;
}

Intercepted Intercepted::read(int signals) {
  signalfd_siginfo info{};
  if (::read(signals, &info, sizeof info) != sizeof info) return {};
  // Linux sends SIGPIPE and SIGXFSZ in the writer's own name.
  if (info.ssi_code == SI_USER && static_cast<pid_t>(info.ssi_pid) == getpid()) return {};
  const auto signal = static_cast<int>(info.ssi_signo);
  const bool terminal_sends = signal == SIGINT || signal == SIGQUIT || signal == SIGHUP ||
                              signal == SIGWINCH || is_stop_signal(signal);
  return {signal, terminal_sends && info.ssi_code == SI_KERNEL};
}

void suffer(int signal, bool with_group) {
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, signal);
  std::signal(signal, SIG_DFL);
  kill(with_group ? 0 : getpid(), signal);
  sigprocmask(SIG_UNBLOCK, &only, nullptr);
  sigprocmask(SIG_BLOCK, &only, nullptr);
}

Outcome<Job::End> Job::run() {
  // An earlier reader of the line may have left events behind.
  for (bool has_events = true;;) {
    if (has_events) {
      if (auto end = TRY(take_events())) return std::move(*end);
    }
    std::array polls{pollfd{.fd = signals_, .events = POLLIN},
                     pollfd{.fd = line_.fd(), .events = POLLIN}};
    streams_.relay(polls);
    if (polls[0].revents != 0) forward(Intercepted::read(signals_));
    has_events = polls[1].revents != 0;
  }
}

Outcome<std::optional<Job::End>> Job::take_events() {
  int stopped_by = 0;
  while (const auto event = TRY(line_.next_event())) {
    if (const auto* exited = std::get_if<control::Exited>(&*event)) return End(*exited);
    if (const auto* refused = std::get_if<control::Refused>(&*event)) return End(*refused);
    if (const auto* wanted = std::get_if<control::TerminalWanted>(&*event)) {
      on_terminal_wanted(wanted->use);
    } else if (const auto* stopped = std::get_if<control::Stopped>(&*event)) {
      stopped_by = stopped->signal;
    } else if (std::holds_alternative<control::Continued>(*event)) {
      stopped_by = 0;
      stop_overtaken_ = false;
    } else {
      observer_(*event);
    }
  }
  if (stopped_by != 0) on_stopped(stopped_by);
  return std::nullopt;
}

void Job::send(int signal, Target target) {
  if (is_stop_signal(signal)) {
    stop_requested_ = true;
    stop_overtaken_ = false;
  }
  line_.signal({id_, signal, target});
}

void Job::forward(Intercepted received) {
  const int signal = received.signal;
  Terminal* terminal = streams_.terminal();
  if (signal == 0) return;
  if (terminal != nullptr && (signal == SIGWINCH || signal == SIGCONT)) {
    line_.resize({id_, terminal->size()});
    if (received.from_terminal) return;  // The pty sends its own.
  }
  if (signal == SIGCONT) {
    // After a SIGSTOP, the shell may have put its own settings back.
    if (terminal != nullptr) terminal->release();
    stop_overtaken_ = std::exchange(stop_requested_, false);
  }
  if (signal == SIGINT) interrupted_ = received.from_terminal;

  // Whether a signal was sent to the launcher's whole group cannot be told. Job control always is.
  const bool job_control = signal == SIGCONT || is_stop_signal(signal);
  send(signal, received.from_terminal ? Target::kForeground
               : job_control          ? Target::kGroup
                                      : Target::kProcess);
}

void Job::on_terminal_wanted(control::TerminalWanted::Use use) {
  using enum control::TerminalWanted::Use;
  Terminal* terminal = streams_.terminal();
  if (terminal == nullptr) return;
  terminal->want_keys();
  if (use != kPoll && terminal->in_background() && !orphaned_) {
    send(use == kRead ? SIGTTIN : SIGTTOU, Target::kGroup);
  }
}

void Job::on_stopped(int signal) {
  if (on_stop_ == OnStop::kGoOn) return;
  Terminal* terminal = streams_.terminal();
  const bool typed = terminal != nullptr && terminal->swallowed(VSUSP);
  const bool requested = std::exchange(stop_requested_, false);
  if (std::exchange(stop_overtaken_, false) && !typed) return;
  // A stop that came from inside may be ended from inside, which a stopped launcher would not hear
  // of. So follow one only where there is a shell to resume the launcher.
  if (!requested && (terminal == nullptr || !terminal->has_job_control())) return;

  if (terminal != nullptr) {
    terminal->flush();
    terminal->release();
  }
  if (on_stop_ == OnStop::kStopSandbox) line_.hold(true);
  suffer(is_stop_signal(signal) ? signal : SIGTSTP, typed);
  if (on_stop_ == OnStop::kStopSandbox) line_.hold(false);
  if (is_pending(SIGCONT)) return;
  // Linux does not stop an orphaned process group, so it would not have stopped the command.
  orphaned_ = true;
  if (signal != SIGSTOP) send(SIGCONT, Target::kGroup);
}

Job::Interrupt Job::interrupt() const {
  const Terminal* terminal = streams_.terminal();
  if (terminal != nullptr && terminal->swallowed(VINTR)) return Interrupt::kSwallowed;
  return interrupted_ ? Interrupt::kDelivered : Interrupt::kNone;
}

}  // namespace cordon::relay
