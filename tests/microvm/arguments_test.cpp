// Every call, with one bad argument at a time.
#include <set>

#include "tests/microvm/samples.h"

namespace cordon::microvm::test {
namespace {

using Type = Argument::Type;
using Values = std::vector<uint64_t>;

class BadArgument : public testing::Test {
 protected:
  // Puts in each argument the values that `bad_values` has for it. The call works before and after.
  void expect_refused(int error, FunctionRef<Values(const Sample&, const Argument&)> bad_values) {
    size_t tried = 0;
    for (const Sample& sample : samples.all) {
      for (size_t index = 0; index < sample.arguments.size(); ++index) {
        for (const uint64_t bad : bad_values(sample, sample.arguments[index])) {
          Arguments arguments = sample.good();
          arguments[index] = bad;
          EXPECT_EQ(vm.call_with(sample.call, arguments), -error)
              << sample.name << ", argument " << index << " = 0x" << std::hex << bad;
          ++tried;
        }
      }
    }
    EXPECT_GT(tried, 0U);
    expect_good_calls_work();
  }

  void expect_good_calls_work() {
    for (const Sample& sample : samples.all) {
      if (!sample.can_repeat) continue;
      EXPECT_GE(vm.call_with(sample.call, sample.good()), 0) << sample.name;
    }
  }

  static bool is_handle(const Argument& argument) {
    return argument.type >= Type::kFile && argument.type <= Type::kAnyHandle;
  }
  static bool is_touched(const Argument& argument) {
    return argument.type == Type::kInput || argument.type == Type::kOutput;
  }

  Vm vm;
  Samples samples{vm};
};

TEST_F(BadArgument, EveryCallHasASampleThatWorks) {
  std::set<Call> calls;
  for (const Sample& sample : samples.all) calls.insert(sample.call);
  EXPECT_EQ(calls.size(), kCallCount);
  expect_good_calls_work();
}

TEST_F(BadArgument, HandleThatWasNeverIssued) {
  expect_refused(EBADF, [](const Sample& sample, const Argument& argument) -> Values {
    if (!is_handle(argument)) return {};
    Values values{1000, kMaxHandles - 1, kMaxHandles, INT32_MAX, raw(INT32_MIN), raw(INT64_MIN),
                  raw(-3),
                  // These would be good ones if only 32 bits counted.
                  argument.good | uint64_t{1} << 32, argument.good | uint64_t{1} << 63,
                  static_cast<uint32_t>(kNoHandle), static_cast<uint32_t>(kOwnSpace)};
    if (sample.call != kCreateSpace) values.push_back(raw(kNoHandle));
    if (sample.call != kChange) values.push_back(raw(kOwnSpace));
    return values;
  });
}

TEST_F(BadArgument, HandleThatIsClosed) {
  const Vm::Guest guest = vm.create_guest();
  const Values closed{raw(vm.done(kCreateMemoryFile, 0)), raw(guest.space), raw(guest.context)};
  for (const uint64_t handle : closed) vm.done(kClose, handle);
  expect_refused(EBADF, [&](const Sample&, const Argument& argument) {
    return is_handle(argument) ? closed : Values{};
  });
}

TEST_F(BadArgument, HandleOfAnotherKind) {
  const uint64_t file = raw(samples.file);
  const uint64_t space = raw(samples.guest.space);
  const uint64_t context = raw(samples.guest.context);
  expect_refused(EBADF, [&](const Sample&, const Argument& argument) -> Values {
    if (argument.type == Type::kFile) return {space, context};
    if (argument.type == Type::kSpace) return {file, context};
    if (argument.type == Type::kContext) return {file, space};
    return {};
  });
}

TEST_F(BadArgument, AddressOutsideTheVm) {
  expect_refused(EFAULT, [&](const Sample&, const Argument& argument) -> Values {
    if (!is_touched(argument) && argument.type != Type::kName) return {};
    Values values{raw(vm.boot.guest.end), raw(vm.boot.vdso.start), 0x7fff'ffff'f000,
                  0x8000'0000'0000, 0xffff'8000'0000'0000, 0xffff'ffff'ff60'0000, raw(-4),
                  // These would be good ones if only 48 bits counted.
                  argument.good | uint64_t{1} << 48, argument.good | uint64_t{1} << 63};
    if (argument.extent > 4) values.push_back(raw(vm.boot.guest.end - 4));
    return values;
  });
}

TEST_F(BadArgument, MemoryThatIsNotThere) {
  const Address forbidden = vm.map_page(0);
  const Address end = vm.map_page(kReadWrite) + kPageSize;
  expect_refused(EFAULT, [&](const Sample&, const Argument& argument) -> Values {
    if (!is_touched(argument)) return {};
    Values values{8, raw(forbidden), raw(end)};
    if (argument.extent > 4) values.push_back(raw(end - 4));
    return values;
  });
}

TEST_F(BadArgument, MemoryThatIsReadOnly) {
  const Address page = vm.map_page(kReadable);
  expect_refused(EFAULT, [&](const Sample&, const Argument& argument) {
    // On the seccomp platform, an atomic write that faults is the end of the address space.
    if (over_seccomp && argument.is_aligned) return Values{};
    return argument.type == Type::kOutput ? Values{raw(page)} : Values{};
  });
  EXPECT_EQ(vm.load(page, kPageSize), std::string(kPageSize, 0));

  for (const Address loaded : {vm.greeting.boot_page, vm.greeting.thread_entry}) {
    const std::string before = vm.load(loaded, 64);
    EXPECT_EQ(vm.call(kRandom, loaded, 64), -EFAULT);
    EXPECT_EQ(vm.load(loaded, 64), before);
  }
}

TEST_F(BadArgument, NumberPastItsLimit) {
  expect_refused(EINVAL, [](const Sample&, const Argument& argument) -> Values {
    if (argument.type != Type::kBounded) return {};
    Values values{argument.extent + 1, argument.good | uint64_t{1} << 63, UINT64_MAX};
    if (argument.extent <= UINT32_MAX) values.push_back(argument.good | uint64_t{1} << 32);
    return values;
  });
}

TEST_F(BadArgument, WordThatIsNotAligned) {
  expect_refused(EINVAL, [](const Sample&, const Argument& argument) {
    return argument.is_aligned ? Values{argument.good + 1, argument.good + 2} : Values{};
  });
}

TEST_F(BadArgument, OffsetThatMeansNothing) {
  const Address buffer = vm.reserve(1);
  for (const int64_t offset : {kAtEnd - 1, INT64_MIN}) {
    EXPECT_EQ(vm.call(kRead, samples.file, buffer, 1, offset), -EINVAL);
    EXPECT_EQ(vm.call(kWrite, samples.file, buffer, 1, offset), -EINVAL);
  }
  EXPECT_EQ(vm.call(kRead, samples.file, buffer, 1, kAtEnd), -EINVAL);
  EXPECT_EQ(vm.call(kSeek, samples.file, -1, Origin::kStart), -EINVAL);
  EXPECT_EQ(vm.call(kAllocate, samples.file, Allocation::kEndFile, 1, 0), -EINVAL);
  EXPECT_EQ(vm.call(kWaitEvents, buffer, 0, 0, buffer, 0), -EINVAL);
}

}  // namespace
}  // namespace cordon::microvm::test
