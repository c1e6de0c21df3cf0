// Shared and private mappings of files.
#include <fcntl.h>

#include "tests/kvm/harness.h"

namespace cordon::platform::contract {
namespace {

// Each page starts with 100 plus its index.
File numbered_file(uint64_t count) {
  File file(count * kPageSize);
  for (uint64_t index = 0; index < count; ++index) file.write(index * kPageSize, 100 + index);
  return file;
}

CONTRACT_SUITE(FileMapping);

TEST_P(FileMapping, ASharedOneIsTheFile) {
  const File file = numbered_file(8);
  Space other(platform());
  space().apply(file.mapped_shared(pages(kData, 5), 3 * kPageSize));
  other.apply(file.mapped_shared(pages(kElsewhere, 8)));
  EXPECT_EQ(space().count_unlike(pages(kData, 5), 103), 0);
  EXPECT_EQ(other.count_unlike(pages(kElsewhere, 8), 100), 0);
  space().store(page(0), 1);
  space().write(page(1), 2);
  EXPECT_TRUE(must(space()->compare_exchange(page(2), 105, 3)));
  file.write(6 * kPageSize, 4);
  other.store(page(7, kElsewhere), 5);
  EXPECT_EQ(space().count_unlike(pages(kData, 5), 1), 0);
  EXPECT_EQ(other.count_unlike(pages(page(3, kElsewhere), 5), 1), 0);
  for (uint64_t index = 0; index < 5; ++index) {
    EXPECT_EQ(file.read((3 + index) * kPageSize), 1 + index);
  }
}

TEST_P(FileMapping, ASharedOneStaysSharedThroughForkAndDiscard) {
  const File file = numbered_file(2);
  space().apply(file.mapped_shared(pages(kData, 2)));
  space().store(page(0), 1);
  Space child = space().fork();
  child.store(page(0), 2);
  space().store(page(1), 3);
  space().apply(Discard{pages(kData, 2)});
  EXPECT_EQ(space().load(page(0)), 2);
  EXPECT_EQ(child.load(page(1)), 3);
}

TEST_P(FileMapping, APrivateOneFollowsTheFileUntilItIsWritten) {
  const File file = numbered_file(5);
  file.write(kPageSize + kWord, 7);
  space().apply(file.mapped_private(pages(kData, 4), kPageSize));
  EXPECT_EQ(space().count_unlike(pages(kData, 4), 101), 0);
  space().store(page(0), 1);
  space().write(page(1), 2);
  EXPECT_TRUE(must(space()->compare_exchange(page(2), 103, 3)));
  for (uint64_t index = 1; index < 5; ++index) {
    EXPECT_EQ(file.read(index * kPageSize), 100 + index);
    file.write(index * kPageSize, 200 + index);
  }
  EXPECT_EQ(space().count_unlike(pages(kData, 3), 1), 0);
  EXPECT_EQ(space().load(kData + kWord), 7);
  EXPECT_EQ(space().load(page(3)), 204);
  space().apply(Discard{pages(kData, 4)});
  EXPECT_EQ(space().count_unlike(pages(kData, 4), 201), 0);
}

TEST_P(FileMapping, APrivateOneIsCopiedOnWriteAfterAFork) {
  const File file = numbered_file(2);
  space().apply(file.mapped_private(pages(kData, 2)));
  space().store(page(0), 1);
  EXPECT_EQ(space().load(page(1)), 101);
  Space child = space().fork();
  EXPECT_EQ(child.load(page(0)), 1);
  child.fill(pages(kData, 2), 50);
  EXPECT_EQ(space().load(page(0)), 1);
  EXPECT_EQ(space().load(page(1)), 101);
  EXPECT_EQ(file.read(kPageSize), 101);
}

TEST_P(FileMapping, OffsetsSurviveCutsMovesAndGrowth) {
  const File file = numbered_file(10);
  for (const Map& map : {file.mapped_shared(pages(kData, 6), kPageSize),
                         file.mapped_private(pages(kData, 6), kPageSize)}) {
    space().apply(map);
    space().apply(Unmap{pages(kData, 1)});
    space().apply(Protect{pages(page(2), 1), PROT_READ});
    space().apply(Move{pages(page(3), 2), pages(kElsewhere, 4)});
    space().apply(Move{pages(page(5), 1), pages(page(5), 3)});
    EXPECT_EQ(space().count_unlike(pages(page(1), 2), 102), 0);
    EXPECT_EQ(space().count_unlike(pages(kElsewhere, 4), 104), 0);
    EXPECT_EQ(space().count_unlike(pages(page(5), 3), 106), 0);
    space().apply(Unmap{pages(kData, 8)});
  }
}

TEST_P(FileMapping, NeighboursKeepTheirOwnFileOffsetAndKind) {
  const File file = numbered_file(5);
  const File other(5 * kPageSize);
  space().apply(file.mapped_shared(pages(page(0), 1), 0));
  space().apply(file.mapped_private(pages(page(1), 1), kPageSize));
  space().apply(file.mapped_private(pages(page(2), 1), 0));
  space().apply(other.mapped_private(pages(page(3), 1), kPageSize));
  EXPECT_EQ(space().load(page(2)), 100);
  EXPECT_EQ(space().load(page(3)), 0);
  space().store(page(1), 1);
  EXPECT_EQ(file.read(kPageSize), 101);
}

TEST_P(FileMapping, ReachesAnywhereInAVastFile) {
  constexpr uint64_t kSize = 1024 * kGiB;
  const File file(kSize);
  space().apply(file.mapped_shared({kElsewhere, kElsewhere + kSize}));
  for (const uint64_t offset : {2 * kMiB, kGiB, 4 * kGiB, 513 * kGiB, kSize - kPageSize}) {
    space().store(kElsewhere + offset - 4, 0x1111'1111'2222'2222);
    EXPECT_EQ(file.read(offset - 4), 0x1111'1111'2222'2222) << offset;
    EXPECT_EQ(space().read(kElsewhere + offset - 4), 0x1111'1111'2222'2222) << offset;
    space().apply(file.mapped_private(pages(kData, 1), offset));
    EXPECT_EQ(space().load(kData), 0x1111'1111) << offset;
  }
}

TEST_P(FileMapping, OutlivesItsDescriptorAndNeverShowsAnEarlierFile) {
  // The files are likely to have the same descriptor number, and to be put in the same place.
  for (uint64_t round = 1; round <= 100; ++round) {
    {
      const File file(kPageSize);
      file.write(0, round);
      space().apply(file.mapped_shared(pages(page(round % 3), 1)));
    }
    ASSERT_EQ(space().load(page(round % 3)), round);
    space().store(page(round % 3), 0);
    if (round % 2 == 0) space().apply(Unmap{pages(kData, 3)});
  }
}

TEST_P(FileMapping, LetsGoOfAFileThatIsNoLongerMapped) {
  std::weak_ptr<const UniqueFd> held;
  {
    const Map map = File(kPageSize).mapped_shared(pages(kData, 1));
    held = map.file;
    space().apply(map);
  }
  space().store(kData, 1);
  space().fork().store(kData, 2);
  space().apply(Unmap{pages(kData, 1)});
  eventually([&] { return held.expired(); });
}

TEST_P(FileMapping, AThousandFilesAtOnce) {
  for (uint64_t index = 0; index < 1000; ++index) {
    const File file(kPageSize);
    file.write(0, index);
    space().apply(file.mapped_private(pages(page(index), 1)));
  }
  EXPECT_EQ(space().count_unlike(pages(kData, 1000), 0), 0);
}

TEST_P(FileMapping, OneAddressSpaceThatTouchesMuchOfAFileLeavesRoomForOthers) {
  // As many places, this far apart, as a VM has windows on files.
  constexpr uint64_t kPlaces = 16384;
  constexpr uint64_t kStride = 2 * kMiB;
  const File vast(kPlaces * kStride);
  vast.write(kStride, 7);
  for (uint64_t index = 0; index < kPlaces; ++index) {
    space().apply(vast.mapped_shared(pages(page(index), 1), index * kStride));
    ASSERT_TRUE(space().can_read(page(index)));
  }
  Space other(platform());
  other.apply(numbered_file(1).mapped_private(pages(kData, 1)));
  EXPECT_EQ(other.try_load(kData), Access::kDone);
  EXPECT_EQ(space().load(page(1)), 7);
}

TEST_P(FileMapping, AReadOnlyDescriptorNeverWritesTheFile) {
  const File file = numbered_file(1);
  // What this mapping may do must not rub off on the others.
  space().apply(file.mapped_shared(pages(kElsewhere, 1)));
  space().store(kElsewhere, 100);
  Map map = file.mapped_shared(pages(kData, 1));
  map.file = file.reopen(O_RDONLY);
  EXPECT_TRUE(space().try_apply(map).failed_with(EACCES));
  map.protection = PROT_READ;
  space().apply(map);
  EXPECT_EQ(space().load(kData), 100);
  EXPECT_TRUE(space().try_apply(Protect{map.range, kReadWrite}).failed_with(EACCES));
  EXPECT_TRUE(space().fork().try_apply(Protect{map.range, kReadWrite}).failed_with(EACCES));
  EXPECT_EQ(space().try_store(kData, 1), Access::kForbidden);
  EXPECT_FALSE(space().can_write(kData));

  map.shared = false;
  space().apply(map);
  EXPECT_EQ(space().load(kData), 100);
  space().apply(Protect{map.range, kReadWrite});
  space().store(kData, 2);
  EXPECT_EQ(file.read(0), 100);
}

TEST_P(FileMapping, AWriteOnlyDescriptorIsRefused) {
  const File file = numbered_file(1);
  Map map = file.mapped_private(pages(kData, 1));
  space().apply(file.mapped_private(pages(kElsewhere, 1)));
  map.file = file.reopen(O_WRONLY);
  EXPECT_TRUE(space().try_apply(map).failed_with(EACCES));
  EXPECT_EQ(space().try_load(kData), Access::kUnmapped);
}

TEST_P(FileMapping, CodeRunsFromAFile) {
  const File file(kPageSize);
  file.write(0, 0x050f);  // syscall
  space().apply(file.mapped_private(pages(kData, 1)));
  EXPECT_EQ(access_of(space().thread().run(kData), kData), Access::kForbidden);
  space().apply(Protect{pages(kData, 1), PROT_READ | PROT_EXEC});
  EXPECT_EQ(access_of(space().thread().run(kData), kData), Access::kDone);
}

CONTRACT_SUITE(EndOfFile);

void expect_beyond_file(Space& space, Address address) {
  EXPECT_EQ(space.try_load(address + 5), Access::kBeyondFile);
  EXPECT_EQ(space.try_store(address + 5), Access::kBeyondFile);
  EXPECT_FALSE(space.can_read(address));
  EXPECT_FALSE(space.can_write(address));
  EXPECT_TRUE(space.try_apply(Populate{pages(address, 1), false}).failed_with(EFAULT));
  EXPECT_TRUE(space.try_apply(Populate{pages(address, 1), true}).failed_with(EFAULT));
}

TEST_P(EndOfFile, TheLastPageIsPaddedAndTheNextIsABusError) {
  const File file(kPageSize + kWord);
  for (const Map& map :
       {file.mapped_shared(pages(kData, 4)), file.mapped_private(pages(kData, 4))}) {
    space().apply(map);
    EXPECT_EQ(space().load(page(2) - kWord), 0);
    expect_beyond_file(space(), page(2));
    std::vector<std::byte> buffer(3 * kPageSize);
    EXPECT_EQ(space()->read(kData + 5, buffer), 2 * kPageSize - 5);
    EXPECT_EQ(space()->write(kData + 5, buffer), 2 * kPageSize - 5);
  }
}

TEST_P(EndOfFile, AFaultLeavesTheInstructionUndoneAndItCanBeRetried) {
  const File file(0);
  space().apply(file.mapped_shared(pages(kData, 1)));
  Thread& thread = space().thread();
  thread.registers.rdi = kData.value;
  thread.registers.rsi = 1;
  const Address code = GUEST_CODE("xadd [rdi], rsi; syscall");
  const Stop stop = thread.run(code);
  EXPECT_EQ(access_of(stop, kData), Access::kBeyondFile);
  EXPECT_EQ(stop.fault.trap_number, 14);
  EXPECT_EQ(thread.registers.rip, code.value);
  file.write(0, 41);
  EXPECT_EQ(thread.resume().reason, Reason::kSyscall);
  EXPECT_EQ(thread.registers.rsi, 41);
  EXPECT_EQ(file.read(0), 42);
}

TEST_P(EndOfFile, AJumpBeyondItIsABusError) {
  Map map = File(kPageSize).mapped_private(pages(kData, 2));
  map.protection = PROT_READ | PROT_EXEC;
  space().apply(map);
  EXPECT_EQ(access_of(space().thread().run(page(1)), page(1)), Access::kBeyondFile);
}

TEST_P(EndOfFile, TruncationTakesAwayPagesThatWereInUse) {
  for (const bool shared : {true, false}) {
    const File file = numbered_file(3);
    Map map = file.mapped_shared(pages(kData, 3));
    map.shared = shared;
    space().apply(map);
    EXPECT_EQ(space().count_unlike(map.range, 100), 0);
    if (shared) space().fill(map.range, 100);
    file.resize(kPageSize);
    EXPECT_EQ(space().load(page(0)), 100);
    expect_beyond_file(space(), page(1));
    file.resize(3 * kPageSize);
    EXPECT_EQ(space().load(page(1)), 0);
    space().store(page(2), 1);
  }
}

TEST_P(EndOfFile, TruncationStopsAThreadThatSpinsOnThePage) {
  const File file(kPageSize);
  space().apply(file.mapped_shared(pages(kData, 1)));
  Thread& thread = space().thread();
  thread.registers.rdi = kData.value;
  for (int round = 0; round < 10; ++round) {
    auto stop = thread.start(GUEST_CODE("1: inc qword ptr [rdi]; jmp 1b"));
    eventually([&] { return file.read(0) != 0; });
    file.resize(0);
    EXPECT_EQ(access_of(stop.get(), kData), Access::kBeyondFile);
    file.resize(kPageSize);
  }
}

TEST_P(EndOfFile, MayMoveWhileGuestAndHostUseThePages) {
  const File file(kPageSize);
  const std::jthread resizer([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      file.resize(0);
      std::this_thread::yield();
      file.resize(kPageSize);
      std::this_thread::yield();
    }
  });
  for (int round = 0; round < 300; ++round) {
    space().apply(round % 2 == 0 ? file.mapped_shared(pages(kData, 1))
                                 : file.mapped_private(pages(kData, 1)));
    std::array<std::byte, kPageSize> buffer{};
    ASSERT_LE(space()->read(kData, buffer), kPageSize);
    for (const Access access : {space().try_load(kData), space().try_store(kData)}) {
      ASSERT_TRUE(access == Access::kDone || access == Access::kBeyondFile) << access;
    }
    ASSERT_LE(space()->write(kData, buffer), kPageSize);
  }
}

// KVM emulates `movbe` for a CPU that has refused it, as one does that saw `ud2` there a moment
// before. The emulator takes a lost page for a device, and leaves the VM in the middle of the
// instruction.
TEST_P(EndOfFile, AnEmulatedReadBeyondItIsNotFinishedByTheNextThread) {
  constexpr uint64_t kMovbe = 0x0b0f'07f0'380f;  // movbe eax, [rdi]; ud2
  constexpr uint64_t kUd2 = 0x0b0f'07f0'0b0f;
  const File code(kPageSize);
  code.write(0, kUd2);
  Map map = code.mapped_shared(pages(kElsewhere, 1));
  map.protection |= PROT_EXEC;
  space().apply(map);
  const File file(0);
  space().apply(file.mapped_shared(pages(kData, 1)));

  Space other = space().fork();
  Thread flipper = other.create_thread();
  flipper.registers.rdi = kElsewhere.value;
  flipper.registers.rsi = kMovbe ^ kUd2;
  [[maybe_unused]] const auto flipping =
      flipper.start(GUEST_CODE("1: lock xor [rdi], rsi; jmp 1b"));
  for (int round = 0; round < 500 && !HasFailure(); ++round) {
    file.resize(kPageSize);
    space().store(kData, 1);
    file.resize(0);
    {
      Thread reader = space().create_thread();
      reader.registers.rdi = kData.value;
      const int signal = reader.run(kElsewhere).fault.signal;
      EXPECT_TRUE(signal == SIGILL || signal == SIGBUS) << signal;
    }
    Thread next = space().create_thread();
    EXPECT_EQ(next.run(GUEST_CODE("mov eax, cs; syscall")).syscall_number, kUserCodeSegment);
  }
  flipper.context->kill();
}

}  // namespace
}  // namespace cordon::platform::contract
