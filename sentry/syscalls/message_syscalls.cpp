#include <cstddef>

#include "sentry/socket/socket_file.h"
#include "sentry/syscalls/row.h"
#include "sentry/syscalls/socket_arguments.h"
#include "sentry/syscalls/waiting.h"

namespace cordon::sentry {
namespace {

// Linux ignores the flags that it does not know.
using MessageFlags = Flags<~0U>;

Result<size_t> sys_sendto(Task& task, Fd fd, InBytes data, MessageFlags flags,
                          In<std::byte> address, int32_t size) {
  auto source = TRY(data.source(task));
  const auto file = TRY(SocketFile::get(task, fd));
  Outgoing message{.flags = flags.bits};
  if (!address.is_null()) message.destination = TRY(read_address(task, address, size));
  return file->send(task, source, std::move(message));
}

Result<size_t> sys_recvfrom(Task& task, Fd fd, OutBytes buffer, MessageFlags flags,
                            Out<std::byte> address, InOut<int32_t> size) {
  auto sink = TRY(buffer.sink(task));
  const auto file = TRY(SocketFile::get(task, fd));
  Incoming message{.flags = flags.bits, .wants_origin = !address.is_null()};
  const size_t received = TRY(file->receive(task, sink, message));
  if (!address.is_null()) TRY(write_address(task, message.origin, address, size));
  return received;
}

Result<MessageHeader> read_header(const Task& task, In<MessageHeader> guest) {
  MessageHeader header = TRY(guest.read(task));
  header.name_size = header.name.is_null() ? 0 : std::min(header.name_size, kMaxSocketAddressSize);
  if (header.name_size < 0) return Errno{EINVAL};
  if (header.iovec_count > kMaxIovecs) return Errno{EMSGSIZE};
  return header;
}

struct Sent {
  size_t size;
  bool whole;
};

Result<Sent> send_message(Task& task, SocketFile& file, In<MessageHeader> guest, uint32_t flags) {
  const MessageHeader header = TRY(read_header(task, guest));
  Outgoing message{.flags = flags};
  message.destination = TRY(read_address(task, {header.name}, header.name_size));
  auto source = TRY(Source::guest(task, header.iovecs, header.iovec_count));
  message.ancillary = TRY(Ancillary::read(task, {header.control, header.tail.control_size}));
  const size_t size = TRY(file.send(task, source, std::move(message)));
  return Sent{size, source.remaining() == 0};
}

Result<size_t> receive_message(Task& task, SocketFile& file, InOut<MessageHeader> guest,
                               uint32_t flags) {
  const MessageHeader header = TRY(read_header(task, guest.in()));
  auto sink = TRY(Sink::guest(task, header.iovecs, header.iovec_count));
  Incoming message{.flags = flags, .wants_origin = !header.name.is_null()};
  const size_t size = TRY(file.receive(task, sink, message));

  const auto control = message.ancillary.write(task, {header.control, header.tail.control_size},
                                               {(flags & MSG_CMSG_CLOEXEC) != 0});
  if (!header.name.is_null()) {
    TRY(write_address(task, message.origin, {header.name},
                      {guest.address + offsetof(MessageHeader, name_size)}));
  }
  MessageHeader::Tail tail{control.size, flags & MSG_CMSG_CLOEXEC, header.tail.padding};
  if (message.cut_off != 0) tail.flags |= MSG_TRUNC;
  if (control.truncated) tail.flags |= MSG_CTRUNC;
  if (message.is_fault) tail.flags |= MSG_ERRQUEUE;
  TRY(task.copy_out(guest.address + offsetof(MessageHeader, tail), bytes_of(tail)));
  return size;
}

Result<size_t> sys_sendmsg(Task& task, Fd fd, In<MessageHeader> header, MessageFlags flags) {
  const auto file = TRY(SocketFile::get(task, fd));
  return TRY(send_message(task, *file, header, flags.bits)).size;
}

Result<size_t> sys_recvmsg(Task& task, Fd fd, InOut<MessageHeader> header, MessageFlags flags) {
  const auto file = TRY(SocketFile::get(task, fd));
  return receive_message(task, *file, header, flags.bits);
}

Result<void> report_transferred(const Task& task, Address entry, size_t size) {
  const Out<uint32_t> field{entry + offsetof(BatchedMessage, transferred)};
  return field.write(task, static_cast<uint32_t>(size));
}

// An error after the first message is lost, and the guest meets it again when it sends the rest.
Result<size_t> sys_sendmmsg(Task& task, Fd fd, InOut<BatchedMessage> batch, uint32_t count,
                            MessageFlags flags) {
  const auto file = TRY(SocketFile::get(task, fd));
  const auto send_one = [&](Address entry) -> Result<Sent> {
    const Sent sent = TRY(send_message(task, *file, {entry}, flags.bits));
    TRY(report_transferred(task, entry, sent.size));
    return sent;
  };
  size_t done = 0;
  while (done < std::min<size_t>(count, kMaxIovecs)) {
    const auto sent = send_one(batch.in()[done].address);
    if (!sent.ok() && done == 0) return sent.error();
    if (!sent.ok()) break;
    ++done;
    if (!sent->whole) break;
  }
  return done;
}

// As on Linux, the timeout is looked at only between messages, and an error after the first message
// is kept for the next call.
Result<size_t> sys_recvmmsg(Task& task, Fd fd, InOut<BatchedMessage> batch, uint32_t count,
                            MessageFlags flags, InOut<Timespec> time) {
  const Deadline deadline = deadline_after(task, TRY(read_timeout(task, time.in())));
  const auto file = TRY(SocketFile::get(task, fd));
  if (!flags.has(MSG_ERRQUEUE)) TRY(file->socket().take_error());
  const auto receive_one = [&](size_t index) -> Result<void> {
    const Address entry = batch.in()[index].address;
    const uint32_t extra = index != 0 && flags.has(MSG_WAITFORONE) ? MSG_DONTWAIT : 0;
    const size_t size = TRY(receive_message(task, *file, {entry}, flags.bits | extra));
    return report_transferred(task, entry, size);
  };
  size_t done = 0;
  while (done < std::min<size_t>(count, kMaxIovecs)) {
    if (const auto received = receive_one(done); !received.ok()) {
      const Errno error = received.error();
      if (done == 0) return error;
      if (error != EAGAIN && error != EINTR && error != kInterrupted)
        file->socket().set_error(error);
      break;
    }
    ++done;
    if (!time.is_null() && time_until(task, deadline).is_zero()) break;
  }
  if (done != 0) TRY(time.out().write_optional(task, Timespec::from(time_until(task, deadline))));
  return done;
}

}  // namespace

std::span<const Syscall> message_syscalls() {
  constexpr const char* kNoUrgentData = "No urgent data: sending with MSG_OOB gives EOPNOTSUPP.";
  static constexpr std::array kRows{
      syscall<sys_sendto>(44, "sendto",
                          "fd:socket data size flags:message_flags address:in(socket_address) "
                          "address_size:i32=size(address)")
          .partial(kNoUrgentData),
      syscall<sys_recvfrom>(45, "recvfrom",
                            "fd:socket buffer size flags:message_flags address:out(socket_address) "
                            "address_size:inout(address_size)")
          .partial(kNoUrgentData),
      syscall<sys_sendmsg>(46, "sendmsg", "fd:socket message flags:message_flags")
          .partial(kNoUrgentData),
      syscall<sys_recvmsg>(47, "recvmsg",
                           "fd:socket message:inout(OutMessageHeader) flags:message_flags")
          .partial(kNoUrgentData),
      syscall<sys_recvmmsg>(299, "recvmmsg",
                            "fd:socket messages:inout(OutBatchedMessage[]) "
                            "count:u32=count(messages) flags:message_flags timeout")
          .partial(kNoUrgentData),
      syscall<sys_sendmmsg>(307, "sendmmsg",
                            "fd:socket messages:inout(BatchedMessage[]) count:u32=count(messages) "
                            "flags:message_flags")
          .partial(kNoUrgentData),
  };
  return kRows;
}

}  // namespace cordon::sentry
