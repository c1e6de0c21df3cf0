// All that the network stack needs from its surroundings.
//
// Nothing in netstack/ waits or takes a lock. Its caller makes one call at a time, and calls back
// from here only between them: the sentry does both under the kernel lock.
#pragma once

#include <functional>
#include <memory>

#include "netstack/ip/address.h"
#include "platform/base/budget.h"
#include "platform/base/bytes.h"
#include "platform/base/duration.h"

namespace cordon::net {

class Environment {
 public:
  // Calls back once, when `now` reaches the deadline. The callback may set it again, or destroy it.
  class Timer {
   public:
    virtual ~Timer() = default;
    // Replaces the deadline. Duration::forever() cancels it.
    virtual void set(Duration deadline) = 0;
  };

  // Each request gives one callback, when that holds or the other end has gone. Asking again before
  // it comes changes nothing. The callback may destroy the watch.
  class Watch {
   public:
    virtual ~Watch() = default;
    virtual void expect_input() = 0;
    virtual void expect_room() = 0;
  };

  virtual ~Environment() = default;

  virtual Duration now() = 0;
  virtual void fill_random(MutableBytes bytes) = 0;
  // Endpoints and the data that they hold are charged to this.
  virtual Budget& memory() = 0;
  virtual std::unique_ptr<Timer> create_timer(std::function<void()> callback) = 0;
  // An endpoint has tried to reach the outside, or a resolver, and there is none. This must not
  // call the stack.
  virtual void note_unreachable(TransportAddress destination) = 0;
  // `fd` is a host socket that outlives the watch.
  virtual Result<std::unique_ptr<Watch>> watch(int fd, std::function<void()> callback) = 0;
};

}  // namespace cordon::net
