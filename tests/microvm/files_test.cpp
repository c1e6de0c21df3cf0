// Files, packets and events.
#include <poll.h>

#include "platform/base/host_io.h"
#include "tests/microvm/harness.h"

namespace cordon::microvm::test {
namespace {

class Files : public testing::Test {
 protected:
  Files() {
    auto [near, far] = create_socket_pair();
    peer = std::move(near);
    socket = vm.give(std::move(far));
  }

  Status status_of(Handle file) {
    const Address status = vm.reserve(sizeof(Status));
    vm.done(kStatus, file, status);
    return vm.get<Status>(status);
  }
  // Those that are there now.
  std::vector<std::pair<uint64_t, uint64_t>> take_events() {
    std::vector<std::pair<uint64_t, uint64_t>> found;
    for (int index = 0, count = vm.done(kWaitEvents, events, 4, 0, word, 0); index < count;
         ++index) {
      const auto event = vm.get<Event>(events + index * sizeof(Event));
      found.emplace_back(event.token, event.events);
    }
    return found;
  }
  int64_t now() {
    vm.done(kClock, Clock::kMonotonic, kNoHandle, time);
    return vm.get<Time>(time).nanoseconds;
  }

  Vm vm;
  UniqueFd peer;
  Handle socket;
  const Address word = vm.reserve(sizeof(uint32_t));
  const Address events = vm.reserve(4 * sizeof(Event));
  const Address time = vm.reserve(sizeof(Time));
};

TEST_F(Files, HaveAPositionAndASize) {
  const Handle file = vm.done(kCreateMemoryFile, 2);
  EXPECT_EQ(vm.call(kWrite, file, vm.put_text("a"), 1, kAtPosition), 1);
  EXPECT_EQ(vm.call(kWrite, file, vm.put_text("cd"), 2, kAtEnd), 2);
  EXPECT_EQ(vm.call(kWrite, file, vm.put_text("b"), 1, 1), 1);
  EXPECT_EQ(vm.call(kSeek, file, -3, Origin::kPosition), 1);
  const Address buffer = vm.put_text("-----");
  EXPECT_EQ(vm.call(kRead, file, buffer, 5, kAtPosition), 3);
  EXPECT_EQ(vm.load(buffer, 5), "bcd--");

  vm.done(kAllocate, file, Allocation::kPunchHole, 0, 2);
  vm.done(kAllocate, file, Allocation::kEndFile, 0, 3);
  EXPECT_EQ(vm.call(kRead, file, buffer, 5, 0), 3);
  EXPECT_EQ(vm.load(buffer, 3), std::string("\0\0c", 3));
  vm.done(kAllocate, file, Allocation::kReserveKeepingSize, 0, kMiB);
  const Status status = status_of(file);
  EXPECT_EQ(status.type, Status::Type::kRegular);
  EXPECT_EQ(status.size, 3U);
  EXPECT_GE(status.blocks * 512, kMiB);
}

TEST_F(Files, APeerThatHasGoneIsAnErrorAndNoSignal) {
  auto [reader, writer] = create_pipe();
  reader.reset();
  peer.reset();
  const Address packet = vm.put(Packet{.parts = {Buffer{word, 1}}});
  EXPECT_EQ(vm.call(kWrite, vm.give(std::move(writer)), word, 1, kAtPosition), -EPIPE);
  EXPECT_EQ(vm.call(kSend, socket, packet), -EPIPE);
  EXPECT_EQ(vm.call(kReceive, socket, packet), 0);
}

TEST_F(Files, TheMonitorKeepsItsDiagnostics) {
  EXPECT_EQ(vm.call(kWrite, 2, vm.put_text("first\n"), 6, kAtPosition), 6);
  for (const Handle handle : {0, 1, 2}) vm.done(kClose, handle);
  vm.order(Verb::kHalt, 0, {});
  const std::string text = vm.ending();
  EXPECT_TRUE(text.starts_with("exited with status 139: first\ncordon: the sentry faulted"))
      << text;
}

TEST_F(Files, APacketHasTwoParts) {
  const Address head = vm.put_text("...");
  const Address body = vm.put_text("...");
  const Address packet = vm.put(Packet{.parts = {Buffer{head, 2}, Buffer{body, 2}}});
  send_packet(peer, "abcde");
  EXPECT_EQ(status_of(socket).bytes_waiting, 5U);
  EXPECT_EQ(vm.call(kReceive, socket, packet), 4);
  EXPECT_EQ(vm.load(head, 3) + vm.load(body, 3), "ab.cd.");
  EXPECT_EQ(vm.get<Packet>(packet).losses, Packet::kLostBytes);

  std::array<std::byte, 8> got{};
  EXPECT_EQ(vm.call(kSend, socket, packet), 4);
  EXPECT_EQ(as_text(Bytes(got).first(must(host::read(peer.get(), got)))), "abcd");
}

TEST_F(Files, APacketCarriesHandlesAndNotTheirNumbers) {
  auto [one, another] = create_socket_pair();
  const Handle from = vm.give(std::move(one));
  const Handle to = vm.give(std::move(another));
  const Handle file = vm.done(kCreateMemoryFile, 123);
  const Address packet = vm.put(Packet{.handle_count = 1, .handles = {file}});
  vm.done(kSend, from, packet);
  vm.done(kReceive, to, packet);
  const auto received = vm.get<Packet>(packet);
  ASSERT_EQ(received.handle_count, 1U);
  EXPECT_EQ(received.handles[0], file + 1);
  EXPECT_EQ(status_of(received.handles[0]).size, 123U);
}

TEST_F(Files, AMalformedPacketIsNeitherSentNorReceived) {
  const Vm::Guest guest = vm.create_guest();
  const Buffer half{vm.reserve(kMaxTransfer), kMaxTransfer / 2 + 1};
  const std::vector<std::pair<Packet, int>> cases{
      {{.parts = {half, half}}, EINVAL},
      {{.parts = {Buffer{word, 2}, Buffer{word, UINT64_MAX}}}, EINVAL},
      {{.parts = {Buffer{word, UINT64_MAX}, Buffer{word, 2}}}, EINVAL},
      {{.handle_count = kMaxPacketHandles + 1}, EINVAL},
      {{.parts = {Buffer{vm.boot.guest.end, 1}}}, EFAULT},
      {{.parts = {Buffer{word, 1}, Buffer{{UINT64_MAX}, 2}}}, EFAULT},
  };
  send_packet(peer, "waits");
  for (const auto& [packet, error] : cases) {
    EXPECT_EQ(vm.call(kSend, socket, vm.put(packet)), -error);
    EXPECT_EQ(vm.call(kReceive, socket, vm.put(packet)), -error);
  }
  for (const Handle handle : {guest.space, guest.context, kNoHandle, kOwnSpace, 1000}) {
    EXPECT_EQ(vm.call(kSend, socket, vm.put(Packet{.handle_count = 2, .handles = {0, handle}})),
              -EBADF);
  }
  EXPECT_EQ(status_of(socket).bytes_waiting, 5U);
  EXPECT_EQ(must(host::poll_now(peer.get(), POLLIN)), 0U);
}

TEST_F(Files, ADescriptorThatIsNotDeliveredIsClosed) {
  const Packet unwanted{};
  const Packet unmapped{.parts = {Buffer{vm.boot.heap.start, 1}}, .handle_count = 1};
  for (const auto& [packet, result] : {std::pair(unwanted, 0), std::pair(unmapped, -EFAULT)}) {
    auto [reader, writer] = create_pipe();
    send_packet(peer, "x", {writer.get()});
    writer.reset();
    EXPECT_EQ(vm.call(kReceive, socket, vm.put(packet)), result);
    EXPECT_EQ(must(host::poll_now(reader.get(), POLLIN)), POLLHUP);
  }
}

TEST_F(Files, APollWaitsForAnEventOrItsDeadline) {
  const int64_t deadline = now() + 2'000'000;
  EXPECT_EQ(vm.call(kPoll, socket, Event::kInput, deadline), 0);
  EXPECT_GE(now(), deadline);
  vm.begin(kPoll, socket, Event::kInput, kNoDeadline);
  send_packet(peer, "x");
  EXPECT_EQ(vm.finish(), Event::kInput);
  peer.reset();
  EXPECT_EQ(vm.call(kPoll, socket, 0, kNoDeadline), Event::kHungUp);
}

TEST_F(Files, AWatchReportsEachEdgeOnceUntilItsHandleIsClosed) {
  auto [reader, writer] = create_pipe();
  // The host would go on watching for as long as this copy is open.
  const UniqueFd copy(dup(reader.get()));
  const Handle pipe = vm.give(std::move(reader));
  vm.done(kWatch, pipe, Event::kInput, kMaxToken);
  EXPECT_EQ(vm.call(kRead, pipe, events, 1, kAtPosition), -EAGAIN);
  EXPECT_TRUE(take_events().empty());

  must(host::write(writer.get(), text_bytes("x")));
  EXPECT_EQ(take_events(), (std::vector{std::pair<uint64_t, uint64_t>(kMaxToken, Event::kInput)}));
  EXPECT_TRUE(take_events().empty());

  vm.done(kClose, pipe);
  must(host::write(writer.get(), text_bytes("x")));
  EXPECT_TRUE(take_events().empty());
  EXPECT_EQ(vm.call(kWatch, vm.done(kCreateMemoryFile, 0), Event::kInput, 0), -EPERM);
}

TEST_F(Files, EventsNeedMemoryToGoTo) {
  vm.done(kWatch, socket, Event::kOutput, 0);
  EXPECT_EQ(vm.call(kWaitEvents, vm.map_page(kReadable), 1, 0, word, 0), -EFAULT);
}

TEST_F(Files, TheWaitForEventsEndsAtItsDeadlineOrWhenTheWordDiffers) {
  for (int round = 0; round < 3; ++round) {
    const int64_t deadline = now() + 2'000'000;
    // It may return without cause, but not without end.
    int returns = 0;
    for (; now() < deadline; ++returns)
      EXPECT_EQ(vm.call(kWaitEvents, events, 4, deadline, word, 0), 0);
    EXPECT_LE(returns, 3);
  }
  EXPECT_EQ(vm.call(kWaitEvents, events, 4, kNoDeadline, word, 1), 0);
}

TEST_F(Files, OneThreadWaitsForEventsUntilItIsWoken) {
  Puppet loop = vm.start_thread();
  loop.begin(kWaitEvents, events, 4, kNoDeadline, word, 0);
  const auto keep_waiting = [&] {
    if (!loop.has_answered()) return;
    loop.finish();
    loop.begin(kWaitEvents, events, 4, kNoDeadline, word, 0);
  };
  eventually([&] {
    keep_waiting();
    return vm.call(kWaitEvents, events, 4, 0, word, 0) == -EBUSY;
  });
  eventually([&] {
    keep_waiting();
    return vm.call(kWake, word, 1) == 1;
  });
  EXPECT_EQ(loop.finish(), 0);
}

}  // namespace
}  // namespace cordon::microvm::test
