#include <poll.h>

#include "sentry/socket/unix/unix_socket.h"

namespace cordon::sentry {

Events UnixDatagramSocket::poll() {
  const Events events = UnixSocket::poll();
  const bool stalled = peer_ && must_wait_for(*peer_) && peer_->stall(*this) == EAGAIN;
  return stalled ? events & ~(kWritable | POLLWRBAND) : events;
}

Result<void> UnixDatagramSocket::connect(Task& task, const SocketAddress& address) {
  Ref peer;
  if (load<sa_family_t>(address) != sa_family_t{AF_UNSPEC}) {
    TRY(bind_if_passing_credentials());
    peer = TRY(find(task, address));
    if (!may_send_to(*peer)) return Errno{EPERM};
  }
  change_peer(std::move(peer));
  return {};
}

Result<size_t> UnixDatagramSocket::send(Task& task, Source& source, Outgoing& message) {
  if ((message.flags & MSG_OOB) != 0) return Errno{EOPNOTSUPP};
  if (message.destination.empty() && !peer_) return Errno{ENOTCONN};
  TRY(bind_if_passing_credentials());
  // Looking for a path may give up the kernel lock, so it comes before the checks that it follows
  // in the order of errors.
  auto found = message.destination.empty() ? peer_ : find(task, message.destination);
  TRY(check_can_send_record(source.remaining()));
  const Ref receiver = TRY(found);

  if (receiver->closed_) {
    if (receiver == peer_) change_peer(nullptr);
    return Errno{ECONNREFUSED};
  }
  if (!may_send_to(*receiver)) return Errno{EPERM};
  if (receiver->receive_shut_) return Errno{EPIPE};
  if (must_wait_for(*receiver)) return receiver->stall(*this);
  return deliver(task, *receiver, source, source.remaining(), message.ancillary);
}

Result<size_t> UnixDatagramSocket::receive(Task& /*task*/, Sink& sink, Incoming& message) {
  if ((message.flags & MSG_OOB) != 0) return Errno{EOPNOTSUPP};
  return receive_record(sink, message);
}

// A connected socket hears only from its peer.
bool UnixDatagramSocket::may_send_to(const UnixSocket& receiver) const {
  return !receiver.peer_ || receiver.peer_.get() == this;
}

// The length of a queue limits only strangers; a peer is limited by its own buffer.
bool UnixDatagramSocket::must_wait_for(const UnixSocket& receiver) const {
  return &receiver != this && receiver.peer_.get() != this &&
         receiver.messages_.size() > kMaxQueuedDatagrams;
}

// What the old peer sent is lost, and if it is connected to this socket it learns of that.
void UnixDatagramSocket::change_peer(Ref peer) {
  const Ref old = std::exchange(peer_, std::move(peer));
  if (!old || old == peer_) return;
  changes().notify(kWritable | POLLWRBAND);
  if (messages_.empty()) return;
  discard_messages();
  if (old->peer_.get() == this) old->set_error(Errno{ECONNRESET});
}

}  // namespace cordon::sentry
