// Arguments that another thread changes, and objects that it takes away, during a call.
#include <unistd.h>

#include <set>

#include "platform/base/host_io.h"
#include "tests/microvm/harness.h"

namespace cordon::microvm::test {
namespace {

using Counts = std::map<int64_t, uint64_t>;
using Results = std::set<int64_t>;

constexpr uint64_t kBatch = 100;

class Race : public testing::Test {
 protected:
  // Has the other thread store two values in turn, without end.
  void flip(Address word, uint64_t one, uint64_t another) {
    vm.store(word, bytes_of(one));
    other.order(Verb::kFlip, 0, {raw(word), one, another, raw(vm.reserve(sizeof(uint32_t)))});
  }

  // Makes batches of calls until each expected result has come often, so the race was really run.
  // No other result may come.
  static void expect_only(const Results& expected, FunctionRef<Counts()> batch) {
    Counts counts;
    eventually([&] {
      for (const auto& [result, count] : batch()) {
        if (!expected.contains(result)) throw std::runtime_error("got " + std::to_string(result));
        counts[result] += count;
      }
      return std::ranges::all_of(expected, [&](int64_t result) { return counts[result] >= 500; });
    });
  }

  Vm vm;
  Puppet other = vm.start_thread();
};

TEST_F(Race, TheSizeOfAPacket) {
  auto [near, far] = create_socket_pair();
  const Handle socket = vm.give(std::move(far));
  const Address packet = vm.put(Packet{.parts = {Buffer{vm.put_text("small")}}});
  flip(packet + offsetof(Buffer, size), 5, kMaxTransfer + 1);
  expect_only({5, -EINVAL}, [&, &near = near] {
    Counts counts = vm.repeat(kBatch, kSend, socket, packet);
    std::array<std::byte, 64> got{};
    for (uint64_t left = counts.contains(5) ? counts[5] : 0; left != 0; --left) {
      EXPECT_EQ(as_text(Bytes(got).first(must(host::read(near.get(), got)))), "small");
    }
    EXPECT_EQ(must(host::bytes_waiting(near.get())), 0U);
    return counts;
  });
}

TEST_F(Race, TheCountOfAPacketsHandles) {
  auto [near, far] = create_socket_pair();
  const Handle socket = vm.give(std::move(far));
  const Address packet = vm.put(Packet{.parts = {Buffer{vm.put_text("x"), 1}}});
  flip(packet + offsetof(Packet, handle_count), 0, UINT32_MAX);
  expect_only({1, -EINVAL}, [&, &near = near] {
    Counts counts = vm.repeat(kBatch, kSend, socket, packet);
    std::array<std::byte, 1> got{};
    while (must(host::bytes_waiting(near.get())) != 0) must(host::read(near.get(), got));
    return counts;
  });
}

TEST_F(Race, TheBufferOfAReceive) {
  auto [near, far] = create_socket_pair();
  const Handle socket = vm.give(std::move(far));
  const Address packet = vm.put(Packet{.parts = {Buffer{{}, 4}}});
  const Address buffer = vm.reserve(8);
  flip(packet + offsetof(Buffer, start), raw(buffer), raw(vm.boot.guest.end));
  uint64_t taken = kBatch;
  expect_only({4, -EFAULT}, [&, &near = near] {
    for (; taken != 0; --taken) send_packet(near, "too long");
    Counts counts = vm.repeat(kBatch, kReceive, socket, packet);
    if (counts.contains(4)) taken = counts[4];
    return counts;
  });
  EXPECT_EQ(vm.load(buffer, 8), std::string("too \0\0\0\0", 8));
}

TEST_F(Race, TheEndOfARange) {
  const Handle space = vm.create_guest().space;
  const Address last = vm.boot.guest.end - kPageSize;
  const Address change = vm.put(Change{Kind::kMap, 0, pages(last), kReadWrite});
  flip(change + offsetof(Change, range) + offsetof(Range, end), raw(vm.boot.guest.end),
       uint64_t{1} << 47);
  expect_only({0, -EINVAL}, [&] { return vm.repeat(kBatch, kChange, space, change, 1); });

  const Address magic = vm.reserve(4);
  EXPECT_EQ(vm.call(kCopy, space, Direction::kFromSpace, vm.boot.vdso.start, magic, 4), 4);
  EXPECT_EQ(vm.load(magic, 4), "\177ELF");
}

TEST_F(Race, TheProtectionOfTheSentrysOwnPage) {
  const Address page = vm.map_page(kReadWrite);
  const Address change = vm.put(Change{Kind::kProtect, 0, pages(page)});
  flip(change + offsetof(Change, protection), kReadWrite, kReadable | kExecutable);
  expect_only({0, -EPERM}, [&] {
    const int64_t result = vm.call(kChange, kOwnSpace, change, 1);
    // It would be read-only had the second value ever been applied.
    EXPECT_EQ(vm.call(kRandom, page, 1), 0);
    return Counts{{result, 1}};
  });
}

TEST_F(Race, TheRegistersOfAGuest) {
  const Handle context = vm.create_guest().context;
  const Address state = vm.prepare_run(kGuestCalls);
  flip(state + offsetof(Registers, fs_base), raw(kGuestData), uint64_t{1} << 62);
  expect_only({0, -EINVAL}, [&] {
    const int64_t result = vm.call(kRun, context, state, 0);
    EXPECT_NE(vm.reason_in(state), Stop::Reason::kFault);
    EXPECT_NE(vm.reason_in(state), Stop::Reason::kDied);
    return Counts{{result, 1}};
  });
}

TEST_F(Race, TheFpStateOfAGuest) {
  const Handle context = vm.create_guest().context;
  const Address state = vm.prepare_run(kGuestCalls);
  const Address fp = vm.put(FpState{});
  flip(fp + offsetof(FpState, must_be_zero), 0, UINT64_MAX);
  expect_only({0, -EINVAL}, [&] { return vm.repeat(kBatch, kRun, context, state, fp); });
  EXPECT_EQ(vm.run(context, state).stop.reason, Stop::Reason::kSyscall);
}

TEST_F(Race, ABufferThatComesAndGoes) {
  const Range range = pages(vm.boot.heap.start + kGiB, 16);
  const Address map = vm.put(Change{Kind::kMap, 0, range, kReadWrite});
  const Address unmap = vm.put(Change{Kind::kUnmap, 0, range});
  expect_only({0, -EFAULT}, [&] {
    other.order(Verb::kRepeat, raw(kRandom), {raw(range.start), range.size()}, kBatch);
    while (!other.has_answered()) {
      vm.done(kChange, kOwnSpace, map, 1);
      vm.done(kChange, kOwnSpace, unmap, 1);
    }
    return other.finish_tally();
  });
}

TEST_F(Race, AHandleThatIsClosedAndIssuedForAnotherKind) {
  const Address buffer = vm.reserve(8);
  const Handle handle = vm.done(kCreateMemoryFile, 8);
  expect_only({8, -EBADF}, [&] {
    other.order(Verb::kRepeat, raw(kRead), {raw(handle), raw(buffer), 8, 0}, kBatch);
    while (!other.has_answered()) {
      vm.done(kClose, handle);
      EXPECT_EQ(vm.call(kCreateSpace, kNoHandle), handle);
      vm.done(kClose, handle);
      EXPECT_EQ(vm.call(kCreateMemoryFile, 8), handle);
    }
    return other.finish_tally();
  });
}

TEST_F(Race, AFileThatIsClosedDuringAWrite) {
  auto [reader, writer] = create_pipe();
  const Handle pipe = vm.give(std::move(writer));
  other.begin(kWrite, pipe, vm.reserve(kMaxTransfer), kMaxTransfer, kAtPosition);
  eventually([&reader = reader] { return must(host::bytes_waiting(reader.get())) != 0; });
  vm.done(kClose, pipe);
  ASSERT_EQ(vm.call(kCreateMemoryFile, 0), pipe);

  // The pipe gets all of it, and only then is closed.
  std::vector<std::byte> buffer(kMaxTransfer);
  size_t total = 0;
  while (const size_t size = must(host::read(reader.get(), buffer))) total += size;
  EXPECT_EQ(total, kMaxTransfer);
  EXPECT_EQ(other.finish(), kMaxTransfer);
  EXPECT_EQ(vm.call(kSeek, pipe, 0, Origin::kEnd), 0);
}

class RunningGuest : public Race {
 protected:
  RunningGuest() {
    const Address flag = vm.reserve(1);
    other.begin(kRun, guest.context, state, 0);
    eventually([&] {
      if (other.has_answered()) resume();
      vm.done(kCopy, guest.space, Direction::kFromSpace, kGuestData, flag, 1);
      return vm.get<uint8_t>(flag) == 1;
    });
  }

  // After an interruption without cause.
  void resume() {
    EXPECT_EQ(other.finish(), 0);
    other.begin(kRun, guest.context, state, 0);
  }
  Stop::Reason reason() {
    EXPECT_EQ(other.finish(), 0);
    return vm.reason_in(state);
  }

  const Vm::Guest guest = vm.create_guest();
  const Address state = vm.prepare_run(kGuestSpins);
};

TEST_F(RunningGuest, IsBusyUntilItIsInterrupted) {
  const Address fp = vm.reserve(sizeof(FpState));
  EXPECT_EQ(vm.call(kRun, guest.context, vm.prepare_run(kGuestCalls), 0), -EBUSY);
  EXPECT_EQ(vm.call(kSaveFp, guest.context, fp), -EBUSY);
  EXPECT_EQ(vm.call(kBarrier), 0);
  vm.done(kInterrupt, guest.context, Interruption::kStop);
  EXPECT_EQ(reason(), Stop::Reason::kInterrupted);
  EXPECT_EQ(vm.call(kSaveFp, guest.context, fp), 0);
}

TEST_F(RunningGuest, CanBeKilled) {
  vm.done(kInterrupt, guest.context, Interruption::kKill);
  EXPECT_EQ(reason(), Stop::Reason::kDied);
  EXPECT_EQ(vm.run(guest.context, state).stop.reason, Stop::Reason::kDied);
}

TEST_F(RunningGuest, OutlivesItsHandles) {
  vm.done(kClose, guest.context);
  EXPECT_EQ(vm.change(guest.space, {{Kind::kUnmap, 0, pages(kGuestCode)}}), 0);
  vm.done(kClose, guest.space);
  EXPECT_EQ(reason(), Stop::Reason::kFault);
}

TEST_F(RunningGuest, DoesNotHoldUpTheExit) {
  vm.done(kClose, guest.context);
  vm.done(kClose, guest.space);
  vm.begin(kExit, 255);
  EXPECT_EQ(vm.ending(), "exited with status 255");
}

}  // namespace
}  // namespace cordon::microvm::test
