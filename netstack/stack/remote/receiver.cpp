#include "netstack/stack/remote/receiver.h"

#include <algorithm>

namespace cordon::net {
namespace {

constexpr uint64_t kLargestBuffer = 4 << 20;
static_assert(kLargestBuffer >> Receiver::kScale <= UINT16_MAX);

}  // namespace

void Receiver::start(uint16_t segment_size, bool scales) {
  step_ = std::min<uint16_t>(segment_size, kFirstWindow / 4);
  scale_ = scales ? kScale : 0;
}

// The last quarter is not for other hosts to fill.
uint64_t Receiver::spare_memory() const {
  return memory_.left() - std::min(memory_.left(), memory_.limit() / 4);
}

void Receiver::take(uint64_t offset, Bytes data, bool ends, Delivery deliver) {
  if (has_ended_) return;
  if (const uint64_t room = Span{offset, limit_}.size(); data.size() > room || offset > limit_) {
    data = data.first(room);
    ends = false;
  }
  if (offset != expected_) {
    if (spare_memory() > data.size()) early_.keep(offset, data, ends, 2 * window() + kFirstWindow);
    return;
  }
  // The queue may double. An empty one may have any memory, so that a reader always gets on.
  const uint64_t available = queue_.empty() ? memory_.left() : spare_memory();
  if (!data.empty() && 2 * (queue_.size() + data.size()) > available) return;

  const auto pass_on = [&](Bytes bytes, bool is_last) {
    deliver(bytes, is_last);
    expected_ += bytes.size() + (is_last ? 1 : 0);
    has_ended_ = is_last;
  };
  pass_on(data, ends);
  while (const auto piece = early_.take(has_ended_ ? UINT64_MAX : expected_)) {
    pass_on(piece->bytes, piece->ends);
  }
}

// As on Linux, the buffer follows what is read in a round trip, unless its size has been chosen.
void Receiver::tune(Duration now, Duration round_trip) {
  const Duration elapsed = now - measured_since_;
  if (elapsed <= round_trip) return;
  const uint64_t read = expected_ - queue_.size();
  const auto rounds = static_cast<uint64_t>(elapsed / (round_trip + Duration::nanoseconds(1)));
  grown_size_ = std::max(grown_size_, 2 * (read - read_before_) / rounds);
  read_before_ = read;
  measured_since_ = now;
}

uint64_t Receiver::buffer_size() const {
  if (scale_ == 0 || spare_memory() == 0) return kFirstWindow;
  const bool grows =
      settings_.receive_buffer == Settings().receive_buffer && memory_.used() < memory_.limit() / 4;
  const uint64_t size = std::max<uint64_t>(settings_.receive_buffer, grows ? grown_size_ : 0);
  return std::clamp<uint64_t>(size, kFirstWindow, kLargestBuffer);
}

// It opens by a good step or not at all (RFC 1122, 4.2.3.3).
uint64_t Receiver::possible_window() const {
  const uint64_t free = Span{queue_.size(), buffer_size()}.size();
  return free >= window() + step_ ? free : window();
}

bool Receiver::has_news() const { return !has_ended_ && possible_window() > 2 * window(); }

uint16_t Receiver::announce() {
  limit_ = expected_ + possible_window();
  return static_cast<uint16_t>(window() >> scale_);
}

}  // namespace cordon::net
