#include "netstack/stack/remote/sender.h"

#include "netstack/endpoints/carrier.h"

namespace cordon::net {
namespace {

constexpr uint64_t kFirstWindow = 10;  // In segments, as are the next two.
constexpr uint64_t kReordering = 3;
constexpr uint64_t kLongestBurst = 64;
constexpr uint32_t kMostProbes = 3;
constexpr Duration kProbeMargin = Duration::milliseconds(2);

}  // namespace

void Sender::start(uint16_t segment_size, bool gets_blocks) {
  segment_size_ = segment_size;
  gets_blocks_ = gets_blocks;
  window_ = kFirstWindow * segment_size;
}

void Sender::lower_segment_size(uint16_t size) {
  if (size >= segment_size_) return;
  segment_size_ = size;
  lost_ = sent_;
  resend_from_front();
}

uint64_t Sender::in_network() const {
  const uint64_t count =
      received_.missing({acknowledged_, resent_}) + received_.missing({lost_, sent_});
  return count - std::min(count, repeats_ * segment_size_);
}

Span Sender::next(uint64_t written, uint64_t limit) const {
  const uint64_t segment = segment_size_;
  if (is_probe_due_) return {sent_ - std::min(sent_ - acknowledged_, segment), sent_};

  // A burst is lost whole. With two in a window, the second tells of the first's loss.
  const uint64_t largest = std::min(kLongestBurst * segment, Carrier::kLargestBurst);
  const uint64_t burst = std::min(std::max(window_ / 2, segment), largest);
  uint64_t room = std::min(window_ - std::min(window_, in_network()), burst);

  if (const Span gap = received_.first_gap({resent_, lost_}); !gap.empty()) {
    if (is_urgent_) room = std::max(room, segment);
    return {gap.begin, gap.size() <= room ? gap.end : gap.begin + whole_segments(room)};
  }
  room = std::min(room, Span{sent_, limit}.size());
  if (Span{sent_, written}.size() <= room) return {sent_, written};
  // Part of a segment waits for more room, if an ACK is to come (RFC 1122, 4.2.3.4).
  return {sent_, sent_ + (room < segment && !is_waiting() ? room : whole_segments(room))};
}

void Sender::note_sent(Span span, Duration now) {
  if (!is_waiting()) {
    waiting_since_ = now;
    // What the path took before a pause, it may not take now.
    if (now - last_sent_ > round_trip_.timeout(0)) {
      window_ = std::min(window_, kFirstWindow * segment_size_);
    }
  }
  last_sent_ = now;
  if (span.begin < sent_) {
    if (!std::exchange(is_probe_due_, false)) resent_ = span.end;
    sent_at_resend_ = sent_;
    is_urgent_ = false;
    timed_end_ = 0;  // An ACK could be for either copy.
    return;
  }
  sent_ = span.end;
  if (timed_end_ != 0) return;
  timed_end_ = sent_;
  timed_since_ = now;
}

void Sender::note(const Acknowledgement& acknowledgement, Duration now) {
  if (acknowledgement.offset > acknowledged_) {
    advance(acknowledgement.offset, now);
  } else if (!gets_blocks_ && acknowledgement.is_bare && is_waiting()) {
    ++repeats_;
  }
  for (const Span& block : acknowledgement.blocks) {
    if (block.begin > acknowledged_ && block.end <= sent_) received_.add(block);
  }
  find_losses();
}

void Sender::advance(uint64_t offset, Duration now) {
  if (timed_end_ != 0 && offset >= timed_end_) {
    round_trip_.add(now - timed_since_);
    timed_end_ = 0;
  }
  const uint64_t delivered = offset - acknowledged_;
  if (phase_ != Phase::kRepair) grow_window(delivered);
  acknowledged_ = offset;
  resent_ = std::max(resent_, offset);
  lost_ = std::max(lost_, offset);
  received_.drop_before(offset);
  // A peer that stops short of what it said it had has thrown that away.
  if (!received_.empty() && received_.all().front().begin == offset) received_.clear();
  waiting_since_ = now;
  timeouts_ = probes_ = 0;
  is_probe_due_ = false;
  if (offset >= phase_end_) phase_ = Phase::kOpen;
  repeats_ -= phase_ == Phase::kRepair ? std::min(repeats_, delivered / segment_size_) : repeats_;
}

// A window that is not being filled has not been put to the test.
void Sender::grow_window(uint64_t delivered) {
  if (2 * (sent_ - acknowledged_) < window_) return;
  if (window_ < threshold_) {
    window_ = std::min(window_ + delivered, threshold_);
  } else if (credit_ += delivered; credit_ >= window_) {
    credit_ = std::min(credit_ - window_, window_);
    window_ += segment_size_;
  }
}

void Sender::find_losses() {
  const uint64_t ahead = sent_ - acknowledged_ - received_.missing({acknowledged_, sent_});
  const bool is_overtaken = ahead > (kReordering - 1) * segment_size_ || repeats_ >= kReordering;
  if (phase_ == Phase::kOpen && (is_overtaken || (ahead != 0 && probes_ != 0))) {
    slow_down(Phase::kRepair);
    is_urgent_ = true;
  }
  if (phase_ == Phase::kOpen) return;
  if (!received_.empty()) {
    const uint64_t highest = received_.all().back().end;
    lost_ = std::max(lost_, highest);
    if (resent_ != acknowledged_ && highest > sent_at_resend_) resend_from_front();
  } else if (!gets_blocks_ && lost_ == acknowledged_) {
    lost_ = std::min(acknowledged_ + segment_size_, sent_);
    is_urgent_ = true;
  }
}

void Sender::slow_down(Phase phase) {
  if (phase_ == Phase::kOpen) threshold_ = std::max<uint64_t>(window_ / 2, 2 * segment_size_);
  window_ = phase == Phase::kRepair ? threshold_ : segment_size_;
  credit_ = 0;
  phase_ = phase;
  phase_end_ = sent_;
}

void Sender::resend_from_front() {
  resent_ = acknowledged_;
  is_urgent_ = true;
}

// A peer may sit on the ACK of a lone segment for almost as long as the timeout.
Duration Sender::probe_deadline() const {
  const bool is_lone = sent_ - acknowledged_ <= segment_size_ && received_.empty();
  if ((is_lone && phase_ == Phase::kOpen) || timeouts_ != 0 || probes_ == kMostProbes) {
    return Duration::forever();
  }
  const Duration wait = (round_trip_.mean() * 2 + kProbeMargin) * (int64_t{1} << probes_);
  return std::max(waiting_since_, last_sent_) + wait;
}

Duration Sender::deadline() const {
  if (!is_waiting()) return Duration::forever();
  return std::min(probe_deadline(), waiting_since_ + round_trip_.timeout(timeouts_));
}

void Sender::time_out(Duration now) {
  if (now >= waiting_since_ + round_trip_.timeout(timeouts_)) {
    slow_down(Phase::kRestart);
    ++timeouts_;
    waiting_since_ = now;
    received_.clear();
    repeats_ = 0;
    lost_ = sent_;
    return resend_from_front();
  }
  ++probes_;
  last_sent_ = now;
  // With no gap known, the last segment goes, and its ACK will show any.
  if (gets_blocks_ && received_.empty()) {
    is_probe_due_ = true;
    return;
  }
  find_losses();
  lost_ = std::max(lost_, std::min(acknowledged_ + segment_size_, sent_));
  resend_from_front();
}

}  // namespace cordon::net
