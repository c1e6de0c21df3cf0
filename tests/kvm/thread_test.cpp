// Each context's own state, its share of the CPU, and stopping it from outside.
#include <algorithm>
#include <atomic>

#include "tests/kvm/harness.h"

namespace cordon::platform::contract {
namespace {

using namespace std::chrono_literals;

constexpr uint64_t kSse = 2;
constexpr uint64_t kAvx = 4;
constexpr size_t kXmm0 = 160;  // Offsets in an XSAVE image.
constexpr size_t kYmm0High = 576;

uint64_t word_in(const FpState& state, size_t offset) {
  return load<uint64_t>(bytes_of(state), offset).value_or(0);
}

FpState saved_fp(Thread& thread) {
  FpState state;
  thread.context->save_fp(state);
  return state;
}

// Counts at rdi for ever.
Address counting() { return GUEST_CODE("1: inc qword ptr [rdi]; jmp 1b"); }

// Each has rdi pointing at a word of its own.
std::vector<Thread> create_threads(Space& space, uint64_t count) {
  space.map(kData, 1);
  std::vector<Thread> threads;
  threads.reserve(count);
  for (uint64_t index = 0; index < count; ++index) {
    threads.push_back(space.create_thread());
    threads.back().registers.rdi = kData.value + index * kWord;
  }
  return threads;
}

void await_every_counter(Space& space, uint64_t count) {
  std::vector<uint64_t> words(count);
  eventually([&] {
    space->read(kData, std::as_writable_bytes(std::span(words)));
    return std::ranges::count(words, 0) == 0;
  });
}

CONTRACT_SUITE(ThreadState);

TEST_P(ThreadState, StartsInitialWhateverRanBefore) {
  space().map(kData, 1);
  space().write(kData, 0x7f80);
  for (int round = 0; round < 5; ++round) {
    Thread thread = space().create_thread();
    EXPECT_EQ(saved_fp(thread).mxcsr, 0x1f80);
    Registers& registers = thread.registers;
    registers.rdi = kData.value;
    thread.run(
        GUEST_CODE("stmxcsr [rdi + 8]; fnstcw [rdi + 12]; movq rbx, xmm15;"
                   "rdfsbase r8; rdgsbase r9; mov r10d, ds; mov r12d, es; syscall"));
    EXPECT_EQ(space().read(kData + 8), 0x37f'0000'1f80);
    EXPECT_EQ(registers.rbx | registers.r8 | registers.r9 | registers.r10 | registers.r12, 0);
    thread.run(
        GUEST_CODE("ldmxcsr [rdi]; fldcw [rdi]; movq xmm15, rdi; mov eax, ss;"
                   "mov ds, eax; mov es, eax; wrfsbase rdi; wrgsbase rdi; syscall"));
  }
}

TEST_P(ThreadState, ProtectionKeyRightsAreEachThreadsOwn) {
  // Rights to key 0, which every page has, are in the lowest two bits.
  const auto rights_of = [](uint64_t index) { return (index + 1) << 2; };
  const Address exchange =
      GUEST_CODE("xor ecx, ecx; rdpkru; mov ebx, eax; mov eax, esi; wrpkru; xor eax, eax; syscall");
  std::vector<Thread> threads = create_threads(space(), kCrowd);
  for (uint64_t index = 0; index < kCrowd; ++index) {
    threads[index].registers.rsi = rights_of(index);
    const Stop stop = threads[index].run(exchange);
    if (index == 0 && stop.reason == Reason::kFault && stop.fault.signal == SIGILL) {
      GTEST_SKIP() << "a guest cannot reach PKRU here";
    }
    ASSERT_EQ(stop.reason, Reason::kSyscall);
    ASSERT_EQ(threads[index].registers.rbx, threads[0].registers.rbx) << index;
  }
  for (uint64_t index = 0; index < kCrowd; ++index) {
    threads[index].run(exchange);
    ASSERT_EQ(threads[index].registers.rbx, rights_of(index));
  }
}

TEST_P(ThreadState, VectorRegistersAreSavedAndLoaded) {
  Thread& thread = space().thread();
  thread.registers.rsi = 11;
  thread.run(GUEST_CODE("movq xmm0, rsi; syscall"));
  FpState state = saved_fp(thread);
  EXPECT_TRUE(state.loadable(platform().layout().fp));
  EXPECT_EQ(word_in(state, kXmm0), 11);

  copy_bytes(mutable_bytes_of(state).subspan(kXmm0), bytes_of(uint64_t{22}));
  state.mxcsr = 0x7f80;
  thread.context->load_fp(state);
  EXPECT_EQ(word_in(saved_fp(thread), kXmm0), 22);
  thread.run(GUEST_CODE("movq rsi, xmm0; syscall"));
  EXPECT_EQ(thread.registers.rsi, 22);
  EXPECT_EQ(saved_fp(thread).mxcsr, 0x7f80);

  state.features_in_use &= ~kSse;
  thread.context->load_fp(state);
  thread.run(GUEST_CODE("movq rsi, xmm0; syscall"));
  EXPECT_EQ(thread.registers.rsi, 0);
}

TEST_P(ThreadState, TheGuestHasTheComponentsThatTheLayoutNames) {
  constexpr uint64_t kAmx = 3 << 17;
  const FpLayout& layout = platform().layout().fp;
  Thread& thread = space().thread();
  thread.run(GUEST_CODE("xor ecx, ecx; xgetbv; mov ebx, eax; syscall"));
  EXPECT_EQ(thread.registers.rbx & ~kAmx, layout.features);
  if ((layout.features & kAvx) == 0) return;
  thread.run(GUEST_CODE("vpcmpeqd xmm1, xmm1, xmm1; vinsertf128 ymm0, ymm0, xmm1, 1; syscall"));
  EXPECT_EQ(word_in(saved_fp(thread), kYmm0High), ~uint64_t{0});
}

TEST_P(ThreadState, BasesGoInAndComeOut) {
  space().map(kData, 2);
  space().fill(pages(kData, 2), 1);
  Registers& registers = space().thread().registers;
  registers.fs_base = page(0).value;
  registers.gs_base = page(1).value;
  registers.r8 = 0x1111'0000;
  registers.r9 = 0xffff'8000'2222'0000;
  space().thread().run(
      GUEST_CODE("mov rbx, fs:[0]; mov rsi, gs:[0]; wrfsbase r8; wrgsbase r9; syscall"));
  EXPECT_EQ(registers.rbx, 1);
  EXPECT_EQ(registers.rsi, 2);
  EXPECT_EQ(registers.fs_base, registers.r8);
  EXPECT_EQ(registers.gs_base, registers.r9);
  space().thread().run(GUEST_CODE("rdfsbase rbx; rdgsbase rsi; syscall"));
  EXPECT_EQ(registers.rbx, registers.r8);
  EXPECT_EQ(registers.rsi, registers.r9);
}

// These put rsi in, and sum the differences from it of, a register of each kind.
Address marking(bool avx) {
  return avx ? GUEST_CODE(
                   "movq xmm7, rsi; vinsertf128 ymm7, ymm7, xmm7, 1; movq mm3, rsi;"
                   "wrfsbase rsi; wrgsbase rsi; syscall")
             : GUEST_CODE("movq xmm7, rsi; movq mm3, rsi; wrfsbase rsi; wrgsbase rsi; syscall");
}
Address checking(bool avx) {
  const Address rest = GUEST_CODE(
      "check_the_rest: movq rax, xmm7; xor rax, rsi; or rbx, rax; movq rax, mm3; xor rax, rsi;"
      "or rbx, rax; rdfsbase rax; xor rax, rsi; or rbx, rax; rdgsbase rax; xor rax, rsi;"
      "or rbx, rax; syscall");
  const Address all = GUEST_CODE(
      "vextractf128 xmm0, ymm7, 1; movq rax, xmm0; xor rax, rsi; or rbx, rax; jmp check_the_rest");
  return avx ? all : rest;
}

TEST_P(ThreadState, IsKeptApartWhenContextsTakeTurns) {
  const bool avx = (platform().layout().fp.features & kAvx) != 0;
  std::vector<Thread> threads = create_threads(space(), kCrowd);
  for (Thread& thread : threads) {
    thread.registers.rsi = thread.registers.rdi;
    ASSERT_EQ(thread.run(marking(avx)).reason, Reason::kSyscall);
  }
  for (uint64_t step = 0; step < 2 * kCrowd; ++step) {
    Thread& thread = threads[step * 7 % kCrowd];
    if (step % 3 == 0) {
      ASSERT_EQ(word_in(saved_fp(thread), kXmm0 + 7 * 16), thread.registers.rsi) << step;
    }
    ASSERT_EQ(thread.run(checking(avx)).reason, Reason::kSyscall);
    ASSERT_EQ(thread.registers.rbx, 0) << step;
  }
}

TEST_P(ThreadState, IsKeptApartInACrowdThatSpinsAndAllMakeProgress) {
  const bool avx = (platform().layout().fp.features & kAvx) != 0;
  std::vector<Thread> threads = create_threads(space(), kCrowd);
  std::vector<std::future<uint64_t>> differences;
  differences.reserve(kCrowd);
  std::promise<void> go;
  const std::shared_future<void> may_go = go.get_future();
  for (Thread& thread : threads) {
    differences.push_back(std::async(std::launch::async, [&thread, &may_go, avx] {
      thread.registers.rsi = thread.registers.rdi;
      thread.registers.rbp = kData.value;
      thread.run(marking(avx));
      may_go.wait();
      // None leaves until all have arrived, so they cannot simply run one after another.
      thread.registers.rdx = kCrowd;
      thread.run(GUEST_CODE("lock inc qword ptr [rbp]; 1: cmp [rbp], rdx; jb 1b; syscall"));
      EXPECT_EQ(thread.run(checking(avx)).reason, Reason::kSyscall);
      return thread.registers.rbx;
    }));
  }
  go.set_value();
  for (auto& difference : differences) EXPECT_EQ(difference.get(), 0);
  EXPECT_EQ(space().read(kData), kCrowd);
}

CONTRACT_SUITE(Stopping);

// Runs once, with no second try after an interruption.
std::future<Stop> start_once(Thread& thread, Address code) {
  thread.registers.rip = code.value;
  return std::async(std::launch::async, [&] { return thread.context->run(thread.registers); });
}

TEST_P(Stopping, AnInterruptBeforeARunIsKept) {
  Thread& thread = space().thread();
  for (int round = 0; round < 3; ++round) {
    thread.context->interrupt();
    EXPECT_EQ(start_once(thread, GUEST_CODE("1: jmp 1b")).get().reason, Reason::kInterrupted);
  }
}

TEST_P(Stopping, NoInterruptIsLostAroundEntry) {
  Thread& thread = space().thread();
  constexpr int kRounds = 400;
  std::atomic<int> round = 0;
  const std::jthread interrupter([&] {
    for (int next = 1; next <= kRounds; ++next) {
      round.wait(next - 1);
      const auto until = std::chrono::steady_clock::now() + next % 100 * 500ns;
      while (std::chrono::steady_clock::now() < until) {
      }
      thread.context->interrupt();
    }
  });
  const Address code = GUEST_CODE("1: jmp 1b");
  thread.registers.rip = code.value;
  while (round < kRounds) {
    ++round;
    round.notify_one();
    EXPECT_EQ(thread.context->run(thread.registers).reason, Reason::kInterrupted);
    EXPECT_EQ(thread.registers.rip, code.value);
  }
}

TEST_P(Stopping, InterruptsAmidSyscallsAndFaultsLoseAndRepeatNothing) {
  constexpr uint64_t kLaps = 1500;
  space().map(kData, kLaps * 64);
  Thread& thread = space().thread();
  const std::jthread interrupter([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      thread.context->interrupt();
      std::this_thread::sleep_for(20us);
    }
  });
  Registers& registers = thread.registers;
  const Address code = GUEST_CODE("1: inc rbx; inc qword ptr [rdi]; syscall; int3; jmp 1b");
  registers.rip = code.value;
  const auto next_stop = [&] {
    for (;;) {
      const Stop stop = thread.context->run(registers);
      EXPECT_LT(registers.rip - code.value, 16);
      EXPECT_EQ(registers.cs, kUserCodeSegment);
      EXPECT_EQ(registers.rsp, 0);
      if (stop.reason != Reason::kInterrupted) return stop;
    }
  };
  for (uint64_t lap = 0; lap < kLaps && !HasFailure(); ++lap) {
    registers.rdi = page(lap * 64).value;
    EXPECT_EQ(next_stop().reason, Reason::kSyscall);
    EXPECT_EQ(next_stop().fault.signal, SIGTRAP);
    EXPECT_EQ(registers.rbx, lap + 1);
    EXPECT_EQ(space().read(page(lap * 64)), 1);
    space().apply(Discard{pages(page(lap * 64), 64)});
  }
}

TEST_P(Stopping, KillEndsOneContextForGood) {
  std::vector<Thread> threads = create_threads(space(), 2);
  auto first = threads[0].start(counting());
  auto second = threads[1].start(counting());
  await_every_counter(space(), 2);
  threads[0].context->kill();
  EXPECT_EQ(first.get().reason, Reason::kDied);
  threads[0].context->interrupt();
  EXPECT_EQ(threads[0].run(GUEST_CODE("syscall")).reason, Reason::kDied);
  const uint64_t count = space().read(kData + kWord);
  eventually([&] { return space().read(kData + kWord) > count; });
  threads[1].context->kill();
  EXPECT_EQ(second.get().reason, Reason::kDied);
}

TEST_P(Stopping, NoKillIsLostAroundEntry) {
  for (int round = 0; round < 100; ++round) {
    Thread thread = space().create_thread();
    if (round == 0) thread.context->kill();
    auto stop = thread.start(GUEST_CODE("1: jmp 1b"));
    const auto until = std::chrono::steady_clock::now() + round * 2us;
    while (std::chrono::steady_clock::now() < until) {
    }
    thread.context->kill();
    ASSERT_EQ(stop.get().reason, Reason::kDied);
  }
}

TEST_P(Stopping, ReachesEveryContextOfACrowd) {
  std::vector<Thread> threads = create_threads(space(), kCrowd);
  std::vector<std::future<Stop>> stops;
  stops.reserve(kCrowd);
  std::promise<void> go;
  const std::shared_future<void> may_go = go.get_future();
  std::atomic<uint64_t> started = 0;
  for (Thread& thread : threads) {
    stops.push_back(std::async(std::launch::async, [&] {
      thread.registers.rip = counting().value;
      may_go.wait();
      ++started;
      return thread.context->run(thread.registers);
    }));
  }
  go.set_value();
  eventually([&] { return started == kCrowd; });
  for (uint64_t index = 0; index < kCrowd; ++index) {
    index % 2 == 0 ? threads[index].context->interrupt() : threads[index].context->kill();
  }
  for (uint64_t index = 0; index < kCrowd; ++index) {
    const Reason reason = stops[index].get().reason;
    EXPECT_TRUE(reason == Reason::kInterrupted || (index % 2 == 1 && reason == Reason::kDied));
  }
  EXPECT_EQ(space().load(kData + kCrowd * kWord), 0);
}

CONTRACT_SUITE(Accounting);

TEST_P(Accounting, CpuTimeGrowsWhileAContextSpinsAndNeverFalls) {
  Thread& thread = space().thread();
  auto stop = thread.start(GUEST_CODE("1: jmp 1b"));
  CpuTime last;
  eventually([&] {
    const CpuTime now = thread.context->cpu_time();
    EXPECT_GE(now.user, last.user);
    EXPECT_GE(now.system, last.system);
    last = now;
    return now.user >= Duration::milliseconds(50);
  });
  thread.context->kill();
  stop.get();
  EXPECT_GE(thread.context->cpu_time().total(), last.total());
}

TEST_P(Accounting, AContextIsNotChargedForAnotherOnTheSameHostThread) {
  Thread idle = space().create_thread();
  Thread busy = space().create_thread();
  idle.run(GUEST_CODE("syscall"));
  const Duration before = idle.context->cpu_time().total();
  while (busy.context->cpu_time().total() < Duration::milliseconds(100)) {
    busy.run(GUEST_CODE("mov ecx, 10000000; 1: dec ecx; jnz 1b; syscall"));
  }
  idle.run(GUEST_CODE("syscall"));
  EXPECT_LT(idle.context->cpu_time().total() - before, Duration::milliseconds(50));
}

}  // namespace
}  // namespace cordon::platform::contract
