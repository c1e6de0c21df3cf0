#include "sentry/socket/inet/tcp_socket.h"

#include <sys/ioctl.h>

#include <linux/sockios.h>

#include <algorithm>

#include "platform/base/arithmetic.h"
#include "sentry/kernel/task.h"
#include "sentry/security/landlock.h"

namespace cordon::sentry {
namespace {

// The most that is copied before others get a turn at the kernel lock.
constexpr size_t kMaxPiece = 64 * kKiB;
// This much can always arrive, however small the receive buffer.
constexpr uint32_t kHighestLowWater = 60 * kKiB;

}  // namespace

TcpSocket::TcpSocket(const std::shared_ptr<Network>& network, int32_t family, net::TcpRef endpoint,
                     Charge charge)
    : InetSocket(network, {family, SOCK_STREAM, IPPROTO_TCP}, *endpoint, std::move(charge)),
      tcp_(std::move(endpoint)) {
  options_.send_buffer = tcp_->settings().send_buffer;
  options_.receive_buffer = tcp_->settings().receive_buffer;
}

net::TcpState TcpSocket::state() const {
  const State state = tcp_->state();
  // Linux moves on as soon as the FIN is queued.
  if (send_shut_ && tcp_->unsent() != 0) {
    if (state == State::kEstablished) return State::kFinWait1;
    if (state == State::kCloseWait) return State::kLastAck;
  }
  return state;
}

bool TcpSocket::is_connected() const {
  const State now = state();
  return now != State::kClosed && now != State::kListen && now != State::kSynSent;
}

bool TcpSocket::has_ended() const {
  return phase_ != Phase::kUnconnected && state() == State::kClosed;
}

bool TcpSocket::is_receiving_over() const {
  return receive_shut_ || tcp_->has_peer_ended() || has_ended();
}

bool TcpSocket::has_enough_to_read() const {
  return tcp_->received().size() >= std::min(options_.receive_low_water, kHighestLowWater);
}

// Programs count on a modest write not blocking then, so a third of the buffer must be free. A
// write that would fail does not block either.
bool TcpSocket::is_writable() const {
  return send_shut_ || state() == State::kClosed || 2 * tcp_->room() > tcp_->unsent();
}

Events TcpSocket::poll() {
  const State now = state();
  if (now == State::kListen) return tcp_->statistics().waiting_connections != 0 ? kReadable : 0;

  Events events = has_error() ? kError : 0;
  if (now == State::kClosed || (is_receiving_over() && is_sending_over())) events |= kHangup;
  if (is_receiving_over()) events |= kReadable | kPeerClosed;
  if (now == State::kSynSent) return events;
  if (has_enough_to_read()) events |= kReadable;
  if (is_writable()) return events | kWritable;
  awaits_room_ = true;
  return events;
}

// As on Linux, each arrival is an edge, but room is one only after it has been found wanting.
void TcpSocket::announce(net::Changes happened) {
  Events events = 0;
  if ((happened & net::kInput) != 0) events |= kReadable;
  if ((happened & net::kRoom) != 0 && awaits_room_ && is_writable()) {
    awaits_room_ = false;
    events |= kWritable;
  }
  if ((happened & net::kState) != 0) events |= poll();
  changes().notify(events);
}

Errno TcpSocket::await_room() {
  awaits_room_ = true;
  return Errno{EAGAIN};
}

Result<void> TcpSocket::connect(Task& task, const SocketAddress& address) {
  if (TRY(family_of(address)) == AF_UNSPEC) {
    disconnect();
    return {};
  }
  if (phase_ == Phase::kConnecting) {
    const Result<void> finished = finish_connecting();
    return finished.failed_with(EAGAIN) ? Errno{EALREADY} : finished;
  }
  if (phase_ == Phase::kConnected || is_listening()) return Errno{EISCONN};

  const net::TransportAddress peer = TRY(parse_address(family(), address));
  TRY(landlock::check_port(task.credentials(), peer.port, landlock::kConnectPort));
  TRY(check_peer(peer.ip, address));
  TRY(complete_bind());
  replace_error({});
  // The endpoint may report the result before it returns.
  phase_ = Phase::kConnecting;
  if (const Result<void> begun = tcp_->connect(peer); !begun.ok()) {
    phase_ = Phase::kUnconnected;
    return begun;
  }
  // Even on loopback, Linux never has the result ready for a caller that will not wait.
  return Errno{EINPROGRESS};
}

Result<void> TcpSocket::finish_connecting() {
  if (state() == State::kSynSent) return Errno{EAGAIN};
  if (is_connected()) {
    phase_ = Phase::kConnected;
    return {};
  }
  const Result<void> reported = take_error();
  disconnect();
  return reported.ok() ? Errno{ECONNABORTED} : reported;
}

void TcpSocket::disconnect() {
  const bool resets = is_connected() || state() == State::kSynSent;
  phase_ = Phase::kUnconnected;
  receive_shut_ = send_shut_ = false;
  tcp_->disconnect();
  if (resets) set_error(Errno{ECONNRESET});
}

Result<void> TcpSocket::shutdown(int32_t how) {
  const State before = state();
  if (before == State::kListen && how == SHUT_WR) return {};
  if (before == State::kListen || before == State::kSynSent) {
    disconnect();
    return {};
  }
  // Data that comes after SHUT_RD alone can still be read. Only the waiting for it ends.
  receive_shut_ |= how != SHUT_WR;
  send_shut_ |= how != SHUT_RD;
  if (before != State::kClosed) {
    phase_ = Phase::kConnected;
    if (receive_shut_ && send_shut_) tcp_->refuse_data();
    if (how != SHUT_RD) tcp_->end_sending();
  }
  changes().notify(poll());
  return before == State::kClosed ? Errno{ENOTCONN} : Result<void>();
}

void TcpSocket::linger(Task& task) {
  const Linger linger = options_.linger;
  if (linger.enabled == 0 || linger.seconds == 0 || !is_connected()) return;
  // Unread data makes `close` reset the connection, so then there is nothing to wait for.
  const auto is_over = [&] {
    awaits_room_ = true;
    return tcp_->unsent() == 0 || !tcp_->received().empty();
  };
  if (is_over()) return;
  send_shut_ = true;
  tcp_->end_sending();
  const Deadline deadline =
      linger.seconds < 0 ? kNoDeadline : kernel_.monotonic() + Duration::seconds(linger.seconds);
  // The call succeeds however the wait ends, and the rest is still sent.
  ignore(wait_until(task, changes(), kAnyEvent, is_over, deadline));
}

void TcpSocket::close() {
  if (options_.linger.enabled != 0 && options_.linger.seconds == 0) tcp_->disconnect();
  tcp_->close();
}

Result<SocketAddress> TcpSocket::peer_address() const {
  if (!is_connected()) return Errno{ENOTCONN};
  return caller_address();
}

Result<SocketAddress> TcpSocket::caller_address() const {
  return format_address(family(), tcp_->remote());
}

Result<void> TcpSocket::listen(Task& task, uint32_t backlog) {
  if (phase_ != Phase::kUnconnected) return Errno{EINVAL};
  TRY(complete_bind());
  const bool was_listening = is_listening();
  TRY(tcp_->listen(std::min(backlog, network_->sysctls.max_backlog)));
  if (was_listening) return {};
  const Result<void> mirrored = await_host_port(task);
  if (!mirrored.ok() && is_listening()) disconnect();
  return mirrored;
}

Result<SocketRef> TcpSocket::accept(bool /*may_wait*/) {
  if (!is_listening()) return Errno{EINVAL};
  auto charge = TRY(Charge::of(kernel_.heap(), kCost));
  net::TcpRef endpoint = TRY(tcp_->accept());
  auto socket =
      std::make_shared<TcpSocket>(network_, family(), std::move(endpoint), std::move(charge));
  socket->phase_ = Phase::kConnected;
  socket->options_ = options_;
  socket->options_.priority = 0;
  socket->stored_ = stored_;
  socket->stored_.put<SOL_TCP, TCP_DEFER_ACCEPT>(0);
  socket->stored_.put<SOL_TCP, TCP_FASTOPEN>(0);
  socket->collect_error();
  return socket;
}

// With no cookie to show, Linux too sends the data only after the handshake.
Result<void> TcpSocket::connect_for_sending(Task& task, Outgoing& message) {
  if (TRY(family_of(message.destination)) == AF_UNSPEC) return Errno{EOPNOTSUPP};
  const Result<void> begun = connect(task, message.destination);
  const bool is_pending = begun.failed_with(EINPROGRESS) || begun.failed_with(EALREADY);
  TRY(is_pending && (message.flags & MSG_DONTWAIT) == 0 ? finish_connecting() : begun);
  message.flags &= ~static_cast<uint32_t>(MSG_FASTOPEN);
  return {};
}

Result<size_t> TcpSocket::send(Task& task, Source& source, Outgoing& message) {
  if ((message.flags & MSG_OOB) != 0) return Errno{EOPNOTSUPP};
  if ((message.flags & MSG_FASTOPEN) != 0) TRY(connect_for_sending(task, message));
  // The caller comes straight back for each piece.
  if (source.done() != 0 && tcp_->room() != 0) unlocked(task, [] {});

  // A call that has sent something reports that, and leaves the error for the next.
  if (source.done() == 0) TRY(take_error());
  if (state() == State::kSynSent) return Errno{EAGAIN};
  if (send_shut_ || !is_connected()) return Errno{EPIPE};
  if (source.remaining() == 0) return size_t{0};
  if (tcp_->room() == 0) return await_room();

  const auto sent = tcp_->send(std::min(source.remaining(), kMaxPiece),
                               [&](MutableBytes piece) { return source.take(piece); });
  return sent.failed_with(EAGAIN) ? await_room() : sent;
}

Result<size_t> TcpSocket::receive(Task& task, Sink& sink, Incoming& message) {
  if ((message.flags & MSG_ERRQUEUE) != 0) return Errno{EAGAIN};
  if (is_listening()) return Errno{ENOTCONN};
  if ((message.flags & MSG_OOB) != 0) return Errno{EINVAL};
  const auto has_more = [&] {
    return tcp_->received().size() > ((message.flags & MSG_PEEK) != 0 ? sink.done() : 0);
  };
  if (!has_more()) return receive_nothing(sink.done() != 0);

  // Programs take a short read to mean that nothing is left, so one piece is not enough.
  size_t total = TRY(read_piece(sink, message.flags));
  while (sink.remaining() != 0 && has_more() && !task.needs_attention()) {
    unlocked(task, [] {});
    const size_t size = read_piece(sink, message.flags).value_or(0);
    if (size == 0) break;
    total += size;
  }
  return total;
}

Result<size_t> TcpSocket::read_piece(Sink& sink, uint32_t flags) {
  const bool peeks = (flags & MSG_PEEK) != 0;
  const auto drain = [&](Bytes piece) -> Result<size_t> {
    if ((flags & MSG_TRUNC) == 0) return sink.put(piece);
    sink.skip(piece.size());
    return piece.size();
  };
  const size_t limit = std::min(sink.remaining(), kMaxPiece);
  const size_t size = TRY(tcp_->received().show(peeks ? sink.done() : 0, limit, drain));
  if (!peeks) tcp_->consume(size);
  return size;
}

// The peer's FIN hides an error that came after it.
Result<size_t> TcpSocket::receive_nothing(bool has_received) {
  if (tcp_->has_peer_ended()) return size_t{0};
  if (!has_received) TRY(take_error());
  if (is_receiving_over()) return size_t{0};
  return Errno{state() == State::kClosed ? ENOTCONN : EAGAIN};
}

Result<size_t> TcpSocket::bytes_to_read() const { return tcp_->received().size(); }

Result<size_t> TcpSocket::measure(uint32_t request) const {
  switch (request) {
    case SIOCATMARK: return size_t{0};
    case SIOCINQ: return is_listening() ? Errno{EINVAL} : bytes_to_read();
    // What has left is acknowledged at once.
    case SIOCOUTQ:
    case SIOCOUTQNSD: return is_listening() ? Errno{EINVAL} : Result<size_t>(bytes_unsent());
    default: return Errno{ENOTTY};
  }
}

}  // namespace cordon::sentry
