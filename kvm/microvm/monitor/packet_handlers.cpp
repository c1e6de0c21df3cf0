// Packets on the sockets that lead to the launcher, the gofers and the gateway. Outside the VM they
// carry descriptors, and inside it handles.
#include <sys/socket.h>
#include <unistd.h>

#include "kvm/microvm/monitor/handlers.h"
#include "platform/base/defer.h"

namespace cordon::microvm::handlers {
namespace {

// A cmsghdr, and the descriptors after it.
struct Rights {
  size_t length;
  int level;
  int type;
  std::array<int, kMaxPacketHandles> fds;
};
static_assert(offsetof(Rights, fds) == CMSG_LEN(0));

Result<Packet> read_packet(const SentryMemory& memory, Address description) {
  const Packet packet = TRY(memory.read<Packet>(description));
  const auto& [head, body] = packet.parts;
  if (head.size > kMaxTransfer || body.size > kMaxTransfer - head.size ||
      packet.handle_count > kMaxPacketHandles) {
    return Errno{EINVAL};
  }
  for (const Buffer& part : packet.parts) TRY(memory.check(part.start, part.size));
  return packet;
}

// With room for exactly `count` descriptors.
msghdr message_of(iovec& data, Rights& rights, uint32_t count) {
  msghdr message{.msg_iov = &data, .msg_iovlen = 1};
  if (count != 0) {
    message.msg_control = &rights;
    message.msg_controllen = CMSG_LEN(count * sizeof(int));
  }
  return message;
}

std::vector<UniqueFd> adopt_descriptors(const Rights& rights) {
  if (rights.level != SOL_SOCKET || rights.type != SCM_RIGHTS) return {};
  const auto fds = std::span(rights.fds).first((rights.length - CMSG_LEN(0)) / sizeof(int));
  return std::vector<UniqueFd>(fds.begin(), fds.end());
}

// Sets the packet's `handle_count` and `handles`.
void issue_handles(HandleTable& handles, std::vector<UniqueFd> files, Packet& packet) {
  packet.handle_count = 0;
  for (UniqueFd& file : files) {
    const Result<Handle> handle = handles.add_file(std::move(file));
    if (!handle.ok()) {
      packet.losses |= Packet::kLostHandles;
      return;
    }
    packet.handles[packet.handle_count++] = *handle;
  }
}

}  // namespace

Result<size_t> send(Thread& caller, const SharedFd& socket, Address description) {
  const Packet packet = TRY(read_packet(caller.memory, description));
  const auto& [head, body] = packet.parts;
  const Scratch scratch = TRY(caller.scratch(head.size + body.size));
  TRY(caller.memory.copy_in(head.start, scratch.bytes().first(head.size)));
  TRY(caller.memory.copy_in(body.start, scratch.bytes().last(body.size)));

  iovec data{scratch.bytes().data(), scratch.bytes().size()};
  Rights rights{CMSG_LEN(packet.handle_count * sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
  const msghdr message = message_of(data, rights, packet.handle_count);
  std::array<SharedFd, kMaxPacketHandles> held;  // So that each number stays that file's.
  for (uint32_t index = 0; index < packet.handle_count; ++index) {
    held[index] = TRY(caller.machine.handles.get<SharedFd>(packet.handles[index]));
    rights.fds[index] = held[index]->get();
  }

  const ssize_t size = TEMP_FAILURE_RETRY(sendmsg(socket->get(), &message, MSG_NOSIGNAL));
  if (size < 0) return Errno::last();
  return static_cast<size_t>(size);
}

Result<size_t> receive(Thread& caller, const SharedFd& socket, Address description) {
  Packet packet = TRY(read_packet(caller.memory, description));
  const auto& [head, body] = packet.parts;
  const Scratch scratch = TRY(caller.scratch(head.size + body.size));
  iovec data{scratch.bytes().data(), scratch.bytes().size()};
  Rights rights{};
  msghdr message = message_of(data, rights, packet.handle_count);
  const ssize_t size = TEMP_FAILURE_RETRY(recvmsg(socket->get(), &message, MSG_CMSG_CLOEXEC));
  if (size < 0) return Errno::last();

  packet.losses = ((message.msg_flags & MSG_TRUNC) != 0 ? Packet::kLostBytes : 0) |
                  ((message.msg_flags & MSG_CTRUNC) != 0 ? Packet::kLostHandles : 0);
  HandleTable& handles = caller.machine.handles;
  issue_handles(handles, adopt_descriptors(rights), packet);
  Defer withdraw([&] {
    for (const Handle handle : std::span(packet.handles).first(packet.handle_count)) {
      ignore(handles.remove(handle));  // Another thread may have guessed it, and closed it.
    }
  });

  const Bytes received = scratch.bytes().first(static_cast<size_t>(size));
  const size_t head_size = std::min(head.size, received.size());
  TRY(caller.memory.copy_out(head.start, received.first(head_size)));
  TRY(caller.memory.copy_out(body.start, received.subspan(head_size)));
  TRY(caller.memory.write(description, packet));
  withdraw.cancel();
  return received.size();
}

}  // namespace cordon::microvm::handlers
