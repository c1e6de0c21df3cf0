#include "sentry/control/terminal_relay.h"

#include "platform/base/host_io.h"
#include "sentry/kernel/kernel.h"

namespace cordon::sentry {
namespace {

constexpr size_t kChunkSize = 4 * kKiB;

WindowSize translate(const control::WindowSize& size) {
  return {size.rows, size.columns, size.width, size.height};
}

control::TerminalWanted::Use translate(TerminalUse use) {
  if (use == TerminalUse::kRead) return control::TerminalWanted::Use::kRead;
  if (use == TerminalUse::kPoll) return control::TerminalWanted::Use::kPoll;
  return control::TerminalWanted::Use::kConfigure;
}

void drop_front(std::vector<std::byte>& bytes, size_t count) {
  bytes.erase(bytes.begin(), bytes.begin() + static_cast<ptrdiff_t>(count));
}

}  // namespace

TerminalRelay::TerminalRelay(Kernel& kernel, control::CommandId command,
                             const control::Terminal& settings, UniqueFd socket,
                             std::function<void(const control::Event&)> send)
    : kernel_(kernel),
      command_(command),
      settings_(settings),
      socket_(std::move(socket)),
      send_(std::move(send)),
      pump_(kernel, [this] {
        pump_input();
        pump_output();
      }) {}

Result<FileRef> TerminalRelay::attach(Task& task) {
  const Termios termios{settings_.input_flags,
                        settings_.output_flags,
                        settings_.control_flags,
                        settings_.local_flags,
                        0,
                        settings_.characters};
  socket_watch_ = TRY(HostWatch::create(kernel_, socket_.get(), [this](Events) {
    pump_input();
    pump_output();
  }));
  std::unique_ptr<Console> console = TRY(Console::create(task, termios, translate(settings_.size)));
  FileRef slave = TRY(console->attach(task));

  console_ = std::move(console);
  resize(settings_.size);  // It may have changed while the kernel lock was given up.
  console_->observe_use([this](TerminalUse use) { report(use); });
  console_watch_.emplace(console_->wait_queue(), kAnyEvent, [this](Events) { schedule(); });
  schedule();
  return slave;
}

void TerminalRelay::resize(const control::WindowSize& size) {
  settings_.size = size;
  if (console_) console_->resize(translate(size));
}

bool TerminalRelay::signal_foreground(Signal signal) {
  if (console_) console_->signal_foreground(signal);
  return console_ != nullptr;
}

void TerminalRelay::send_after_output(control::Event change) {
  after_console_ = std::move(change);
  schedule();
}

void TerminalRelay::schedule() { pump_.set(kernel_.monotonic()); }

// One chunk at a time, so that a flood of keys that the pty discards cannot hold the kernel lock.
void TerminalRelay::pump_input() {
  if (!console_) return;
  if (keys_.empty()) {
    keys_.resize(kChunkSize);
    const Result<size_t> size = host::read(socket_.get(), keys_);
    keys_.resize(size.value_or(0));
    if (keys_.empty() && !size.failed_with(EAGAIN)) return hang_up();
  }
  if (!keys_.empty()) drop_front(keys_, console_->write(keys_).value_or(0));
  if (keys_.empty()) return socket_watch_->expect(kReadable);
  // A guest that never reads must still hear that the terminal has gone.
  if (host::poll_now(socket_.get(), 0).value_or(kError) != 0) return hang_up();
  socket_watch_->expect(kError);
}

// No guest runs a syscall meanwhile, so this ends.
void TerminalRelay::pump_output() {
  while (flush_output()) {
    if (after_output_) send_(*after_output_);
    after_output_ = std::exchange(after_console_, std::nullopt);
    collect_output();
    if (output_.empty() && !after_output_) return;
  }
  socket_watch_->expect(kWritable);
}

// False if the socket is full.
bool TerminalRelay::flush_output() {
  while (!output_.empty()) {
    const Result<size_t> size = host::write(socket_.get(), output_);
    if (size.failed_with(EAGAIN)) return false;
    drop_front(output_, size.value_or(output_.size()));
    if (!size.ok()) hang_up();
  }
  return true;
}

// The pty bounds how much this is.
void TerminalRelay::collect_output() {
  std::array<std::byte, kChunkSize> chunk{};
  while (const size_t size = console_ ? console_->read(chunk).value_or(0) : 0) {
    output_.insert(output_.end(), chunk.begin(), chunk.begin() + size);
  }
}

void TerminalRelay::hang_up() {
  console_watch_.reset();
  console_.reset();
}

void TerminalRelay::report(TerminalUse use) {
  const uint32_t bit = 1U << static_cast<unsigned>(use);
  if ((reported_uses_ & bit) != 0) return;
  reported_uses_ |= bit;
  send_(control::TerminalWanted{command_, translate(use)});
}

}  // namespace cordon::sentry
