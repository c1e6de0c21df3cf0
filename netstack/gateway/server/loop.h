// The gateway's event loop: epoll and a list of deadlines. With no deadline it sleeps for good.
#pragma once

#include <sys/epoll.h>

#include <array>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "platform/base/duration.h"
#include "platform/base/result.h"
#include "platform/base/unique_fd.h"

namespace cordon::gateway::server {

class Timer;
class Watch;

class Loop {
 public:
  static Result<std::unique_ptr<Loop>> create();
  static Duration now();

  // Calls one handler, or waits until there is one to call.
  Result<void> step();
  // Destroys `object` before any other handler is called. So a handler can end its own owner.
  void dispose(std::shared_ptr<void> object) { disposed_.push_back(std::move(object)); }

 private:
  friend Timer;
  friend Watch;
  using Deadlines = std::multimap<Duration, Timer*>;

  explicit Loop(UniqueFd epoll) : epoll_(std::move(epoll)) {}

  Result<void> wait();

  UniqueFd epoll_;
  std::array<epoll_event, 64> events_{};
  std::span<epoll_event> ready_;  // Those that are still to be handled.
  Deadlines deadlines_;
  Duration last_woken_;
  std::vector<std::shared_ptr<void>> disposed_;
};

// Calls its handler for as long as a descriptor is ready. So a handler does one small piece of work
// and returns, and no peer can keep the loop from the others.
class Watch {
 public:
  using Handler = std::function<void(uint32_t events)>;

  Watch(Loop& loop, Handler handler) : loop_(loop), handler_(std::move(handler)) {}
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch() { clear(); }

  // With no `events`, an error or a hang-up is still reported, but only when it is news. Clear the
  // watch before `fd` is closed or replaced.
  Result<void> set(int fd, uint32_t events);
  void clear();

 private:
  friend Loop;

  Loop& loop_;
  Handler handler_;
  int fd_ = -1;
  uint32_t events_ = 0;
};

// Calls its handler once for each time that it is set and runs out.
class Timer {
 public:
  Timer(Loop& loop, std::function<void()> handler) : loop_(loop), handler_(std::move(handler)) {}
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;
  ~Timer() { clear(); }

  void set(Duration delay);
  void clear();

 private:
  friend Loop;

  Loop& loop_;
  std::function<void()> handler_;
  Loop::Deadlines::iterator entry_ = loop_.deadlines_.end();
};

}  // namespace cordon::gateway::server
