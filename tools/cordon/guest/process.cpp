#include "tools/cordon/guest/process.h"

#include <fcntl.h>
#include <termios.h>

#include <algorithm>
#include <csignal>

#include "platform/base/host_io.h"

namespace cordon::guest {
namespace {

using Kind = control::Stream::Kind;

constexpr Duration kInputPatience = Duration::seconds(30);
// What a piece costs to keep, however short it is.
constexpr size_t kOverhead = 128;

// As Linux sets up a new one, but for UTF-8.
control::Terminal new_terminal(control::WindowSize size) {
  return {ICRNL | IXON | IUTF8,
          OPOST | ONLCR,
          B38400 | CS8 | CREAD,
          ISIG | ICANON | ECHO | ECHOE | ECHOK | ECHOCTL | ECHOKE | IEXTEN,
          {CINTR, CQUIT, CERASE, CKILL, CEOF, CTIME, CMIN, 0, CSTART, CSTOP, CSUSP, 0, CREPRINT,
           CDISCARD, CWERASE, CLNEXT},
          size};
}

size_t weight_of(const Process::News& news) {
  const auto* output = std::get_if<Process::Output>(&news);
  return output != nullptr ? output->bytes.size() + kOverhead : 0;
}

}  // namespace

Process::Listener::Listener(std::shared_ptr<Process> process, Bell bell)
    : process_(std::move(process)), bell_(std::move(bell)) {
  const std::lock_guard lock(process_->mutex_);
  process_->listeners_.push_back(this);
  if (!process_->ending_) return;
  news_.emplace_back(*process_->ending_);
  bell_.ring();
}

Process::Listener::~Listener() {
  const std::lock_guard lock(process_->mutex_);
  process_->listeners_.remove(this);
  process_->room_.ring();
}

std::optional<Process::News> Process::Listener::take() {
  const std::lock_guard lock(process_->mutex_);
  if (news_.empty()) return std::nullopt;
  News first = std::move(news_.front());
  news_.pop_front();
  if (backlog_ >= kMaxBacklog) process_->room_.ring();
  backlog_ -= weight_of(first);
  if (news_.empty()) bell_.silence();
  return first;
}

Answer<std::unique_ptr<Process::Listener>> Process::start(const std::shared_ptr<Remote>& remote,
                                                          const Options& options) {
  const auto process = std::make_shared<Process>(remote, TRY(Bell::create()));
  auto listener = TRY(process->listen());
  TRY(process->spawn(options));
  auto pump = start_thread([process, deadline = options.deadline] { process->pump(deadline); });
  if (!pump.ok()) process->signal(SIGKILL);
  TRY(pump).detach();
  return listener;
}

Answer<void> Process::spawn(const Options& options) {
  sandbox::Stdio stdio;
  Pipe input;
  has_terminal_ = options.terminal.has_value();
  if (has_terminal_) {
    outputs_[0] = TRY(Pipe::create_two_way());
    input.writer.reset(fcntl(outputs_[0].reader.get(), F_DUPFD_CLOEXEC, 0));
    stdio = {{3, {Kind::kTerminal}}, new_terminal(*options.terminal), outputs_[0].writer.get()};
  } else {
    for (size_t index = 0; index < outputs_.size(); ++index) {
      outputs_[index] = TRY(Pipe::create());
      stdio.streams[index + 1] = {Kind::kHostPipe, outputs_[index].writer.get()};
    }
    if (options.has_input) input = TRY(Pipe::create());
    if (options.has_input) stdio.streams[0] = {Kind::kHostPipe, input.reader.get()};
  }
  child_ = TRY(remote_->spawn(options.command, stdio));
  for (Pipe& output : outputs_) output.writer.reset();
  if (input.writer.valid()) input_ = std::make_shared<const UniqueFd>(std::move(input.writer));
  return {};
}

Answer<std::unique_ptr<Process::Listener>> Process::listen() {
  Bell bell = TRY(Bell::create());
  return std::make_unique<Listener>(shared_from_this(), std::move(bell));
}

bool Process::has_ended() const {
  const std::lock_guard lock(mutex_);
  return ending_.has_value();
}

Answer<void> Process::send_input(std::string_view bytes) {
  const Problem stalled{Status::kTooMany, "the command does not read its input"};
  const std::unique_lock turn(writing_, after(kInputPatience));
  if (!turn) return stalled;
  const SharedFd input = (std::lock_guard(mutex_), input_);
  const Result<void> sent =
      input ? write_patiently(input->get(), bytes, kInputPatience) : Errno{EPIPE};
  if (sent.failed_with(ETIMEDOUT)) return stalled;
  if (!sent.ok()) return Problem{Status::kInvalid, "the command's input is not open"};
  return {};
}

void Process::close_input() {
  const std::lock_guard lock(mutex_);
  input_.reset();
}

void Process::close_output() {
  keeps_output_ = false;
  room_.ring();
}

void Process::pump(Deadline deadline) {
  bool is_overdue = false;
  for (;;) {
    room_.silence();
    const bool reads = !is_held_up();
    std::array polls{readable(reads ? outputs_[0].reader.get() : -1),
                     readable(reads ? outputs_[1].reader.get() : -1), child_->ended(),
                     room_.rung()};
    await(polls, is_overdue ? kNever : deadline);
    if (polls[2].revents != 0) break;
    if (!is_overdue && has_passed(deadline)) {
      is_overdue = true;
      signal(SIGKILL);
    }
    for (size_t index = 0; index < outputs_.size(); ++index) {
      if (polls[index].revents != 0) pass_on(index);
    }
  }

  // All that it wrote is there by now, and its children may write for ever.
  for (size_t index = 0; index < outputs_.size(); ++index) {
    for (size_t left = host::bytes_waiting(outputs_[index].reader.get()).value_or(0); left != 0;) {
      left -= std::clamp<size_t>(pass_on(index), 1, left);
    }
  }
  tell(Ending{child_->end(), is_overdue});
  close_input();

  // Closing would kill those children, by SIGPIPE.
  while (keeps_output_ && !has_terminal_ &&
         (outputs_[0].reader.valid() || outputs_[1].reader.valid())) {
    std::array polls{readable(outputs_[0].reader.get()), readable(outputs_[1].reader.get()),
                     room_.rung()};
    await(polls, kNever);
    room_.silence();
    for (Pipe& output : outputs_) output.take();
  }
  outputs_ = {};
}

size_t Process::pass_on(size_t index) {
  std::string bytes = outputs_[index].take();
  const size_t size = bytes.size();
  const auto stream =
      has_terminal_ ? Output::Stream::kTerminal : static_cast<Output::Stream>(index);
  if (size != 0) tell(Output{stream, std::move(bytes)});
  return size;
}

void Process::tell(const News& news) {
  const std::lock_guard lock(mutex_);
  if (const auto* ending = std::get_if<Ending>(&news)) ending_ = *ending;
  for (Listener* listener : listeners_) {
    listener->news_.push_back(news);
    listener->backlog_ += weight_of(news);
    listener->bell_.ring();
  }
}

bool Process::is_held_up() const {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(
      listeners_, [](const Listener* listener) { return listener->backlog_ >= kMaxBacklog; });
}

}  // namespace cordon::guest
