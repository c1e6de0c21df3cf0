#include "sentry/fs/devpts/console.h"

#include <fcntl.h>

#include "sentry/kernel/task.h"
#include "sentry/tty/terminal_file.h"
#include "sentry/vfs/open.h"

namespace cordon::sentry {

Result<std::unique_ptr<Console>> Console::create(Task& task, const Termios& settings,
                                                 const WindowSize& size) {
  const auto file = TRY(open_file(task, kCurrentDirectory, "/dev/pts/ptmx", O_RDWR | O_NONBLOCK));
  auto master = std::dynamic_pointer_cast<MasterFile>(file);
  if (master == nullptr) return Errno{ENODEV};

  Terminal& terminal = master->terminal();
  Termios2 wanted = terminal.settings();
  wanted.base = settings;
  terminal.configure(wanted);
  terminal.resize(size);
  terminal.locked = false;
  return std::make_unique<Console>(std::move(master));
}

Console::Console(std::shared_ptr<MasterFile> master) : master_(std::move(master)) {}

// The terminal may outlive its master, and whatever the observer refers to.
Console::~Console() { observe_use(nullptr); }

Result<FileRef> Console::attach(Task& task) {
  const auto terminal = master_->terminal().shared_from_this();
  auto slave =
      TRY(open_slave(task, TRY(master_->peer(task)), O_RDWR | O_NOCTTY | kLargeFile, terminal));
  const auto current = Terminal::of(task.process());
  if (current != nullptr && current != terminal) return Errno{EPERM};
  terminal->take_control(task.process());
  return slave;
}

void Console::resize(const WindowSize& size) { master_->terminal().resize(size); }

void Console::signal_foreground(Signal signal) { master_->terminal().signal_foreground(signal); }

void Console::observe_use(std::function<void(TerminalUse)> observer) {
  master_->terminal().on_use = std::move(observer);
}

Result<size_t> Console::read(MutableBytes into) {
  Sink sink(into);
  return master_->receive(sink);
}

Result<size_t> Console::write(Bytes keys) {
  Source source(keys);
  return master_->send(source);
}

WaitQueue& Console::wait_queue() { return master_->terminal().master_queue(); }

}  // namespace cordon::sentry
