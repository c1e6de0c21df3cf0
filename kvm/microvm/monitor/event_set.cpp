#include "kvm/microvm/monitor/event_set.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/timerfd.h>

#include "platform/base/host_io.h"

namespace cordon::microvm {
namespace {

constexpr uint64_t kBellToken = kMaxToken + 1;
constexpr uint64_t kTimerToken = kMaxToken + 2;

// Epoll's bits have the same values as poll's.
constexpr std::array<std::pair<uint64_t, uint32_t>, 6> kEventBits{{
    {Event::kInput, POLLIN},
    {Event::kOutput, POLLOUT},
    {Event::kUrgent, POLLPRI},
    {Event::kFailed, POLLERR},
    {Event::kHungUp, POLLHUP},
    {Event::kInputEnded, POLLRDHUP},
}};

Result<UniqueFd> adopt(int fd) {
  if (fd < 0) return Errno::last();
  return UniqueFd(fd);
}

}  // namespace

Result<uint32_t> host_events(uint64_t events) {
  uint32_t result = 0;
  for (const auto& [ours, hosts] : kEventBits) {
    if ((events & ours) != 0) result |= hosts;
    events &= ~ours;
  }
  if (events != 0) return Errno{EINVAL};
  return result;
}

uint64_t protocol_events(uint32_t events) {
  uint64_t result = 0;
  for (const auto& [ours, hosts] : kEventBits) {
    if ((events & hosts) != 0) result |= ours;
  }
  return result;
}

Result<std::shared_ptr<EventSet>> EventSet::create(platform::Host& host) {
  auto set = std::make_shared<EventSet>(host);
  set->epoll_ = TRY(adopt(epoll_create1(EPOLL_CLOEXEC)));
  set->bell_ = TRY(adopt(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)));
  set->timer_ = TRY(adopt(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)));
  // Each ring is an edge, so neither is ever read.
  TRY(set->control(EPOLL_CTL_ADD, set->bell_, EPOLLIN, kBellToken));
  TRY(set->control(EPOLL_CTL_ADD, set->timer_, EPOLLIN, kTimerToken));
  return set;
}

Result<void> EventSet::control(int operation, const UniqueFd& file, uint32_t events,
                               uint64_t token) {
  epoll_event request{.events = events | EPOLLET, .data = {.u64 = token}};
  if (epoll_ctl(epoll_.get(), operation, file.get(), &request) != 0) return Errno::last();
  return {};
}

Result<void> EventSet::watch(const UniqueFd& file, uint32_t events, uint64_t token) {
  const Result<void> replaced = control(EPOLL_CTL_MOD, file, events, token);
  if (!replaced.failed_with(ENOENT)) return replaced;
  const int enabled = 1;
  if (ioctl(file.get(), FIONBIO, &enabled) != 0) return Errno::last();
  return control(EPOLL_CTL_ADD, file, events, token);
}

void EventSet::forget(const UniqueFd& file) {
  ignore(control(EPOLL_CTL_DEL, file, 0, 0));  // It may never have been watched.
}

// The host's timer is told how long is left, since the platform's clock need not be the host's.
void EventSet::set_timer(Duration deadline, Duration left) {
  if (std::exchange(timer_deadline_, deadline) == deadline) return;
  itimerspec setting{};
  if (deadline != Duration::forever()) {
    setting.it_value = {left.in_seconds(), left.subsecond_nanoseconds()};
  }
  timerfd_settime(timer_.get(), 0, &setting, nullptr);
}

void EventSet::park(Duration deadline) {
  const Duration left = deadline - host_.now(platform::Host::Clock::kMonotonic);
  const bool waits = left > Duration();
  if (waits) set_timer(deadline, left);

  std::array<epoll_event, kMaxEvents> ready;
  const int count =
      epoll_wait(epoll_.get(), ready.data(), static_cast<int>(capacity_), waits ? -1 : 0);
  found_.clear();
  for (const epoll_event& event : std::span(ready).first(static_cast<size_t>(std::max(count, 0)))) {
    const uint64_t token = event.data.u64;
    if (token == kTimerToken) timer_deadline_ = Duration::forever();
    if (token <= kMaxToken) found_.push_back({token, protocol_events(event.events)});
  }
}

void EventSet::wake() {
  ignore(host::write(bell_.get(), bytes_of(uint64_t{1})));  // Its count cannot fill up.
}

}  // namespace cordon::microvm
