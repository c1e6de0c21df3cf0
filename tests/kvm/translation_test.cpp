// Once a change has returned, no thread may go on using a translation from before it.
#include <algorithm>

#include "tests/kvm/harness.h"

namespace cordon::platform::contract {
namespace {

// A thread that is not on a CPU during the change may lose its translations anyway.
constexpr int kRounds = 15;
constexpr Address kSignals{0x8000000};
constexpr Range kTarget = pages(kData, 1);

// These never trap, and use the page at rdi once more after they see the signal to
// stop. So that last access is certain to come after whatever came before the signal.
Address reading() {
  return GUEST_CODE(
      "1: mov rax, [rbp]; mov rsi, [rdi]; mov qword ptr [rbx], 1;"
      "test rax, rax; jz 1b; syscall");
}
// Counts both in the page and in rsi.
Address writing() {
  return GUEST_CODE(
      "1: mov rax, [rbp]; lock inc qword ptr [rdi]; inc rsi; mov qword ptr [rbx], 1;"
      "test rax, rax; jz 1b; syscall");
}

struct Last {
  Access access;
  uint64_t value;
};

class Spinners {
 public:
  explicit Spinners(Space& space) {
    space.apply(signals_.mapped_shared(pages(kSignals, 1)));
    for (Thread& thread : threads_) thread = space.create_thread();
  }

  // Does `action` while two threads spin on the target, and says how each of them ended. The
  // signals go through a file, so that they cause the platform no work.
  std::array<Last, 2> around(Address code, FunctionRef<void()> action) {
    std::array<std::future<Stop>, 2> stops;
    signals_.write(0, 0);
    for (size_t index = 0; index < 2; ++index) {
      const uint64_t started = (index + 1) * kWord;
      signals_.write(started, 0);
      Registers& registers = threads_[index].registers;
      registers.rdi = kData.value;
      registers.rsi = 0;
      registers.rbp = kSignals.value;
      registers.rbx = kSignals.value + started;
      stops[index] = threads_[index].start(code);
    }
    eventually([&] { return signals_.read(kWord) != 0 && signals_.read(2 * kWord) != 0; });
    action();
    signals_.write(0, 1);
    const auto last = [&](size_t index) {
      return Last{access_of(stops[index].get(), kData), threads_[index].registers.rsi};
    };
    return {last(0), last(1)};
  }

 private:
  File signals_{kPageSize};
  std::array<Thread, 2> threads_;
};

CONTRACT_SUITE(Translations);

// The target holds 1 before the change.
void expect_seen(Space& space, Address code, const Change& change, Access access) {
  Spinners spinners(space);
  for (int round = 0; round < kRounds; ++round) {
    space.apply(Map{kTarget, kReadWrite});
    space.write(kData, 1);
    for (const Last& last : spinners.around(code, [&] { space.apply(change); })) {
      ASSERT_EQ(last.access, access) << round;
      ASSERT_TRUE(access != Access::kDone || last.value == 0) << round;
    }
  }
}

TEST_P(Translations, ReadersSeeUnmap) {
  expect_seen(space(), reading(), Unmap{kTarget}, Access::kUnmapped);
}

TEST_P(Translations, WritersSeeAnUnmapThatFreesTables) {
  expect_seen(space(), writing(), Unmap{{kData, kElsewhere}}, Access::kUnmapped);
}

TEST_P(Translations, ReadersSeeProtect) {
  expect_seen(space(), reading(), Protect{kTarget, PROT_NONE}, Access::kForbidden);
}

TEST_P(Translations, WritersSeeProtect) {
  expect_seen(space(), writing(), Protect{kTarget, PROT_READ}, Access::kForbidden);
}

TEST_P(Translations, ReadersSeeDiscard) {
  expect_seen(space(), reading(), Discard{kTarget}, Access::kDone);
}

TEST_P(Translations, ReadersSeeMap) {
  expect_seen(space(), reading(), Map{kTarget, kReadWrite}, Access::kDone);
}

TEST_P(Translations, ReadersSeeMove) {
  expect_seen(space(), reading(), Move{kTarget, pages(kElsewhere, 1)}, Access::kUnmapped);
  expect_seen(space(), reading(), Move{kTarget, pages(kElsewhere, 1), true}, Access::kDone);
}

TEST_P(Translations, RunningCodeSeesThatItIsNoLongerExecutable) {
  const File file(kPageSize);
  file.write(0, 0xfceb'07ff);  // 1: inc dword ptr [rdi]; jmp 1b
  space().apply(file.mapped_shared(kTarget));
  space().map(kSignals, 1);
  space().thread().registers.rdi = kSignals.value;
  for (int round = 0; round < kRounds; ++round) {
    space().write(kSignals, 0);
    space().apply(Protect{kTarget, PROT_READ | PROT_EXEC});
    auto stop = space().thread().start(kData);
    eventually([&] { return space().read(kSignals) != 0; });
    space().apply(Protect{kTarget, PROT_READ});
    const Stop last = stop.get();
    ASSERT_EQ(access_of(last, {space().thread().registers.rip}), Access::kForbidden);
  }
}

TEST_P(Translations, WritersLoseNothingToMoveAndWriteNoMore) {
  Spinners spinners(space());
  for (int round = 0; round < kRounds; ++round) {
    space().apply(Map{kTarget, kReadWrite});
    uint64_t just_after = 0;
    const auto [first, second] = spinners.around(writing(), [&] {
      space().apply(Move{kTarget, pages(kElsewhere, 1)});
      just_after = space().read(kElsewhere);
    });
    ASSERT_EQ(first.value + second.value, just_after);
    ASSERT_EQ(space().read(kElsewhere), just_after);
  }
}

TEST_P(Translations, WritersLoseNothingToForkAndLeaveTheChildAlone) {
  Spinners spinners(space());
  for (int round = 0; round < kRounds; ++round) {
    space().apply(Map{kTarget, kReadWrite});
    std::optional<Space> child;
    uint64_t just_after = 0;
    const auto [first, second] = spinners.around(writing(), [&] {
      child.emplace(space().fork());
      just_after = child->read(kData);
    });
    ASSERT_EQ(child->read(kData), just_after);
    ASSERT_EQ(space().read(kData), first.value + second.value);
  }
}

// `prepare` makes the target a page that starts with 0, and that a write must replace.
void expect_readers_to_see_copy(Space& space, FunctionRef<void()> prepare) {
  Spinners spinners(space);
  const std::array<std::function<void()>, 4> ways{
      [&] { space.store(kData, 2); },
      [&] { space.write(kData, 2); },
      [&] { EXPECT_TRUE(must(space->compare_exchange(kData, 0, 2))); },
      [&] {
        space.apply(Populate{kTarget, true});
        space.write(kData, 2);
      },
  };
  for (size_t round = 0; round < 5 * ways.size(); ++round) {
    prepare();
    for (const Last& last : spinners.around(reading(), ways[round % ways.size()])) {
      ASSERT_EQ(last.access, Access::kDone) << round;
      ASSERT_EQ(last.value, 2) << round;
    }
  }
}

TEST_P(Translations, ReadersSeeTheCopyOfAForkedPage) {
  std::optional<Space> child;
  expect_readers_to_see_copy(space(), [&] {
    space().apply(Map{kTarget, kReadWrite});
    space().write(kData + kWord, 1);
    child.emplace(space().fork());
  });
}

TEST_P(Translations, ReadersSeeTheCopyOfAFilesPage) {
  const File file(kPageSize);
  expect_readers_to_see_copy(space(), [&] { space().apply(file.mapped_private(kTarget)); });
}

TEST_P(Translations, ReadersSeeTheFirstWriteToANewPage) {
  expect_readers_to_see_copy(space(), [&] { space().apply(Map{kTarget, kReadWrite}); });
}

TEST_P(Translations, WritersNeverReachMemoryThatAnotherAddressSpaceIsGiven) {
  const Range range = pages(kData, 64);
  Spinners spinners(space());
  space().apply(Map{kTarget, kReadWrite});
  Space other(platform());
  spinners.around(writing(), [&] {
    for (int round = 0; round < kRounds; ++round) {
      space().apply(Discard{kTarget});
      other.apply(Map{range, kReadWrite});
      other.fill(range, 1);
      eventually([&] { return space().read(kData) != 0; });
      EXPECT_EQ(other.count_unlike(range, 1), 0);
    }
  });
}

TEST_P(Translations, AChangeReachesThreadsThatAreNotRunning) {
  Spinners spinners(space());
  Space other(platform());
  other.map(kData, 1);
  for (uint64_t round = 1; round <= kRounds; ++round) {
    space().apply(Map{kTarget, kReadWrite});
    space().write(kData, round);
    if (round % 2 == 0) other.store(kData, 0);
    for (const Last& last : spinners.around(reading(), [] {})) ASSERT_EQ(last.value, round);
  }
}

TEST_P(Translations, AHostCopyNeverReachesMemoryThatAnotherAddressSpaceIsGiven) {
  const Range range = pages(kData, 256);
  space().apply(Map{range, kReadWrite});
  Space other(platform());
  const std::jthread copier([&](const std::stop_token& stop) {
    std::vector<uint64_t> words(range.size() / kWord);
    while (!stop.stop_requested()) {
      std::ranges::fill(words, ~uint64_t{0});
      space()->write(kData, std::as_bytes(std::span(words)));
      space()->read(kData, std::as_writable_bytes(std::span(words)));
      for (size_t index = 0; index < words.size(); index += kPageSize / kWord) {
        ASSERT_TRUE(words[index] == 0 || words[index] > 256) << "read the other's memory";
      }
    }
  });
  for (int round = 0; round < 30; ++round) {
    space().apply(Map{range, kReadWrite});
    other.apply(Map{range, kReadWrite});
    other.fill(range, 1);
    ASSERT_EQ(other.count_nonzero(range), 256);
    ASSERT_EQ(other.count_unlike(range, 1), 0);
  }
}

TEST_P(Translations, AMemoryBarrierDisturbsNoThread) {
  Spinners spinners(space());
  space().apply(Map{kTarget, kReadWrite});
  const auto [first, second] = spinners.around(writing(), [&] {
    for (int round = 0; round < kRounds; ++round) EXPECT_TRUE(platform().memory_barrier().ok());
  });
  EXPECT_EQ(space().read(kData), first.value + second.value);
}

}  // namespace
}  // namespace cordon::platform::contract
