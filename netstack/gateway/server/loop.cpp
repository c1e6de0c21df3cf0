#include "netstack/gateway/server/loop.h"

#include <time.h>

#include <algorithm>
#include <climits>

namespace cordon::gateway::server {
namespace {

// Rounds up, since waking early would only mean waiting again.
int in_milliseconds(Duration delay) {
  constexpr Duration kUnit = Duration::milliseconds(1);
  const int64_t count = (delay + kUnit - Duration::nanoseconds(1)) / kUnit;
  return static_cast<int>(std::clamp<int64_t>(count, 0, INT_MAX));
}

}  // namespace

Result<std::unique_ptr<Loop>> Loop::create() {
  UniqueFd epoll(epoll_create1(EPOLL_CLOEXEC));
  if (!epoll.valid()) return Errno::last();
  return std::unique_ptr<Loop>(new Loop(std::move(epoll)));
}

Duration Loop::now() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  return Duration::seconds(time.tv_sec) + Duration::nanoseconds(time.tv_nsec);
}

Result<void> Loop::step() {
  if (!ready_.empty()) {
    const epoll_event event = ready_.front();
    ready_ = ready_.subspan(1);
    if (auto* watch = static_cast<Watch*>(event.data.ptr)) watch->handler_(event.events);
  } else if (!deadlines_.empty() && deadlines_.begin()->first <= last_woken_) {
    Timer& timer = *deadlines_.begin()->second;
    timer.clear();
    timer.handler_();
  } else {
    TRY(wait());
  }
  disposed_.clear();
  return {};
}

Result<void> Loop::wait() {
  const int timeout = deadlines_.empty() ? -1 : in_milliseconds(deadlines_.begin()->first - now());
  const int count =
      epoll_wait(epoll_.get(), events_.data(), static_cast<int>(events_.size()), timeout);
  if (count < 0 && errno != EINTR) return Errno::last();
  ready_ = std::span(events_).first(static_cast<size_t>(std::max(count, 0)));
  last_woken_ = now();
  return {};
}

Result<void> Watch::set(int fd, uint32_t events) {
  if (fd == fd_ && events == events_) return {};
  // Errors and hang-ups cannot be masked, and would make the loop spin if they were levels.
  epoll_event request{.events = events == 0 ? uint32_t{EPOLLET} : events, .data = {.ptr = this}};
  if (epoll_ctl(loop_.epoll_.get(), fd == fd_ ? EPOLL_CTL_MOD : EPOLL_CTL_ADD, fd, &request) != 0) {
    return Errno::last();
  }
  fd_ = fd;
  events_ = events;
  return {};
}

void Watch::clear() {
  if (fd_ < 0) return;
  epoll_ctl(loop_.epoll_.get(), EPOLL_CTL_DEL, std::exchange(fd_, -1), nullptr);
  for (epoll_event& event : loop_.ready_) {
    if (event.data.ptr == this) event.data.ptr = nullptr;
  }
}

void Timer::set(Duration delay) {
  clear();
  entry_ = loop_.deadlines_.emplace(Loop::now() + delay, this);
}

void Timer::clear() {
  const auto none = loop_.deadlines_.end();
  if (entry_ != none) loop_.deadlines_.erase(std::exchange(entry_, none));
}

}  // namespace cordon::gateway::server
