// The one thread that waits for the host: for descriptors to become ready, and for time to pass.
// Callbacks run there under the kernel lock, and never wait. An idle loop does not wake.
#pragma once

#include <functional>
#include <map>
#include <memory>

#include "platform/base/duration.h"
#include "platform/base/result.h"
#include "platform/reactor.h"
#include "sentry/kernel/wait_queue.h"

namespace cordon::sentry {

class Kernel;
class Alarm;

class EventLoop {
 public:
  explicit EventLoop(Kernel& kernel);
  ~EventLoop();

  // Call without the kernel lock. Returns after `stop`.
  void run();
  void stop();

 private:
  friend class Alarm;
  friend class HostWatch;
  using Alarms = std::multimap<Duration, Alarm*>;

  void schedule();
  void ring_due_alarms();

  Kernel& kernel_;
  std::unique_ptr<platform::Reactor> reactor_;
  Alarms alarms_;
  Duration scheduled_ = Duration::forever();
};

// Calls back once, when the monotonic clock reaches a deadline. The callback may set it again.
class Alarm {
 public:
  Alarm(Kernel& kernel, std::function<void()> callback);
  Alarm(const Alarm&) = delete;
  Alarm& operator=(const Alarm&) = delete;
  ~Alarm() { cancel(); }

  void set(Duration deadline);
  void cancel();

 private:
  friend class EventLoop;

  EventLoop& loop_;
  std::function<void()> callback_;
  std::optional<EventLoop::Alarms::iterator> entry_;
};

// Tells when a host pipe or socket becomes ready. The descriptor must outlive the watch, and have
// no other. Watching makes it non-blocking, so it must not be the caller's own.
class HostWatch {
 public:
  static Result<std::unique_ptr<HostWatch>> create(Kernel& kernel, int fd,
                                                   std::function<void(Events)> callback);
  ~HostWatch();

  // Asks for one callback, with kReadable, kWritable or kError, when that holds or the other end
  // has gone. Asking again before it comes changes nothing. The callback may destroy the watch.
  void expect(Events events);

 private:
  struct State;
  explicit HostWatch(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

}  // namespace cordon::sentry
