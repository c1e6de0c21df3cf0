#include "netstack/gateway/server/tcp_flow.h"

#include <algorithm>

#include <fmt/core.h>

#include "platform/base/arithmetic.h"

namespace cordon::gateway::server {
namespace {

// After a reset the guest may still read all that had come, as on Linux. One that keeps writing
// instead is told of the reset after this much.
constexpr size_t kMaxDropped = kMiB;

// The host signals no acknowledgement, so a flow that waits for one asks, less and less often.
constexpr Duration kFirstPause = Duration::milliseconds(1);
constexpr Duration kLongestPause = Duration::milliseconds(250);

constexpr uint32_t kTrouble = EPOLLERR | EPOLLHUP;

uint32_t event_if(bool wanted, uint32_t event) { return wanted ? event : 0; }

}  // namespace

TcpFlow::TcpFlow(Flows& flows, PacketSocket guest, HostSocket host, std::optional<Guard> guard)
    : Flow(flows, std::move(guest)),
      host_(std::move(host)),
      host_watch_(flows.loop(), [this](uint32_t events) { end_unless(serve_host(events)); }),
      guard_(std::move(guard)),
      delivery_timer_(flows.loop(), [this] { end_unless(see_delivered()); }) {
  // Neither can fail on a TCP socket. The guest's own stack has done whatever batching it wanted.
  ignore(host_.set_no_delay());
  // However the flow ends, even with the gateway's death, a part must not look like the whole.
  ignore(host_.set_reset_on_close(true));
}

Result<void> TcpFlow::serve_guest(uint32_t events) {
  if ((events & kTrouble) != 0) lose_guest();
  if ((events & (EPOLLIN | kTrouble)) != 0 && wants_frames()) TRY(take_frame());
  if ((events & EPOLLOUT) != 0 && inbound_ == Inbound::kBlocked) TRY(pass_inbound());
  return settle();
}

Result<void> TcpFlow::serve_host(uint32_t events) {
  if ((events & (EPOLLOUT | kTrouble)) != 0 && cleared_ != 0) TRY(pass_outbound({}));
  if ((events & (EPOLLIN | kTrouble)) != 0 && inbound_ == Inbound::kOpen) TRY(pass_inbound());
  // Until then an error waits its turn behind the peer's bytes.
  if ((events & EPOLLERR) != 0 && inbound_ == Inbound::kEnded) return Errno{ECONNRESET};
  return settle();
}

// Ends the flow if it is over, and otherwise says what it waits for.
Result<void> TcpFlow::settle() {
  const bool is_broken = outbound_ == Outbound::kBroken;
  // With the peer's end read, nothing can come to turn the close into a reset.
  const bool has_ended =
      inbound_ == Inbound::kEnded && (outbound_ == Outbound::kEnded || is_broken);
  if (has_ended || (is_broken && !has_guest_)) {
    end();
    return {};
  }
  TRY(await_guest(event_if(wants_frames(), EPOLLIN) |
                  event_if(inbound_ == Inbound::kBlocked, EPOLLOUT)));
  return host_watch_.set(host_.fd(), event_if(inbound_ == Inbound::kOpen, EPOLLIN) |
                                         event_if(cleared_ != 0, EPOLLOUT));
}

bool TcpFlow::wants_frames() const {
  return has_frames_ && cleared_ == 0 && held_.size() < SiteCheck::kMaxHeld;
}

// ---- From the guest to the peer

Result<void> TcpFlow::take_frame() {
  const Result<PacketSocket::Received> packet = guest_.receive(flows_.buffer());
  if (packet.failed_with(EAGAIN)) return {};
  if (packet.failed_with(EPIPE)) return run_out_of_frames();
  if (!packet.ok()) return packet.error();
  const auto [frame, body] = *packet;

  if (frame == Frame::kKeepAlive && body.size() == sizeof(KeepAliveBody)) {
    return host_.set_keep_alive(load<KeepAliveBody>(body).value_or(KeepAliveBody{}));
  }
  if (outbound_ == Outbound::kBroken) {
    dropped_ += body.size();
    return dropped_ > kMaxDropped ? Errno{ECONNRESET} : Result<void>();
  }
  if (outbound_ != Outbound::kOpen) return Errno{EPROTO};
  if (frame == Frame::kData) return pass_outbound(body);
  if (frame != Frame::kEnd) return Errno{EPROTO};
  outbound_ = Outbound::kEnding;
  return pass_outbound({});
}

Result<void> TcpFlow::run_out_of_frames() {
  has_frames_ = false;
  lose_guest();
  if (outbound_ == Outbound::kOpen) {
    // Linux too ends the streams of a process that it kills.
    outbound_ = was_left_open_ ? Outbound::kEnding : Outbound::kCut;
    TRY(pass_outbound({}));
  }
  pause_ = kFirstPause;
  return see_delivered();
}

// Writes as much as it may and can of what is held and of `fresh`, and holds the rest.
Result<void> TcpFlow::pass_outbound(Bytes fresh) {
  if (!held_.empty()) held_.insert(held_.end(), fresh.begin(), fresh.end());
  const Bytes waiting = held_.empty() ? fresh : Bytes(held_);

  cleared_ += TRY(review(waiting.subspan(cleared_)));
  const size_t size = write(waiting.first(cleared_));
  if (outbound_ == Outbound::kBroken) return {};
  cleared_ -= size;
  if (size != 0 || held_.empty()) {
    const Bytes rest = waiting.subspan(size);
    held_ = std::vector(rest.begin(), rest.end());
  }

  if (outbound_ == Outbound::kEnding && held_.empty()) {
    outbound_ = Outbound::kEnded;
    TRY(host_.set_reset_on_close(false));
    // It fails only after a reset, which a read will find.
    ignore(host_.end_stream());
  }
  return {};
}

// How many may go to the peer.
Result<size_t> TcpFlow::review(Bytes unchecked) {
  if (!guard_ || unchecked.empty()) return unchecked.size();
  SiteCheck::Verdict verdict = guard_->check.review(unchecked, outbound_ == Outbound::kEnding);
  if (verdict.refused) {
    guard_->refused(std::move(*verdict.refused));
    return Errno{ECONNREFUSED};
  }
  if (guard_->check.is_over()) guard_.reset();
  return verdict.passed;
}

size_t TcpFlow::write(Bytes bytes) {
  if (bytes.empty()) return 0;
  const Result<size_t> size = host_.send(bytes);
  if (!size.ok() && !size.failed_with(EAGAIN)) break_outbound(size.error());
  if (size.ok()) last_write_ = Loop::now();
  written_ += size.value_or(0);
  return size.value_or(0);
}

void TcpFlow::break_outbound(Errno error) {
  outbound_ = Outbound::kBroken;
  // EPIPE is for a reset that came after the end of the peer's stream.
  is_reset_ = error != EPIPE;
  held_ = std::vector<std::byte>();
  cleared_ = 0;
}

// ---- From the peer to the guest

Result<void> TcpFlow::pass_inbound() {
  inbound_ = Inbound::kOpen;
  const Result<Bytes> bytes = host_.peek(flows_.buffer());
  if (bytes.failed_with(EAGAIN)) return {};
  if (!bytes.ok()) return bytes.error();
  if (bytes->empty() && is_reset_) return Errno{ECONNRESET};

  if (!offer(bytes->empty() ? Frame::kEnd : Frame::kData, *bytes)) {
    inbound_ = Inbound::kBlocked;
    return {};
  }
  if (bytes->empty()) {
    inbound_ = Inbound::kEnded;
    return {};
  }
  TRY(host_.skip(*bytes));
  if (!guard_) return {};
  guard_->check.observe(*bytes);
  return held_.size() > cleared_ ? pass_outbound({}) : Result<void>();
}

// Whether the frame is dealt with. With no guest it is dropped, so that a peer that must finish
// writing before it reads will still take what the guest left.
bool TcpFlow::offer(Frame frame, Bytes body) {
  if (!has_guest_) return true;
  const Result<void> sent = guest_.send(frame, body);
  if (sent.failed_with(EAGAIN)) return false;
  if (!sent.ok()) lose_guest();
  return true;
}

// ---- After the guest

void TcpFlow::lose_guest() {
  if (!std::exchange(has_guest_, false)) return;
  hang_up(guest_.fd());
  if (inbound_ == Inbound::kBlocked) inbound_ = Inbound::kOpen;
  last_progress_ = Loop::now();
  pause_ = kLongestPause;
  delivery_timer_.set(pause_);
}

// A closed socket answers any byte with a reset, and drops all that it has not delivered. The guest
// has seen those bytes acknowledged, so the socket stays open until the peer has done the same.
Result<void> TcpFlow::see_delivered() {
  const size_t unacknowledged = TRY(host_.unacknowledged());
  const bool is_delivered = (outbound_ == Outbound::kEnded && unacknowledged <= 1) ||
                            (outbound_ == Outbound::kCut && unacknowledged == 0);
  if (is_delivered) {
    end();
    return {};
  }
  const uint64_t delivered = written_ - std::min<uint64_t>(written_, unacknowledged);
  if (delivered > delivered_) {
    delivered_ = delivered;
    last_progress_ = Loop::now();
  }
  const Limits& limits = flows_.limits();
  const Duration waited = Loop::now() - last_progress_;
  if (waited > limits.delivery) return give_up();
  if (waited > limits.delivery_before_reset) {
    if (has_frames_) return take_last_frames();
    if (outbound_ == Outbound::kCut) {
      // The sentry also cuts a closed connection that has been stuck for that long.
      return Loop::now() - last_write_ > limits.delivery ? give_up() : Errno{ECONNRESET};
    }
  }
  delivery_timer_.set(pause_);
  pause_ = std::min(pause_ * 2, kLongestPause);
  return {};
}

// Only the last of them tells a close from a reset. The socket's buffer bounds them, as it is shut.
Result<void> TcpFlow::take_last_frames() {
  while (has_frames_) TRY(take_frame());
  return settle();
}

Errno TcpFlow::give_up() {
  flows_.reporter().trouble(
      fmt::format("gave up on a connection that the sandbox had closed, as its peer took nothing "
                  "for {} seconds; the last of what was sent is lost",
                  flows_.limits().delivery.in_seconds()));
  return {ETIMEDOUT};
}

}  // namespace cordon::gateway::server
