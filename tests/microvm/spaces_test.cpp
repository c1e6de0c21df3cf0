// Address spaces and contexts: what is in a call's structs, and addresses in a guest.
#include <fcntl.h>
#include <signal.h>

#include "platform/base/cargo.h"
#include "platform/base/host_io.h"
#include "tests/microvm/harness.h"

namespace cordon::microvm::test {
namespace {

constexpr Range kData = pages(kGuestData);
constexpr Range kVacant = pages({0x300000});

class Spaces : public testing::Test {
 protected:
  // What `kCopy` gives, as far as it gets.
  std::string read_guest(Handle from, Address start, size_t size) {
    const Address buffer = vm.reserve(size);
    return vm.load(buffer, vm.done(kCopy, from, Direction::kFromSpace, start, buffer, size));
  }
  int64_t write_guest(Address start, std::string_view text) {
    return vm.call(kCopy, space, Direction::kToSpace, start, vm.put_text(text), text.size());
  }
  std::vector<Range> ranges_outside() const {
    const Range guest = vm.boot.guest;
    return {pages(guest.start - kPageSize),
            pages(guest.end),
            pages(guest.end - kPageSize, 2),
            vm.boot.vdso,
            pages({1UL << 47}),
            pages({raw(-kPageSize)}),
            {kGuestData, {raw(-kPageSize)}}};
  }
  // Runs the guest with registers that `spoil` has changed.
  microvm::Run run_with(FunctionRef<void(Registers&)> spoil) {
    const Address state = vm.prepare_run(kGuestCalls);
    auto registers = vm.get<Registers>(state);
    spoil(registers);
    vm.store(state, bytes_of(registers));
    return vm.run(guest.context, state);
  }

  Vm vm;
  const Vm::Guest guest = vm.create_guest();
  const Handle space = guest.space;
};

TEST_F(Spaces, NoChangeReachesOutsideTheGuestRange) {
  for (const Range range : ranges_outside()) {
    for (uint32_t kind = 0; kind <= raw(Kind::kLast); ++kind) {
      const Change change{
          .kind = Kind{kind}, .range = range, .to = Kind{kind} == Kind::kMove ? kVacant : Range{}};
      EXPECT_EQ(vm.change(space, {change}), -EINVAL)
          << kind << std::hex << " " << range.start.value;
      EXPECT_EQ(vm.change(kOwnSpace, {change}), -EINVAL) << kind;
    }
    EXPECT_EQ(vm.change(space, {{.kind = Kind::kMove, .range = kData, .to = range}}), -EINVAL);
    EXPECT_EQ(vm.call(kMeasure, space, range.end - kPageSize, vm.reserve(1), 1), -EINVAL);
  }
}

TEST_F(Spaces, AMalformedChangeIsRefusedWithItsWholeBatch) {
  const Handle file = vm.done(kCreateMemoryFile, kPageSize);
  const Address start = kVacant.start;
  constexpr uint32_t kFile = Change::kFromFile;
  const std::vector<std::pair<Change, int>> cases{
      {{Kind(raw(Kind::kLast) + 1), 0, kVacant}, EINVAL},
      {{Kind{UINT32_MAX}, 0, kVacant}, EINVAL},
      {{Kind::kUnmap, 0, {start, start}}, EINVAL},
      {{Kind::kUnmap, 0, {kVacant.end, start}}, EINVAL},
      {{Kind::kUnmap, 0, {start + 1, kVacant.end}}, EINVAL},
      {{Kind::kUnmap, 0, {start, kVacant.end + 1}}, EINVAL},
      {{Kind::kUnmap, 0, kVacant, kReadable}, EINVAL},
      {{Kind::kUnmap, Change::kPopulated, kVacant}, EINVAL},
      {{.kind = Kind::kUnmap, .range = kVacant, .to = kData}, EINVAL},
      {{Kind::kProtect, 0, kData, kExecutable << 1}, EINVAL},
      {{Kind::kProtect, kFile, kData, kReadable, file}, EINVAL},
      {{Kind::kMap, Change::kOnTouch << 1, kVacant}, EINVAL},
      {{Kind::kMap, Change::kKeepSource, kVacant}, EINVAL},
      {{Kind::kMap, Change::kShared, kVacant}, EINVAL},
      {{Kind::kMap, 0, kVacant, kReadable, file}, EINVAL},
      {{Kind::kMap, 0, kVacant, kReadable, 0, kPageSize}, EINVAL},
      {{Kind::kMap, kFile, kVacant, kReadable, file, 1}, EINVAL},
      {{Kind::kMap, kFile, kVacant, kReadable, file, raw(INT64_MIN) - kPageSize}, EOVERFLOW},
      {{Kind::kMap, kFile, kVacant, kReadable, file, raw(-kPageSize)}, EOVERFLOW},
      {{Kind::kMap, kFile, kVacant, kReadable, kNoHandle}, EBADF},
      {{Kind::kMap, kFile, kVacant, kReadable, space}, EBADF},
      {{Kind::kMap, kFile, kVacant, kReadable, 1000}, EBADF},
      {{.kind = Kind::kMove, .range = kData, .to = kData}, EINVAL},
      {{.kind = Kind::kMove, .range = pages(start, 2), .to = kData}, EINVAL},
      {{.kind = Kind::kMove, .range = kData, .to = pages(kGuestData - kPageSize, 2)}, EINVAL},
      {{Kind::kMove, Change::kKeepSource, kData, 0, 0, 0, pages(kGuestData, 2)}, EINVAL},
  };
  ASSERT_EQ(write_guest(kGuestData, "kept"), 4);
  for (size_t index = 0; const auto& [change, error] : cases) {
    EXPECT_EQ(vm.change(space, {{Kind::kUnmap, 0, kData}, change}), -error) << "case " << index++;
  }
  EXPECT_EQ(read_guest(space, kGuestData, 4), "kept");
}

TEST_F(Spaces, TheSentryGetsNoNewCodeAndSharesNoPage) {
  const Handle file = vm.done(kCreateMemoryFile, kPageSize);
  const Range own = pages(vm.map_page(kReadWrite));
  for (const Change& change : std::vector<Change>{
           {Kind::kMap, 0, own, kReadable | kExecutable},
           {Kind::kProtect, 0, own, kReadable | kExecutable},
           {Kind::kMap, Change::kFromFile, own, kReadable, file},
           {Kind::kMap, Change::kFromFile | Change::kShared, own, kReadable, file},
           {.kind = Kind::kMove, .range = own, .to = kVacant},
           {Kind::kPin, 0, own},
           {Kind::kUnpin, 0, own},
       }) {
    EXPECT_EQ(vm.change(kOwnSpace, {{Kind::kUnmap, 0, own}, change}), -EPERM);
  }
  EXPECT_EQ(vm.call(kRandom, own.start, kPageSize), 0);
}

TEST_F(Spaces, AMappingGrantsNoMoreThanItsFile) {
  const UniqueFd original = must(host::create_memory_file(0));
  must(host::write(original.get(), text_bytes("host")));
  const std::string path = "/proc/self/fd/" + std::to_string(original.get());
  const Handle file = vm.give(UniqueFd(open(path.c_str(), O_RDONLY | O_CLOEXEC)));
  constexpr uint32_t kShared = Change::kFromFile | Change::kShared;

  EXPECT_EQ(vm.change(space, {{Kind::kMap, kShared, kVacant, kReadWrite, file}}), -EACCES);
  ASSERT_EQ(vm.change(space, {{Kind::kMap, kShared, kVacant, kReadable, file}}), 0);
  EXPECT_EQ(vm.change(space, {{Kind::kProtect, 0, kVacant, kReadWrite}}), -EACCES);
  EXPECT_EQ(write_guest(kVacant.start, "mine"), 0);
  EXPECT_EQ(vm.call(kWrite, file, vm.put_text("mine"), 4, 0), -EBADF);
  EXPECT_EQ(vm.call(kAllocate, file, Allocation::kEndFile, 0, 0), -EINVAL);

  ASSERT_EQ(vm.change(space, {{Kind::kMap, Change::kFromFile, kData, kReadWrite, file}}), 0);
  EXPECT_EQ(write_guest(kGuestData, "mine"), 4);
  EXPECT_EQ(read_guest(space, kVacant.start, 4), "host");
}

TEST_F(Spaces, OnlyARegularFileCanBeMapped) {
  EXPECT_EQ(vm.change(space, {{Kind::kMap, Change::kFromFile, kVacant, kReadable, kFirstFile}}),
            -ENODEV);
}

TEST_F(Spaces, ACopyStopsWhereTheGuestsMemoryDoes) {
  EXPECT_EQ(write_guest(kData.end - 2, "edge"), 2);
  EXPECT_EQ(read_guest(space, kData.end - 2, 4), "ed");
  EXPECT_EQ(write_guest(kGuestCode, "code"), 0);

  const Address end = vm.boot.guest.end;
  ASSERT_EQ(vm.change(space, {{Kind::kMap, 0, pages(end - kPageSize), kReadWrite}}), 0);
  EXPECT_EQ(write_guest(end - 2, "edge"), 2);
  EXPECT_EQ(read_guest(space, end - 2, 4), "ed");
  // The sentry's own memory is no part of a guest's space.
  EXPECT_EQ(read_guest(space, vm.greeting.arena, 4), "");
}

TEST_F(Spaces, OutsideTheGuestRangeOnlyTheVdsoCanBeRead) {
  const Range vdso = vm.boot.vdso;
  EXPECT_EQ(read_guest(space, vdso.start, 4), "\177ELF");
  EXPECT_EQ(read_guest(space, vdso.end - 2, 4).size(), 2U);
  const Address buffer = vm.reserve(4);
  for (Address at = vm.boot.guest.end; at < vm.boot.guest.end + 2 * kMiB; at = at + kPageSize) {
    EXPECT_EQ(vm.call(kCopy, space, Direction::kFromSpace, at, buffer, 4),
              vdso.contains(at) ? 4 : 0);
    EXPECT_EQ(vm.call(kCopy, space, Direction::kToSpace, at, buffer, 4), 0);
    EXPECT_EQ(vm.call(kCompareExchange, space, at, 0, 1), -EFAULT);
  }
  EXPECT_EQ(write_guest(vdso.start, "mine"), 0);
}

TEST_F(Spaces, CompareExchangeNeedsAWritableWord) {
  EXPECT_EQ(vm.call(kCompareExchange, space, kGuestData, 1, 2), 0);
  EXPECT_EQ(vm.call(kCompareExchange, space, kGuestData, 0, 'x'), 1);
  EXPECT_EQ(read_guest(space, kGuestData, 1), "x");
  // On the seccomp platform, breaking the precondition costs the guest its life.
  if (over_seccomp) return;
  EXPECT_EQ(vm.call(kCompareExchange, space, kVacant.start, 0, 1), -EFAULT);
  EXPECT_EQ(vm.call(kCompareExchange, space, kGuestCode + 64, 0, 1), -EFAULT);
}

TEST_F(Spaces, AForkIsACopy) {
  write_guest(kGuestData, "before");
  const Handle child = vm.done(kCreateSpace, space);
  write_guest(kGuestData, "after!");
  EXPECT_EQ(read_guest(child, kGuestData, 6), "before");
  EXPECT_EQ(read_guest(space, kGuestData, 6), "after!");
}

TEST_F(Spaces, MeasuresWhatIsResident) {
  const Range range = pages(kVacant.start, 16 * kMiB / kPageSize);
  const Address resident = vm.put_text("?");
  ASSERT_EQ(vm.change(space, {{Kind::kMap, Change::kPopulated, range, kReadWrite}}), 0);
  vm.done(kMeasure, space, range.start, resident, 1);
  EXPECT_EQ(vm.get<uint8_t>(resident), 1);
  ASSERT_EQ(vm.change(space, {{Kind::kDiscard, 0, range}}), 0);
  // A host's count may lag.
  EXPECT_GT(vm.call(kMeasure, space, range.start, resident, 1), range.size() / 2);
  EXPECT_EQ(vm.get<uint8_t>(resident), 0);
}

TEST_F(Spaces, AContextKeepsItsSpace) {
  vm.done(kClose, space);
  EXPECT_EQ(vm.run(guest.context, vm.prepare_run(kGuestCalls)).stop.reason, Stop::Reason::kSyscall);
}

TEST_F(Spaces, AGuestGetsNoPrivilegeFromItsRegisters) {
  constexpr uint64_t kTrap = 0x100;
  constexpr uint64_t kInterrupts = 0x200;
  constexpr uint64_t kPortsAndVirtual8086 = 0x1a'3000;
  const auto stopped = run_with([](Registers& registers) {
    registers.rflags = ~(kTrap | kInterrupts);
    registers.cs &= ~3;
    registers.ss &= ~3;
  });
  EXPECT_EQ(stopped.stop.reason, Stop::Reason::kSyscall);
  EXPECT_EQ(stopped.registers.rflags & (kInterrupts | kPortsAndVirtual8086), kInterrupts);
  EXPECT_EQ(stopped.registers.cs, kUserCodeSegment);
  EXPECT_EQ(stopped.registers.ss, kUserStackSegment);
}

// A platform may put the usual selectors in their place, or fault.
TEST_F(Spaces, AGuestDoesNotRunWithRing0sSelectors) {
  const auto stopped = run_with([](Registers& registers) {
    registers.cs = 0x10;
    registers.ss = 0x18;
  });
  if (stopped.stop.reason == Stop::Reason::kFault) {
    EXPECT_EQ(stopped.stop.signal, SIGSEGV);
  } else {
    EXPECT_EQ(stopped.stop.reason, Stop::Reason::kSyscall);
    EXPECT_EQ(stopped.registers.cs, kUserCodeSegment);
  }
}

TEST_F(Spaces, AGuestThatStartsNowhereFaults) {
  for (const Address start : {kVacant.start, kGuestData, Address{uint64_t{1} << 62}}) {
    const Stop stop = vm.run(guest.context, vm.prepare_run(start)).stop;
    EXPECT_EQ(stop.reason, Stop::Reason::kFault);
    EXPECT_EQ(stop.signal, SIGSEGV);
  }
}

TEST_F(Spaces, ASegmentBaseMustBeCanonical) {
  for (const size_t field : {offsetof(Registers, fs_base), offsetof(Registers, gs_base)}) {
    const Address state = vm.prepare_run(kGuestCalls);
    vm.store(state + field, bytes_of(uint64_t{1} << 47));
    EXPECT_EQ(vm.call(kRun, guest.context, state, 0), -EINVAL);
    EXPECT_EQ(vm.call(kStartThread, state), -EINVAL);
  }
}

TEST_F(Spaces, ARunStoresOutputsAndLoadsInputs) {
  constexpr uint64_t kNumber = 5;
  Cargo cargo{.manifest = {.output_count = 1, .outputs = {{{kGuestData.value + 8, 100, 4}}}}};
  copy_bytes(std::span(cargo.bytes).subspan(100), text_bytes("text"));
  cargo.expected[kNumber] = {0b100, 0b001};
  const Address place = vm.reserve(sizeof cargo);
  vm.store(place, std::as_bytes(std::span(&cargo, 1)));
  const Address state = vm.prepare_run(kGuestCalls);
  auto run = vm.get<microvm::Run>(state);
  run.registers.rax = kNumber;
  run.registers.rdi = kGuestData.value + 9;
  run.registers.rsi = 3;
  run.registers.rdx = kVacant.start.value;
  vm.store(state, bytes_of(run));
  vm.done(kRun, guest.context, state, 0, place);

  const auto manifest = vm.get<Cargo::Manifest>(place);
  ASSERT_EQ(manifest.input_count, 1);
  const Parcel& input = manifest.inputs[0];
  EXPECT_EQ(input.address, kGuestData.value + 9);
  EXPECT_EQ(vm.load(place + offsetof(Cargo, bytes) + input.offset, input.size), "ext");
}

TEST_F(Spaces, ParcelsMustLieWithinTheCargo) {
  const Address state = vm.prepare_run(kGuestCalls);
  const Address place = vm.reserve(sizeof(Cargo));
  for (const Cargo::Manifest& bad :
       {Cargo::Manifest{.output_count = 11},
        Cargo::Manifest{.output_count = 1, .outputs = {{{kGuestData.value, Cargo::kCapacity, 1}}}},
        Cargo::Manifest{.output_count = 1, .outputs = {{{kGuestData.value, UINT32_MAX, 2}}}}}) {
    vm.store(place, bytes_of(bad));
    EXPECT_EQ(vm.call(kRun, guest.context, state, 0, place), -EINVAL);
  }
  EXPECT_EQ(vm.call(kRun, guest.context, state, 0, kVacant.start), -EFAULT);
}

TEST_F(Spaces, FpStateMustBeLoadable) {
  const Address state = vm.prepare_run(kGuestCalls);
  for (const FpState& bad : {FpState{.mxcsr = 1U << 31}, FpState{.features_in_use = 1UL << 62},
                             FpState{.must_be_zero = {1UL << 63}}}) {
    EXPECT_EQ(vm.call(kRun, guest.context, state, vm.put(bad)), -EINVAL);
  }
  constexpr uint32_t kRoundsDown = 0x3f80;
  const Address saved = vm.reserve(sizeof(FpState));
  vm.done(kRun, guest.context, state, vm.put(FpState{.mxcsr = kRoundsDown, .features_in_use = 3}));
  vm.done(kSaveFp, guest.context, saved);
  EXPECT_EQ(vm.get<FpState>(saved).mxcsr, kRoundsDown);
}

}  // namespace
}  // namespace cordon::microvm::test
