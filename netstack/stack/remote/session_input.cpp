// What a session makes of the peer's segments: RFC 9293, 3.10.7, with the checks of RFC 5961.
#include <algorithm>

#include "netstack/stack/remote/session.h"

namespace cordon::net {
namespace {

constexpr uint16_t kSmallestSegment = 88;
constexpr uint8_t kLargestScale = 14;
constexpr int64_t kOldestAcknowledgement = 8 << 20;
constexpr uint32_t kMostHastyOpenings = 4;
constexpr uint64_t kMostUnacknowledged = 32 << 10;
constexpr Duration kObjectionInterval = Duration::milliseconds(100);

int64_t distance(uint32_t from, uint32_t to) { return static_cast<int32_t>(to - from); }

}  // namespace

void Session::agree_on_options(const Segment& opening) {
  const uint16_t assumed = envelope_.source.ip.is_v4() ? 536 : 1220;
  const uint16_t theirs = opening.largest_segment != 0 ? opening.largest_segment : assumed;
  const uint16_t size = std::min(std::max(theirs, kSmallestSegment), largest_segment(route_.mtu));
  peers_start_ = opening.sequence + 1;
  has_blocks_ = opening.takes_blocks;
  if (opening.window_scale) peers_scale_ = std::min(*opening.window_scale, kLargestScale);
  parts_.block.set_send_scale(peers_scale_.value_or(0));
  sender_.start(size, has_blocks_);
  receiver_.start(size, peers_scale_.has_value());
}

void Session::note_connected() {
  if (openings_ == 1) sender_.round_trip().add(now() - last_try_);
  tries_ = 0;
  soft_error_ = {};
  last_heard_ = last_progress_ = now();
}

TcpBlock::News Session::input(const Segment& segment) {
  const TcpState state = parts_.block.state();
  if (state == TcpState::kSynSent) return take_answer(segment);
  if (segment.has(Segment::kReset)) return take_reset(segment);
  if (state == TcpState::kSynReceived && segment.has(Segment::kSyn)) {
    send_opening();
    return {};
  }
  if (!segment.has(Segment::kSyn | Segment::kAck)) return {};
  if (state == TcpState::kSynReceived && segment.acknowledgement != own_start_) {
    transmit(segment.refusal());
    return {};
  }
  if (!is_acceptable(segment)) {
    object_to(segment);
    return {};
  }

  const uint32_t limit = parts_.block.send_limit();
  TcpBlock::News news = parts_.block.input_header(segment);
  if (news.connected) note_connected();
  take_acknowledgement(segment, parts_.block.is_open() && parts_.block.send_limit() == limit);
  if (parts_.block.is_open() && segment.length() != 0) take_data(segment, news);
  return news;
}

TcpBlock::News Session::take_answer(const Segment& segment) {
  if (!segment.has(Segment::kAck)) return {};
  if (segment.acknowledgement != own_start_) {
    if (segment.has(Segment::kReset)) return {};
    // The peer remembers an earlier connection between these ports, until this reset.
    transmit(segment.refusal());
    if (openings_ < kMostHastyOpenings) send_opening();
    return {};
  }
  if (!segment.has(Segment::kSyn | Segment::kReset)) return {};
  const TcpBlock::News news = parts_.block.input_header(segment);
  if (!news.connected) return news;
  agree_on_options(segment);
  note_connected();
  owes_ack_ = true;
  return news;
}

// One that is only near the mark is answered with an ACK, which tells a true peer the number.
TcpBlock::News Session::take_reset(const Segment& segment) {
  const int64_t start = distance(peers_number(receiver_.expected()), segment.sequence);
  if (start == 0) return parts_.block.input_header(segment);
  if (start >= -1 && start <= static_cast<int64_t>(receiver_.window())) object_to(segment);
  return {};
}

// A peer that probes a closed window with a byte, or has sent its FIN, may be one beyond it.
bool Session::is_acceptable(const Segment& segment) const {
  const int64_t start = distance(peers_number(receiver_.expected()), segment.sequence);
  const int64_t advance = distance(own_number(sender_.acknowledged()), segment.acknowledgement);
  return !segment.has(Segment::kSyn) && start + std::max(segment.length(), 1U) > 0 &&
         start <= static_cast<int64_t>(receiver_.window()) + 1 &&
         advance >= -kOldestAcknowledgement &&
         advance <= static_cast<int64_t>(sender_.sent() - sender_.acknowledged());
}

// Two ends that disagree would otherwise answer each other's ACKs for ever.
void Session::object_to(const Segment& segment) {
  if (segment.length() == 0) {
    if (now() < next_objection_) return;
    next_objection_ = now() + kObjectionInterval;
  }
  acknowledge();
}

void Session::take_acknowledgement(const Segment& segment, bool has_same_window) {
  last_heard_ = now();
  const uint64_t before = sender_.acknowledged();
  const int64_t advance = distance(own_number(before), segment.acknowledgement);
  if (advance < 0) return;

  // Numbers that lie behind become offsets far ahead, which the sender ignores.
  const auto offset_of = [&](uint32_t number) { return before + (number - own_number(before)); };
  std::array<Span, std::tuple_size_v<decltype(segment.blocks)>> spans;
  const size_t count = has_blocks_ ? segment.block_count : 0;
  for (size_t index = 0; index < count; ++index) {
    spans[index] = {offset_of(segment.blocks[index].begin), offset_of(segment.blocks[index].end)};
  }
  sender_.note({.offset = offset_of(segment.acknowledgement),
                .blocks = std::span(spans).first(count),
                .is_bare = has_same_window && segment.length() == 0},
               last_heard_);
  parts_.unacknowledged.drop(std::min(static_cast<size_t>(advance), parts_.unacknowledged.size()));

  // A peer that has no room is not to blame for taking nothing.
  if (advance != 0 || !sender_.is_waiting() || segment.window == 0) unanswered_ = 0;
  if (advance == 0) return;
  last_progress_ = last_heard_;
  soft_error_ = {};
}

void Session::take_data(const Segment& segment, TcpBlock::News& news) {
  const uint64_t expected = receiver_.expected();
  const int64_t start = distance(peers_number(expected), segment.sequence);
  const Bytes fresh = segment.data.subspan(static_cast<size_t>(std::max<int64_t>(-start, 0)));
  receiver_.take(expected + static_cast<uint64_t>(std::max<int64_t>(start, 0)), fresh,
                 segment.has(Segment::kFin), [&](Bytes data, bool ends) {
                   parts_.block.input_data(data, ends);
                   news.data |= !data.empty();
                   news.ended |= ends;
                 });
  receiver_.tune(last_heard_, sender_.round_trip().mean());

  // The peer counts the ACKs that a gap causes, and only those sent here have blocks.
  const bool cannot_wait = start > 0 || news.ended || !receiver_.early().empty() ||
                           receiver_.expected() - acknowledged_last_ >= kMostUnacknowledged;
  owes_ack_ = true;
  if (cannot_wait) acknowledge();
}

}  // namespace cordon::net
