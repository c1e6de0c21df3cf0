#include "sentry/socket/unix/unix_socket.h"

#include <poll.h>

#include "sentry/kernel/task.h"
#include "sentry/vfs/operations.h"
#include "sentry/vfs/signal_owner.h"

namespace cordon::sentry {
namespace {

// About what Linux counts against the sender for a message, beside its bytes.
constexpr size_t kMessageOverhead = 768;
// What a message, and each of its files, takes of the heap.
constexpr uint64_t kMessageCost = 192;
constexpr uint64_t kFileCost = 64;
// The part of SO_SNDBUF that a datagram may not fill.
constexpr size_t kRecordMargin = 32;
}  // namespace

Result<SocketRef> create_unix_socket(const Task& task, SocketKind kind) {
  if (kind.protocol != 0 && kind.protocol != PF_UNIX) return Errno{EPROTONOSUPPORT};
  auto charge = TRY(Charge::of(task.kernel().heap(), UnixSocket::kCost));
  const UnixSocket::Home home{Network::of(task), task.credentials().domain};
  switch (kind.type) {
    case SOCK_STREAM:
    case SOCK_SEQPACKET:
      return std::make_shared<UnixConnectionSocket>(home, kind.type, std::move(charge));
    case SOCK_DGRAM:
    case SOCK_RAW: return std::make_shared<UnixDatagramSocket>(home, SOCK_DGRAM, std::move(charge));
    default: return Errno{ESOCKTNOSUPPORT};
  }
}

void list_unix_sockets(const Network& network, FunctionRef<void(const UnixListing&)> visit) {
  for (const UnixSocket* socket : network.unix_sockets.roll) {
    if (!socket->is_closed()) visit(socket->listing());
  }
}

UnixSocket::UnixSocket(Home home, int32_t type, Charge charge)
    : Socket({AF_UNIX, type, 0}),
      home_(std::move(home)),
      kernel_(home_.network->kernel()),
      in_flight_(kernel_.subsystem<FilesInFlight>()),
      charge_(std::move(charge)),
      place_in_roll_(realm().roll.insert(realm().roll.end(), this)),
      bytes_(kernel_.heap()) {}

UnixListing UnixSocket::listing() const {
  return {.type = kind().type,
          .is_listening = is_listening(),
          .is_connected = peer_ != nullptr,
          .receive_shut = receive_shut_,
          .send_shut = send_shut_,
          .name = name_.text(),
          .inode = identity().inode,
          .peer_inode = peer_ && !peer_->closed_ ? peer_->identity().inode : 0,
          .owner = identity().owner,
          .unread = bytes_to_read().value_or(0),
          .unsent = bytes_unsent()};
}

void UnixSocket::close() {
  closed_ = receive_shut_ = send_shut_ = true;
  binding_.reset();
  peer_.reset();
  discard_messages();
  in_flight_.collect_soon();
}

Events UnixSocket::poll() {
  Events events = 0;
  if (has_error()) events |= kError;
  if (receive_shut_ && send_shut_) events |= kHangup;
  if (receive_shut_) events |= kReadable | kPeerClosed;
  if (!messages_.empty()) events |= kReadable;
  if (is_writable() && !is_listening()) events |= kWritable | POLLWRBAND;
  return events;
}

Result<void> UnixSocket::bind(Task& task, const SocketAddress& address, uint32_t permissions) {
  const UnixName name = TRY(UnixName::parse(address));
  if (name.empty()) return bind_automatically();
  if (name.is_abstract() && !name_.empty()) return Errno{EINVAL};

  // Making a file may give up the kernel lock, so whether the socket has a name is asked
  // afterwards.
  auto binding = TRY(Binding::claim(task, *this, name, permissions));
  if (!name_.empty()) {
    binding.reset();
    ignore(remove_file(task, kCurrentDirectory, name.text()));  // Someone else may have already.
    return Errno{EINVAL};
  }
  binding_ = std::move(binding);
  name_ = name;
  return {};
}

Result<void> UnixSocket::bind_automatically() {
  if (!name_.empty()) return {};
  binding_ = TRY(Binding::claim_any(*this));
  name_ = binding_->name();
  return {};
}

Result<void> UnixSocket::bind_if_passing_credentials() {
  return options_.has(SO_PASSCRED) ? bind_automatically() : Result<void>();
}

Result<UnixSocket::Ref> UnixSocket::find(Task& task, const SocketAddress& address) {
  const UnixName name = TRY(UnixName::parse(address));
  if (name.empty()) return Errno{EINVAL};
  return std::static_pointer_cast<UnixSocket>(TRY(Binding::find(task, name, *this)));
}

Result<void> UnixSocket::shutdown(int32_t how) {
  receive_shut_ |= how != SHUT_WR;
  send_shut_ |= how != SHUT_RD;
  changes().notify();
  release_stalled();
  return {};
}

Result<SocketAddress> UnixSocket::peer_address() const {
  if (!peer_) return Errno{ENOTCONN};
  return peer_->local_address();
}

Sender UnixSocket::identity_of(const Task& task) {
  return {task.process().global_pid(), task.credentials().uid.effective,
          task.credentials().gid.effective};
}

Result<void> UnixSocket::pair_with(const Task& task, Socket& other) {
  peer_ = std::static_pointer_cast<UnixSocket>(other.shared_from_this());
  peer_->peer_ = self();
  peer_credentials_ = peer_->peer_credentials_ = identity_of(task);
  return {};
}

Result<size_t> UnixSocket::bytes_to_read() const {
  if (is_listening()) return Errno{EINVAL};
  return kind().type == SOCK_DGRAM && !messages_.empty() ? messages_.front().size : bytes_.size();
}

void UnixSocket::for_each_parcel(FunctionRef<void(Parcel&)> visit) {
  for (const Message& message : messages_) {
    if (message.parcel) visit(*message.parcel);
  }
}

Errno UnixSocket::await_send_space() {
  awaits_send_space_ = true;
  return Errno{EAGAIN};
}

Result<void> UnixSocket::check_can_send_record(size_t size) {
  if (size > options_.send_buffer - kRecordMargin) return Errno{EMSGSIZE};
  TRY(take_error());
  if (send_shut_) return Errno{EPIPE};
  if (!has_send_space()) return await_send_space();
  return {};
}

Result<size_t> UnixSocket::deliver(const Task& task, UnixSocket& receiver, Source& source,
                                   size_t size, Ancillary& ancillary) {
  const uint64_t heap_cost = kMessageCost + kFileCost * ancillary.files.size();
  auto charge = TRY(Charge::of(kernel_.heap(), heap_cost));
  Message message{.size = size,
                  .cost = size + kMessageOverhead,
                  .sender = self(),
                  .credentials = ancillary.credentials.value_or(Sender::nobody()),
                  .charge = std::move(charge)};
  const SocketOptions& wants = receiver.options_;
  if (!ancillary.credentials &&
      (options_.has(SO_PASSCRED) || wants.has(SO_PASSCRED) || receiver.awaiting_accept_)) {
    const Credentials& who = task.credentials();
    message.credentials = {task.process().global_pid(), who.uid.real, who.gid.real};
  }
  if (wants.wants_timestamps()) message.sent_at = kernel_.realtime();
  if (!ancillary.files.empty()) message.parcel = TRY(Parcel::pack(task, ancillary.files));
  TRY(receiver.bytes_.push_exactly(source, size));

  ancillary.files.clear();
  unread_cost_ += message.cost;
  receiver.messages_.push_back(std::move(message));
  receiver.changes().notify(kReadable);
  return size;
}

Result<size_t> UnixSocket::receive_record(Sink& sink, Incoming& incoming) {
  TRY(take_error());
  if (messages_.empty()) {
    // Linux shows the end of datagrams only to a call that would otherwise wait.
    const bool hides_end = kind().type == SOCK_DGRAM && (incoming.flags & MSG_DONTWAIT) != 0;
    if (!receive_shut_ || hides_end) return Errno{EAGAIN};
    return size_t{0};
  }

  const Message& message = messages_.front();
  const size_t size = std::min(message.size, sink.remaining());
  const bool copied = bytes_.peek(sink, size).value_or(0) == size;
  if (copied) {
    incoming.cut_off = message.size - size;
    stamp(message, incoming);
    describe(message, incoming);
  }
  // Linux drops a message that meets a fault, so that it cannot block those behind it.
  if ((incoming.flags & MSG_PEEK) == 0) {
    bytes_.drop(message.size);
    finish_message();
    release_stalled();
  }
  if (!copied) return Errno{EFAULT};
  return size;
}

void UnixSocket::stamp(const Message& message, Incoming& incoming) const {
  if (!options_.wants_timestamps()) return;
  add_timestamp(message.sent_at.is_zero() ? kernel_.realtime() : message.sent_at,
                incoming.ancillary);
}

void UnixSocket::describe(const Message& message, Incoming& incoming) const {
  if (!message.sender->name_.empty()) incoming.origin = message.sender->local_address();
  if (options_.has(SO_PASSCRED)) incoming.ancillary.credentials = message.credentials;
  if (message.parcel) incoming.ancillary.files = message.parcel->files();
}

void UnixSocket::finish_message() {
  UnixSocket& sender = *messages_.front().sender;
  sender.unread_cost_ -= messages_.front().cost;
  if (sender.is_writable()) {
    const bool awaited = std::exchange(sender.awaits_send_space_, false);
    sender.changes().notify(kWritable | POLLWRBAND | (awaited ? 0 : kUnawaited));
  }
  messages_.pop_front();
}

void UnixSocket::discard_messages() {
  bytes_.clear();
  while (!messages_.empty()) finish_message();
  release_stalled();
}

Errno UnixSocket::stall(UnixSocket& sender) {
  if (!stalled_.contains(sender.identity().inode)) {
    // The entry may outlast the sender, and then keeps its memory.
    auto charge = TRY(Charge::of(kernel_.heap(), kCost));
    stalled_.emplace(sender.identity().inode, Stalled{sender.self(), std::move(charge)});
  }
  return Errno{EAGAIN};
}

void UnixSocket::release_stalled() {
  for (const auto& [key, stalled] : std::exchange(stalled_, {})) {
    if (const Ref sender = stalled.socket.lock()) sender->changes().notify(kWritable | POLLWRBAND);
  }
}

}  // namespace cordon::sentry
