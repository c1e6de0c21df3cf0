#pragma once

#include <cstdint>
#include <functional>

namespace cordon::sentry {

// A set of poll's events. POLLIN and EPOLLIN, and each other such pair, have one value.
using Events = uint32_t;
inline constexpr Events kReadable = 0x001 | 0x040;  // POLLIN, POLLRDNORM
inline constexpr Events kUrgent = 0x002;
inline constexpr Events kWritable = 0x004 | 0x100;  // POLLOUT, POLLWRNORM
inline constexpr Events kError = 0x008;
inline constexpr Events kHangup = 0x010;
inline constexpr Events kPeerClosed = 0x2000;  // POLLRDHUP
inline constexpr Events kAnyEvent = ~Events{0};

class WaitQueue;

// Calls back whenever a queue reports one of some events, until either is destroyed.
class Watch {
 public:
  // The callback runs under the kernel lock. It may notify other queues, and must not add or
  // destroy watches of this one.
  Watch(WaitQueue& queue, Events interest, std::function<void(Events)> callback);
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch();

  void set_interest(Events interest) { interest_ = interest; }

 private:
  friend class WaitQueue;

  WaitQueue* queue_;
  Watch* previous_ = nullptr;
  Watch* next_ = nullptr;
  Events interest_;
  std::function<void(Events)> callback_;
};

class WaitQueue {
 public:
  WaitQueue() = default;
  WaitQueue(const WaitQueue&) = delete;
  WaitQueue& operator=(const WaitQueue&) = delete;
  ~WaitQueue();

  // Errors and hang-ups reach every watch, whatever its interest.
  void notify(Events events = kAnyEvent);
  [[nodiscard]] bool empty() const { return first_ == nullptr; }

 private:
  friend class Watch;

  Watch* first_ = nullptr;
};

}  // namespace cordon::sentry
