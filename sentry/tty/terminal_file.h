// The two ends of a pty, as open files.
#pragma once

#include <memory>

#include "sentry/tty/terminal.h"
#include "sentry/vfs/file.h"

namespace cordon::sentry {

// What both ends have in common: the requests that act on the terminal from either.
class TerminalFile : public File {
 public:
  TerminalFile(Path path, uint32_t flags, std::shared_ptr<Terminal> terminal);

  [[nodiscard]] Terminal& terminal() const { return *terminal_; }
  Result<uint64_t> ioctl(Task& task, uint32_t request, Address argument) override;
  // Linux gives the master none of its own.
  [[nodiscard]] virtual std::shared_ptr<ProcessGroup> foreground() const { return nullptr; }

 protected:
  // The halves of TCFLSH and TCXONC, as this end sees them.
  virtual void flush_received() = 0;
  virtual void flush_sent() = 0;
  virtual void suspend_sending(bool suspended) = 0;
  virtual void send_control(uint8_t c) = 0;

 private:
  Result<void> perform(Task& task, uint32_t request, Address argument);
  Result<void> configure(Task& task, uint32_t request, Address argument);
  Result<void> control_line(uint32_t request, uint64_t action);

  std::shared_ptr<Terminal> terminal_;
};

// The keyboard and screen's end. Closing it hangs the terminal up.
class MasterFile : public TerminalFile {
 public:
  using TerminalFile::TerminalFile;
  ~MasterFile() override;

  // These two need no task, and so serve the event loop as well.
  Result<size_t> receive(Sink& sink);
  Result<size_t> send(Source& source);
  // Finds the slave's node.
  virtual Result<Path> peer(Task& task) = 0;

  Result<size_t> read(Task& /*task*/, Sink& sink) override { return receive(sink); }
  Result<size_t> write(Task& task, Source& source) override;
  Events poll(const Task& /*task*/) override { return terminal().master_events(); }
  WaitQueue* wait_queue(const Task& /*task*/) override { return &terminal().master_queue(); }
  Result<uint64_t> ioctl(Task& task, uint32_t request, Address argument) override;

 private:
  Result<uint64_t> open_peer(Task& task, uint32_t flags);
  Result<void> signal_slave(uint64_t number);

  void flush_received() override { terminal().discipline().discard_visible_output(); }
  void flush_sent() override { terminal().discipline().discard_backlog(); }
  void suspend_sending(bool suspended) override { terminal().keys_suspended = suspended; }
  void send_control(uint8_t c) override;

  bool exclusive_ = false;
};

// Opens the program's end. Unless `flags` have O_NOCTTY, a session leader without a controlling
// terminal gets this one.
Result<FileRef> open_slave(Task& task, const Path& path, uint32_t flags,
                           const std::shared_ptr<Terminal>& terminal);

// Opens /dev/tty. ENXIO without a controlling terminal.
Result<FileRef> open_controlling_terminal(Task& task, const Path& path, uint32_t flags);

}  // namespace cordon::sentry
