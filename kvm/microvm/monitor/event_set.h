// The files that the sentry's event loop waits for.
#pragma once

#include <mutex>
#include <vector>

#include "kvm/microvm/protocol/arguments.h"
#include "platform/platform.h"

namespace cordon::microvm {

// Between the protocol's bits and those of poll and epoll. EINVAL for a bit that is not known.
Result<uint32_t> host_events(uint64_t events);
uint64_t protocol_events(uint32_t events);

// It is a parker that also returns when a watched file has an event.
class EventSet final : public platform::Parker {
 public:
  static Result<std::shared_ptr<EventSet>> create(platform::Host& host);
  explicit EventSet(platform::Host& host) : host_(host) {}

  // `events` are the host's, and the token is at most kMaxToken.
  Result<void> watch(const UniqueFd& file, uint32_t events, uint64_t token);
  void forget(const UniqueFd& file);

  // Hold this from `park` until done with `found`.
  std::mutex& in_use() { return in_use_; }
  // Has the next `park` find no more than this, which is from 1 to kMaxEvents.
  void set_capacity(uint32_t capacity) { capacity_ = capacity; }
  void park(Duration deadline) override;
  [[nodiscard]] std::span<const Event> found() const { return found_; }

  void wake() override;

 private:
  Result<void> control(int operation, const UniqueFd& file, uint32_t events, uint64_t token);
  void set_timer(Duration deadline, Duration left);

  platform::Host& host_;
  UniqueFd epoll_;
  UniqueFd bell_;
  UniqueFd timer_;  // The host lets a timeout of epoll's own be late by a thousandth.

  std::mutex in_use_;
  Duration timer_deadline_ = Duration::forever();
  uint32_t capacity_ = 1;
  std::vector<Event> found_;
};

}  // namespace cordon::microvm
