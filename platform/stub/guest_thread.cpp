// What a guest thread runs when it is not running the guest. Nothing here is trusted: the guest can
// do all that this code can, and the sentry checks whatever it reads from the mailbox.
#include <signal.h>
#include <sys/ucontext.h>

#include <linux/audit.h>

#include "platform/stub/handoff.h"

namespace cordon::stub {

// See crossing.S.
#pragma GCC visibility push(hidden)
extern "C" {
[[noreturn]] void depart(Mailbox* mailbox);
size_t copy_guarded(uint64_t to, uint64_t from, size_t size);
extern const char image[];
extern const char no_badge[];
extern const char last_step[];
extern const char copy_step[];
}
#pragma GCC visibility pop

namespace {

// The part of the host's ucontext that rt_sigreturn reads.
struct HostFrame {
  uint64_t flags;
  uint64_t link;
  stack_t stack;
  mcontext_t machine;
  uint64_t blocked;
};

constexpr size_t kFrameRegisters = offsetof(Registers, fs_base) / sizeof(greg_t);
using Word [[gnu::may_alias]] = greg_t;

template <class T>
uint64_t address_of(T* thing) {
  return reinterpret_cast<uint64_t>(thing);
}

uint64_t fp_features() {
  return reinterpret_cast<const Constants*>(kBase + STUB_CONSTANTS)->fp_features;
}

// Always, since the sentry could not wait for it later.
void save_fp(Mailbox& mailbox) {
  asm volatile("xsave64 %0" : "+m"(mailbox.fp) : "a"(fp_features()), "d"(0));
}

void load_fp(const void* state) {
  asm volatile("xrstor64 (%0)" : : "r"(state), "a"(fp_features()), "d"(0) : "memory");
}

void load_inputs(Mailbox& mailbox, uint32_t number) {
  Cargo& cargo = mailbox.cargo;
  const auto load = [&](const Parcel& parcel) {
    return copy_guarded(address_of(&cargo.bytes) + parcel.offset, parcel.address, parcel.size) == 0;
  };
  pack_inputs(cargo.manifest, cargo.expected[number % cargo.expected.size()], mailbox.registers,
              kBase, load);
}

void unpack_outputs(const Cargo& cargo) {
  for (size_t index = 0; index < cargo.manifest.output_count; ++index) {
    const Parcel& parcel = cargo.manifest.outputs[index];
    copy_guarded(parcel.address, address_of(&cargo.bytes) + parcel.offset, parcel.size);
  }
}

// `fp` is null if the vector registers are still the guest's.
[[noreturn]] void wait_and_depart(Mailbox& mailbox, const void* fp) {
  uint64_t lateness = 0;
  if (!wait_awake(mailbox.baton, kGuest, mailbox.may_yield != 0, lateness)) {
    while (!wait_asleep(mailbox.baton, kGuest)) {
    }
  }
  if (lateness != mailbox.lateness) mailbox.lateness = lateness;
  unpack_outputs(mailbox.cargo);
  if (mailbox.load_fp != 0) fp = &mailbox.fp;
  if (fp != nullptr) load_fp(fp);
  const Registers& registers = mailbox.registers;
  if (registers.fs_base != __builtin_ia32_rdfsbase64())
    __builtin_ia32_wrfsbase64(registers.fs_base);
  if (registers.gs_base != __builtin_ia32_rdgsbase64())
    __builtin_ia32_wrgsbase64(registers.gs_base);
  depart(&mailbox);
}

[[noreturn]] void stop(Mailbox& mailbox, const Trap& trap, const void* fp) {
  mailbox.registers.fs_base = __builtin_ia32_rdfsbase64();
  mailbox.registers.gs_base = __builtin_ia32_rdgsbase64();
  if (trap.architecture == AUDIT_ARCH_X86_64) {
    load_inputs(mailbox, static_cast<uint32_t>(trap.syscall_number));
  }
  mailbox.trap = trap;
  pass(mailbox.baton, kGuest);
  wait_and_depart(mailbox, fp);
}

[[noreturn]] void begin(Mailbox* mailbox) { wait_and_depart(*mailbox, nullptr); }

void put_badge_on(const Mailbox& mailbox) {
  const uint64_t seat = (address_of(&mailbox) - kBase - STUB_MAILBOXES) / sizeof mailbox;
  const Badge badge = Badge::of_seat(seat);
  asm volatile("mov %w0, %%ds; mov %w1, %%es" : : "r"(badge.ds), "r"(badge.es));
}

// Deals with a signal that has come while the thread was in the stub. False if it is a fault that
// the guest has brought about.
bool absorb(Mailbox& mailbox, int signal, greg_t* saved) {
  constexpr greg_t kCopyStepSize = 2;
  const auto at = static_cast<uint64_t>(saved[REG_RIP]);
  if (signal == SIGILL && at == address_of(no_badge)) {
    put_badge_on(mailbox);
    saved[REG_RIP] = saved[REG_R11];
  } else if (signal != kInterruptSignal) {
    if (at != address_of(copy_step) || (signal != SIGSEGV && signal != SIGBUS)) return false;
    saved[REG_RIP] += kCopyStepSize;
  } else if (at >= address_of(&depart) && at <= address_of(last_step)) {
    saved[REG_RIP] = static_cast<greg_t>(address_of(&depart));
    saved[REG_RDI] = static_cast<greg_t>(address_of(&mailbox));
  }
  return true;
}

}  // namespace

extern "C" [[noreturn]] void on_shortcut(Mailbox* mailbox) {
  mailbox->registers.cs = kUserCodeSegment;
  mailbox->registers.ss = kUserStackSegment;
  save_fp(*mailbox);
  stop(*mailbox,
       {.signal = Trap::kShortcut,
        .syscall_number = static_cast<int32_t>(mailbox->registers.rax),
        .architecture = AUDIT_ARCH_X86_64,
        .fp_offset = offsetof(Mailbox, fp)},
       nullptr);
}

extern "C" [[noreturn]] void on_recall(Mailbox* mailbox) {
  save_fp(*mailbox);
  stop(*mailbox, {.signal = kInterruptSignal, .fp_offset = offsetof(Mailbox, fp)}, nullptr);
}

extern "C" void on_signal(int signal, const siginfo_t* info, HostFrame* frame) {
  auto& mailbox = *reinterpret_cast<Mailbox*>(address_of(frame) & -sizeof(Mailbox));
  greg_t* saved = frame->machine.gregs;
  const auto at = static_cast<uint64_t>(saved[REG_RIP]);
  if (at - address_of(image) < STUB_SEATS && absorb(mailbox, signal, saved)) return;

  // If the last step faults, it is for the registers that are in the mailbox.
  for (size_t index = 0; index < kFrameRegisters && at != address_of(last_step); ++index) {
    reinterpret_cast<Word*>(&mailbox.registers)[index] = saved[index];
  }
  const bool is_call = signal == SIGSYS;
  stop(mailbox,
       {.signal = signal,
        .code = info->si_code,
        .syscall_number = is_call ? info->si_syscall : 0,
        .architecture = is_call ? info->si_arch : 0,
        .address = address_of(info->si_addr),
        .trap_number = static_cast<uint64_t>(saved[REG_TRAPNO]),
        .error_code = static_cast<uint64_t>(saved[REG_ERR]),
        .fp_offset = address_of(frame->machine.fpregs) % sizeof(Mailbox)},
       frame->machine.fpregs);
}

// Returns from a signal that never came. That one call sets the signal stack and unblocks signals,
// for which the filter therefore needs no rules, and gives the vector registers their initial
// state.
extern "C" [[noreturn]] void start_guest_thread(Mailbox* mailbox) {
  HostFrame frame{.stack = {.ss_sp = &mailbox->stack, .ss_size = sizeof mailbox->stack}};
  greg_t* saved = frame.machine.gregs;
  saved[REG_RIP] = static_cast<greg_t>(address_of(&begin));
  saved[REG_RDI] = static_cast<greg_t>(address_of(mailbox));
  saved[REG_RSP] = static_cast<greg_t>(address_of(mailbox + 1) - sizeof(uint64_t));
  saved[REG_CSGSFS] = greg_t{kUserStackSegment} << 48 | kUserCodeSegment;
  asm volatile("mov %0, %%rsp; jmp sigreturn" : : "r"(&frame) : "memory");
  __builtin_unreachable();
}

}  // namespace cordon::stub
