#pragma once

#include <functional>
#include <memory>

#include "platform/base/budget.h"
#include "sentry/kernel/session.h"
#include "sentry/kernel/wait_queue.h"
#include "sentry/tty/line_discipline.h"
#include "sentry/tty/terminal_use.h"

namespace cordon::sentry {

class Kernel;
class Task;

// A pty: a line discipline between a master and a slave, and its part in job control.
class Terminal final : public ControllingTerminal, public std::enable_shared_from_this<Terminal> {
 public:
  static constexpr uint32_t kSlaveMajor = 136;

  // Charges the heap for full queues, so that no transfer fails for want of memory.
  static Result<std::shared_ptr<Terminal>> create(Kernel& kernel, uint32_t index);
  Terminal(uint32_t index, Charge charge);

  // The controlling terminal of `process`, or null.
  static std::shared_ptr<Terminal> of(const Process& process);

  [[nodiscard]] uint32_t index() const { return index_; }
  [[nodiscard]] bool is_hung_up() const { return hung_up_; }
  // Call `notify` after changing it.
  LineDiscipline& discipline() { return discipline_; }
  [[nodiscard]] Termios2 settings() const;
  void configure(const Termios2& settings);
  [[nodiscard]] const WindowSize& window_size() const { return window_size_; }
  void resize(const WindowSize& size);

  [[nodiscard]] Events master_events() const;
  [[nodiscard]] Events slave_events() const;
  WaitQueue& master_queue() { return master_queue_; }
  WaitQueue& slave_queue() { return slave_queue_; }
  // Tells each side what has become possible, or has arrived, since the last call.
  void notify();

  // Counts the slave's open files.
  void note_slave_opened();
  void note_slave_closed();
  // The slave has been open, and is not now.
  [[nodiscard]] bool is_deserted() const { return deserted_; }
  // The master has closed.
  void hang_up();
  void note_use(TerminalUse use) const;

  // Zero after a hang-up.
  [[nodiscard]] uint64_t device_number() const override;
  [[nodiscard]] std::shared_ptr<ProcessGroup> foreground() const override;
  void on_leader_exit() override;

  // The session that this terminal controls, or null.
  [[nodiscard]] std::shared_ptr<Session> session() const;
  [[nodiscard]] bool controls(const Process& process) const;
  // Whether opening the slave would make it `process`'s controlling terminal.
  [[nodiscard]] bool is_available_to(const Process& process) const;
  // Leaves any other session for that of `process`, whose group gets the foreground.
  void take_control(const Process& process);
  // As TIOCSCTTY, TIOCNOTTY and TIOCSPGRP do.
  Result<void> acquire(const Task& task, bool steal, bool file_is_readable);
  Result<void> disown(Process& process);
  Result<void> set_foreground(const Task& task, Pid pgid);
  void signal_foreground(Signal signal);
  // Lets `task` go on unless it is in the background. Then its group gets `signal`, SIGTTIN or
  // SIGTTOU, and the call restarts; where that could not stop it for a shell to resume, EIO.
  Result<void> require_foreground(const Task& task, Signal signal) const;

  bool locked = true;      // The slave cannot be opened.
  bool exclusive = false;  // Nor can it now, without CAP_SYS_ADMIN.
  bool packet_mode = false;
  bool keys_suspended = false;  // By tcflow on the master.
  std::function<void(TerminalUse)> on_use;

 private:
  struct State {
    Events master = kWritable;
    Events slave = kWritable;
    size_t output_size = 0;
    uint64_t arrivals = 0;
    uint8_t packet_status = 0;
  };

  void leave_session();

  uint32_t index_;
  Charge charge_;
  LineDiscipline discipline_;
  uint32_t custom_input_speed_ = 0;  // These two count only under BOTHER.
  uint32_t custom_output_speed_ = 0;
  WindowSize window_size_;
  WaitQueue master_queue_;
  WaitQueue slave_queue_;
  State notified_;
  size_t open_slaves_ = 0;
  bool deserted_ = false;
  bool hung_up_ = false;
  // Null unless there is a session, which is this group's. The session owns the terminal in turn,
  // until `leave_session`.
  std::shared_ptr<ProcessGroup> foreground_;
};

}  // namespace cordon::sentry
