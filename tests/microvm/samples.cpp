#include "tests/microvm/samples.h"

namespace cordon::microvm::test {
namespace {

using Type = Argument::Type;

Argument number(auto good) { return {Type::kNumber, raw(good)}; }
Argument at_most(auto good, auto most) { return {Type::kBounded, raw(good), raw(most)}; }
template <class Enum>
Argument choice(Enum good) {
  return at_most(good, Enum::kLast);
}
Argument input(Address good, uint64_t size) { return {Type::kInput, raw(good), size}; }
Argument output(Address good, uint64_t size) { return {Type::kOutput, raw(good), size}; }
Argument word(Type type, Address good) { return {type, raw(good), sizeof(uint32_t), true}; }

}  // namespace

Arguments Sample::good() const {
  Arguments values{};
  std::ranges::transform(arguments, values.begin(), &Argument::good);
  return values;
}

Samples::Samples(Vm& vm) : file(vm.done(kCreateMemoryFile, kPageSize)), guest(vm.create_guest()) {
  auto [near, far] = create_socket_pair();
  // More than any test receives.
  for (int count = 0; count < 100; ++count) send_packet(near, "packet");
  peer_ = std::move(near);

  const Argument socket{Type::kFile, raw(vm.give(std::move(far)))};
  const Argument a_file{Type::kFile, raw(file)};
  const Argument space{Type::kSpace, raw(guest.space)};
  const Argument context{Type::kContext, raw(guest.context)};
  const Argument size = at_most(64, kMaxTransfer);
  const Argument file_size = at_most(kPageSize, INT64_MAX);
  const Argument deadline = at_most(0, kNoDeadline);
  const Argument value = at_most(0, UINT32_MAX);
  const Argument events = at_most(Event::kOutput, 2 * Event::kInputEnded - 1);
  const Argument data = number(kGuestData);
  const Address buffer = vm.reserve(sizeof(FpState));
  const Address zero = vm.reserve(sizeof(uint32_t));
  const Address change = vm.put(Change{Kind::kDiscard, 0, pages(kGuestData)});
  const Address packet = vm.put(Packet{.parts = {Buffer{buffer, 64}}});

#define SAMPLE(call, ...) Sample{#call, call, __VA_ARGS__}
  all = {
      SAMPLE(kExit, {at_most(0, 255)}, false),
      SAMPLE(kStartThread, {input(buffer, sizeof(Registers))}, false),
      SAMPLE(kEndThread, {word(Type::kOutput, zero)}, false),
      SAMPLE(kWait, {word(Type::kInput, zero), value, deadline}, false),
      SAMPLE(kWake, {word(Type::kName, zero), number(1)}),
      SAMPLE(kClock, {choice(Clock::kContext), context, output(buffer, sizeof(Time))}),
      SAMPLE(kRandom, {output(buffer, 64), size}),
      SAMPLE(kClose, {{Type::kAnyHandle, raw(file)}}, false),
      SAMPLE(kCreateSpace, {space}),
      SAMPLE(kChange, {space, input(change, sizeof(Change)), at_most(1, kMaxChanges)}),
      SAMPLE(kCopy, {space, choice(Direction::kFromSpace), data, output(buffer, 64), size}),
      SAMPLE(kCopy, {space, choice(Direction::kToSpace), data, input(buffer, 64), size}),
      SAMPLE(kCompareExchange, {space, {Type::kNumber, raw(kGuestData), 0, true}, value, value}),
      SAMPLE(kMeasure,
             {space, data, output(buffer, 1), at_most(1, kMaxTransfer), choice(Gauge::kPeak)}),
      SAMPLE(kBarrier, {}),
      SAMPLE(kCreateContext, {space}),
      SAMPLE(kRun, {context, output(vm.prepare_run(kGuestCalls), sizeof(Run)),
                    input(vm.put(FpState{}), sizeof(FpState))}),
      SAMPLE(kInterrupt, {context, choice(Interruption::kStop)}),
      SAMPLE(kSaveFp, {context, output(buffer, sizeof(FpState))}),
      SAMPLE(kRead, {a_file, output(buffer, 64), size, number(0)}),
      SAMPLE(kWrite, {a_file, input(buffer, 64), size, number(0)}),
      SAMPLE(kSend, {socket, input(packet, sizeof(Packet))}),
      SAMPLE(kReceive, {socket, output(packet, sizeof(Packet))}),
      SAMPLE(kSeek, {a_file, number(0), choice(Origin::kStart)}),
      SAMPLE(kStatus, {a_file, output(buffer, sizeof(Status))}),
      SAMPLE(kAllocate, {a_file, choice(Allocation::kReserve), file_size, file_size}),
      SAMPLE(kSync, {a_file}),
      SAMPLE(kCreateMemoryFile, {file_size}),
      SAMPLE(kPoll, {a_file, events, deadline}),
      SAMPLE(kWatch, {socket, events, at_most(0, kMaxToken)}),
      SAMPLE(kWaitEvents, {{Type::kName, raw(buffer), sizeof(Event)},
                           at_most(1, kMaxEvents),
                           deadline,
                           word(Type::kInput, zero),
                           value}),
  };
#undef SAMPLE
}

}  // namespace cordon::microvm::test
