// What the VM can multiply is refused at its limit, and comes back when it is given up.
#include <poll.h>

#include "platform/base/host_io.h"
#include "tests/microvm/harness.h"

namespace cordon::microvm::test {
namespace {

// Repeats a call that makes a handle until it fails as expected. Returns those that it made.
template <class... Values>
std::vector<Handle> exhaust(Vm& vm, int error, Call call, Values... values) {
  std::vector<Handle> made;
  int64_t result = 0;
  while (made.size() < 100 && (result = vm.call(call, values...)) >= 0) {
    made.push_back(static_cast<Handle>(result));
  }
  EXPECT_EQ(result, -error);
  return made;
}

void close_all(Vm& vm, const std::vector<Handle>& handles) {
  for (const Handle handle : handles) vm.done(kClose, handle);
}

TEST(Limit, OfHandles) {
  // Five are open from the start.
  Vm vm({.limits = {.handles = 12, .spaces = 2, .contexts = 2}});
  const Handle space = vm.done(kCreateSpace, kNoHandle);
  const std::vector<Handle> files = exhaust(vm, EMFILE, kCreateMemoryFile, 0);
  EXPECT_EQ(files.size(), 6U);
  // Were these to keep their shares, the error would change.
  for (int round = 0; round < 5; ++round) {
    EXPECT_EQ(vm.call(kCreateSpace, space), -EMFILE);
    EXPECT_EQ(vm.call(kCreateContext, space), -EMFILE);
  }
  close_all(vm, files);
}

TEST(Limit, OfHandlesInAPacket) {
  Vm vm({.limits = {.handles = 12}});
  auto [near, far] = create_socket_pair();
  const Handle socket = vm.give(std::move(far));
  auto [reader, writer] = create_pipe();
  send_packet(near, "", std::vector(kMaxPacketHandles, writer.get()));
  writer.reset();

  const Address packet = vm.put(Packet{.handle_count = kMaxPacketHandles});
  vm.done(kReceive, socket, packet);
  const auto received = vm.get<Packet>(packet);
  EXPECT_EQ(received.losses, Packet::kLostHandles);
  ASSERT_EQ(received.handle_count, 6U);
  close_all(vm, {received.handles.begin(), received.handles.begin() + 6});
  EXPECT_EQ(must(host::poll_now(reader.get(), POLLIN)), POLLHUP) << "the monitor kept the others";
}

TEST(Limit, OfSpaces) {
  Vm vm({.limits = {.spaces = 4}});
  const Vm::Guest guest = vm.create_guest();
  const std::vector<Handle> forks = exhaust(vm, EAGAIN, kCreateSpace, guest.space);
  EXPECT_EQ(forks.size(), 3U);
  // A space counts for as long as a context keeps it.
  vm.done(kClose, guest.space);
  EXPECT_EQ(vm.call(kCreateSpace, kNoHandle), -EAGAIN);
  vm.done(kClose, guest.context);
  EXPECT_EQ(exhaust(vm, EAGAIN, kCreateSpace, kNoHandle).size(), 1U);
  close_all(vm, forks);
}

TEST(Limit, OfContexts) {
  Vm vm({.limits = {.contexts = 4}});
  const Handle space = vm.done(kCreateSpace, kNoHandle);
  for (int round = 0; round < 3; ++round) {
    const std::vector<Handle> contexts = exhaust(vm, EAGAIN, kCreateContext, space);
    EXPECT_EQ(contexts.size(), 4U);
    close_all(vm, contexts);
  }
}

TEST(Limit, OfThreads) {
  Vm vm({.limits = {.threads = 3}});
  Puppet second = vm.start_thread();
  const Puppet third = vm.start_thread();
  auto [fourth, registers] = vm.prepare_thread();
  EXPECT_EQ(vm.call(kStartThread, registers), -EAGAIN);

  second.begin(kEndThread, 0);
  eventually([&, at = registers] { return vm.call(kStartThread, at) == 0; });
  EXPECT_EQ(fourth.call(kBarrier), 0);
  EXPECT_EQ(vm.call(kStartThread, registers), -EAGAIN);
}

TEST(Limit, OfTheBuffersOfBlockedCalls) {
  Vm vm({.limits = {.buffered = 3 * kMaxTransfer / 2}});
  const Address buffer = vm.reserve(kMaxTransfer);
  auto [reader, writer] = create_pipe();
  Puppet blocked = vm.start_thread();
  blocked.begin(kWrite, vm.give(std::move(writer)), buffer, kMaxTransfer, kAtPosition);
  eventually([&reader = reader] { return must(host::bytes_waiting(reader.get())) != 0; });

  const Vm::Guest guest = vm.create_guest();
  const Handle file = vm.done(kCreateMemoryFile, 0);
  const Address packet = vm.put(Packet{.parts = {Buffer{buffer, kMaxTransfer}}});
  EXPECT_EQ(vm.call(kRandom, buffer, kMaxTransfer), -ENOMEM);
  EXPECT_EQ(vm.call(kRead, file, buffer, kMaxTransfer, 0), -ENOMEM);
  EXPECT_EQ(vm.call(kWrite, file, buffer, kMaxTransfer, 0), -ENOMEM);
  EXPECT_EQ(vm.call(kSend, file, packet), -ENOMEM);
  EXPECT_EQ(vm.call(kReceive, file, packet), -ENOMEM);
  EXPECT_EQ(vm.call(kMeasure, guest.space, kGuestData, buffer, kMaxTransfer), -ENOMEM);
  EXPECT_EQ(vm.call(kCopy, guest.space, Direction::kToSpace, kGuestData, buffer, kMaxTransfer),
            -ENOMEM);
  EXPECT_EQ(vm.call(kRandom, buffer, kMaxTransfer / 4), 0);

  reader.reset();
  EXPECT_GT(blocked.finish(), 0);
  EXPECT_EQ(vm.call(kRandom, buffer, kMaxTransfer), 0);
}

}  // namespace
}  // namespace cordon::microvm::test
