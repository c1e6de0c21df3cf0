// Entering the VM, and working out why it was left.
#include "kvm/vm/vcpu.h"

#include <signal.h>
#include <unistd.h>

#include <algorithm>

#include "kvm/vm/ring0.h"
#include "kvm/vm/shortcut.h"
#include "kvm/vm/vcpu_page.h"

namespace cordon::kvm {
namespace {

using Reason = Vcpu::Exit::Reason;

// The flags that ring 3 can change, and those that it always has.
constexpr uint64_t kGuestFlags = 0x254dd5;
constexpr uint64_t kFixedFlags = 0x202;
constexpr uint64_t kRing0Flags = 0x2;
constexpr uint64_t kInterruptFlag = 0x200;
constexpr uint64_t kRing3 = 3;  // In a selector.

constexpr kvm_segment user_segment(uint16_t selector, bool is_code) {
  return {.limit = UINT32_MAX,
          .selector = selector,
          .type = static_cast<uint8_t>(is_code ? 11 : 3),
          .present = 1,
          .dpl = kRing3,
          .db = static_cast<uint8_t>(is_code ? 0 : 1),
          .s = 1,
          .l = static_cast<uint8_t>(is_code ? 1 : 0),
          .g = 1};
}
constexpr kvm_segment kBadge = user_segment(SHORTCUT_BADGE, false);

pid_t this_thread() {
  static thread_local const pid_t id = gettid();
  return id;
}

// Some hosts (PVM) let the guest use the host thread's own DS and ES. Elsewhere these stay null.
void exchange_host_selectors(Vcpu::HostSelectors& other) {
  Vcpu::HostSelectors own{};
  asm volatile("mov %%ds, %0; mov %%es, %1" : "=r"(own[0]), "=r"(own[1]));
  if (own == other) return;
  asm volatile("mov %0, %%ds; mov %1, %%es" : : "r"(other[0]), "r"(other[1]));
  other = own;
}

bool is_canonical(uint64_t address) { return (address + (uint64_t{1} << 47)) >> 48 == 0; }

bool are_possible(const Registers& registers) {
  const uint64_t code = registers.cs | kRing3;
  return (code == kUserCodeSegment || code == ring0::kUserCode32Segment) &&
         is_canonical(registers.rip) && is_canonical(registers.fs_base) &&
         is_canonical(registers.gs_base);
}

// Both types name the registers alike.
template <class To, class From>
void copy_general_registers(To& to, const From& from) {
  to.rax = from.rax, to.rbx = from.rbx, to.rcx = from.rcx, to.rdx = from.rdx;
  to.rsi = from.rsi, to.rdi = from.rdi, to.rbp = from.rbp, to.rsp = from.rsp;
  to.r8 = from.r8, to.r9 = from.r9, to.r10 = from.r10, to.r11 = from.r11;
  to.r12 = from.r12, to.r13 = from.r13, to.r14 = from.r14, to.r15 = from.r15;
  to.rip = from.rip, to.rflags = from.rflags;
}

void read_registers(Registers& registers, const kvm_sync_regs& state) {
  copy_general_registers(registers, state.regs);
  const kvm_sregs& special = state.sregs;
  registers.cs = special.cs.selector;
  registers.ss = special.ss.selector;
  registers.fs = special.fs.selector;
  registers.gs = special.gs.selector;
  registers.fs_base = special.fs.base;
  registers.gs_base = special.gs.base;
}

bool in_ring0(uint64_t code_segment) { return (code_segment & kRing3) == 0; }

// Whether ring 3 has raised an exception that KVM has yet to deliver. Going on then leads straight
// to a door. KVM does not report a pending breakpoint, but this shows that too.
bool is_amid_exception(const kvm_run& shared) {
  return shared.ready_for_interrupt_injection == 0 && shared.if_flag != 0 &&
         shared.s.regs.events.interrupt.shadow == 0 && !in_ring0(shared.s.regs.sregs.cs.selector);
}

// KVM may have been about to deliver one, and the next run may be another thread's.
void forget_events(kvm_run& shared) {
  shared.s.regs.events = {.flags = KVM_VCPUEVENT_VALID_SHADOW};
  shared.kvm_dirty_regs |= KVM_SYNC_X86_EVENTS;
}

bool is_syscall_door(uint64_t door) { return door == DOOR_SYSCALL || door == DOOR_SYSCALL32; }

// `registers` are as `syscall` left them. Makes them what they will be when it returns.
Vcpu::Exit finish_syscall(uint64_t door, Registers& registers) {
  registers.rip = registers.rcx;
  registers.rflags = registers.r11;
  registers.cs = door == DOOR_SYSCALL ? kUserCodeSegment : ring0::kUserCode32Segment;
  registers.ss = kUserStackSegment;
  return {door == DOOR_SYSCALL ? Reason::kSyscall : Reason::kSyscall32};
}

}  // namespace

void Vcpu::install_handler() {
  struct sigaction action {};
  action.sa_handler = [](int) {};
  action.sa_flags = SA_RESTART;
  CHECK(sigaction(SIGURG, &action, nullptr) == 0);
}

bool Vcpu::last_ran_on_this_thread() const {
  return last_thread_ == 0 || last_thread_ == this_thread();
}

// KVM reads the flag as it starts, and the signal stops it after that.
void Vcpu::kick() {
  __atomic_store_n(&shared_->immediate_exit, 1, __ATOMIC_SEQ_CST);
  if (const pid_t thread = running_thread_) tgkill(process_, thread, SIGURG);
}

Result<void> Vcpu::enter() {
  running_thread_ = last_thread_ = this_thread();
  exchange_host_selectors(host_selectors_);
  const int result = ioctl(fd_.get(), KVM_RUN, uint64_t{0});
  const Errno error = Errno::last();
  exchange_host_selectors(host_selectors_);
  running_thread_ = 0;
  __atomic_store_n(&shared_->immediate_exit, 0, __ATOMIC_SEQ_CST);
  if (result != 0) return error;
  return {};
}

// Ring 0 can be left out if it would only run `iretq`. That pays where KVM would emulate it, or has
// stopped in ring 3 anyway. A single step that is still pending is left to `read_trap`.
bool Vcpu::prepare_direct_entry(const Registers& registers, const View& view) {
  kvm_sregs& special = shared_->s.regs.sregs;
  kvm_regs& general = shared_->s.regs.regs;
  if ((in_ring0(special.cs.selector) && !emulates_ring0_) || special.cr3 != view.root ||
      version_ != view.version || !view.entries_to_rewrite.empty() ||
      registers.cs != kUserCodeSegment || ((registers.rflags | general.rflags) & kTrapFlag) != 0) {
    return false;
  }
  special.cs = user_segment(kUserCodeSegment, true);
  special.ss = user_segment(kUserStackSegment, false);
  special.fs.base = registers.fs_base;
  special.gs.base = registers.gs_base;
  copy_general_registers(general, registers);
  general.rflags = (registers.rflags & kGuestFlags) | kFixedFlags;
  shared_->kvm_dirty_regs |= KVM_SYNC_X86_REGS | KVM_SYNC_X86_SREGS;
  return true;
}

void Vcpu::prepare_entry(const Registers& registers, const View& view) {
  kvm_sregs& special = shared_->s.regs.sregs;
  // Ring 0 cannot be left to change the root, since the old one may be gone.
  if (special.cr3 != view.root) version_.reset();
  if (!version_ || !in_ring0(special.cs.selector) || special.fs.base != registers.fs_base ||
      special.gs.base != registers.gs_base) {
    shared_->kvm_dirty_regs |= KVM_SYNC_X86_SREGS;
  }
  if ((shared_->kvm_dirty_regs & KVM_SYNC_X86_SREGS) != 0) {
    kvm_sregs next = ring0_state_;
    next.ds = special.ds, next.es = special.es, next.fs = special.fs, next.gs = special.gs;
    next.fs.base = registers.fs_base;
    next.gs.base = registers.gs_base;
    next.cr3 = view.root;
    special = next;
  }

  Page::Departure& stack = page_->departure;
  const size_t count = view.entries_to_rewrite.size();
  std::ranges::transform(view.entries_to_rewrite, std::span(stack.entries).last(count).begin(),
                         [](Physical entry) { return SYSTEM_TABLES + entry; });
  stack.root = view.root;
  stack.rax = registers.rax;
  stack.rip = registers.rip;
  stack.cs = registers.cs | kRing3;
  stack.rflags = (registers.rflags & kGuestFlags) | kFixedFlags;
  stack.rsp = registers.rsp;
  stack.ss = kUserStackSegment;

  const bool flush = version_ != view.version || count != 0;
  const uint64_t top = flush ? offsetof(Page::Departure, root) - count * sizeof(uint64_t)
                             : offsetof(Page::Departure, rip);
  kvm_regs& general = shared_->s.regs.regs;
  copy_general_registers(general, registers);
  general.rip = flush ? ring0::rewrite_address(count) : ring0::resume_address();
  general.rsp = page_address_.value + offsetof(Page, departure) + top;
  general.rflags = kRing0Flags;
  shared_->kvm_dirty_regs |= KVM_SYNC_X86_REGS;
}

void Vcpu::replace_data_selector(uint16_t old, const kvm_segment& segment) {
  if (host_selectors_[0] == old) host_selectors_[0] = segment.selector;
  kvm_segment& current = shared_->s.regs.sregs.ds;
  if (current.selector != old) return;
  current = segment;
  shared_->kvm_dirty_regs |= KVM_SYNC_X86_SREGS;
}

Vcpu::Exit Vcpu::run(Registers& registers, const View& view) {
  if (ruined_) return {Reason::kBroken};
  if (!are_possible(registers)) return {Reason::kRefused};
  if (view.has_badge) replace_data_selector(0, kBadge);
  page_->task.allow_port(view.has_port);
  if (!prepare_direct_entry(registers, view)) prepare_entry(registers, view);
  Result<void> entered = enter();
  while (entered.failed_with(EINTR) && is_amid_exception(*shared_)) entered = enter();
  const Exit exit = read_exit(entered, registers);
  if (view.has_badge) replace_data_selector(kBadge.selector, {.unusable = 1});
  version_ = exit.reached_guest() ? std::optional(view.version) : std::nullopt;
  // On some hosts (PVM) `syscall` goes to its door but stays in ring 3, and so faults there. A jump
  // to the door cannot pass for that, since it cannot turn interrupts off.
  const uint64_t door = registers.rip - SYSTEM_CODE;
  if (exit.reached_guest() && is_syscall_door(door) && (registers.rflags & kInterruptFlag) == 0) {
    emulates_ring0_ = true;
    return finish_syscall(door, registers);
  }
  return exit;
}

// KVM has asked for a device, or given up. It may be halfway through an instruction, and would
// finish that at the start of the next run: on top of ring 0's state, and with the guest's own RIP.
// So it is made to finish now, without entering the VM. It reads zeros, and may store them in the
// guest's memory or vector registers. What it does to the other registers is thrown away.
Vcpu::Exit Vcpu::abandon_exit(Registers& registers) {
  // One instruction can make a thousand accesses, each in several parts.
  constexpr int kMaxParts = 1 << 16;
  kvm_sync_regs& state = shared_->s.regs;
  const bool lost_access =
      shared_->exit_reason == KVM_EXIT_MMIO && !in_ring0(state.sregs.cs.selector);
  if (lost_access) read_registers(registers, state);

  bool settled = false;
  for (int part = 0; part < kMaxParts && !settled; ++part) {
    std::ranges::fill(shared_->mmio.data, 0);
    __atomic_store_n(&shared_->immediate_exit, 1, __ATOMIC_SEQ_CST);
    settled = enter().failed_with(EINTR);
  }
  forget_events(*shared_);
  shared_->kvm_dirty_regs |= KVM_SYNC_X86_SREGS;
  // After a triple fault, KVM resets some vCPUs.
  ruined_ = !settled || !aim_syscalls().ok();
  return {lost_access && !ruined_ ? Reason::kLostAccess : Reason::kBroken};
}

Vcpu::Exit Vcpu::read_exit(const Result<void>& entered, Registers& registers) {
  kvm_sync_regs& state = shared_->s.regs;
  const uint64_t door = state.regs.rip - SYSTEM_CODE;
  if (entered.ok() && shared_->exit_reason == KVM_EXIT_HLT) return read_trap(door - 1, registers);
  // KVM may or may not have passed the instruction, and does nothing more about it if rip changes.
  // That is not so of any other use of the port.
  if (entered.ok() && shared_->exit_reason == KVM_EXIT_IO &&
      shared_->io.direction == KVM_EXIT_IO_OUT && shortcut::is_at_port({state.regs.rip})) {
    read_registers(registers, state);
    return {Reason::kKicked};
  }
  const bool kicked = entered.failed_with(EINTR);
  if (!kicked && !entered.failed_with(EFAULT)) return abandon_exit(registers);

  // A fault will happen again, but a debug trap will not.
  const auto event = state.events.exception;
  forget_events(*shared_);
  if (in_ring0(state.sregs.cs.selector)) {
    if (!kicked) return {Reason::kBroken};
    return door < DOOR_COUNT ? read_trap(door, registers) : Exit{Reason::kTurnedBack};
  }
  read_registers(registers, state);
  if ((event.injected != 0 || event.pending != 0) && event.nr == Exception::kDebug) {
    return {Reason::kException, {Exception::kDebug}};
  }
  return {kicked ? Reason::kKicked : Reason::kHostFault};
}

Vcpu::Exit Vcpu::read_trap(uint64_t door, Registers& registers) {
  kvm_sync_regs& state = shared_->s.regs;
  if (door == Exception::kDebug && in_ring0(page_->debug.cs)) {
    // Intel's CPUs keep a single step pending across an exit, where KVM neither shows nor clears
    // it.
    if (ring0::is_on_the_way_out(page_->debug.rip)) return {Reason::kTurnedBack};
    // After `mov ss`, one can end at the door that the next instruction led to.
    door = page_->debug.rip - SYSTEM_CODE;
    state.regs.rsp = page_->debug.rsp;
  }
  if (door >= DOOR_COUNT) return {Reason::kBroken};

  if (is_syscall_door(door)) {
    read_registers(registers, state);
    return finish_syscall(door, registers);
  }

  const TrapFrame frame = door == Exception::kDebug ? page_->debug : page_->trap;
  if (in_ring0(frame.cs)) {
    return {frame.rip == ring0::resume_address() ? Reason::kRefused : Reason::kBroken};
  }
  read_registers(registers, state);
  registers.rip = frame.rip;
  registers.rflags = frame.rflags;
  registers.rsp = frame.rsp;
  registers.cs = static_cast<uint16_t>(frame.cs);
  registers.ss = static_cast<uint16_t>(frame.ss);
  if (door == DOOR_INT80) return {Reason::kSyscall32};
  const uint64_t error_code = Exception::has_error_code(door) ? frame.error_code : 0;
  return {Reason::kException, {door, error_code, {state.sregs.cr2}}};
}

}  // namespace cordon::kvm
