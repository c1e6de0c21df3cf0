// The clock's arithmetic, on a simulated machine.
#include <algorithm>
#include <random>
#include <utility>

#include <gtest/gtest.h>

#include "kvm/clock/host/clock_host.h"

namespace cordon::kvm {
namespace {

constexpr std::array kClocks{Clock::kRealtime, Clock::kMonotonic, Clock::kMonotonicRaw,
                             Clock::kBoottime};
constexpr Duration kMicrosecond = Duration::microseconds(1);
constexpr Duration kMillisecond = Duration::milliseconds(1);
constexpr Duration kSecond = Duration::seconds(1);

struct Machine {
  uint64_t counter = uint64_t{1} << 50;
  int64_t ticks_per_microsecond = 2900;
  int64_t slew = 0;  // Of the monotonic clock, in parts per million.
  Duration raw = kSecond * 500;
  Duration monotonic = kSecond * 501;
  Duration realtime_offset = kSecond * 1'700'000'000;
  Duration boottime_offset = kSecond * 7;
  Duration cost_of_reading = Duration::nanoseconds(30);
  int readings = 0;

  void pass(Duration time) {
    counter += static_cast<uint64_t>(time * ticks_per_microsecond / kMicrosecond);
    raw += time;
    monotonic += time + Duration::nanoseconds(time * slew / kMillisecond);
  }

  [[nodiscard]] Duration time(Clock clock) const {
    const std::array times{monotonic + realtime_offset, monotonic, raw,
                           monotonic + boottime_offset};
    return times[static_cast<size_t>(clock)];
  }
};

// Nothing wakes it, and it sleeps by the machine's clock.
class SimulatedParker final : public platform::Parker {
 public:
  explicit SimulatedParker(Machine& machine) : machine_(machine) {}
  void park(Duration deadline) override {
    if (std::exchange(woken_, false)) return;
    machine_.pass(std::max(deadline - machine_.monotonic, kMicrosecond));
  }
  void wake() override { woken_ = true; }

 private:
  Machine& machine_;
  bool woken_ = false;
};

class SimulatedHost final : public platform::Host {
 public:
  explicit SimulatedHost(Machine& machine) : machine_(machine) {}
  Duration now(Clock clock) override {
    ++machine_.readings;
    machine_.pass(machine_.cost_of_reading);
    return machine_.time(clock);
  }
  void fill_random(MutableBytes /*bytes*/) override {}
  Result<void> start_thread(std::function<void()> /*body*/) override { return Errno{EAGAIN}; }
  void yield() override {}
  std::unique_ptr<platform::Parker> create_parker() override {
    return std::make_unique<SimulatedParker>(machine_);
  }
  std::unique_ptr<platform::Reactor> create_reactor() override { return nullptr; }

 private:
  Machine& machine_;
};

class VmClock : public testing::Test {
 protected:
  // As a program does: the page if it can, or else a syscall.
  Duration read(Clock clock) {
    if (const auto time = page.read(clock, counter)) return *time;
    ++syscalls;
    return host->now(clock);
  }

  // Reads every clock after each step, and returns the farthest that one was from the machine's.
  Duration run(Duration length, Duration step) {
    Duration worst;
    for (Duration done; done < length; done += step) {
      machine.pass(step);
      for (const Clock clock : kClocks) {
        const Duration time = read(clock);
        Duration& last = latest[static_cast<size_t>(clock)];
        if (time < last) ++steps_back[static_cast<size_t>(clock)];
        last = time;
        worst = std::max({worst, time - machine.time(clock), machine.time(clock) - time});
      }
    }
    return worst;
  }

  void TearDown() override { EXPECT_EQ(steps_back, expected_steps_back); }

  Machine machine;
  ClockPage page;
  Counter counter = [this] { return machine.counter; };
  std::unique_ptr<platform::Host> host =
      create_counting_host(std::make_unique<SimulatedHost>(machine), page, counter);
  int syscalls = 0;
  std::array<Duration, 4> latest{};
  std::array<int, 4> steps_back{};
  std::array<int, 4> expected_steps_back{};
};

TEST_F(VmClock, FollowsTheMachineFromTheFirstReading) {
  EXPECT_LT(run(kMillisecond * 5, kMicrosecond), kMicrosecond * 2);
  EXPECT_LT(run(kSecond * 3, kMillisecond), kMicrosecond * 2);
}

TEST_F(VmClock, BusyReaderMakesAFewSyscallsASecond) {
  run(kSecond, kMicrosecond * 200);
  syscalls = 0;
  run(kSecond * 2, kMillisecond);
  EXPECT_LE(syscalls, 9);
}

TEST_F(VmClock, HostAndPageAgreeExactly) {
  run(kSecond, kMillisecond);
  for (const Clock clock : kClocks) {
    const Duration time = host->now(clock);
    EXPECT_EQ(page.read(clock, counter), time);
  }
}

TEST_F(VmClock, PageExpiresWhileNobodyReads) {
  run(kSecond, kMillisecond);
  const int readings = machine.readings;
  machine.pass(kSecond * 3600);
  EXPECT_EQ(page.read(Clock::kMonotonic, counter), std::nullopt);
  EXPECT_EQ(machine.readings, readings);
  EXPECT_LT(run(kSecond, kMillisecond), kMicrosecond * 2);
}

TEST_F(VmClock, FollowsAClockThatIsBeingSlewed) {
  run(kSecond, kMillisecond);
  for (const int64_t slew : {500, -500, 0}) {
    machine.slew = slew;
    EXPECT_LT(run(kSecond, kMillisecond), kMicrosecond * 300) << slew;
    EXPECT_LT(run(kSecond, kMillisecond), kMicrosecond * 5) << slew;
  }
}

TEST_F(VmClock, OnlyRealtimeFollowsTheDateBeingSetBack) {
  run(kSecond, kMillisecond);
  machine.realtime_offset += kSecond * -100;
  run(kMillisecond * 251, kMillisecond);
  EXPECT_LT(run(kSecond, kMillisecond), kMicrosecond * 2);
  expected_steps_back[static_cast<size_t>(Clock::kRealtime)] = 1;
}

TEST_F(VmClock, RecoversFromASleepThatResetsTheCounter) {
  run(kSecond, kMillisecond);
  machine.counter = 1000;
  machine.realtime_offset += kSecond * 60;
  machine.boottime_offset += kSecond * 60;
  EXPECT_LE(run(kSecond, kMillisecond), kMillisecond * 250);
  EXPECT_LT(run(kSecond, kMillisecond), kMicrosecond * 2);
}

TEST_F(VmClock, RecoversFromACounterThatChangesPace) {
  run(kSecond, kMillisecond);
  for (const int64_t pace : {2000, 3800}) {
    machine.ticks_per_microsecond = pace;
    run(kSecond, kMillisecond);
    EXPECT_LT(run(kSecond, kMillisecond), kMicrosecond * 5) << pace;
  }
}

TEST_F(VmClock, MakesNoForecastFromInterruptedReadings) {
  machine.cost_of_reading = kMillisecond;
  run(kSecond, kMillisecond * 10);
  EXPECT_EQ(syscalls, 400);
}

TEST_F(VmClock, NeverStepsBackWhateverTheMachineDoes) {
  std::mt19937 random(testing::UnitTest::GetInstance()->random_seed());
  const auto below = [&](uint32_t limit) { return static_cast<int64_t>(random() % limit); };
  for (int i = 0; i < 2000; ++i) {
    machine.slew = below(1000) - 500;
    machine.cost_of_reading = Duration::nanoseconds(int64_t{20} << below(10));
    if (below(20) == 0) machine.counter += uint64_t{1} << below(40);
    const Duration step = Duration::nanoseconds(int64_t{100} << below(22));
    run(step * 4, step);
  }
}

TEST_F(VmClock, HostIgnoresWhatIsWrittenToThePage) {
  run(kSecond, kMillisecond);
  page.write({.start = machine.counter, .span = UINT64_MAX}, 1000);
  EXPECT_GT(host->now(Clock::kMonotonic), machine.monotonic - kMicrosecond * 2);
}

TEST_F(VmClock, ParksUntilItsOwnClockShowsTheDeadline) {
  run(kSecond, kMillisecond);
  machine.slew = 500;  // The forecast falls behind.
  const auto parker = host->create_parker();
  const Duration deadline = host->now(Clock::kMonotonic) + kMillisecond * 20;
  parker->park(deadline);
  EXPECT_GE(host->now(Clock::kMonotonic), deadline);

  parker->wake();
  parker->park(deadline + kSecond);
  EXPECT_LT(host->now(Clock::kMonotonic), deadline + kMillisecond);
}

}  // namespace
}  // namespace cordon::kvm
