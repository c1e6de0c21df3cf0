#include "netstack/stack/remote/session.h"

#include <algorithm>

namespace cordon::net {
namespace {

// Linux's tcp_syn_retries, tcp_synack_retries, tcp_retries2, tcp_orphan_retries and
// tcp_fin_timeout.
constexpr uint32_t kCallRetries = 6;
constexpr uint32_t kAnswerRetries = 5;
constexpr uint32_t kRetries = 15;
constexpr uint32_t kOrphanRetries = 8;
constexpr Duration kFinTimeout = Duration::seconds(60);

}  // namespace

Session::Session(const Parts& parts, const Envelope& envelope, const Route& route, Charge charge)
    : parts_(parts),
      envelope_(envelope),
      route_(route),
      charge_(std::move(charge)),
      receiver_(parts.environment.memory(), parts.received, parts.settings) {}

bool Session::is_opening() const {
  const TcpState state = parts_.block.state();
  return state == TcpState::kSynSent || state == TcpState::kSynReceived;
}

uint16_t Session::largest_segment(uint32_t mtu) const {
  const uint32_t headers = envelope_.source.ip.is_v4() ? 40 : 60;
  return static_cast<uint16_t>(std::min<size_t>(mtu - headers, Carrier::kLargestBurst));
}

uint64_t Session::written() const {
  return end_.value_or(sender_.acknowledged() + parts_.unacknowledged.size());
}

uint64_t Session::peers_limit() const {
  const auto room =
      static_cast<int32_t>(parts_.block.send_limit() - own_number(sender_.acknowledged()));
  return sender_.acknowledged() + static_cast<uint64_t>(std::max(room, 0));
}

uint32_t Session::own_number(uint64_t offset) const {
  return own_start_ + static_cast<uint32_t>(offset);
}

uint32_t Session::peers_number(uint64_t offset) const {
  return peers_start_ + static_cast<uint32_t>(offset);
}

// ---- Sending

Segment Session::header() const {
  Segment segment{.envelope = envelope_,
                  .sequence = own_number(sender_.sent()),
                  .acknowledgement = peers_number(receiver_.expected()),
                  .flags = Segment::kAck};
  segment.envelope.hop_limit = parts_.settings.hop_limit;
  // The low bits would claim a part in explicit congestion notification.
  segment.envelope.traffic_class = parts_.settings.traffic_class & 0xfc;
  return segment;
}

void Session::transmit(const Segment& segment) {
  parts_.carrier.send(route_, segment, sender_.segment_size());
}

void Session::connect() {
  own_start_ = parts_.block.connect_muted(envelope_);
  send_opening();
}

void Session::accept(const Segment& opening) {
  own_start_ = parts_.block.accept_muted(opening);
  agree_on_options(opening);
  send_opening();
}

void Session::send_opening() {
  const bool is_call = parts_.block.state() == TcpState::kSynSent;
  Segment segment = header();
  segment.sequence = own_start_ - 1;
  segment.flags = is_call ? Segment::kSyn : Segment::kSyn | Segment::kAck;
  segment.window = Receiver::kFirstWindow;
  segment.largest_segment = largest_segment(route_.mtu);
  if (is_call || peers_scale_) segment.window_scale = Receiver::kScale;
  segment.takes_blocks = is_call || has_blocks_;
  if (openings_++ == 0) last_try_ = now();
  transmit(segment);
}

void Session::reset() {
  if (parts_.block.state() == TcpState::kSynSent) return;
  Segment segment = header();
  segment.flags |= Segment::kReset;
  transmit(segment);
}

void Session::acknowledge() {
  Segment segment = header();
  segment.window = receiver_.announce();
  std::array<Span, std::tuple_size_v<decltype(segment.blocks)>> spans;
  const size_t count = has_blocks_ ? receiver_.early().describe(spans) : 0;
  for (const Span& span : std::span(spans).first(count)) {
    segment.blocks[segment.block_count++] = {peers_number(span.begin), peers_number(span.end)};
  }
  owes_ack_ = false;
  acknowledged_last_ = receiver_.expected();
  transmit(segment);
}

// It stops where the ring wraps.
void Session::send_span(Span span) {
  Segment segment = header();
  segment.sequence = own_number(span.begin);
  segment.window = receiver_.announce();
  const auto point = [&](Bytes piece) -> Result<size_t> {
    segment.data = piece;
    return size_t{0};
  };
  parts_.unacknowledged.show(span.begin - sender_.acknowledged(), span.size(), point).take();
  const uint64_t data_end = span.begin + segment.data.size();
  if (data_end == written()) segment.flags |= span.end > data_end ? Segment::kFin : Segment::kPush;

  span.end = span.begin + segment.length();
  if (span.begin == sender_.sent() && !end_) parts_.block.note_sent(segment.data.size());
  sender_.note_sent(span, now());
  owes_ack_ = false;
  acknowledged_last_ = receiver_.expected();
  transmit(segment);
}

// An old sequence number, which the peer must answer with its window.
void Session::send_probe() {
  Segment segment = header();
  segment.sequence = own_number(sender_.acknowledged()) - 1;
  segment.window = receiver_.announce();
  transmit(segment);
}

bool Session::flush(Intent intent) {
  if (intent.is_orphan && !intent_.is_orphan) last_progress_ = now();
  intent_ = intent;
  if (is_opening()) return true;
  const auto next = [&] { return sender_.next(written(), peers_limit()); };
  Span span = next();
  for (; !span.empty() && !parts_.carrier.is_congested(); span = next()) send_span(span);
  if (span.empty() && intent.is_ending && !end_ && sender_.sent() == written()) {
    end_ = written();
    parts_.block.send_end();
    send_span({*end_, *end_ + 1});
  }
  if (owes_ack_ || receiver_.has_news()) acknowledge();
  if (!is_shut_out()) {
    tries_ = 0;
  } else if (tries_ == 0) {
    tries_ = 1;
    last_try_ = now();
  }
  return span.empty();
}

// ---- Timers

// The segment that opens the window again could be lost, and nothing would repeat it.
bool Session::is_shut_out() const {
  return !sender_.is_waiting() && sender_.sent() < written() && peers_limit() <= sender_.sent();
}

// For when there is nothing to send.
Duration Session::silence_deadline() const {
  if (intent_.is_orphan) return last_progress_ + kFinTimeout;
  const KeepAlive& keep_alive = parts_.settings.keep_alive;
  if (keep_alive.enabled == 0) return Duration::forever();
  if (unanswered_ == 0) return last_heard_ + Duration::seconds(keep_alive.idle);
  return last_try_ + Duration::seconds(keep_alive.interval);
}

Duration Session::deadline() const {
  if (is_opening()) return last_try_ + sender_.round_trip().timeout(tries_);
  if (sender_.is_waiting()) return sender_.deadline();
  if (is_shut_out()) return last_try_ + sender_.round_trip().timeout(std::max(tries_, 1U) - 1);
  return silence_deadline();
}

Errno Session::timeout_error() const { return soft_error_ != 0 ? soft_error_ : Errno{ETIMEDOUT}; }

Result<void> Session::time_out() {
  if (now() < deadline()) return {};
  if (sender_.is_waiting()) {
    const uint32_t before = sender_.timeouts();
    sender_.time_out(now());
    unanswered_ += sender_.timeouts() - before;
    const bool is_over =
        intent_.is_orphan ? sender_.timeouts() > kOrphanRetries : unanswered_ > kRetries;
    if (is_over) return timeout_error();
    return {};
  }
  last_try_ = now();
  if (is_opening()) {
    const bool is_call = parts_.block.state() == TcpState::kSynSent;
    if (++tries_ > (is_call ? kCallRetries : kAnswerRetries)) return timeout_error();
    send_opening();
    return {};
  }
  ++unanswered_;
  const bool is_over =
      is_shut_out() ? unanswered_ > kRetries || (++tries_ > kOrphanRetries + 1 && intent_.is_orphan)
                    : unanswered_ > parts_.settings.keep_alive.count || intent_.is_orphan;
  if (is_over) return timeout_error();
  send_probe();
  return {};
}

// ---- What the network reports

bool Session::believes(const Setback& setback) const {
  // A SYN or a probe has the number before the first that is on its way.
  const uint32_t distance = setback.sequence - (own_number(sender_.acknowledged()) - 1);
  return distance <= sender_.sent() - sender_.acknowledged() + 1;
}

// As on Linux, only a handshake ends for this. Otherwise it says why a timeout came.
Result<void> Session::note(const Setback& setback) {
  if (setback.error == EMSGSIZE) {
    route_.mtu = std::min(route_.mtu, setback.mtu);
    sender_.lower_segment_size(largest_segment(route_.mtu));
    return {};
  }
  if (is_opening()) return setback.error;
  soft_error_ = setback.error;
  return {};
}

TcpStatistics Session::statistics() const {
  const auto clamped = [](uint64_t size) {
    return static_cast<uint32_t>(std::min<uint64_t>(size, UINT32_MAX));
  };
  return {.segment_size = sender_.segment_size(),
          .congestion_window = clamped(sender_.window()),
          .slow_start_threshold = clamped(sender_.threshold()),
          .send_window = is_opening() ? 0 : clamped(peers_limit() - sender_.acknowledged()),
          .receive_window = clamped(receiver_.window()),
          .send_scale = peers_scale_.value_or(0),
          .receive_scale = receiver_.scale(),
          .retransmissions = static_cast<uint8_t>(is_opening() ? tries_ : sender_.timeouts()),
          .retransmission_timeout = sender_.round_trip().timeout(sender_.timeouts()),
          .bytes_acknowledged = sender_.acknowledged(),
          .bytes_received = receiver_.expected()};
}

}  // namespace cordon::net
