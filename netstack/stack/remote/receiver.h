#pragma once

#include "netstack/endpoints/endpoint.h"
#include "netstack/stack/remote/early_data.h"
#include "platform/base/duration.h"

namespace cordon::net {

// Puts a stream in order, and decides how much of it to invite. A FIN is one more offset.
class Receiver {
 public:
  // It appends the data to the queue.
  using Delivery = FunctionRef<void(Bytes data, bool ends)>;

  // What a SYN announces, and the most if windows are not scaled.
  static constexpr uint16_t kFirstWindow = UINT16_MAX;
  static constexpr uint8_t kScale = 7;

  Receiver(Budget& memory, const ByteRing& queue, const Settings& settings)
      : memory_(memory), queue_(queue), settings_(settings), early_(memory) {}

  [[nodiscard]] uint64_t expected() const { return expected_; }
  [[nodiscard]] uint64_t window() const { return Span{expected_, limit_}.size(); }
  [[nodiscard]] uint8_t scale() const { return scale_; }
  [[nodiscard]] const EarlyData& early() const { return early_; }

  void start(uint16_t segment_size, bool scales);
  // `offset` is at least `expected`. What there is no window or no memory for is dropped.
  void take(uint64_t offset, Bytes data, bool ends, Delivery deliver);
  // Lets the buffer grow if it is what holds the peer back.
  void tune(Duration now, Duration round_trip);

  // Whether the window could open so far that the peer should be told at once.
  [[nodiscard]] bool has_news() const;
  // Opens the window, and gives the header's field for it.
  uint16_t announce();

 private:
  [[nodiscard]] uint64_t buffer_size() const;
  [[nodiscard]] uint64_t possible_window() const;
  [[nodiscard]] uint64_t spare_memory() const;

  Budget& memory_;
  const ByteRing& queue_;
  const Settings& settings_;
  EarlyData early_;
  uint16_t step_ = 0;
  uint8_t scale_ = 0;
  uint64_t expected_ = 0;
  uint64_t limit_ = kFirstWindow;  // It never moves back.
  bool has_ended_ = false;

  uint64_t grown_size_ = 0;
  Duration measured_since_;
  uint64_t read_before_ = 0;
};

}  // namespace cordon::net
