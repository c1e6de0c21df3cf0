// Private memory: paging on demand, each kind of change, and access from the host's side.
#include <algorithm>

#include "tests/kvm/harness.h"

namespace cordon::platform::contract {
namespace {

constexpr uint64_t kTebibyte = uint64_t{1} << 40;

// One character for each page, 1 if it is in memory.
std::string residency_of(Space& space, Range range) {
  std::string flags(range.size() / kPageSize, '?');
  must(space->residency(range.start, std::as_writable_bytes(std::span(flags))));
  for (char& flag : flags) flag += '0';
  return flags;
}

CONTRACT_SUITE(Paging);

TEST_P(Paging, NewPagesAreZeroAndEachIsItsOwn) {
  const Range range = pages(kData, 1100);
  space().apply(Map{range, kReadWrite});
  EXPECT_EQ(space().count_nonzero(range), 0);
  space().fill(range, 7);
  EXPECT_EQ(space().count_unlike(range, 7), 0);
  EXPECT_EQ(space().count_nonzero(range), 1100);
  EXPECT_EQ(space().read(page(1099)), 7 + 1099);
}

TEST_P(Paging, GuestAndHostSeeEachOthersWrites) {
  space().map(kData, 2);
  EXPECT_EQ(space().load(kData), 0);
  space().write(kData, 1);
  EXPECT_EQ(space().load(kData), 1);
  EXPECT_EQ(space().read(page(1)), 0);
  space().store(page(1), 2);
  EXPECT_EQ(space().read(page(1)), 2);
}

TEST_P(Paging, ATouchBringsInNothingBeyondItsMapping) {
  space().map(page(5), 1);
  space().apply(Map{pages(page(6), 1), PROT_READ});
  space().apply(Map{pages(page(7), 1), PROT_NONE});
  space().store(page(5), 1);
  EXPECT_EQ(space().load(page(6)), 0);
  EXPECT_EQ(space().try_load(page(4)), Access::kUnmapped);
  EXPECT_EQ(space().try_store(page(6)), Access::kForbidden);
  EXPECT_EQ(space().try_load(page(7)), Access::kForbidden);
  EXPECT_EQ(space().try_load(page(8)), Access::kUnmapped);
}

TEST_P(Paging, AWordMayStraddleTheBoundaryOfAnyTable) {
  for (const int shift : {12, 21, 30, 39}) {
    const Address boundary = kElsewhere + (uint64_t{3} << shift);
    space().map(boundary - kPageSize, 2);
    space().store(boundary - 4, 0x1111'1111'2222'2222);
    EXPECT_EQ(space().load(boundary), 0x1111'1111) << shift;
    EXPECT_EQ(space().read(boundary - 4), 0x1111'1111'2222'2222) << shift;
    space().apply(Unmap{pages(boundary - kPageSize, 2)});
    EXPECT_EQ(space().try_load(boundary - kWord), Access::kUnmapped) << shift;
    EXPECT_EQ(space().try_load(boundary), Access::kUnmapped) << shift;
  }
}

TEST_P(Paging, BothEndsOfTheGuestRangeWork) {
  const Range guest = platform().layout().guest;
  space().map(guest.start, 1);
  space().map(guest.end - kPageSize, 1);
  space().store(guest.start, 1);
  space().store(guest.end - kWord, 2);
  EXPECT_EQ(space().read(guest.start), 1);
  std::array<uint64_t, 2> words{};
  EXPECT_EQ(space()->read(guest.end - kWord, mutable_bytes_of(words)), kWord);
  EXPECT_EQ(words[0], 2);
  EXPECT_EQ(space()->write(guest.end - kWord, bytes_of(words)), kWord);
}

TEST_P(Paging, TerabytesCanBeReservedChangedAndForked) {
  const Range vast{{kTebibyte}, {33 * kTebibyte}};
  space().apply(Map{.range = vast, .protection = PROT_NONE, .sparse = true});
  space().apply(Protect{vast, kReadWrite});
  for (uint64_t index = 0; index < 32; ++index)
    space().store(vast.start + index * kTebibyte, index);
  Space child = space().fork();
  const Range moved{{40 * kTebibyte}, {72 * kTebibyte}};
  child.apply(Move{vast, moved});
  space().apply(Discard{vast});
  EXPECT_EQ(space().load(vast.start + 31 * kTebibyte), 0);
  EXPECT_EQ(child.load(moved.start + 31 * kTebibyte), 31);
  space().apply(Unmap{vast});
  EXPECT_EQ(space().try_load(vast.end - kWord), Access::kUnmapped);
}

TEST_P(Paging, ThreadsThatTouchAPageAtOnceGetTheSameOne) {
  constexpr uint64_t kPages = 2000;
  space().map(kData, kPages);
  std::array<Thread, 4> threads;
  std::vector<std::future<Stop>> stops;
  for (Thread& thread : threads) thread = space().create_thread();
  for (Thread& thread : threads) {
    thread.registers.rdi = kData.value;
    thread.registers.rdx = page(kPages).value;
    stops.push_back(
        thread.start(GUEST_CODE("1: mov rax, [rdi]; lock inc qword ptr [rdi]; add rdi, 4096; cmp "
                                "rdi, rdx; jb 1b; syscall")));
  }
  for (auto& stop : stops) EXPECT_EQ(stop.get().reason, Reason::kSyscall);
  for (uint64_t index = 0; index < kPages; ++index) ASSERT_EQ(space().read(page(index)), 4);
}

TEST_P(Paging, ResidencyFollowsTouches) {
  // Far apart, since a touch may bring in its neighbours.
  space().map(kData, 4096);
  EXPECT_EQ(residency_of(space(), pages(kData, 4096)), std::string(4096, '0'));
  space().store(page(1), 1);
  space().write(page(4000), 1);
  const std::string flags = residency_of(space(), pages(kData, 4096));
  EXPECT_EQ(std::string({flags[1], flags[2000], flags[4000]}), "101");
  space().apply(Discard{pages(kData, 4096)});
  EXPECT_EQ(residency_of(space(), pages(kData, 4096)), std::string(4096, '0'));
}

TEST_P(Paging, SparseTouchesAfterDenseOnesStaySparse) {
  constexpr uint64_t kPages = 16384;
  constexpr uint64_t kStride = 16;
  if (GetParam() == Tier::kSeccomp) GTEST_SKIP() << "the host may use huge pages";
  space().map(kData, kPages);
  space().fill(pages(kData, 2 * kStride), 1);
  for (uint64_t index = 0; index < kPages; index += kStride) space().store(page(index), 1);
  EXPECT_LT(std::ranges::count(residency_of(space(), pages(kData, kPages)), '1'), kPages / 8);
}

TEST_P(Paging, PeakResidentSizeOutlastsThePages) {
  const Range range{kData, kData + 16 * kMiB};
  const uint64_t before = must(space()->peak_resident_size());
  space().apply(Map{range, kReadWrite});
  EXPECT_LT(must(space()->peak_resident_size()), before + 4 * kMiB);
  space().fill(range, 1);
  space().apply(Unmap{range});
  EXPECT_GT(must(space()->peak_resident_size()), 12 * kMiB);
}

CONTRACT_SUITE(Changes);

TEST_P(Changes, MapReplacesWhatWasThere) {
  space().map(kData, 3);
  space().fill(pages(kData, 3), 1);
  space().apply(Map{pages(page(1), 1), PROT_READ});
  EXPECT_EQ(space().load(page(0)), 1);
  EXPECT_EQ(space().load(page(1)), 0);
  EXPECT_EQ(space().try_store(page(1)), Access::kForbidden);
  EXPECT_EQ(space().load(page(2)), 3);
}

TEST_P(Changes, UnmapCutsHolesAndSpansThem) {
  space().map(kData, 5);
  space().fill(pages(kData, 5), 1);
  space().apply(Unmap{pages(page(2), 1)});
  EXPECT_EQ(space().try_load(page(2)), Access::kUnmapped);
  EXPECT_EQ(space().load(page(3)), 4);
  space().apply(Unmap{pages(page(1), 3)});
  for (const uint64_t index : {1, 2, 3}) {
    EXPECT_EQ(space().try_load(page(index)), Access::kUnmapped);
    EXPECT_FALSE(space().can_read(page(index)));
  }
  EXPECT_EQ(space().load(page(0)), 1);
  EXPECT_EQ(space().load(page(4)), 5);
}

TEST_P(Changes, ProtectKeepsContentsAndBindsGuestAndHost) {
  space().map(kData, 3);
  space().fill(pages(kData, 3), 1);
  space().apply(Protect{pages(page(1), 1), PROT_READ});
  EXPECT_EQ(space().try_store(page(1)), Access::kForbidden);
  EXPECT_FALSE(space().can_write(page(1)));
  EXPECT_EQ(space().load(page(1)), 2);
  space().apply(Protect{pages(page(1), 1), PROT_NONE});
  EXPECT_EQ(space().try_load(page(1)), Access::kForbidden);
  EXPECT_FALSE(space().can_read(page(1)));
  space().store(page(0), 1);
  space().store(page(2), 3);
  // On x86, what can be written can be read.
  space().apply(Protect{pages(kData, 3), PROT_WRITE});
  EXPECT_EQ(space().count_unlike(pages(kData, 3), 1), 0);
  space().store(page(1), 9);
  EXPECT_EQ(space().read(page(1)), 9);
}

TEST_P(Changes, APageThatWasOnlyReadIsItsOwnOnceWritable) {
  space().apply(Map{pages(kData, 2), PROT_READ});
  EXPECT_EQ(space().count_nonzero(pages(kData, 2)), 0);
  space().apply(Protect{pages(kData, 2), kReadWrite});
  space().store(page(0), 1);
  EXPECT_EQ(space().load(page(1)), 0);
}

TEST_P(Changes, OnlyExecutablePagesRun) {
  constexpr uint64_t kSyscall = 0x050f;
  space().map(kData, 1);
  space().store(kData, kSyscall);
  EXPECT_EQ(access_of(space().thread().run(kData), kData), Access::kForbidden);
  space().apply(Protect{pages(kData, 1), PROT_EXEC});
  EXPECT_EQ(access_of(space().thread().run(kData), kData), Access::kDone);
  space().apply(Protect{pages(kData, 1), PROT_READ});
  EXPECT_EQ(access_of(space().thread().run(kData), kData), Access::kForbidden);
}

TEST_P(Changes, MoveCarriesPagesAndProtectionAndReplacesItsTarget) {
  const Range from = pages(page(3), 600);
  const Range to = pages(page(500, kElsewhere), 700);
  space().apply(Map{from, kReadWrite});
  space().fill(from, 1);
  space().apply(Protect{from, PROT_READ});
  space().apply(Map{to, kReadWrite});
  space().fill(to, 5000);
  space().apply(Move{from, to});
  EXPECT_EQ(space().count_unlike(pages(to.start, 600), 1), 0);
  EXPECT_EQ(space().count_nonzero({page(600, to.start), to.end}), 0);
  EXPECT_EQ(space().try_store(to.start), Access::kForbidden);
  EXPECT_EQ(space().try_store(to.end - kWord), Access::kForbidden);
  EXPECT_EQ(space().try_load(from.start), Access::kUnmapped);
  EXPECT_EQ(space().try_load(from.end - kWord), Access::kUnmapped);
}

TEST_P(Changes, MoveGrowsInPlace) {
  space().map(kData, 2);
  space().fill(pages(kData, 2), 1);
  space().apply(Move{pages(kData, 2), pages(kData, 4)});
  EXPECT_EQ(space().count_unlike(pages(kData, 2), 1), 0);
  EXPECT_EQ(space().load(page(3)), 0);
  space().store(page(3), 1);
  EXPECT_EQ(space().try_load(page(4)), Access::kUnmapped);
}

TEST_P(Changes, MoveCanLeaveItsSourceMappedAndEmpty) {
  space().map(kData, 2);
  space().fill(pages(kData, 2), 1);
  space().apply(Move{pages(kData, 2), pages(kElsewhere, 2), true});
  EXPECT_EQ(space().count_nonzero(pages(kData, 2)), 0);
  space().store(kData, 9);
  EXPECT_EQ(space().count_unlike(pages(kElsewhere, 2), 1), 0);
}

TEST_P(Changes, MoveTakesWhatSeveralMapsMade) {
  space().map(kData, 4);
  space().write(page(0), 1);
  space().write(page(3), 2);
  // Linux will not merge these with their neighbours.
  space().apply(Map{.range = pages(page(1), 2), .protection = kReadWrite, .sparse = true});
  space().apply(Move{pages(kData, 4), pages(kElsewhere, 6)});
  EXPECT_EQ(space().read(kElsewhere), 1);
  EXPECT_EQ(space().read(page(3, kElsewhere)), 2);
  EXPECT_EQ(space().read(page(5, kElsewhere)), 0);
  EXPECT_FALSE(space().can_write(kData));
}

TEST_P(Changes, DiscardZeroesOnlyItsRange) {
  space().map(kData, 3);
  space().fill(pages(kData, 3), 1);
  space().apply(Discard{pages(page(1), 1)});
  EXPECT_EQ(space().load(page(0)), 1);
  EXPECT_EQ(space().load(page(1)), 0);
  EXPECT_EQ(space().load(page(2)), 3);
  space().store(page(1), 2);
}

TEST_P(Changes, PopulateBringsPagesInAndKeepsContents) {
  space().map(kData, 100);
  space().write(page(50), 1);
  space().apply(Populate{pages(kData, 100), true});
  EXPECT_EQ(residency_of(space(), pages(kData, 100)), std::string(100, '1'));
  EXPECT_EQ(space().count_nonzero(pages(kData, 100)), 1);
}

TEST_P(Changes, PinBringsPagesInNowOrNotAtAll) {
  // Few enough for the smallest usual RLIMIT_MEMLOCK.
  space().map(kData, 4);
  space().apply(Pin{pages(kData, 4), Pin::When::kOnTouch});
  EXPECT_EQ(residency_of(space(), pages(kData, 4)), "0000");
  space().apply(Pin{pages(kData, 4), Pin::When::kNow});
  EXPECT_EQ(residency_of(space(), pages(kData, 4)), "1111");
  space().store(kData, 1);
  space().apply(Pin{pages(kData, 4), Pin::When::kNever});
  EXPECT_EQ(space().load(kData), 1);
}

TEST_P(Changes, ABatchIsAppliedInOrder) {
  std::vector<Change> changes;
  for (uint64_t index = 0; index < 200; ++index) {
    changes.emplace_back(Map{pages(page(2 * index), 2), kReadWrite});
    changes.emplace_back(Protect{pages(page(2 * index), 2), PROT_READ});
    changes.emplace_back(Unmap{pages(page(2 * index), 1)});
  }
  must(space()->apply(changes));
  for (const uint64_t index : {0, 200, 398}) {
    EXPECT_EQ(space().try_load(page(index)), Access::kUnmapped);
    EXPECT_EQ(space().try_store(page(index + 1)), Access::kForbidden);
  }
}

TEST_P(Changes, OneFailedChangeIsAnErrorAndAFailedBatchIsTheEnd) {
  space().map(kData, 1);
  const Change bad = Map{.range = pages(page(8), 1), .file = std::make_shared<UniqueFd>(1 << 20)};
  EXPECT_TRUE(space().try_apply(bad).failed_with(EBADF));
  EXPECT_EQ(space().try_load(kData), Access::kDone);
  Thread spinner = space().create_thread();
  auto spinning = spinner.start(GUEST_CODE("1: jmp 1b"));
  EXPECT_FALSE(space()->apply(std::array{bad, bad}).ok());
  EXPECT_EQ(spinning.get().reason, Reason::kDied);
  EXPECT_EQ(space().thread().run(GUEST_CODE("syscall")).reason, Reason::kDied);
}

CONTRACT_SUITE(HostAccess);

TEST_P(HostAccess, CopiesAcrossPagesInAnyState) {
  space().map(kData, 300);
  space().store(page(100), 1);
  EXPECT_EQ(space().load(page(200)), 0);
  std::vector<uint8_t> sent(299 * kPageSize);
  for (size_t index = 0; index < sent.size(); ++index) sent[index] = index % 251;
  EXPECT_EQ(space()->write(kData + 3, std::as_bytes(std::span(sent))), sent.size());
  std::vector<uint8_t> received(sent.size());
  EXPECT_EQ(space()->read(kData + 3, std::as_writable_bytes(std::span(received))), sent.size());
  EXPECT_TRUE(received == sent);
  EXPECT_EQ(space().load(page(200)) & 0xff, sent[200 * kPageSize - 3]);
}

TEST_P(HostAccess, StopsAtTheFirstPageThatRefuses) {
  space().map(kData, 4);
  space().apply(Protect{pages(page(1), 1), PROT_READ});
  space().apply(Unmap{pages(page(2), 1)});
  std::vector<std::byte> buffer(3 * kPageSize, std::byte{1});
  EXPECT_EQ(space()->write(page(1) - 5, buffer), 5);
  EXPECT_EQ(space()->read(page(1) - 5, buffer), 5 + kPageSize);
  EXPECT_EQ(space().count_nonzero(pages(page(3), 1)), 0);
  EXPECT_EQ(space()->read(kData, {}), 0);
}

TEST_P(HostAccess, ReachesNothingOutsideTheGuestRangeButTheVdso) {
  space().map(kData, 1);
  space().store(kData, 1);
  const Platform::Layout& layout = platform().layout();
  // The last three have the same low 48 bits as a mapped page.
  for (const Address address :
       {Address{}, layout.guest.end, layout.vdso.end, Address{~uint64_t{0}},
        kData + (uint64_t{1} << 48), kData + (uint64_t{1} << 63), kData + (~uint64_t{0} << 48)}) {
    EXPECT_FALSE(space().can_read(address)) << std::hex << address.value;
    EXPECT_FALSE(space().can_write(address)) << std::hex << address.value;
  }
  constexpr uint32_t kElfMagic = 0x464c457f;
  EXPECT_EQ(static_cast<uint32_t>(space().read(layout.vdso.start)), kElfMagic);
  EXPECT_EQ(static_cast<uint32_t>(space().fork().load(layout.vdso.start)), kElfMagic);
  EXPECT_FALSE(space().can_write(layout.vdso.start));
  EXPECT_EQ(space().try_store(layout.vdso.start), Access::kForbidden);
}

TEST_P(HostAccess, ComparesAndExchanges) {
  space().map(kData, 1);
  EXPECT_TRUE(must(space()->compare_exchange(kData, 0, 5)));
  EXPECT_FALSE(must(space()->compare_exchange(kData, 4, 6)));
  EXPECT_TRUE(must(space()->compare_exchange(kData, 5, 7)));
  EXPECT_EQ(space().load(kData), 7);
}

TEST_P(HostAccess, ExchangeLosesNoneOfTheGuestsUpdates) {
  space().map(kData, 1);
  Thread thread = space().create_thread();
  thread.registers.rdi = kData.value;
  auto stop =
      thread.start(GUEST_CODE("1: lock inc dword ptr [rdi]; inc ebx;"
                              "mov ecx, 200; 2: pause; loop 2b;"
                              "cmp qword ptr [rdi + 8], 0; je 1b; syscall"));
  eventually([&] { return space().read(kData) != 0; });
  uint32_t exchanges = 0;
  for (int attempt = 0; attempt < 500; ++attempt) {
    const auto seen = static_cast<uint32_t>(space().read(kData));
    if (must(space()->compare_exchange(kData, seen, seen + 1))) ++exchanges;
  }
  space().write(kData + kWord, 1);
  EXPECT_EQ(stop.get().reason, Reason::kSyscall);
  EXPECT_EQ(space().read(kData), thread.registers.rbx + exchanges);
}

}  // namespace
}  // namespace cordon::platform::contract
