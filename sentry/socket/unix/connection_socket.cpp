#include <algorithm>

#include "sentry/kernel/task.h"
#include "sentry/socket/inet/sysctls.h"
#include "sentry/socket/unix/unix_socket.h"

namespace cordon::sentry {
namespace {

// Linux cuts a write into pieces of at most this size, and of less than half the buffer.
constexpr size_t kMaxPiece = 36'544;
constexpr size_t kPieceMargin = 64;

}  // namespace

UnixListing UnixConnectionSocket::listing() const {
  UnixListing listing = UnixSocket::listing();
  if (listening_) {
    listing.unread = backlog_.size();
    listing.unsent = max_backlog_;
  }
  return listing;
}

void UnixConnectionSocket::close() {
  if (peer_) {
    if (!messages_.empty() || awaiting_accept_) peer_->set_error(Errno{ECONNRESET});
    peer_->UnixSocket::shutdown(SHUT_RDWR).take();
  }
  for (const auto& connection : std::exchange(backlog_, {})) connection->close();
  UnixSocket::close();
}

Events UnixConnectionSocket::poll() {
  Events events = UnixSocket::poll();
  if (!backlog_.empty()) events |= kReadable;
  if (!peer_ && !listening_) events |= kHangup;
  return events;
}

Result<void> UnixConnectionSocket::connect(Task& task, const SocketAddress& address) {
  TRY(bind_if_passing_credentials());
  const auto listener = std::static_pointer_cast<UnixConnectionSocket>(TRY(find(task, address)));
  if (!listener->listening_ || listener->receive_shut_) return Errno{ECONNREFUSED};
  if (listener->backlog_.size() > listener->max_backlog_) return listener->stall(*this);
  if (peer_) return Errno{EISCONN};
  if (listening_) return Errno{EINVAL};

  auto charge = TRY(Charge::of(kernel_.heap(), kCost));
  auto server =
      std::make_shared<UnixConnectionSocket>(listener->home_, kind().type, std::move(charge));
  TRY(pair_with(task, *server));
  peer_credentials_ = listener->peer_credentials_;
  server->name_ = listener->name_;
  server->options_.switches = listener->options_.switches &
                              (SocketOptions::bit(SO_PASSCRED) | SocketOptions::bit(SO_PASSSEC));
  server->awaiting_accept_ = true;
  listener->backlog_.push_back(std::move(server));
  listener->changes().notify(kReadable);
  return {};
}

Result<void> UnixConnectionSocket::shutdown(int32_t how) {
  const int32_t opposite = how == SHUT_RD ? SHUT_WR : how == SHUT_WR ? SHUT_RD : how;
  if (peer_) TRY(peer_->UnixSocket::shutdown(opposite));
  return UnixSocket::shutdown(how);
}

Result<void> UnixConnectionSocket::listen(Task& task, uint32_t backlog) {
  if (name_.empty() || peer_) return Errno{EINVAL};
  listening_ = true;
  max_backlog_ = std::min(backlog, home_.network->sysctls.max_backlog);
  peer_credentials_ = identity_of(task);
  release_stalled();
  return {};
}

Result<SocketRef> UnixConnectionSocket::accept(bool may_wait) {
  if (!listening_) return Errno{EINVAL};
  if (backlog_.empty()) return Errno{receive_shut_ && may_wait ? EINVAL : EAGAIN};
  auto connection = std::move(backlog_.front());
  backlog_.pop_front();
  connection->awaiting_accept_ = false;
  release_stalled();
  return connection;
}

void UnixConnectionSocket::for_each_parcel(FunctionRef<void(Parcel&)> visit) {
  UnixSocket::for_each_parcel(visit);
  for (const auto& connection : backlog_) connection->for_each_parcel(visit);
}

Result<size_t> UnixConnectionSocket::send(Task& task, Source& source, Outgoing& message) {
  if ((message.flags & MSG_OOB) != 0) return Errno{EOPNOTSUPP};
  if (is_stream()) return send_bytes(task, source, message);
  TRY(take_error());
  if (!peer_) return Errno{ENOTCONN};
  TRY(bind_if_passing_credentials());
  TRY(check_can_send_record(source.remaining()));
  if (peer_->receive_shut_) return Errno{EPIPE};
  return deliver(task, *peer_, source, source.remaining(), message.ancillary);
}

Result<size_t> UnixConnectionSocket::receive(Task& /*task*/, Sink& sink, Incoming& message) {
  if (!peer_) return Errno{is_stream() ? EINVAL : ENOTCONN};
  if ((message.flags & MSG_OOB) != 0) return Errno{EOPNOTSUPP};
  return is_stream() ? receive_bytes(sink, message) : receive_record(sink, message);
}

Result<size_t> UnixConnectionSocket::send_bytes(const Task& task, Source& source,
                                                Outgoing& outgoing) {
  if (!outgoing.destination.empty()) return Errno{peer_ ? EISCONN : EOPNOTSUPP};
  if (!peer_) return Errno{ENOTCONN};
  if (send_shut_ || peer_->receive_shut_) return Errno{EPIPE};

  const size_t piece = std::min(kMaxPiece, options_.send_buffer / 2 - kPieceMargin);
  size_t sent = 0;
  while (source.remaining() != 0) {
    const size_t size = std::min(piece, source.remaining());
    const auto result = has_send_space() ? deliver(task, *peer_, source, size, outgoing.ancillary)
                                         : await_send_space();
    if (!result.ok()) return sent != 0 ? sent : result;
    sent += size;
  }
  return sent;
}

// A read runs on from one write into the next. It ends after files, which come with the first byte
// of their write, and before a change of credentials if it reports those.
size_t UnixConnectionSocket::joinable_bytes(size_t limit, const Incoming& incoming) const {
  const auto credentials = incoming.ancillary.credentials.value_or(messages_.front().credentials);
  size_t total = 0;
  for (const Message& message : messages_) {
    if (options_.has(SO_PASSCRED) && message.credentials != credentials) break;
    total += message.size;
    if (message.parcel || total >= limit) break;
  }
  return total;
}

Result<size_t> UnixConnectionSocket::receive_bytes(Sink& sink, Incoming& incoming) {
  if (!incoming.ancillary.files.empty()) return size_t{0};
  if (messages_.empty()) {
    TRY(take_error());
    return receive_shut_ ? Result<size_t>(size_t{0}) : Errno{EAGAIN};
  }
  const size_t joinable = joinable_bytes(sink.remaining(), incoming);
  if (joinable == 0) return size_t{0};

  const bool peeking = (incoming.flags & MSG_PEEK) != 0;
  const size_t copied = TRY(peeking ? bytes_.peek(sink, joinable) : bytes_.pop(sink, joinable));
  size_t left = copied;
  auto next = messages_.begin();
  do {
    Message& message = *next++;
    const size_t part = std::min(left, message.size);
    left -= part;
    describe(message, incoming);
    if (peeking) continue;
    message.parcel.reset();
    message.size -= part;
    if (message.size == 0) finish_message();
  } while (left != 0);
  return copied;
}

}  // namespace cordon::sentry
