// What a handler finds on its stack and what returning restores; faults; alternate stacks.

#include <ucontext.h>

#include "tests/syscalls/harness.h"

namespace cordon::conformance {
namespace {

constexpr long kStackSize = 32 * kPage;
constexpr int kAutoDisarm = INT_MIN;
constexpr uint32_t kDefaultMxcsr = 0x1f80;
constexpr uint32_t kRoundToZeroMxcsr = 0x7f80;
constexpr long kTrapFlag = 0x100;
constexpr long kDirectionFlag = 0x400;

ucontext_t& context_of(void* argument) { return *static_cast<ucontext_t*>(argument); }
greg_t* registers(void* argument) { return context_of(argument).uc_mcontext.gregs; }

// Steps over the ud2 with which these tests enter a handler at a known place.
void skip_ud2(void* context) { registers(context)[REG_RIP] += 2; }

stack_t install_stack(int flags = 0) {
  const stack_t stack{map_pages(kStackSize / kPage), flags, kStackSize};
  must(sys(SYS_sigaltstack, &stack, nullptr));
  return stack;
}

stack_t current_stack() {
  stack_t stack{};
  must(sys(SYS_sigaltstack, nullptr, &stack));
  return stack;
}

bool running_on(const stack_t& stack) {
  const char* frame = static_cast<char*>(__builtin_frame_address(0));
  const char* base = static_cast<char*>(stack.ss_sp);
  return frame >= base && frame < base + stack.ss_size;
}

uint16_t x87_control() {
  uint16_t control = 0;
  asm volatile("fnstcw %0" : "=m"(control));
  return control;
}

void set_x87_control(uint16_t control) { asm volatile("fldcw %0" : : "m"(control)); }

// What handlers and their tests share.
stack_t alternate;
std::atomic<int> handled;

TEST(Fault, UnmappedAndProtectedAddresses) {
  void* unmapped = reinterpret_cast<void*>(kBadAddress + 5);
  siginfo_t info = fault_reading(unmapped);
  EXPECT_EQ(info.si_signo, SIGSEGV);
  EXPECT_EQ(info.si_code, SEGV_MAPERR);
  EXPECT_EQ(info.si_addr, unmapped);
  char* protected_byte = map_pages(1, PROT_READ) + 7;
  info = fault_writing(protected_byte);
  EXPECT_EQ(info.si_signo, SIGSEGV);
  EXPECT_EQ(info.si_code, SEGV_ACCERR);
  EXPECT_EQ(info.si_addr, protected_byte);
}

TEST(Fault, GeneralProtectionHasNoAddress) {
  for (const siginfo_t& info :
       {fault_reading(reinterpret_cast<void*>(1UL << 63)), fault_of([] { asm volatile("hlt"); })}) {
    EXPECT_EQ(info.si_signo, SIGSEGV);
    EXPECT_EQ(info.si_code, SI_KERNEL);
    EXPECT_EQ(info.si_addr, nullptr);
  }
}

TEST(Fault, IllegalInstructionNamesItself) {
  char* code = map_pages(1, PROT_READ | PROT_WRITE | PROT_EXEC);
  strcpy(code, "\x90\x0f\x0b");  // nop; ud2
  const siginfo_t info = fault_of([&] { reinterpret_cast<void (*)()>(code)(); });
  EXPECT_EQ(info.si_signo, SIGILL);
  EXPECT_EQ(info.si_code, ILL_ILLOPN);
  EXPECT_EQ(info.si_addr, code + 1);
}

TEST(Fault, Division) {
  siginfo_t info = fault_of([] {
    asm volatile("xor %%ecx, %%ecx; div %%ecx" ::: "rax", "rcx", "rdx");
  });
  EXPECT_EQ(info.si_signo, SIGFPE);
  EXPECT_EQ(info.si_code, FPE_INTDIV);
  info = fault_of([] {
    constexpr uint32_t kMaskZeroDivide = 0x200;
    __builtin_ia32_ldmxcsr(kDefaultMxcsr & ~kMaskZeroDivide);
    double value = 1;
    asm volatile("divsd %1, %0" : "+x"(value) : "x"(0.0));
  });
  EXPECT_EQ(info.si_signo, SIGFPE);
  EXPECT_EQ(info.si_code, FPE_FLTDIV);
}

TEST(Fault, BreakpointResumesAfterItself) {
  catch_signal(SIGTRAP);
  asm volatile("int3");
  EXPECT_EQ(times_caught(SIGTRAP), 1);
  EXPECT_EQ(last_caught().si_code, SI_KERNEL);
}

TEST(Fault, TrapFlagSingleSteps) {
  handle_signal(SIGILL, [](int, siginfo_t*, void* context) {
    skip_ud2(context);
    registers(context)[REG_EFL] |= kTrapFlag;
  });
  handle_signal(SIGTRAP, [](int, siginfo_t* info, void* context) {
    EXPECT_EQ(info->si_code, TRAP_TRACE);
    if (++handled == 3) registers(context)[REG_EFL] &= ~kTrapFlag;
  });
  asm volatile("ud2; nop; nop; nop; nop");
  EXPECT_EQ(handled, 3);
}

TEST(Fault, HandlerCanMendThePageAndRetry) {
  handle_signal(SIGSEGV, [](int, siginfo_t* info, void* context) {
    constexpr int kPageFault = 14, kWriteAccess = 2;
    EXPECT_EQ(registers(context)[REG_TRAPNO], kPageFault);
    EXPECT_EQ(registers(context)[REG_ERR] & kWriteAccess, kWriteAccess);
    EXPECT_EQ(registers(context)[REG_CR2], Argument(info->si_addr).value);
    must(sys(SYS_mprotect, info->si_addr, kPage, PROT_READ | PROT_WRITE));
    ++handled;
  });
  char* page = map_pages(1, PROT_NONE);
  page[0] = 'x';
  EXPECT_STREQ(page, "x");
  EXPECT_EQ(handled, 1);
}

TEST(Fault, KillsEvenIfBlockedOrIgnored) {
  const auto blocked = [] {
    catch_signal(SIGILL);
    block_signals(bit(SIGILL));
    asm volatile("ud2");
  };
  const auto ignored = [] {
    signal(SIGILL, SIG_IGN);
    asm volatile("ud2");
  };
  EXPECT_THAT(status_of(blocked), DiesOf(SIGILL));
  EXPECT_THAT(status_of(ignored), DiesOf(SIGILL));
}

TEST(SignalFrame, HandlerReadsAndEditsRegistersAndMask) {
  handle_signal(SIGILL, [](int, siginfo_t*, void* context) {
    EXPECT_EQ(registers(context)[REG_RBX], 111);
    EXPECT_EQ(context_of(context).uc_sigmask.__val[0], bit(SIGHUP));
    registers(context)[REG_RBX] = 222;
    registers(context)[REG_EFL] |= 1;
    context_of(context).uc_sigmask.__val[0] = bit(SIGTERM) | bit(SIGKILL);
    skip_ud2(context);
  });
  block_signals(bit(SIGHUP));
  long rbx = 111;
  bool carry = false;
  asm volatile("clc; ud2" : "+b"(rbx), "=@ccc"(carry) : : "memory");
  EXPECT_EQ(rbx, 222);
  EXPECT_TRUE(carry);
  EXPECT_EQ(blocked_signals(), bit(SIGTERM));
}

TEST(SignalFrame, RestoresWhatASyscallWouldClobber) {
  handle_signal(SIGILL, [](int, siginfo_t*, void* context) { skip_ud2(context); });
  // The kernel's own code for "restart this call" must come back as a plain value.
  long rax = -512, rcx = 1;
  register long r11 asm("r11") = 2;
  asm volatile("ud2" : "+a"(rax), "+c"(rcx), "+r"(r11));
  const long r11_after = r11;
  EXPECT_EQ(rax, -512);
  EXPECT_EQ(rcx, 1);
  EXPECT_EQ(r11_after, 2);
}

TEST(SignalFrame, FollowsTheCallingConvention) {
  handle_signal(SIGILL, [](int, siginfo_t*, void* context) {
    EXPECT_EQ(__builtin_ia32_readeflags_u64() & kDirectionFlag, 0);
    EXPECT_EQ(Argument(__builtin_frame_address(0)).value % 16, 0);
    EXPECT_EQ(registers(context)[REG_EFL] & kDirectionFlag, kDirectionFlag);
    skip_ud2(context);
  });
  long red_zone = 0;
  asm volatile("movq $77, -128(%%rsp); std; ud2; cld; mov -128(%%rsp), %0" : "=r"(red_zone));
  EXPECT_EQ(red_zone, 77);
}

TEST(SignalFrame, ShowsAnInterruptedCall) {
  handle_signal(SIGUSR1, [](int, siginfo_t*, void* context) {
    const char* next = reinterpret_cast<char*>(registers(context)[REG_RIP]);
    EXPECT_EQ(memcmp(next - 2, "\x0f\x05", 2), 0);
    EXPECT_EQ(registers(context)[REG_RAX], -EINTR);
    registers(context)[REG_RAX] = 99;
  });
  block_signals(bit(SIGUSR1));
  raise(SIGUSR1);
  const uint64_t none = 0;
  EXPECT_THAT(sys(SYS_rt_sigsuspend, &none, 8), Returns(99));
}

TEST(SignalFrame, BadFrameIsFatal) {
  const auto return_from_nothing = [] {
    asm volatile("mov %0, %%rsp; syscall" : : "r"(kBadAddress), "a"(SYS_rt_sigreturn));
  };
  EXPECT_THAT(status_of(return_from_nothing), DiesOf(SIGSEGV));
  void (*const damages[])(int, siginfo_t*, void*) = {
      [](int, siginfo_t*, void* context) { registers(context)[REG_RIP] = 1L << 62; },
      [](int, siginfo_t*, void* context) { context_of(context).uc_mcontext.fpregs->mxcsr = ~0U; },
      [](int, siginfo_t*, void* context) {
        context_of(context).uc_mcontext.fpregs = reinterpret_cast<fpregset_t>(kBadAddress);
      },
  };
  for (const auto& damage : damages) {
    const int status = status_of([&] {
      handle_signal(SIGUSR1, damage);
      raise(SIGUSR1);
    });
    EXPECT_THAT(status, DiesOf(SIGSEGV)) << "case " << &damage - damages;
  }
}

TEST(SignalFrame, UnwritableStackIsFatal) {
  const auto body = [] {
    must(sys(SYS_mprotect, install_stack().ss_sp, kStackSize, PROT_NONE));
    catch_signal(SIGUSR1, SA_ONSTACK);
    raise(SIGUSR1);
  };
  EXPECT_THAT(status_of(body), DiesOf(SIGSEGV));
}

TEST(FpuState, HandlerStartsCleanAndLeavesNoTrace) {
  handle_signal(SIGUSR1, [](int, siginfo_t*, void* context) {
    EXPECT_EQ(__builtin_ia32_stmxcsr(), kDefaultMxcsr);
    EXPECT_EQ(x87_control(), 0x37f);
    EXPECT_EQ(context_of(context).uc_mcontext.fpregs->mxcsr, kRoundToZeroMxcsr);
    __builtin_ia32_ldmxcsr(0x3f80);
    set_x87_control(0x77f);
  });
  __builtin_ia32_ldmxcsr(kRoundToZeroMxcsr);
  set_x87_control(0xf7f);
  raise(SIGUSR1);
  EXPECT_EQ(__builtin_ia32_stmxcsr(), kRoundToZeroMxcsr);
  EXPECT_EQ(x87_control(), 0xf7f);
}

TEST(FpuState, HandlerEditsAVectorRegister) {
  handle_signal(SIGILL, [](int, siginfo_t*, void* context) {
    context_of(context).uc_mcontext.fpregs->_xmm[3].element[0] += 1;
    skip_ud2(context);
  });
  int value = 41;
  asm volatile("movd %0, %%xmm3; ud2; movd %%xmm3, %0" : "+r"(value) : : "xmm3");
  EXPECT_EQ(value, 42);
}

// Makes a call with a pattern in ymm7, and expects to find it there afterwards.
long call_expecting_ymm_to_survive(long number, long first = 0, long second = 0) {
  const std::string before = pattern(32);
  std::string after(32, '\0');
  asm volatile("vmovdqu (%1), %%ymm7; syscall; vmovdqu %%ymm7, (%2); vzeroupper"
               : "+&a"(number)
               : "r"(before.data()), "r"(after.data()), "D"(first), "S"(second)
               : "rcx", "r11", "xmm7", "memory");
  EXPECT_EQ(after, before);
  return number;
}

TEST(FpuState, AvxSurvivesCallsAndHandlers) {
  need(__builtin_cpu_supports("avx"), "AVX");
  handle_signal(SIGUSR1, [](int, siginfo_t*, void*) {
    asm volatile("vzeroall");
    ++handled;
  });
  call_expecting_ymm_to_survive(SYS_getpid);
  call_expecting_ymm_to_survive(SYS_kill, getpid(), SIGUSR1);
  EXPECT_EQ(handled, 1);
}

TEST(FpuState, IsInheritedByChildrenAndThreads) {
  need(__builtin_cpu_supports("avx"), "AVX");
  const auto check = [] {
    EXPECT_EQ(__builtin_ia32_stmxcsr(), kRoundToZeroMxcsr);
    EXPECT_EQ(x87_control(), 0xf7f);
  };
  __builtin_ia32_ldmxcsr(kRoundToZeroMxcsr);
  set_x87_control(0xf7f);
  const pid_t child = must(call_expecting_ymm_to_survive(SYS_fork));
  check();
  if (child == 0) _exit(0);
  EXPECT_THAT(wait_for(child), ExitsWith(0));
  const Thread thread(check);
}

TEST(Preemption, SignalsReachASpinningThreadAndDisturbNothing) {
  handle_signal(SIGURG, [](int, siginfo_t*, void*) {
    asm volatile("pxor %%xmm5, %%xmm5" ::: "xmm5");
    ++handled;
  });
  constexpr int kRounds = 10;
  const Thread spinner([] {
    long in_register = 0, in_vector = 0;
    asm volatile(R"(
        pxor %%xmm5, %%xmm5
        pcmpeqd %%xmm6, %%xmm6
      1:
        inc %0
        psubq %%xmm6, %%xmm5
        cmpl %3, %2
        jl 1b
        movq %%xmm5, %1)"
                 : "+c"(in_register), "=r"(in_vector)
                 : "m"(handled), "i"(kRounds)
                 : "xmm5", "xmm6");
    EXPECT_EQ(in_register, in_vector);
  });
  for (int round = 1; round <= kRounds; ++round) {
    must(sys(SYS_tgkill, getpid(), spinner.tid(), SIGURG));
    eventually([&] { return handled == round; });
  }
}

TEST(Preemption, SignalsAmidCallsLoseNoResult) {
  const Pipe pipe = make_pipe();
  catch_signal(SIGURG, SA_RESTART);
  const pid_t target = gettid();
  std::atomic<bool> done = false;
  const Thread sender([&] {
    while (!done) {
      sys(SYS_tgkill, target, target, SIGURG);
      usleep(50);
    }
  });
  for (char sent = 0; times_caught(SIGURG) < 100 && !testing::Test::HasFailure(); ++sent) {
    char received[2] = {};
    EXPECT_THAT(sys(SYS_write, pipe.writer, &sent, 1), Returns(1));
    EXPECT_THAT(sys(SYS_read, pipe.reader, received, 2), Returns(1));
    EXPECT_EQ(received[0], sent);
  }
  done = true;
}

TEST(Sigaltstack, IsUsedOnlyByHandlersThatAsk) {
  EXPECT_EQ(current_stack().ss_flags, SS_DISABLE);
  alternate = install_stack();
  const auto note = [](int, siginfo_t*, void*) { handled = running_on(alternate) ? 2 : 1; };
  handle_signal(SIGUSR1, note);
  raise(SIGUSR1);
  EXPECT_EQ(handled, 1);
  handle_signal(SIGUSR1, note, SA_ONSTACK);
  raise(SIGUSR1);
  EXPECT_EQ(handled, 2);
  const stack_t off{.ss_flags = SS_DISABLE};
  EXPECT_THAT(sys(SYS_sigaltstack, &off, nullptr), Returns(0));
  raise(SIGUSR1);
  EXPECT_EQ(handled, 1);
}

TEST(Sigaltstack, CannotChangeWhileInUseAndNests) {
  alternate = install_stack();
  catch_signal(SIGUSR2, SA_ONSTACK);
  const auto handler = [](int, siginfo_t* info, void* context) {
    EXPECT_EQ(current_stack().ss_flags, SS_ONSTACK);
    EXPECT_EQ(context_of(context).uc_stack.ss_sp, alternate.ss_sp);
    EXPECT_THAT(sys(SYS_sigaltstack, &alternate, nullptr), FailsWith(EPERM));
    raise(SIGUSR2);
    EXPECT_EQ(info->si_signo, SIGUSR1) << "the second frame must lie below the first";
  };
  handle_signal(SIGUSR1, handler, SA_ONSTACK);
  raise(SIGUSR1);
  EXPECT_EQ(times_caught(SIGUSR2), 1);
  EXPECT_EQ(current_stack().ss_flags, 0);
}

TEST(Sigaltstack, AutoDisarmLastsUntilTheHandlerReturns) {
  alternate = install_stack(kAutoDisarm);
  const auto handler = [](int, siginfo_t*, void*) {
    handled = running_on(alternate) ? 1 : 0;
    EXPECT_EQ(current_stack().ss_flags, SS_DISABLE);
  };
  handle_signal(SIGUSR1, handler, SA_ONSTACK);
  raise(SIGUSR1);
  EXPECT_EQ(handled, 1);
  EXPECT_EQ(current_stack().ss_flags, kAutoDisarm);
}

TEST(Sigaltstack, IsInheritedByChildrenButNotThreads) {
  const stack_t stack = install_stack();
  in_child([&] { EXPECT_EQ(current_stack().ss_sp, stack.ss_sp); });
  const Thread thread([] { EXPECT_EQ(current_stack().ss_flags, SS_DISABLE); });
}

TEST(Sigaltstack, CatchesAStackOverflow) {
  install_stack();
  EXPECT_EQ(fault_of([] { asm volatile("mov $0x2000, %rsp; push %rax"); }).si_signo, SIGSEGV);
}

TEST(Sigaltstack, Errors) {
  stack_t stack{map_pages(8), 0, 2047};
  EXPECT_THAT(sys(SYS_sigaltstack, &stack, nullptr), FailsWith(ENOMEM));
  stack.ss_size = 8 * kPage;
  stack.ss_flags = 4;
  EXPECT_THAT(sys(SYS_sigaltstack, &stack, nullptr), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_sigaltstack, kBadAddress, nullptr), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_sigaltstack, nullptr, kBadAddress), FailsWith(EFAULT));
}

}  // namespace
}  // namespace cordon::conformance
