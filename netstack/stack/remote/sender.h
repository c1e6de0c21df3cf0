#pragma once

#include "netstack/stack/remote/round_trip.h"
#include "netstack/stack/remote/spans.h"

namespace cordon::net {

// Decides which part of a stream to send, and when to send it again. It holds no data, and a FIN is
// one more offset.
//
// Congestion control is Reno's. What lies before a selectively acknowledged part is taken for lost
// (RFC 6675), and with a peer that sends no such blocks, what repeated ACKs point at (RFC 6582).
// When ACKs stop, a probe asks for one (RFC 8985), long before the timeout.
class Sender {
 public:
  struct Acknowledgement {
    uint64_t offset = 0;  // From `acknowledged` to `sent`.
    std::span<const Span> blocks;
    bool is_bare = false;  // It brought neither data nor a new window.
  };

  [[nodiscard]] uint64_t acknowledged() const { return acknowledged_; }
  [[nodiscard]] uint64_t sent() const { return sent_; }
  [[nodiscard]] bool is_waiting() const { return sent_ != acknowledged_; }
  [[nodiscard]] uint16_t segment_size() const { return segment_size_; }
  [[nodiscard]] uint64_t window() const { return window_; }
  [[nodiscard]] uint64_t threshold() const { return threshold_; }
  // Since anything was last acknowledged.
  [[nodiscard]] uint32_t timeouts() const { return timeouts_; }
  RoundTrip& round_trip() { return round_trip_; }
  [[nodiscard]] const RoundTrip& round_trip() const { return round_trip_; }

  void start(uint16_t segment_size, bool gets_blocks);
  // What is on its way in larger segments is sent again.
  void lower_segment_size(uint16_t size);

  // Empty if nothing should go now. There is data up to `written`, and the peer has room up to
  // `limit`. The caller may send just the front of it.
  [[nodiscard]] Span next(uint64_t written, uint64_t limit) const;
  void note_sent(Span span, Duration now);
  void note(const Acknowledgement& acknowledgement, Duration now);

  // Forever, unless it `is_waiting`.
  [[nodiscard]] Duration deadline() const;
  // After this, `next` has something.
  void time_out(Duration now);

 private:
  enum class Phase : uint8_t { kOpen, kRepair, kRestart };

  [[nodiscard]] uint64_t in_network() const;
  [[nodiscard]] uint64_t whole_segments(uint64_t size) const { return size - size % segment_size_; }
  [[nodiscard]] Duration probe_deadline() const;
  void advance(uint64_t offset, Duration now);
  void grow_window(uint64_t delivered);
  void find_losses();
  void slow_down(Phase phase);
  void resend_from_front();

  RoundTrip round_trip_;
  uint16_t segment_size_ = 536;
  bool gets_blocks_ = false;

  // acknowledged_ <= resent_ <= lost_ <= sent_. Of what is not in `received_`, all before `lost_`
  // is taken for lost, and all before `resent_` has gone again.
  uint64_t acknowledged_ = 0;
  uint64_t resent_ = 0;
  uint64_t lost_ = 0;
  uint64_t sent_ = 0;
  Spans received_;
  uint64_t sent_at_resend_ = 0;  // What lies beyond this left after the last retransmission.
  uint64_t repeats_ = 0;         // Of an ACK, from a peer that sends no blocks.
  bool is_urgent_ = false;       // One lost segment may go, whatever the window.
  bool is_probe_due_ = false;

  Phase phase_ = Phase::kOpen;
  uint64_t phase_end_ = 0;
  uint64_t window_ = 0;
  uint64_t threshold_ = UINT32_MAX;
  uint64_t credit_ = 0;  // Toward the window's next segment.

  Duration waiting_since_;
  Duration last_sent_;
  uint32_t timeouts_ = 0;
  uint32_t probes_ = 0;
  uint64_t timed_end_ = 0;  // 0 if no segment is being timed.
  Duration timed_since_;
};

}  // namespace cordon::net
