#include "tools/fuzz/targets/monitor/script.h"

#include <vector>

#include "platform/base/cargo.h"

namespace cordon::fuzz {

using namespace microvm;

struct Script::Parameter {
  enum class Kind {
    kNone,
    kNumber,  // Up to `limit`.
    kDeadline,
    kPosition,  // An offset, or one of the `limit` special values below zero.
    kHandle,    // Of `object`, or of anything. `limit` is a special value that is allowed too.
    kUnusedContext,
    kAddress,
    kWord,
    kRegisters,
    kFpState,
    kCargo,
    kChanges,
    kChangeCount,
    kPacket,
  };

  Kind kind = Kind::kNone;
  uint64_t limit = 0;
  std::optional<Object> object;
};

namespace {

using Parameter = Script::Parameter;
using Kind = Parameter::Kind;

constexpr Parameter up_to(auto limit) { return {Kind::kNumber, static_cast<uint64_t>(limit)}; }
constexpr Parameter space_or(Handle special) {
  return {Kind::kHandle, static_cast<uint64_t>(special), Object::kSpace};
}

constexpr Parameter kFile{Kind::kHandle, 0, Object::kFile};
constexpr Parameter kSpace{Kind::kHandle, 0, Object::kSpace};
constexpr Parameter kContext{Kind::kHandle, 0, Object::kContext};
constexpr Parameter kAddress{Kind::kAddress};
constexpr Parameter kWord{Kind::kWord};
constexpr Parameter kDeadline{Kind::kDeadline};
constexpr Parameter kSize = up_to(kMaxTransfer);
constexpr Parameter kFileSize = up_to(INT64_MAX);
constexpr Parameter kValue = up_to(UINT32_MAX);
constexpr Parameter kEvents = up_to(2 * Event::kInputEnded - 1);

// Without a default, so that the compiler asks for a row for each new call.
std::array<Parameter, 6> parameters_of(Call call) {
  switch (call) {
    case Call::kExit: return {up_to(255)};
    case Call::kStartThread: return {Parameter{Kind::kRegisters}};
    case Call::kEndThread: return {kWord};
    case Call::kWait: return {kWord, kValue, kDeadline};
    case Call::kWake: return {kWord, up_to(UINT64_MAX)};
    case Call::kClock: return {up_to(Clock::kLast), {Kind::kUnusedContext}, kAddress};
    case Call::kRandom: return {kAddress, kSize};
    case Call::kClose: return {Parameter{Kind::kHandle}};
    case Call::kCreateSpace: return {space_or(kNoHandle)};
    case Call::kChange: return {space_or(kOwnSpace), {Kind::kChanges}, {Kind::kChangeCount}};
    case Call::kCopy: return {kSpace, up_to(Direction::kLast), kAddress, kAddress, kSize};
    case Call::kCompareExchange: return {kSpace, kWord, kValue, kValue};
    case Call::kMeasure: return {kSpace, kAddress, kAddress, kSize, up_to(Gauge::kLast)};
    case Call::kBarrier: return {};
    case Call::kCreateContext: return {kSpace};
    case Call::kRun: return {kContext, {Kind::kRegisters}, {Kind::kFpState}, {Kind::kCargo}};
    case Call::kInterrupt: return {kContext, up_to(Interruption::kLast)};
    case Call::kSaveFp: return {kContext, kAddress};
    case Call::kRead: return {kFile, kAddress, kSize, {Kind::kPosition, 1}};
    case Call::kWrite: return {kFile, kAddress, kSize, {Kind::kPosition, 2}};
    case Call::kSend:
    case Call::kReceive: return {kFile, {Kind::kPacket}};
    case Call::kSeek: return {kFile, up_to(UINT64_MAX), up_to(Origin::kLast)};
    case Call::kStatus: return {kFile, kAddress};
    case Call::kAllocate: return {kFile, up_to(Allocation::kLast), kFileSize, kFileSize};
    case Call::kSync: return {kFile};
    case Call::kCreateMemoryFile: return {kFileSize};
    case Call::kPoll: return {kFile, kEvents, kDeadline};
    case Call::kWatch: return {kFile, kEvents, up_to(kMaxToken)};
    case Call::kWaitEvents: return {kAddress, up_to(kMaxEvents), kDeadline, kWord, kValue};
  }
  return {};
}

constexpr uint64_t power(int exponent) { return uint64_t{1} << exponent; }

constexpr std::array<uint64_t, 16> kEdges{UINT64_MAX,
                                          UINT64_MAX - 1,
                                          UINT64_MAX - 3,
                                          -kPageSize,
                                          power(63),
                                          power(63) - 1,
                                          power(63) - kPageSize,
                                          power(52),
                                          power(47),
                                          -power(47),
                                          power(32),
                                          power(32) - 1,
                                          power(31),
                                          kLayout.guest.start.value - kPageSize,
                                          kLayout.guest.end.value,
                                          kLayout.guest.end.value + kPageSize};

}  // namespace

Step Script::next() {
  using Reason = platform::Stop::Reason;
  constexpr Step kEnd{.number = static_cast<uint32_t>(Call::kEndThread)};
  if (is_over()) return kEnd;
  const uint32_t choice = input_.u8() % (kCallCount + 4);
  const uint8_t mishaps = input_.u8();
  if (choice == kCallCount) return kEnd;
  if (choice == kCallCount + 1) return {Reason::kInterrupted};
  if (choice == kCallCount + 2) return {Reason::kForeignSyscall, kFirstCall + mishaps};

  Step step{.number = choice < kCallCount ? kFirstCall + choice : input_.u32(),
            .pause = mishaps % 4U,
            .host_fails = mishaps / 4 % 8 == 7,
            .arguments_change = mishaps / 32 == 7};
  const Call call{step.number};
  for (size_t index = 0; const Parameter& parameter : parameters_of(call)) {
    const uint64_t value = step.arguments[index++] = argument(parameter);
    step.must_fail = step.must_fail || !is_allowed(parameter, value);
  }
  // It would end the fuzzer too.
  return call == Call::kExit && !step.must_fail ? kEnd : step;
}

uint64_t Script::argument(const Parameter& parameter) {
  switch (parameter.kind) {
    case Kind::kNone: break;
    case Kind::kNumber: return number(parameter.limit);
    case Kind::kDeadline: {
      const uint64_t value = number(kNoDeadline);
      return value < 0x80 ? value * 100'000'000 : value;
    }
    case Kind::kPosition: return number(INT64_MAX) - parameter.limit;
    case Kind::kHandle:
      return parameter.limit != 0 && input_.u8() % 2 == 0 ? parameter.limit
                                                          : handle(parameter.object);
    case Kind::kUnusedContext: return handle(Object::kContext);
    case Kind::kAddress:
    case Kind::kWord: return address().value;
    case Kind::kRegisters: return registers().value;
    case Kind::kFpState: return fp_state().value;
    case Kind::kCargo: return cargo().value;
    case Kind::kChanges: return changes().value;
    case Kind::kChangeCount: return input_.u8() < 0xe0 ? change_count_ : number(kMaxChanges);
    case Kind::kPacket: return packet().value;
  }
  return UINT64_MAX;
}

bool Script::is_allowed(const Parameter& parameter, uint64_t value) const {
  switch (parameter.kind) {
    case Kind::kNumber: return value <= parameter.limit;
    case Kind::kDeadline: return value <= kNoDeadline;
    case Kind::kPosition: return value <= INT64_MAX || value >= -parameter.limit;
    case Kind::kWord: return value % sizeof(uint32_t) == 0;
    case Kind::kChangeCount: return value <= kMaxChanges;
    case Kind::kHandle: {
      if (parameter.limit != 0 && value == parameter.limit) return true;
      const auto found = handles_.find(static_cast<int64_t>(value));
      return found != handles_.end() && found->second == parameter.object.value_or(found->second);
    }
    default: return true;
  }
}

uint64_t Script::number(uint64_t limit) {
  const uint64_t choice = input_.u8();
  if (choice < 0xc0) {
    const uint64_t small = choice < 0x80 ? choice : (choice - 0x7f) * kKiB;
    return small <= limit ? small : small % (limit + 1);
  }
  if (choice < 0xd0) return limit + choice % 2;
  if (choice < 0xf0) return kEdges[choice % kEdges.size()];
  const uint64_t high = input_.u32();
  return high << 32 | input_.u32();
}

uint64_t Script::handle(std::optional<Object> kind) {
  const uint64_t choice = input_.u8();
  if (choice >= 0xf8) return number();
  if (choice >= 0xe0) return choice - 0xe2;  // Open or not, and of any kind.
  std::vector<uint64_t> fitting;
  for (const auto& [open, object] : handles_) {
    if (object == kind.value_or(object)) fitting.push_back(static_cast<uint64_t>(open));
  }
  const uint64_t found = fitting.empty() ? 0 : fitting[choice % fitting.size()];
  return choice >= 0xd8 ? found + power(32) : found;
}

Address Script::address() {
  const uint64_t choice = input_.u8();
  if (choice < 0x80) return kLayout.guest.start + choice * 256;
  if (choice < 0xa0) return kLayout.guest.end - (choice - 0x80) * 32;
  if (choice < 0xb0) return kLayout.guest.end - (choice - 0xa0) * 512;
  if (choice < 0xc0) return kLayout.vdso.end - (choice - 0xb0) * kKiB;
  if (choice < 0xd0) return {};
  if (choice < 0xe0) return kLayout.guest.start + input_.u16();
  return {number()};
}

Range Script::pages() {
  const uint64_t choice = input_.u8();
  const uint64_t size = (choice / MockMemory::kLowPages % 4 + 1) * kPageSize;
  const Address start = kLayout.guest.start + choice % MockMemory::kLowPages * kPageSize;
  if (choice < 0xc0) return {start, start + size};
  if (choice < 0xd8) return {kLayout.guest.end - size, kLayout.guest.end};
  if (choice < 0xe0) return kLayout.guest;
  return {address(), address()};
}

Change Script::change() {
  const uint32_t choice = input_.u8();
  Change change{.kind = static_cast<Change::Kind>(choice % 8), .range = pages()};
  const uint32_t bits = choice / 8;
  switch (change.kind) {
    case Change::Kind::kMap:
      change.options = bits % 16;
      if ((change.options & Change::kFromFile) != 0) {
        change.file = static_cast<Handle>(handle(Object::kFile));
        change.offset = page_down(number());
      }
      [[fallthrough]];
    case Change::Kind::kProtect: change.protection = input_.u8() % 8U; break;
    case Change::Kind::kMove:
      change.options = bits % 2 * Change::kKeepSource;
      change.to = pages();
      break;
    case Change::Kind::kPopulate: change.options = bits % 2 * Change::kForWriting; break;
    case Change::Kind::kPin: change.options = bits % 2 * Change::kOnTouch; break;
    default: break;
  }
  return change;
}

Address Script::changes() {
  change_count_ = input_.u8() % 4U + 1;
  std::vector<Change> list(change_count_);
  for (Change& next : list) next = change();
  return place(std::as_writable_bytes(std::span(list)));
}

Address Script::packet() {
  Packet packet{};
  for (Buffer& part : packet.parts) part = {address(), number(kMaxTransfer)};
  packet.handle_count = static_cast<uint32_t>(number(kMaxPacketHandles));
  // Two files by turns, so that a full packet takes few bytes.
  const std::array files{handle(Object::kFile), handle(Object::kFile)};
  for (size_t index = 0; Handle & next : packet.handles) {
    next = static_cast<Handle>(files[index++ % 2]);
  }
  return place(mutable_bytes_of(packet));
}

Address Script::registers() {
  const auto selector = [&] { return uint16_t{input_.u8()}; };
  Registers registers{.rdi = kLayout.guest.start.value,
                      .rsi = 100,
                      .rax = input_.u8(),
                      .rflags = number(),
                      .cs = selector(),
                      .ss = selector(),
                      .fs_base = number(),
                      .gs_base = number()};
  return place(mutable_bytes_of(registers));
}

Address Script::fp_state() {
  if (input_.u8() % 2 == 0) return {};
  FpState state{.mxcsr = static_cast<uint32_t>(number(kLayout.fp.mxcsr_mask)),
                .features_in_use = number(kLayout.fp.features)};
  return place(mutable_bytes_of(state));
}

Address Script::cargo() {
  if (input_.u8() % 2 == 0) return {};
  Cargo::Manifest manifest{};
  manifest.output_count = static_cast<uint32_t>(number(manifest.outputs.size()));
  const auto amount = [&] { return static_cast<uint32_t>(number(Cargo::kCapacity)); };
  manifest.outputs.fill({address().value, amount(), amount()});
  const Address start = place(mutable_bytes_of(manifest));
  decltype(Cargo::expected) expected;
  expected.fill({input_.u8(), input_.u8()});
  memory_.write(start + offsetof(Cargo, expected), bytes_of(expected));
  return start;
}

// Now and then with one field spoiled. What does not fit in writable memory is left out.
Address Script::place(MutableBytes structure) {
  if (const uint8_t choice = input_.u8(); choice >= 0xc0) {
    const size_t offset = input_.u16() * sizeof(uint32_t) % structure.size();
    const uint64_t value = number();
    copy_bytes(structure.subspan(offset), bytes_of(value).first(choice % 2 == 0 ? 4 : 8));
  }
  const Address start = address();
  memory_.write(start, structure);
  return start;
}

}  // namespace cordon::fuzz
