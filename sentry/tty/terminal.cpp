#include "sentry/tty/terminal.h"

#include <sys/sysmacros.h>

#include <asm/termbits.h>

#include "sentry/kernel/task.h"
#include "sentry/vfs/signal_owner.h"

namespace cordon::sentry {
namespace {

// A string may have twice the room that it uses.
constexpr uint64_t kFootprint =
    2 * (LineDiscipline::kInputLimit + LineDiscipline::kBacklogLimit + OutputQueue::kCapacity);

// `code` is one of the B* constants.
uint32_t bits_per_second(uint32_t code, uint32_t custom) {
  static constexpr std::array<uint32_t, 16> kLow{0,   50,   75,   110,  134,  150,  200,   300,
                                                 600, 1200, 1800, 2400, 4800, 9600, 19200, 38400};
  static constexpr std::array<uint32_t, 16> kHigh{
      0,       57600,   115200,  230400,  460800,  500000,  576000,  921600,
      1000000, 1152000, 1500000, 2000000, 2500000, 3000000, 3500000, 4000000};
  if (code == BOTHER) return custom;
  return ((code & CBAUDEX) != 0 ? kHigh : kLow)[code & ~uint32_t{CBAUDEX}];
}

template <class Target>
void hang_up_on(Target& target) {
  raise_signal(target, SIGHUP);
  raise_signal(target, SIGCONT);
}

}  // namespace

Result<std::shared_ptr<Terminal>> Terminal::create(Kernel& kernel, uint32_t index) {
  return std::make_shared<Terminal>(index, TRY(Charge::of(kernel.heap(), kFootprint)));
}

Terminal::Terminal(uint32_t index, Charge charge)
    : index_(index),
      charge_(std::move(charge)),
      discipline_([this](Signal signal) { signal_foreground(signal); }) {}

Termios2 Terminal::settings() const {
  const Termios& base = discipline_.settings();
  const uint32_t output = bits_per_second(base.control_flags & CBAUD, custom_output_speed_);
  const uint32_t input_code = base.control_flags >> IBSHIFT & CBAUD;
  return {base, input_code == B0 ? output : bits_per_second(input_code, custom_input_speed_),
          output};
}

void Terminal::configure(const Termios2& settings) {
  // A pty always carries eight bits without parity.
  Termios base = settings.base;
  base.control_flags = (base.control_flags & ~uint32_t{CSIZE | PARENB}) | CS8 | CREAD;
  if (base != discipline_.settings()) note_use(TerminalUse::kConfigure);
  custom_input_speed_ = settings.input_speed;
  custom_output_speed_ = settings.output_speed;
  discipline_.configure(base);
  notify();
  // A read that is waiting may have to end under the new VMIN and VTIME.
  slave_queue_.notify(kReadable | kUnawaited);
}

void Terminal::resize(const WindowSize& size) {
  if (std::exchange(window_size_, size) != size) signal_foreground(SIGWINCH);
}

Events Terminal::master_events() const {
  Events events = deserted_ ? kHangup : 0;
  if (discipline_.output_size() != 0) events |= kReadable;
  if (packet_mode && discipline_.packet_status() != 0) events |= kReadable | kUrgent;
  if (!keys_suspended && discipline_.has_room_for_keys()) events |= kWritable;
  return events;
}

Events Terminal::slave_events() const {
  if (hung_up_) return kReadable | kWritable | kError | kHangup;
  const auto& keys = discipline_.settings().characters;
  const bool short_of_minimum =
      !discipline_.is_canonical() && keys[VTIME] == 0 && discipline_.input_size() < keys[VMIN];
  return (discipline_.has_input() && !short_of_minimum ? kReadable : 0) |
         (discipline_.has_room_for_output() ? kWritable : 0);
}

void Terminal::notify() {
  const State now{master_events(), slave_events(), discipline_.output_size(),
                  discipline_.arrivals(), discipline_.packet_status()};
  const State before = std::exchange(notified_, now);

  Events master = now.master & ~before.master;
  if (now.output_size > before.output_size) master |= kReadable;
  if (now.packet_status != before.packet_status && (now.master & kUrgent) != 0)
    master |= kReadable | kUrgent;
  if (master != 0) master_queue_.notify(master);

  Events slave = now.slave & ~before.slave;
  // A read may be content with fewer bytes than poll is.
  if (now.arrivals != before.arrivals && discipline_.has_input()) slave |= kReadable;
  if (slave != 0) slave_queue_.notify(slave);
}

void Terminal::note_slave_opened() {
  ++open_slaves_;
  deserted_ = false;
  notify();
}

void Terminal::note_slave_closed() {
  deserted_ = --open_slaves_ == 0;
  if (!deserted_) return;
  notified_.master = master_events();
  master_queue_.notify(notified_.master);
}

void Terminal::note_use(TerminalUse use) const {
  if (on_use) on_use(use);
}

// Only the leader is told now. The foreground group is told when the leader exits, which is why the
// session keeps its dead terminal.
void Terminal::hang_up() {
  const auto controlled = session();
  hung_up_ = true;
  notified_.slave = slave_events();
  slave_queue_.notify(notified_.slave);
  if (controlled == nullptr) return;
  const auto leader = controlled->leader();
  if (leader != nullptr && leader->parent() != nullptr) return hang_up_on(*leader);
  // An init takes no signals and never exits.
  on_leader_exit();
}

// Job control.

std::shared_ptr<Terminal> Terminal::of(const Process& process) {
  auto terminal = std::dynamic_pointer_cast<Terminal>(process.session()->terminal);
  return terminal != nullptr && terminal->controls(process) ? terminal : nullptr;
}

uint64_t Terminal::device_number() const { return hung_up_ ? 0 : makedev(kSlaveMajor, index_); }

std::shared_ptr<ProcessGroup> Terminal::foreground() const {
  return hung_up_ ? nullptr : foreground_;
}

std::shared_ptr<Session> Terminal::session() const {
  return foreground() != nullptr ? foreground_->session() : nullptr;
}

bool Terminal::controls(const Process& process) const {
  return session() == process.session() && !process.settings.left_terminal;
}

bool Terminal::is_available_to(const Process& process) const {
  return process.leads_session() && of(process) == nullptr && session() == nullptr;
}

void Terminal::take_control(const Process& process) {
  leave_session();
  auto& current = process.session()->terminal;
  if (const auto dead = std::dynamic_pointer_cast<Terminal>(current)) dead->leave_session();
  current = shared_from_this();
  foreground_ = process.group();
}

// May drop the last reference to this terminal.
void Terminal::leave_session() {
  if (const auto group = std::exchange(foreground_, nullptr)) group->session()->terminal.reset();
}

void Terminal::on_leader_exit() {
  if (foreground_ == nullptr) return;
  raise_signal(*foreground_, SIGHUP);
  if (hung_up_) raise_signal(*foreground_, SIGCONT);
  leave_session();
}

Result<void> Terminal::acquire(const Task& task, bool steal, bool file_is_readable) {
  const Process& process = task.process();
  if (!process.leads_session()) return Errno{EPERM};
  if (controls(process)) return {};
  if (of(process) != nullptr) return Errno{EPERM};
  const bool privileged = task.credentials().has(CAP_SYS_ADMIN);
  if (session() != nullptr && !(steal && privileged)) return Errno{EPERM};
  if (!file_is_readable && !privileged) return Errno{EPERM};
  take_control(process);
  return {};
}

Result<void> Terminal::disown(Process& process) {
  if (!controls(process)) return Errno{ENOTTY};
  if (process.leads_session()) {
    hang_up_on(*foreground_);
    leave_session();
  } else {
    process.settings.left_terminal = true;
  }
  return {};
}

Result<void> Terminal::set_foreground(const Task& task, Pid pgid) {
  if (pgid.value < 0) return Errno{EINVAL};
  if (!controls(task.process())) return Errno{ENOTTY};
  auto group = task.pids().find_group(pgid);
  if (group == nullptr) {
    // Linux accepts any pid of the session. That process may yet make the group, as a shell's child
    // does, and will find this one.
    const auto founder = task.pids().find_task(pgid);
    if (founder == nullptr) return Errno{ESRCH};
    if (founder->process().session() != session()) return Errno{EPERM};
    group = std::make_shared<ProcessGroup>(session(), founder->global_tid());
  }
  if (group->session() != session()) return Errno{EPERM};
  foreground_ = std::move(group);
  return {};
}

void Terminal::signal_foreground(Signal signal) {
  if (const auto group = foreground()) raise_signal(*group, signal);
}

Result<void> Terminal::require_foreground(const Task& task, Signal signal) const {
  const Process& process = task.process();
  if (!controls(process) || process.group() == foreground_) return {};
  if (blocks_or_ignores(task, signal)) return signal == SIGTTIN ? Errno{EIO} : Result<void>();
  if (process.group()->is_orphaned()) return Errno{EIO};
  raise_signal(*process.group(), signal);
  return kInterrupted;
}

}  // namespace cordon::sentry
