#pragma once

#include "netstack/endpoints/carrier.h"
#include "netstack/lwip/tcp_block.h"
#include "netstack/stack/remote/receiver.h"
#include "netstack/stack/remote/sender.h"

namespace cordon::net {

// What a connection needs when its peer is beyond a carrier. session.cpp has what it sends and its
// timers, and session_input.cpp what it makes of the peer's segments.
//
// lwIP still runs the state machine, but is muted, and is shown only what is in order and inside
// the window, with no options. Its own recovery counts time in half seconds, ignores selective
// ACKs, cannot cut a segment smaller, and keeps copies that nobody is charged for.
class Session {
 public:
  // With its lists of spans at their longest.
  static constexpr uint64_t kCost = 1024 + 2 * Spans::kCapacity * sizeof(Span);

  // The connection's, which outlive the session.
  struct Parts {
    Environment& environment;
    Carrier& carrier;
    TcpBlock& block;
    ByteRing& unacknowledged;
    const ByteRing& received;
    const Settings& settings;
  };

  // What the owner has done.
  struct Intent {
    bool is_ending = false;
    bool is_orphan = false;
  };

  // `envelope` is that of the segments that it sends.
  Session(const Parts& parts, const Envelope& envelope, const Route& route, Charge charge);

  [[nodiscard]] const Route& route() const { return route_; }
  [[nodiscard]] uint64_t congestion_window() const { return sender_.window(); }
  [[nodiscard]] TcpStatistics statistics() const;
  // A bare ACK of all that has come.
  [[nodiscard]] Segment header() const;

  void connect();
  void accept(const Segment& opening);
  void reset();

  // Drops from `unacknowledged`. A `flush` should follow, after any more input that is at hand.
  TcpBlock::News input(const Segment& segment);
  // Sends what is due. False if the carrier is too congested for all of it.
  bool flush(Intent intent);

  [[nodiscard]] Duration deadline() const;
  // These fail if the connection should be given up. A `flush` should follow.
  Result<void> time_out();
  Result<void> note(const Setback& setback);
  // Whether it tells of a segment that is on its way, which a stranger could hardly guess.
  [[nodiscard]] bool believes(const Setback& setback) const;

  // The debt is what has been written so far.
  void incur_debt() { debt_ = written() + (intent_.is_ending ? 1 : 0); }
  [[nodiscard]] bool has_debt() const { return sender_.acknowledged() < debt_; }

 private:
  [[nodiscard]] Duration now() const { return parts_.environment.now(); }
  [[nodiscard]] bool is_opening() const;
  [[nodiscard]] uint16_t largest_segment(uint32_t mtu) const;
  // The offset after the last byte of data.
  [[nodiscard]] uint64_t written() const;
  [[nodiscard]] uint64_t peers_limit() const;
  [[nodiscard]] uint32_t own_number(uint64_t offset) const;
  [[nodiscard]] uint32_t peers_number(uint64_t offset) const;

  void transmit(const Segment& segment);
  void send_opening();
  void send_span(Span span);
  void acknowledge();
  void send_probe();
  [[nodiscard]] bool is_shut_out() const;
  [[nodiscard]] Duration silence_deadline() const;
  [[nodiscard]] Errno timeout_error() const;

  void agree_on_options(const Segment& opening);
  TcpBlock::News take_answer(const Segment& segment);
  TcpBlock::News take_reset(const Segment& segment);
  [[nodiscard]] bool is_acceptable(const Segment& segment) const;
  void object_to(const Segment& segment);
  void note_connected();
  void take_acknowledgement(const Segment& segment, bool has_same_window);
  void take_data(const Segment& segment, TcpBlock::News& news);

  Parts parts_;
  Envelope envelope_;
  Route route_;
  Charge charge_;
  Sender sender_;
  Receiver receiver_;
  Intent intent_;

  // The sequence numbers of each stream's first byte.
  uint32_t own_start_ = 0;
  uint32_t peers_start_ = 0;
  std::optional<uint8_t> peers_scale_;
  bool has_blocks_ = false;
  std::optional<uint64_t> end_;  // The offset of our FIN, once that has left.
  uint64_t debt_ = 0;

  bool owes_ack_ = false;
  uint64_t acknowledged_last_ = 0;
  Duration next_objection_;

  // Of the handshake, of a closed window, or of a peer that is silent.
  uint32_t tries_ = 0;
  Duration last_try_;
  uint32_t unanswered_ = 0;  // Probes and timeouts since the peer last gave a sign of life.
  uint32_t openings_ = 0;
  Duration last_heard_;
  Duration last_progress_;
  Errno soft_error_;
};

}  // namespace cordon::net
