// Platform::Shortcut, in a VM. The conformance tests reach it through patched code.
#include "kvm/vm/shortcut.h"

#include "kvm/platform/kvm_platform.h"
#include "tests/kvm/harness.h"

namespace cordon::platform::contract {
namespace {

constexpr uint64_t kCalls = 3000;

class KvmShortcut : public PlatformTest {
 protected:
  void SetUp() override {
    PlatformTest::SetUp();
    if (platform().layout().shortcut.entry.is_null()) GTEST_SKIP() << "exits are cheap here";
  }

  // Calls number rbx for ever, and adds each answer and the carry flag to rbx.
  Thread create_caller(Space& space) {
    Thread thread = space.create_thread();
    thread.registers.r12 = platform().layout().shortcut.entry.value;
    thread.registers.rsp = 0x1234;
    thread.registers.rip =
        GUEST_CODE(
            "1: mov rax, rbx; lea rcx, [rip + 2f]; stc; jmp r12; 2: syscall; adc rbx, rax; jmp 1b")
            .value;
    return thread;
  }

  // Answers one call with 1, so that the next has a number that is greater by 2.
  static void serve(Thread& thread, uint64_t round) {
    const Stop stop = thread.resume();
    ASSERT_EQ(stop.reason, Reason::kSyscall);
    ASSERT_EQ(thread.registers.rax, 2 * round);
    ASSERT_EQ(thread.registers.rsp, 0x1234);
    thread.registers.rax = 1;
  }

  // Until calls stay inside the VM, which takes an idle processor, or up to that round. Returns the
  // next round.
  uint64_t warm_up(Thread& thread, uint64_t last = kCalls) {
    constexpr uint64_t kStreak = 20;
    uint64_t round = 0;
    while (round < last && !HasFatalFailure()) {
      const uint64_t exits = must(platform().count_exits()).all;
      for (uint64_t left = kStreak; left > 0; --left) serve(thread, round++);
      if (must(platform().count_exits()).all - exits < kStreak / 2) break;
    }
    return round;
  }
};
INSTANTIATE_TEST_SUITE_P(Kvm, KvmShortcut, testing::Values(Tier::kKvm));

TEST_P(KvmShortcut, SavesExits) {
  constexpr uint64_t kPatience = 1'000'000;
  Thread thread = create_caller(space());
  EXPECT_LT(warm_up(thread, kPatience), kPatience);
}

TEST_P(KvmShortcut, NoCallIsLostOrRepeatedWhenAnswersAreSlow) {
  Thread thread = create_caller(space());
  for (uint64_t round = warm_up(thread), end = round + kCalls; round < end; ++round) {
    ASSERT_NO_FATAL_FAILURE(serve(thread, round));
    // About as long as the guest waits.
    if (round % 20 == 0) std::this_thread::sleep_for(std::chrono::microseconds(round % 300));
  }
}

TEST_P(KvmShortcut, NorWhenTheThreadIsInterruptedOrLosesPages) {
  Thread thread = create_caller(space());
  uint64_t round = warm_up(thread);
  const std::jthread meddler([&](const std::stop_token& token) {
    while (!token.stop_requested()) {
      thread.context->interrupt();
      space().map(kData, 1);
      space().write(kData, 1);
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
  });
  for (const uint64_t end = round + 10 * kCalls; round < end; ++round) {
    ASSERT_NO_FATAL_FAILURE(serve(thread, round));
  }
}

TEST_P(KvmShortcut, AnInterruptionDuringACallEndsTheNextRun) {
  Thread thread = create_caller(space());
  warm_up(thread);
  thread.context->interrupt();
  thread.registers.rip = GUEST_CODE("1: jmp 1b").value;
  EXPECT_EQ(thread.context->run(thread.registers).reason, Reason::kInterrupted);
}

TEST_P(KvmShortcut, RegistersAndFpStateCanBeChangedDuringACall) {
  constexpr uint32_t kRoundsDown = 0x3f80;
  space().map(kData, 1);
  Thread thread = create_caller(space());
  warm_up(thread);
  thread.context->load_fp({.mxcsr = kRoundsDown, .features_in_use = 3});
  thread.registers.rdi = kData.value;
  EXPECT_EQ(thread.run(GUEST_CODE("stmxcsr [rdi]; syscall")).reason, Reason::kSyscall);
  EXPECT_EQ(space().read(kData), kRoundsDown);
}

TEST_P(KvmShortcut, EachThreadGetsItsOwnAnswers) {
  const auto work = [&](Thread thread) {
    for (uint64_t round = 0; round < kCalls && !HasFatalFailure(); ++round) serve(thread, round);
  };
  const std::jthread first(work, create_caller(space()));
  const std::jthread second(work, create_caller(space()));
}

TEST_P(KvmShortcut, AForkDoesNotHaveTheMailbox) {
  Thread thread = create_caller(space());
  warm_up(thread);
  EXPECT_EQ(space().try_store({SYSTEM_MAILBOX + 512}), Access::kDone);
  EXPECT_EQ(space().fork().try_load({SYSTEM_MAILBOX}), Access::kUnmapped);
  EXPECT_FALSE(space().can_read({SYSTEM_MAILBOX}));
}

TEST_P(KvmShortcut, AThreadMayLoadTheBadgeItself) {
  Thread first = create_caller(space());
  warm_up(first);
  first.context.reset();
  Thread thread = create_caller(space());
  const Registers start = thread.registers;
  thread.registers.rbx = SHORTCUT_BADGE;
  thread.run(GUEST_CODE("mov ds, ebx; syscall"));
  thread.registers = start;
  for (uint64_t round = 0; round < 100; ++round) ASSERT_NO_FATAL_FAILURE(serve(thread, round));
}

// KVM would finish an `in` at the next entry, on top of ring 0's state.
TEST_P(KvmShortcut, AKernelThatMisusesItsPortDies) {
  const auto kernel = must(static_cast<kvm::VmPlatform&>(platform()).create_kernel_space());
  const Bytes code = kvm::shortcut::code();
  const Change page = Map{pages(kData, 1), kReadWrite | PROT_EXEC};
  must(kernel->apply({&page, 1}));
  kernel->write(kData, text_bytes("\xec\xee"));  // in al, dx; out dx, al
  std::vector<Address> starts{kData, kData + 1};
  for (size_t at = 0; at < code.size(); ++at) {
    if (code[at] == std::byte{0xec}) starts.push_back(kvm::shortcut::kEntry + at);
  }
  for (const Address start : starts) {
    EXPECT_EQ(Thread{must(kernel->create_context())}.run(start).reason, Reason::kDied)
        << std::hex << start.value;
  }
}

TEST_P(KvmShortcut, AKernelTakesItAtOnceAndAGuestHasNoPort) {
  const auto kernel = must(static_cast<kvm::VmPlatform&>(platform()).create_kernel_space());
  EXPECT_TRUE(Thread{must(kernel->create_context())}.run(kvm::shortcut::kEntry).took_shortcut);
  EXPECT_EQ(space().create_thread().run(GUEST_CODE("out 0, al")).fault.signal, SIGSEGV);
}

TEST_P(KvmShortcut, AThreadThatForgesACallAndGoesOnCanBeKilled) {
  space().map(kData, 1);
  Thread thread = create_caller(space());
  warm_up(thread);
  thread.registers.rdi = SYSTEM_MAILBOX + offsetof(kvm::shortcut::Mailbox, state);
  thread.registers.rsi = kData.value;
  auto forged = thread.start(GUEST_CODE("1: mov dword ptr [rdi], 1; inc qword ptr [rsi]; jmp 1b"));
  eventually([&] { return space().read(kData) != 0; });
  thread.context->kill();
  forged.wait();
  EXPECT_EQ(thread.resume().reason, Reason::kDied);
  thread.context.reset();
  const uint64_t count = space().read(kData);
  std::this_thread::sleep_for(std::chrono::milliseconds(5));
  EXPECT_EQ(space().read(kData), count);
}

}  // namespace
}  // namespace cordon::platform::contract
