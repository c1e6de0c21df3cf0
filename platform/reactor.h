#pragma once

#include <functional>
#include <memory>

#include "platform/base/duration.h"
#include "platform/base/result.h"

namespace cordon::platform {

// Waits for descriptors and for time, and calls back on the thread that is in `run`. Any thread may
// call the rest, one at a time.
class Reactor {
 public:
  using Callback = std::function<void()>;

  class Watch {
   public:
    enum class For { kInput, kRoom, kError };

    virtual ~Watch() = default;
    // Calls back once, when that holds or the other end has gone. A callback that was due already
    // may still come after the watch has been destroyed.
    virtual void wait(For what, Callback callback) = 0;
  };

  virtual ~Reactor() = default;

  // Returns after `stop`.
  virtual void run() = 0;
  virtual void stop() = 0;
  // There is one timer. Setting it again drops the earlier callback, unless that was due already.
  virtual void set_timer(Duration delay, Callback callback) = 0;
  // `fd` is a pipe or a socket that outlives the watch, and has no other. It becomes non-blocking.
  virtual Result<std::unique_ptr<Watch>> watch(int fd) = 0;
};

}  // namespace cordon::platform
