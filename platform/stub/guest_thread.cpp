// What a guest thread runs when it is not running the guest. Nothing here is trusted: the guest can
// do all that this code can, and the sentry checks whatever it reads from the mailbox.
#include <signal.h>
#include <sys/ucontext.h>

#include "platform/stub/handoff.h"

namespace cordon::stub {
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

void copy_registers(void* to, const void* from) {
  for (size_t index = 0; index < kFrameRegisters; ++index) {
    static_cast<Word*>(to)[index] = static_cast<const Word*>(from)[index];
  }
}

void save(Mailbox& mailbox, const siginfo_t& info, const mcontext_t& machine) {
  mailbox.trap = {
      .signal = info.si_signo,
      .code = info.si_code,
      .syscall_number = info.si_syscall,
      .architecture = info.si_arch,
      .address = reinterpret_cast<uint64_t>(info.si_addr),
      .trap_number = static_cast<uint64_t>(machine.gregs[REG_TRAPNO]),
      .error_code = static_cast<uint64_t>(machine.gregs[REG_ERR]),
      .fp_offset = reinterpret_cast<uint64_t>(machine.fpregs) % sizeof(Mailbox),
  };
  copy_registers(&mailbox.registers, machine.gregs);
  mailbox.registers.fs_base = __builtin_ia32_rdfsbase64();
  mailbox.registers.gs_base = __builtin_ia32_rdgsbase64();
}

void wait_and_restore(Mailbox& mailbox, mcontext_t& machine) {
  if (!wait_awake(mailbox.baton, kGuest, mailbox.may_yield != 0, mailbox.lateness)) {
    while (!wait_asleep(mailbox.baton, kGuest)) {
    }
  }
  const Registers& registers = mailbox.registers;
  copy_registers(machine.gregs, &registers);
  if (mailbox.load_fp != 0) machine.fpregs = reinterpret_cast<fpregset_t>(&mailbox.fp);
  if (registers.fs_base != __builtin_ia32_rdfsbase64())
    __builtin_ia32_wrfsbase64(registers.fs_base);
  if (registers.gs_base != __builtin_ia32_rdgsbase64())
    __builtin_ia32_wrgsbase64(registers.gs_base);
}

}  // namespace

extern "C" void on_signal(int /*signal*/, const siginfo_t* info, HostFrame* frame) {
  auto& mailbox = *reinterpret_cast<Mailbox*>(reinterpret_cast<uint64_t>(frame) & -sizeof(Mailbox));
  save(mailbox, *info, frame->machine);
  pass(mailbox.baton, kGuest);
  wait_and_restore(mailbox, frame->machine);
}

// Enters the guest by returning from a signal that never came. That one call also sets the signal
// stack and unblocks signals, for which the filter therefore needs no rules.
extern "C" [[noreturn]] void start_guest_thread(Mailbox* mailbox) {
  HostFrame frame{.stack = {.ss_sp = &mailbox->stack, .ss_size = sizeof mailbox->stack}};
  wait_and_restore(*mailbox, frame.machine);
  asm volatile("mov %0, %%rsp; jmp sigreturn" : : "r"(&frame) : "memory");
  __builtin_unreachable();
}

}  // namespace cordon::stub
