// Calls that are made often. A kernel may find a quicker way for those, and no program may notice.

#include <dlfcn.h>
#include <sys/ptrace.h>
#include <sys/ucontext.h>
#include <sys/user.h>

#include <asm/prctl.h>

#include <array>
#include <deque>

#include "tests/syscalls/harness.h"

extern "C" {
long hot_gettid();
long hot_middle(long number);  // Jumps into hot_gettid, past the number.
long hot_read(long fd, void* into, long size);
long hot_loading(const long* number);
long hot_look_alike();
long hot_hidden();
long hot_split(long takes_the_branch);
void hot_state(uint64_t* after);
long hot_stepped();
long hot_until(const volatile int* flag, long tid);
extern const char hot_begin[], hot_end[], hot_gettid_call[], hot_read_call[], hot_stepped_call[];
}

asm(R"(
  .pushsection .text
  .macro function name
  .globl \name
\name:
  .cfi_startproc
  .endm
  .balign 4096
hot_begin:

  function hot_gettid
  mov $186, %eax
hot_gettid_call:
  syscall
  ret
hot_middle:
  mov %edi, %eax
  jmp hot_gettid_call
  .cfi_endproc

  function hot_read
  cmpb $0, hot_zero(%rip)
  jne 1f
  xor %eax, %eax
hot_read_call:
  syscall
  ret
1:ud2
  .cfi_endproc

  function hot_loading
  {disp32} mov 0(%rdi), %rax
  syscall
  ret
  .cfi_endproc

  # The first number holds "mov $39, %eax; syscall; ret". The second ends with "mov $39, %eax".
  function hot_look_alike
  .byte 0x48, 0xbe
hot_hidden:
  .quad 0xc3050f00000027b8
  mov $186, %eax
  movabs $0x00000027b8000000, %rdx
  syscall
  lea (%rsi, %rdx), %rax
  ret
  .cfi_endproc

  # The branch leads into the long move, whose last two bytes are "mov $39, %al".
  function hot_split
  mov $186, %eax
  test %edi, %edi
  jnz 1f + 3
1:mov $0x27b00000, %edx
  syscall
  ret
  .cfi_endproc

  # Gives each register a value, makes a call, and stores what is there afterwards.
  function hot_state
  .irp name, rbx, rbp, r12, r13, r14, r15
  push %\name
  .endr
  .set value, 1
  .irp name, rbx, rbp, rdx, rsi, r8, r9, r10, r12, r13, r14, r15
  mov $value, %\name
  .set value, value + 1
  .endr
  movq %r15, %xmm0
  movq %r14, %xmm15
  push $0xed7
  popf
  mov %r13, -8(%rsp)
  mov %r12, -128(%rsp)
  mov $186, %eax
  syscall
1:mov -8(%rsp), %rax
  mov %rax, 88(%rdi)
  mov -128(%rsp), %rax
  mov %rax, 96(%rdi)
  pushf
  pop 104(%rdi)
  cld
  .set at, 0
  .irp name, rbx, rbp, rdx, rsi, r8, r9, r10, r12, r13, r14, r15
  mov %\name, at(%rdi)
  .set at, at + 8
  .endr
  mov %r11, 112(%rdi)
  lea 1b(%rip), %rax
  sub %rax, %rcx
  mov %rcx, 120(%rdi)
  movq %xmm0, 128(%rdi)
  movq %xmm15, 136(%rdi)
  .irp name, r15, r14, r13, r12, rbp, rbx
  pop %\name
  .endr
  ret
  .cfi_endproc

  # Runs with the trap flag if hot_flags has it.
  function hot_stepped
  pushf
  mov hot_flags(%rip), %rax
  or %rax, (%rsp)
  popf
  mov $186, %eax
hot_stepped_call:
  syscall
  nop
  pushf
  andq $~0x100, (%rsp)
  popf
  ret
  .cfi_endproc

  # Counts the wrong results until the flag is set.
  function hot_until
  xor %edx, %edx
1:mov $186, %eax
  mov %rsi, %r8
  stc
  syscall
  sbb $-1, %rdx
  cmp %rax, %r8
  je 2f
  inc %rdx
2:cmpl $0, (%rdi)
  je 1b
  mov %rdx, %rax
  ret
  .cfi_endproc

hot_end:
  .balign 4096
  .data
hot_zero:
  .quad 0
hot_flags:
  .quad 0
  .popsection
)");
extern "C" uint64_t hot_flags;

namespace cordon::conformance {
namespace {

constexpr int kOften = 300;

const char* place_of(void* context) {
  return reinterpret_cast<char*>(static_cast<ucontext_t*>(context)->uc_mcontext.gregs[REG_RIP]);
}

template <class Function>
char* code_of(Function* function) {
  return reinterpret_cast<char*>(function);
}

void expect_own_tid(long (*call)() = hot_gettid) {
  const long tid = gettid();
  for (int round = 0; round < kOften; ++round) ASSERT_EQ(call(), tid);
}

// Returns a pipe that hot_read has read from many times.
Pipe warm_up_reading() {
  const Pipe pipe = make_pipe();
  write_all(pipe.writer, pattern(kOften));
  std::string got(kOften, '\0');
  for (char& byte : got) must(hot_read(pipe.reader, &byte, 1));
  EXPECT_EQ(got, pattern(kOften));
  return pipe;
}

TEST(HotCall, KeepsRegistersFlagsAndTheRedZone) {
  const std::array<uint64_t, 18> expected{1,  2,  3, 4, 5,     6,     7, 8,  9,
                                          10, 11, 9, 8, 0xed7, 0xed7, 0, 11, 10};
  for (int round = 0; round < kOften; ++round) {
    std::array<uint64_t, 18> after{};
    hot_state(after.data());
    ASSERT_EQ(after, expected);
  }
}

TEST(HotCall, CanBeEnteredHalfway) {
  expect_own_tid();
  EXPECT_THAT(hot_middle(SYS_getppid), Returns(getppid()));
}

TEST(HotCall, BytesThatOnlyLookLikeOneAreLeftAlone) {
  const long pid = getpid();
  for (int round = 0; round < kOften; ++round) ASSERT_EQ(hot_hidden(), pid);
  for (int round = 0; round < kOften; ++round) {
    ASSERT_EQ(hot_look_alike(), 0xc3050f00000027b8 + 0x27b8000000);
  }
  EXPECT_EQ(hot_hidden(), pid);
}

TEST(HotCall, ABranchMayLeadIntoAnInstruction) {
  const Thread other([] {
    expect_own_tid([] { return hot_split(0); });
    EXPECT_EQ(hot_split(1), getpid());
  });
}

TEST(HotCall, EachOfManyRacingThreadsGetsItsOwnAnswer) {
  constexpr int kThreads = 130;
  const Gate start;
  const Gate end;
  std::deque<Thread> threads;
  for (int index = 0; index < kThreads; ++index) {
    threads.emplace_back([&] {
      start.wait();
      const long tid = gettid();
      for (int round = 0; round < 10; ++round) EXPECT_EQ(hot_gettid(), tid);
      end.wait();
    });
  }
  for (const Gate* gate : {&start, &end}) {
    for (int index = 0; index < kThreads; ++index) gate->open();
  }
}

TEST(HotCall, StaysSoAcrossAFork) {
  expect_own_tid();
  in_child([] { expect_own_tid(); });
}

TEST(HotCall, LeavesSegmentsToTheProgram) {
  expect_own_tid();
  const Thread other([] {
    const long own = 42;
    must(sys(SYS_arch_prctl, ARCH_SET_GS, &own));
    expect_own_tid();
    long seen = 0;
    asm volatile("mov %%gs:0, %0" : "=r"(seen));
    EXPECT_EQ(seen, own);
    for (const int selector : {0, 0x2b}) {
      asm volatile("mov %0, %%es" : : "r"(selector));
      expect_own_tid();
    }
  });
}

TEST(HotCall, ASignalSeesOnlyTheProgramsOwnAddresses) {
  static volatile int caught = 0;
  static volatile int strays = 0;
  static volatile int is_over = 0;
  const long tid = gettid();
  const auto handler = [](int, siginfo_t*, void* context) {
    const bool is_inside = place_of(context) >= hot_begin && place_of(context) < hot_end;
    if (is_over != 0 || (caught == 0 && !is_inside)) return;
    if (!is_inside) strays = strays + 1;
    caught = caught + 1;
    if (caught == kOften) is_over = 1;
  };
  handle_signal(SIGUSR1, handler);
  const Thread sender([&] {
    while (is_over == 0) {
      must(sys(SYS_tkill, tid, SIGUSR1));
      usleep(200);
    }
  });
  EXPECT_EQ(hot_until(&is_over, tid), 0);
  EXPECT_EQ(strays, 0);
}

TEST(HotCall, IsInterruptedAndRestarted) {
  static int writer = -1;
  const Pipe pipe = warm_up_reading();
  writer = pipe.writer;
  char byte = 0;
  keep_interrupting();
  EXPECT_THAT(hot_read(pipe.reader, &byte, 1), FailsWith(EINTR));
  const auto handler = [](int, siginfo_t*, void* context) {
    if (place_of(context) == hot_read_call) sys(SYS_write, writer, "x", 1);
  };
  handle_signal(SIGALRM, handler, SA_RESTART);
  EXPECT_THAT(hot_read(pipe.reader, &byte, 1), Returns(1));
  EXPECT_EQ(byte, 'x');
}

TEST(HotCall, AFaultOnTheWayNamesTheProgramsInstruction) {
  static constexpr long kNumber = SYS_gettid;
  expect_own_tid([] { return hot_loading(&kNumber); });
  const auto handler = [](int, siginfo_t*, void* context) {
    _exit(place_of(context) == code_of(hot_loading) ? 7 : 1);
  };
  handle_signal(SIGSEGV, handler);
  EXPECT_THAT(status_of([] { hot_loading(nullptr); }), ExitsWith(7));
}

TEST(HotCall, BadBuffersFailAndLoseNothing) {
  const Pipe pipe = warm_up_reading();
  char* const page = map_pages(1);
  write_all(pipe.writer, "ab");
  EXPECT_THAT(hot_read(pipe.reader, page, 1), Returns(1));
  must(sys(SYS_mprotect, page, kPage, PROT_READ));
  EXPECT_THAT(hot_read(pipe.reader, page, 1), FailsWith(EFAULT));
  must(sys(SYS_munmap, page, kPage));
  EXPECT_THAT(sys(SYS_write, pipe.writer, page, 1), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_chdir, page), FailsWith(EFAULT));
  EXPECT_EQ(read_some(pipe.reader), "b");
}

TEST(HotCall, ABufferMayGoWhileItWaits) {
  const Pipe pipe = warm_up_reading();
  char* const page = map_pages(1);
  Thread reader([&] { EXPECT_THAT(hot_read(pipe.reader, page, 1), FailsWith(EFAULT)); });
  settle();
  must(sys(SYS_mprotect, page, kPage, PROT_READ));
  write_all(pipe.writer, "x");
  reader.join();
  EXPECT_EQ(read_some(pipe.reader), "x");
}

TEST(HotCall, PollKeepsWhatAnotherThreadChangedWhileItWaited) {
  const Pipe pipe = make_pipe();
  std::array<pollfd, 2> entries{{{pipe.reader, POLLIN}, {pipe.reader, POLLPRI}}};
  const Thread other([&] {
    settle();
    entries[1].fd = -1;
    write_all(pipe.writer, "x");
  });
  EXPECT_THAT(sys(SYS_poll, entries.data(), 2, -1), Returns(1));
  EXPECT_EQ(entries[1].fd, -1);
}

TEST(HotCall, CodeCanBeReplacedByACopyOfItself) {
  expect_own_tid();
  const std::string copy(hot_begin, kPage);
  char* const page = const_cast<char*>(hot_begin);
  must(sys(SYS_mmap, page, kPage, PROT_READ | PROT_WRITE | PROT_EXEC,
           MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1));
  copy.copy(page, kPage);
  expect_own_tid();
}

TEST(HotCall, CodeCanBeRewrittenOrMoved) {
  expect_own_tid();
  char* const page = const_cast<char*>(hot_begin);
  must(sys(SYS_mprotect, page, kPage, PROT_READ | PROT_WRITE | PROT_EXEC));
  code_of(hot_gettid)[1] = SYS_getppid;
  must(sys(SYS_mprotect, page, kPage, PROT_READ | PROT_EXEC));
  const long parent = getppid();
  for (int round = 0; round < kOften; ++round) ASSERT_EQ(hot_gettid(), parent);

  char* const elsewhere = map_pages(1);
  must(sys(SYS_mremap, page, kPage, kPage, MREMAP_MAYMOVE | MREMAP_FIXED, elsewhere));
  EXPECT_EQ(reinterpret_cast<long (*)()>(elsewhere)(), parent);
}

TEST(HotCall, GoesOnWhenAllFreeAddressesNearItAreTaken) {
  expect_own_tid();
  constexpr long kReach = 3L << 30;
  Dl_info program{};
  ASSERT_NE(dladdr(hot_begin, &program), 0);
  const char* const lowest = static_cast<char*>(program.dli_fbase);
  need(reinterpret_cast<long>(lowest) > 2 * kReach, "a relocated program");
  EXPECT_THAT(sys(SYS_mmap, lowest - kReach, kReach, PROT_NONE,
                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1),
              Returns(lowest - kReach));
  expect_own_tid();
}

TEST(HotCall, AProgramCanStepItselfThroughOne) {
  static std::array<const char*, 16> places{};
  static size_t count = 0;
  expect_own_tid(hot_stepped);
  handle_signal(SIGTRAP,
                [](int, siginfo_t*, void* context) { places[count++] = place_of(context); });
  hot_flags = 0x100;
  EXPECT_EQ(hot_stepped(), gettid());
  EXPECT_EQ(places[0], hot_stepped_call);
  for (size_t index = 1; index < count; ++index) {
    EXPECT_TRUE(places[index] > hot_stepped_call && places[index] < hot_end);
  }
}

TEST(HotCall, ATracerSeesTheCodeAndEveryCall) {
  long original = 0;
  std::memcpy(&original, code_of(hot_gettid), sizeof original);
  const pid_t child = spawn([] {
    expect_own_tid();
    must(sys(SYS_ptrace, PTRACE_TRACEME));
    sys(SYS_kill, getpid(), SIGSTOP);
    for (;;) hot_gettid();
  });
  ASSERT_THAT(wait_for(child), StopsWith(SIGSTOP));
  long word = 0;
  must(sys(SYS_ptrace, PTRACE_PEEKTEXT, child, code_of(hot_gettid), &word));
  EXPECT_EQ(word, original);
  for (int stop = 0; stop < kOften; ++stop) {
    must(sys(SYS_ptrace, PTRACE_SYSCALL, child));
    ASSERT_THAT(wait_for(child), StopsWith(SIGTRAP));
    user_regs_struct registers{};
    must(sys(SYS_ptrace, PTRACE_GETREGS, child, 0, &registers));
    ASSERT_EQ(registers.rip, reinterpret_cast<uint64_t>(hot_gettid_call + 2));
    ASSERT_EQ(static_cast<long>(registers.rax), stop % 2 == 0 ? -ENOSYS : child);
  }
}

}  // namespace
}  // namespace cordon::conformance
