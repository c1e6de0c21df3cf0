// Threads of the sentry, and their waiting.
#include "tests/microvm/harness.h"

namespace cordon::microvm::test {
namespace {

class Threads : public testing::Test {
 protected:
  int64_t now(Clock clock = Clock::kMonotonic) {
    vm.done(kClock, clock, kNoHandle, time);
    return vm.get<Time>(time).nanoseconds;
  }

  Vm vm;
  const Address word = vm.put(uint32_t{7});
  const Address time = vm.reserve(sizeof(Time));
};

TEST_F(Threads, AWaitNeedsTheValueAndEndsAtItsDeadline) {
  EXPECT_EQ(vm.call(kWait, word, 8, kNoDeadline), -EAGAIN);
  EXPECT_EQ(vm.call(kWait, word, 7, 0), -ETIMEDOUT);
  const int64_t deadline = now() + 2'000'000;
  EXPECT_EQ(vm.call(kWait, word, 7, deadline), -ETIMEDOUT);
  EXPECT_GE(now(), deadline);
  EXPECT_EQ(vm.call(kWake, word, 1), 0);
  EXPECT_EQ(vm.call(kWait, 0, 0, kNoDeadline), 0);
}

TEST_F(Threads, AWakeTakesOnlySoManyOfThatWordsWaiters) {
  std::vector<Puppet> waiters;
  for (int count = 0; count < 4; ++count) {
    waiters.push_back(vm.start_thread());
    waiters.back().begin(kWait, word, 7, kNoDeadline);
  }
  for (int woken = 1; woken <= 4; ++woken) {
    EXPECT_EQ(vm.call(kWake, word, 0), 0);
    EXPECT_EQ(vm.call(kWake, word - 4, UINT64_MAX), 0);
    EXPECT_EQ(vm.call(kWake, word + 4, UINT64_MAX), 0);
    eventually([&] { return vm.call(kWake, word, 1) == 1; });
    eventually([&] { return std::ranges::count_if(waiters, &Puppet::has_answered) == woken; });
  }
  for (Puppet& waiter : waiters) EXPECT_EQ(waiter.finish(), 0);
}

TEST_F(Threads, OneThatEndsClearsItsWordAndWakesItsWaiters) {
  Puppet thread = vm.start_thread();
  vm.begin(kWait, word, 7, kNoDeadline);
  thread.begin(kEndThread, word);
  const int64_t result = vm.finish();
  EXPECT_TRUE(result == 0 || result == -EAGAIN) << result;
  EXPECT_EQ(vm.get<uint32_t>(word), 0U);
}

TEST_F(Threads, TheSandboxEndsWithTheLast) {
  Puppet last = vm.start_thread();
  vm.begin(kEndThread, word);
  eventually([&] { return last.load(word, 1)[0] == 0; });
  EXPECT_EQ(last.call(kBarrier), 0);
  last.begin(kEndThread, 0);
  EXPECT_EQ(vm.ending(), "exited with status 0");
}

TEST_F(Threads, ANewOneIsInRing3WhateverItAsksFor) {
  auto [thread, at] = vm.prepare_thread();
  auto registers = vm.get<Registers>(at);
  registers.cs = 0x10;
  registers.ss = 0x18;
  registers.rflags = 0x3000;  // The right to use ports.
  vm.done(kStartThread, vm.put(registers));
  EXPECT_EQ(thread.call(kBarrier), 0);
  thread.order(Verb::kWritePort, 0, {});
  const std::string text = vm.ending();
  EXPECT_TRUE(text.starts_with("exited with status 139: cordon: the sentry faulted")) << text;
}

TEST_F(Threads, TheClocksAreTheHosts) {
  const auto host_time = [](clockid_t clock) {
    timespec now{};
    clock_gettime(clock, &now);
    return now.tv_sec * 1'000'000'000 + now.tv_nsec;
  };
  // The platform's clocks follow the host's, but not to the nanosecond.
  constexpr int64_t kSlack = 100'000'000;
  for (const auto& [ours, hosts] :
       {std::pair(Clock::kRealtime, CLOCK_REALTIME), std::pair(Clock::kMonotonic, CLOCK_MONOTONIC),
        std::pair(Clock::kMonotonicRaw, CLOCK_MONOTONIC_RAW),
        std::pair(Clock::kBoottime, CLOCK_BOOTTIME)}) {
    const int64_t before = host_time(hosts);
    const int64_t reading = now(ours);
    EXPECT_GE(reading, before - kSlack);
    EXPECT_LE(reading, host_time(hosts) + kSlack);
  }
}

}  // namespace
}  // namespace cordon::microvm::test
