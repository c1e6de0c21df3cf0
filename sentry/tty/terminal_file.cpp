#include "sentry/tty/terminal_file.h"

#include <fcntl.h>

#include <asm/ioctls.h>
#include <asm/termbits.h>
#include <linux/capability.h>

#include <algorithm>

#include "sentry/kernel/task.h"
#include "sentry/syscalls/arguments.h"
#include "sentry/vfs/fd_table.h"
#include "sentry/vfs/signal_owner.h"

namespace cordon::sentry {
namespace {

using Chunk = std::array<std::byte, LineDiscipline::kInputLimit + 1>;

// The part of `chunk` that `cursor` could fill.
MutableBytes fitting(Chunk& chunk, const Cursor& cursor) {
  return MutableBytes(chunk).first(std::min(chunk.size(), cursor.remaining()));
}

// Hands `source` to `accept` for as long as that takes all that it is offered.
Result<size_t> feed(Source& source, FunctionRef<size_t(Bytes)> accept) {
  Chunk chunk;
  size_t total = 0;
  while (source.remaining() != 0) {
    const auto offered = source.peek(fitting(chunk, source));
    if (!offered.ok()) return total != 0 ? Result<size_t>(total) : offered;
    const size_t accepted = accept(Bytes(chunk).first(*offered));
    source.skip(accepted);
    total += accepted;
    if (accepted < *offered) break;
  }
  return total;
}

Result<uint64_t> answer(const Result<void>& result) {
  TRY(result);
  return 0;
}

template <std::integral T>
Result<void> put_int(const Task& task, Address to, T value) {
  return Out<int32_t>{to}.write(task, static_cast<int32_t>(value));
}

class SlaveFile final : public TerminalFile {
 public:
  SlaveFile(Path path, uint32_t flags, std::shared_ptr<Terminal> pty, Charge charge)
      : TerminalFile(std::move(path), flags, std::move(pty)), charge_(std::move(charge)) {
    terminal().note_slave_opened();
  }
  ~SlaveFile() override { terminal().note_slave_closed(); }

  Result<size_t> read(Task& task, Sink& sink) override;
  Result<size_t> write(Task& task, Source& source) override;
  Events poll(const Task& /*task*/) override { return terminal().slave_events(); }
  WaitQueue* wait_queue(const Task& /*task*/) override { return &terminal().slave_queue(); }
  [[nodiscard]] std::shared_ptr<ProcessGroup> foreground() const override {
    return terminal().foreground();
  }
  void note_interest(Events events) override {
    if ((events & kReadable) != 0) terminal().note_use(TerminalUse::kPoll);
  }
  Result<uint64_t> ioctl(Task& task, uint32_t request, Address argument) override;

 private:
  Result<size_t> deliver(Sink& sink);
  Result<size_t> gather(Task& task, Sink& sink, size_t minimum, Duration patience);

  void flush_received() override { terminal().discipline().flush_input(); }
  void flush_sent() override { terminal().discipline().flush_output(); }
  void suspend_sending(bool suspended) override {
    terminal().discipline().suspend_output(suspended);
  }
  void send_control(uint8_t c) override { terminal().discipline().send_control(c); }

  Charge charge_;
};

Result<size_t> SlaveFile::read(Task& task, Sink& sink) {
  if (terminal().is_hung_up()) return 0;
  TRY(terminal().require_foreground(task, SIGTTIN));
  if (sink.remaining() == 0) return 0;
  terminal().note_use(TerminalUse::kRead);

  const LineDiscipline& discipline = terminal().discipline();
  if (const Termios& settings = discipline.settings(); (settings.local_flags & ICANON) == 0) {
    const size_t minimum = std::min<size_t>(settings.characters[VMIN], sink.remaining());
    const Duration patience = Duration::milliseconds(100) * settings.characters[VTIME];
    if (minimum == 0 && patience.is_zero()) return deliver(sink);
    if (minimum != 1 && !nonblocking()) return gather(task, sink, minimum, patience);
  }
  if (!discipline.has_input()) return Errno{EAGAIN};
  return deliver(sink);
}

Result<size_t> SlaveFile::deliver(Sink& sink) {
  Chunk chunk;
  const size_t size = terminal().discipline().read(fitting(chunk, sink));
  terminal().notify();
  return sink.put(Bytes(chunk).first(size));
}

// A read under VMIN and VTIME. Its timer and its count last as long as the call, and EAGAIN could
// carry neither, so this one waits by itself. With a minimum the timer runs between bytes, and
// without one from the start.
Result<size_t> SlaveFile::gather(Task& task, Sink& sink, size_t minimum, Duration patience) {
  const auto ready = [&] { return terminal().is_hung_up() || terminal().discipline().has_input(); };
  size_t total = 0;
  do {
    const bool timed = !patience.is_zero() && (minimum == 0 || total != 0);
    const Deadline deadline = timed ? task.kernel().monotonic() + patience : kNoDeadline;
    const auto waited = wait_until(task, terminal().slave_queue(), kReadable, ready, deadline);
    if (waited.failed_with(ETIMEDOUT) || terminal().is_hung_up()) break;
    const Result<size_t> size = waited.ok() ? deliver(sink) : waited.error();
    if (!size.ok()) return total != 0 ? total : size;
    total += *size;
  } while (total < minimum);
  return total;
}

Result<size_t> SlaveFile::write(Task& task, Source& source) {
  if (terminal().is_hung_up()) return Errno{EIO};
  LineDiscipline& discipline = terminal().discipline();
  if ((discipline.settings().local_flags & TOSTOP) != 0) {
    TRY(terminal().require_foreground(task, SIGTTOU));
  }
  if (source.remaining() == 0) return 0;
  if (!discipline.has_room_for_output()) return Errno{EAGAIN};
  const size_t size = TRY(feed(source, [&](Bytes text) { return discipline.write(text); }));
  terminal().notify();
  return size;
}

Result<uint64_t> SlaveFile::ioctl(Task& task, uint32_t request, Address argument) {
  if (terminal().is_hung_up()) return Errno{request == TIOCSPGRP ? ENOTTY : EIO};
  switch (request) {
    case FIONREAD: return answer(put_int(task, argument, terminal().discipline().input_size()));
    case TIOCNOTTY: return answer(terminal().disown(task.process()));
    case TIOCEXCL:
    case TIOCNXCL: terminal().exclusive = request == TIOCEXCL; return 0;
    case TIOCGEXCL: return answer(put_int(task, argument, terminal().exclusive));
    case TIOCGPTPEER: return Errno{EIO};
    case TIOCGPGRP:
    case TIOCGSID:
      if (!terminal().controls(task.process())) return Errno{ENOTTY};
      break;
    case TCFLSH:
    case TCXONC:
    case TCSBRK:
    case TCSBRKP:
    case TIOCSBRK:
    case TIOCCBRK:
    case TIOCSETD: TRY(terminal().require_foreground(task, SIGTTOU)); break;
    default: break;
  }
  return TerminalFile::ioctl(task, request, argument);
}

// No setting is ever locked.
Result<void> lock_no_settings(Task& task, In<Termios> locks) {
  if (!task.credentials().has(CAP_SYS_ADMIN)) return Errno{EPERM};
  if (TRY(locks.read(task)) != Termios{}) return Errno{EOPNOTSUPP};
  return {};
}

Termio shortened(const Termios& whole) {
  Termio part{static_cast<uint16_t>(whole.input_flags), static_cast<uint16_t>(whole.output_flags),
              static_cast<uint16_t>(whole.control_flags), static_cast<uint16_t>(whole.local_flags),
              whole.line_discipline};
  std::copy_n(whole.characters.begin(), part.characters.size(), part.characters.begin());
  return part;
}

void overlay(Termios& whole, const Termio& part) {
  const auto set_low_half = [](uint32_t& word, uint16_t half) { word = word >> 16 << 16 | half; };
  set_low_half(whole.input_flags, part.input_flags);
  set_low_half(whole.output_flags, part.output_flags);
  set_low_half(whole.control_flags, part.control_flags);
  set_low_half(whole.local_flags, part.local_flags);
  whole.line_discipline = part.line_discipline;
  std::ranges::copy(part.characters, whole.characters.begin());
}

}  // namespace

Result<FileRef> open_slave(Task& task, const Path& path, uint32_t flags,
                           const std::shared_ptr<Terminal>& terminal) {
  if (terminal->locked || terminal->is_hung_up()) return Errno{EIO};
  if (terminal->exclusive && !task.credentials().has(CAP_SYS_ADMIN)) return Errno{EBUSY};
  auto charge = TRY(Charge::of(task.kernel().heap(), sizeof(SlaveFile)));
  auto file = std::make_shared<SlaveFile>(path, flags, terminal, std::move(charge));
  if ((flags & O_NOCTTY) == 0 && file->readable() && terminal->is_available_to(task.process())) {
    terminal->take_control(task.process());
  }
  return file;
}

Result<FileRef> open_controlling_terminal(Task& task, const Path& path, uint32_t flags) {
  const auto terminal = Terminal::of(task.process());
  if (terminal == nullptr) return Errno{ENXIO};
  return open_slave(task, path, flags, terminal);
}

// Either end.

TerminalFile::TerminalFile(Path path, uint32_t flags, std::shared_ptr<Terminal> terminal)
    : File(std::move(path), flags), terminal_(std::move(terminal)) {}

Result<uint64_t> TerminalFile::ioctl(Task& task, uint32_t request, Address argument) {
  return answer(perform(task, request, argument));
}

Result<void> TerminalFile::perform(Task& task, uint32_t request, Address argument) {
  switch (request) {
    case TCGETS: return Out<Termios>{argument}.write(task, terminal_->settings().base);
    case TCGETS2: return Out<Termios2>{argument}.write(task, terminal_->settings());
    case TCGETA: return Out<Termio>{argument}.write(task, shortened(terminal_->settings().base));
    case TCSETA:
    case TCSETAW:
    case TCSETAF:
    case TCSETS:
    case TCSETSW:
    case TCSETSF:
    case TCSETS2:
    case TCSETSW2:
    case TCSETSF2: return configure(task, request, argument);
    case TIOCGLCKTRMIOS: return Out<Termios>{argument}.write(task, {});
    case TIOCSLCKTRMIOS: return lock_no_settings(task, {argument});
    case TIOCGWINSZ: return Out<WindowSize>{argument}.write(task, terminal_->window_size());
    case TIOCSWINSZ: terminal_->resize(TRY(In<WindowSize>{argument}.read(task))); return {};
    case TCFLSH:
    case TCXONC: return control_line(request, argument.value);

    case TIOCSCTTY: return terminal_->acquire(task, argument.value == 1, readable());
    case TIOCGPGRP: {
      const auto group = terminal_->foreground();
      return Out<Pid>{argument}.write(task, group != nullptr ? group->id().in(task.pids()) : Pid{});
    }
    case TIOCSPGRP: {
      const auto allowed = terminal_->require_foreground(task, SIGTTOU);
      TRY(allowed.failed_with(EIO) ? Errno{ENOTTY} : allowed);
      return terminal_->set_foreground(task, TRY(In<Pid>{argument}.read(task)));
    }
    case TIOCGSID:
      if (terminal_->session() == nullptr) return Errno{ENOTTY};
      return Out<Pid>{argument}.write(task, terminal_->session()->id().in(task.pids()));

    case TIOCGDEV: return put_int(task, argument, terminal_->device_number());
    // What is written to a pty has arrived at once, and there is no wire to send a break on.
    case TIOCOUTQ: return put_int(task, argument, 0);
    case TCSBRK:
    case TCSBRKP:
    case TIOCSBRK:
    case TIOCCBRK: return {};
    // The ordinary line discipline, number 0, is the only one.
    case TIOCGETD: return put_int(task, argument, 0);
    case TIOCSETD:
      return TRY(In<int32_t>{argument}.read(task)) == 0 ? Result<void>() : Errno{EINVAL};
    // As with dev.tty.legacy_tiocsti off: no program types for another.
    case TIOCSTI: return Errno{EIO};
    default: return Errno{ENOTTY};
  }
}

Result<void> TerminalFile::configure(Task& task, uint32_t request, Address argument) {
  TRY(terminal_->require_foreground(task, SIGTTOU));
  Termios2 settings = terminal_->settings();
  if (request == TCSETS2 || request == TCSETSW2 || request == TCSETSF2) {
    settings = TRY(In<Termios2>{argument}.read(task));
  } else if (request == TCSETA || request == TCSETAW || request == TCSETAF) {
    overlay(settings.base, TRY(In<Termio>{argument}.read(task)));
  } else {
    settings.base = TRY(In<Termios>{argument}.read(task));
  }
  if (request == TCSETAF || request == TCSETSF || request == TCSETSF2)
    terminal_->discipline().flush_input();
  terminal_->configure(settings);
  return {};
}

Result<void> TerminalFile::control_line(uint32_t request, uint64_t action) {
  if (request == TCFLSH) {
    if (action > TCIOFLUSH) return Errno{EINVAL};
    if (action != TCOFLUSH) flush_received();
    if (action != TCIFLUSH) flush_sent();
  } else if (action == TCOOFF || action == TCOON) {
    suspend_sending(action == TCOOFF);
  } else if (action == TCIOFF || action == TCION) {
    const auto& keys = terminal_->discipline().settings().characters;
    if (const uint8_t c = keys[action == TCIOFF ? VSTOP : VSTART]; c != 0) send_control(c);
  } else {
    return Errno{EINVAL};
  }
  terminal_->notify();
  return {};
}

// The master.

MasterFile::~MasterFile() { terminal().hang_up(); }

Result<size_t> MasterFile::receive(Sink& sink) {
  if (sink.remaining() == 0) return 0;
  LineDiscipline& discipline = terminal().discipline();
  // A packet is one byte of status, or a zero and then data.
  const bool packets = terminal().packet_mode;
  if (packets && discipline.packet_status() != 0) {
    const uint8_t status = discipline.take_packet_status();
    terminal().notify();
    return sink.put(bytes_of(status));
  }
  if (discipline.output_size() == 0) return Errno{terminal().is_deserted() ? EIO : EAGAIN};
  const size_t header = packets ? TRY(sink.put(bytes_of(uint8_t{TIOCPKT_DATA}))) : 0;

  Chunk chunk;
  const size_t size = discipline.take_output(fitting(chunk, sink));
  terminal().notify();
  return header + TRY(sink.put(Bytes(chunk).first(size)));
}

Result<size_t> MasterFile::send(Source& source) {
  if (source.remaining() == 0) return 0;
  if ((terminal().master_events() & kWritable) == 0) return Errno{EAGAIN};
  const size_t end = source.done() + LineDiscipline::kBacklogLimit;
  const size_t size = TRY(feed(source, [&](Bytes keys) {
    return source.done() < end ? terminal().discipline().type(keys) : 0;
  }));
  terminal().notify();
  // The writer of a part waits to hear of room, which may never have run out.
  if (source.remaining() != 0 && (terminal().master_events() & kWritable) != 0) {
    terminal().master_queue().notify(kWritable | kUnawaited);
  }
  return size;
}

// A line that never ends takes keys without limit, so a long write gives way between its parts.
Result<size_t> MasterFile::write(Task& task, Source& source) {
  if (source.done() != 0) {
    unlocked(task, [&] { task.kernel().host().yield(); });
    if (task.needs_attention()) return kInterrupted;
  }
  return send(source);
}

void MasterFile::send_control(uint8_t c) { terminal().discipline().type(bytes_of(c)); }

Result<uint64_t> MasterFile::ioctl(Task& task, uint32_t request, Address argument) {
  Terminal& pty = terminal();
  switch (request) {
    case FIONREAD: return answer(put_int(task, argument, pty.discipline().output_size()));
    case TIOCGPTN: return answer(put_int(task, argument, pty.index()));
    case TIOCGPTLCK: return answer(put_int(task, argument, pty.locked));
    case TIOCSPTLCK: pty.locked = TRY(In<int32_t>{argument}.read(task)) != 0; return 0;
    case TIOCGPTPEER: return open_peer(task, static_cast<uint32_t>(argument.value));
    case TIOCGPKT: return answer(put_int(task, argument, pty.packet_mode));
    case TIOCPKT: {
      const bool wanted = TRY(In<int32_t>{argument}.read(task)) != 0;
      if (!std::exchange(pty.packet_mode, wanted)) pty.discipline().take_packet_status();
      pty.notify();
      return 0;
    }
    case TIOCSIG: return answer(signal_slave(argument.value));
    // A master can be opened only once in any case.
    case TIOCEXCL:
    case TIOCNXCL: exclusive_ = request == TIOCEXCL; return 0;
    case TIOCGEXCL: return answer(put_int(task, argument, exclusive_));
    default: return TerminalFile::ioctl(task, request, argument);
  }
}

// Holding the master is permission enough.
Result<uint64_t> MasterFile::open_peer(Task& task, uint32_t flags) {
  const Path path = TRY(peer(task));
  auto slot = TRY(task.fds().reserve(task));
  const uint32_t kept = flags & (O_ACCMODE | O_NOCTTY | O_NONBLOCK | O_APPEND);
  auto file = TRY(open_slave(task, path, kept, terminal().shared_from_this()));
  const CloseOnExec close_on_exec{(flags & O_CLOEXEC) != 0};
  return static_cast<uint64_t>(std::move(slot).install(std::move(file), close_on_exec).value);
}

Result<void> MasterFile::signal_slave(uint64_t number) {
  const Signal signal = TRY(Signal::from(static_cast<int32_t>(number)));
  if (!SignalSet::of({SIGINT, SIGQUIT, SIGTSTP}).has(signal)) return Errno{EINVAL};
  terminal().signal_foreground(signal);
  return {};
}

}  // namespace cordon::sentry
