#include "netstack/stack/connection.h"

#include <algorithm>

namespace cordon::net {
namespace {

// How long a closed connection waits for a remote host to take more data or to send its FIN. A
// local peer can take as long as it likes, since the guest pays for both ends.
constexpr Duration kOrphanPatience = Duration::seconds(60);
constexpr size_t kSmallestSendBuffer = 4608;
constexpr size_t kLargestSendBuffer = 4 << 20;

}  // namespace

Connection::Connection(Core& core, IpAddress any, Charge charge)
    : MemberOf(core, Protocol::kTcp, any, std::move(charge)),
      unsent_(core.environment().memory()),
      received_(core.environment().memory()),
      block_(core.engine(), received_) {}

Result<FarEndRef> Connection::calling(Core& core, TransportAddress source,
                                      TransportAddress destination) {
  Charge charge = TRY(Charge::of(core.environment().memory(), kCost));
  auto far_end = std::make_shared<Connection>(core, source.ip, std::move(charge));
  far_end->is_far_end_ = true;
  TRY(far_end->call({source, destination}, {}));
  return far_end;
}

Result<void> Connection::bind(TransportAddress address) {
  if (state() != TcpState::kClosed) return Errno{EINVAL};
  return bind_to(address);
}

Result<void> Connection::connect(TransportAddress peer) {
  const Core::Turn turn(core_);
  if (state() != TcpState::kClosed) return Errno{EINVAL};
  if (peer.ip == kLoopbackBroadcast) return Errno{ENETUNREACH};
  note_if_unreachable(peer);
  const Way way = TRY(address(peer, named_.ip));
  if (way.route.is_broadcast) return Errno{ENETUNREACH};
  TRY(call(way.envelope, way.route));
  ports().add(*this);
  return {};
}

Result<void> Connection::call(Envelope envelope, const Route& route) {
  // lwIP cannot connect an endpoint to itself.
  if (envelope.source == envelope.destination && envelope.source.port != 0)
    return Errno{ECONNREFUSED};
  const auto is_unique = [&](uint16_t port) {
    const Ends ends{{envelope.source.ip, port}, envelope.destination};
    return ends.local != ends.remote && core_.find_connection(ends) == nullptr &&
           core_.find_connection(ends.reversed()) == nullptr;
  };
  if (envelope.source.port == 0)
    envelope.source.port = TRY(ports().find_shared(settings_, is_unique));
  if (!is_unique(envelope.source.port)) return Errno{EADDRNOTAVAIL};
  if (route.carries_frames) TRY(start_session(envelope, route));

  local_ = envelope.source;
  remote_ = envelope.destination;
  is_ending_ = refuses_data_ = has_peer_ended_ = false;
  received_.clear();
  core_.add_connection(ends(), self());
  if (session_) {
    // The new sequence numbers are random, so the old connection's segments will hardly fit them.
    core_.carriers().time_wait().forget(ends());
    session_->connect();
    watch_session();
  } else {
    block_.connect(envelope);
  }
  return {};
}

void Connection::input(const Packet& packet) {
  // All that a caller can send before it is answered is the reset with which it gives up.
  if (opening_) return finish();

  const TcpState before = block_.state();
  const size_t unread = received_.size();
  const TcpBlock::News news = block_.input(packet);
  if (!react(news, before, unread)) return;
  if (news.connected) {
    leads_out_ = peer() != nullptr && peer()->is_far_end_;
    open_window();
  }
  push();
}

bool Connection::react(const TcpBlock::News& news, TcpState before, size_t unread) {
  if (news.data && refuses_data_) {
    received_.drop_back(received_.size() - unread);
    set_error(Errno{ECONNRESET});
    abort();
    return false;
  }
  if (news.data) announce(kInput);
  if (news.connected || news.ended || block_.state() != before) announce(kState);
  has_peer_ended_ |= news.ended;
  if (news.reset && before == TcpState::kSynSent) {
    set_error(Errno{ECONNREFUSED});
  } else if (news.reset) {
    set_error(Errno{has_peer_ended_ ? EPIPE : ECONNRESET});
  }
  if (!block_.is_open()) finish();
  return block_.is_open();
}

// Gives lwIP what can leave now. Each ACK and each opening of the window leads back here.
void Connection::push() {
  if (session_) return push_session();
  if (may_send()) {
    const size_t sent = block_.send(unsent_);
    unsent_.drop(sent);
    if (sent != 0 && is_stalled_) announce(kRoom);
    is_stalled_ = !unsent_.empty() && (is_stalled_ || block_.in_flight() == 0);
    if (is_ending_ && unsent_.empty()) block_.send_end();
  }
  if (is_orphan_ && leads_out_) {
    clear_deadline();
    set_deadline(kOrphanPatience);
  }
}

// What is on its way is taken even past the memory limit, so near it no more is invited.
void Connection::open_window() {
  const bool has_memory = core_.environment().memory().left() >= TcpBlock::kLargestWindow;
  block_.open_window(has_memory ? settings_.receive_buffer : 0);
}

bool Connection::may_send() const {
  return block_.state() == TcpState::kEstablished || block_.state() == TcpState::kCloseWait;
}

// Linux's grows to megabytes on loopback, and programs that send before they read come to depend on
// that. On the way through an uplink, the host's own socket grows. Beyond a carrier, it keeps
// ahead of the congestion window.
size_t Connection::send_buffer() const {
  const Budget& memory = core_.environment().memory();
  if (settings_.send_buffer_grows && !leads_out_ && memory.used() < memory.limit() / 4) {
    if (!session_) return kLargestSendBuffer;
    const size_t size = std::max<size_t>(settings_.send_buffer, 2 * session_->congestion_window());
    return std::min(size, kLargestSendBuffer);
  }
  return std::clamp<size_t>(settings_.send_buffer, kSmallestSendBuffer, kLargestSendBuffer);
}

size_t Connection::room() const {
  const size_t size = send_buffer();
  return may_send() && !is_ending_ && unsent() < size ? size - unsent() : 0;
}

Result<size_t> Connection::send(size_t limit, Filler filler) {
  const Core::Turn turn(core_);
  const size_t size = std::min(limit, room());
  // Even what fits the ring here may make the peer's grow.
  const Result<size_t> taken =
      size <= core_.environment().memory().left() ? unsent_.fill(size, filler) : Errno{ENOMEM};
  if (taken.failed_with(ENOMEM) && is_stalled_) return Errno{EAGAIN};
  push();
  return taken;
}

void Connection::end_sending() {
  const Core::Turn turn(core_);
  is_ending_ = true;
  push();
}

void Connection::consume(size_t size) {
  const Core::Turn turn(core_);
  received_.drop(size);
  if (!block_.is_open() || size == 0) return;
  if (session_) return push();
  open_window();
}

void Connection::configure(const Settings& settings) {
  const Core::Turn turn(core_);
  const Settings before = std::exchange(settings_, settings);
  if (is_stalled_ && settings.send_buffer > before.send_buffer) announce(kRoom);
  if (session_) watch_session();
  Connection* other = leads_out_ ? peer() : nullptr;
  if (other != nullptr && settings.keep_alive != before.keep_alive) other->announce(kState);
}

size_t Connection::awaited() const {
  const Connection* other = peer();
  return other != nullptr ? other->unsent() : 0;
}

KeepAlive Connection::keep_alive() const {
  const Connection* other = peer();
  return other != nullptr ? other->settings_.keep_alive : KeepAlive{};
}

void Connection::close() {
  const Core::Turn turn(core_);
  observer_ = nullptr;
  is_orphan_ = is_ending_ = refuses_data_ = true;
  settings_.inode = 0;
  const bool is_connected = block_.is_open() && block_.state() != TcpState::kSynSent;
  if (is_connected && received_.empty()) return push();
  abort();
  received_.clear();
  ports().remove(*this);
}

void Connection::disconnect() {
  const Core::Turn turn(core_);
  abort();
  received_.clear();
  release_chosen_port();
  error_ = {};
  is_ending_ = refuses_data_ = has_peer_ended_ = false;
  local_.ip = named_.ip;
  remote_ = {any_};
}

void Connection::time_out() {
  if (session_) return time_out_session();
  if (opening_) return turn_away(Errno{ETIMEDOUT});
  abort();
}

void Connection::abort() {
  if (is_listening_) return stop_listening();
  if (opening_) return turn_away(Errno{ECONNREFUSED});
  if (!block_.is_open() && !session_) return;
  if (session_ && block_.is_open()) session_->reset();
  block_.reset();
  finish();
}

void Connection::finish() {
  core_.remove_connection(ends());
  block_.forget();
  opening_.reset();
  clear_deadline();
  if (Connection* listener = std::exchange(listener_, nullptr)) {
    (session_ ? listener->half_open_ : listener->callers_).erase(place_);
  }
  session_.reset();
  unsent_.clear();
  is_stalled_ = false;
  if (is_orphan_ || named_.port == 0) ports().remove(*this);
  announce(kState);
}

void Connection::set_deadline(Duration delay) {
  deadline_ = core_.add_deadline(core_.environment().now() + delay, *this);
}

void Connection::clear_deadline() {
  if (deadline_) core_.remove_deadline(*std::exchange(deadline_, std::nullopt));
}

Connection* Connection::peer() const {
  return is_live() ? core_.find_connection(ends().reversed()) : nullptr;
}

TcpState Connection::state() const {
  if (is_listening_) return TcpState::kListen;
  return opening_ ? TcpState::kSynReceived : block_.state();
}

TcpStatistics Connection::statistics() const {
  TcpStatistics statistics = session_ ? session_->statistics() : block_.statistics();
  if (is_listening_) {
    statistics.backlog = backlog_;
    statistics.waiting_connections = static_cast<uint32_t>(answered_.size());
  }
  return statistics;
}

Listing Connection::listing() const {
  Listing listing = describe(state());
  listing.statistics = statistics();
  listing.unsent = is_listening_ ? backlog_ : unsent();
  listing.unread = is_listening_ ? answered_.size() : received_.size();
  return listing;
}

}  // namespace cordon::net
