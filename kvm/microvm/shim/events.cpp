// What Asio's reactor uses: an epoll set of edge-triggered files, an eventfd that interrupts the
// wait, and a timerfd that ends it. The files are in the monitor's set. The other two are state
// here, which sets the deadline of `kWaitEvents`, so changing them seldom leaves the VM.
#include <sys/eventfd.h>
#include <sys/timerfd.h>

#include <algorithm>
#include <utility>

#include "kvm/microvm/shim/linux_calls.h"
#include "kvm/microvm/shim/mutex.h"

namespace cordon::microvm::shim {
namespace {

constexpr int kEpoll = kMaxHandles;
constexpr int kBell = kEpoll + 1;
constexpr int kTimer = kEpoll + 2;

// Epoll's bits have the same values as poll's.
constexpr std::array<std::pair<uint64_t, uint32_t>, 6> kEventBits{{
    {Event::kInput, POLLIN},
    {Event::kOutput, POLLOUT},
    {Event::kUrgent, POLLPRI},
    {Event::kFailed, POLLERR},
    {Event::kHungUp, POLLHUP},
    {Event::kInputEnded, POLLRDHUP},
}};

uint64_t encode(uint32_t events) {
  uint64_t result = 0;
  for (const auto& [monitors, linuxs] : kEventBits) result |= (events & linuxs) != 0 ? monitors : 0;
  return result;
}

uint32_t decode(uint64_t events) {
  uint32_t result = 0;
  for (const auto& [monitors, linuxs] : kEventBits) result |= (events & monitors) != 0 ? linuxs : 0;
  return result;
}

// The bell or the timer.
struct Source {
  bool open;
  bool watched;
  uint64_t token;
  int64_t ready_at;  // On the monotonic clock. 0 is never.

  [[nodiscard]] int64_t deadline() const {
    return watched && ready_at != 0 ? ready_at : kNoDeadline;
  }
};
constexpr int64_t kAtOnce = 1;

struct Loop {
  Mutex mutex;
  bool open;
  Source bell;  // Edge-triggered.
  bool bell_has_count;
  Source timer;           // Level-triggered.
  int64_t waiting_until;  // 0 unless a thread is in `kWaitEvents`, or on its way there.
  uint32_t changes;       // The word that it waits on.
};
constinit Loop loop{};

Source* source_of(int fd) {
  Source* source = fd == kBell ? &loop.bell : fd == kTimer ? &loop.timer : nullptr;
  return source != nullptr && source->open ? source : nullptr;
}

int64_t next_deadline() { return std::min(loop.bell.deadline(), loop.timer.deadline()); }

// Does `action` to the loop, and wakes the thread in it if that would now sleep too long.
template <class Action>
Answer alter(Action action) {
  Answer answer = 0;
  {
    const Mutex::Guard guard(loop.mutex);
    answer = action();
    if (next_deadline() >= loop.waiting_until) return answer;
    loop.waiting_until = 0;
    ++loop.changes;
  }
  call_monitor(Call::kWake, &loop.changes, 1);
  return answer;
}

Answer open(bool& is_open, int fd) { return std::exchange(is_open, true) ? -EMFILE : fd; }

Answer watch_source(int fd, const epoll_event* request) {
  Source* source = source_of(fd);
  if (source == nullptr) return -EBADF;
  if (request != nullptr && ((request->events & EPOLLET) != 0) != (fd == kBell)) return -EINVAL;
  source->watched = request != nullptr;
  if (request != nullptr) source->token = request->data.u64;
  // Asio never empties the bell. It rings it by asking again for what is already ready.
  if (fd == kBell && loop.bell_has_count) source->ready_at = kAtOnce;
  return 0;
}

// Stores up to two events, and returns how many.
int collect_sources(epoll_event* events) {
  int count = 0;
  if (loop.bell.deadline() != kNoDeadline) {
    events[count++] = {EPOLLIN, {.u64 = loop.bell.token}};
    loop.bell.ready_at = 0;
  }
  if (loop.timer.deadline() != kNoDeadline && loop.timer.deadline() <= now(CLOCK_MONOTONIC)) {
    events[count++] = {EPOLLIN, {.u64 = loop.timer.token}};
  }
  return count;
}

// Always asks the monitor, so that a busy timer cannot starve the files. It may find nothing.
Answer wait_once(epoll_event* events, int capacity, int64_t deadline) {
  uint32_t seen = 0;
  {
    const Mutex::Guard guard(loop.mutex);
    loop.waiting_until = deadline = std::min(deadline, next_deadline());
    seen = loop.changes;
  }
  std::array<Event, kMaxEvents> found;
  const Answer count =
      call_monitor(Call::kWaitEvents, found.data(), std::min(capacity - 2, int{kMaxEvents}),
                   deadline, &loop.changes, seen);
  const Mutex::Guard guard(loop.mutex);
  loop.waiting_until = 0;
  if (count < 0) return count;
  for (size_t index = 0; index < static_cast<size_t>(count); ++index) {
    events[index] = {decode(found[index].events), {.u64 = found[index].token}};
  }
  return count + collect_sources(events + count);
}

}  // namespace

Answer poll(pollfd* requests, nfds_t count, int timeout) {
  if (count != 1) return -EINVAL;
  const Answer events =
      call_monitor(Call::kPoll, requests->fd, encode(static_cast<uint16_t>(requests->events)),
                   deadline_in(timeout));
  if (events < 0 && events != -EBADF) return events;
  requests->revents = static_cast<int16_t>(events < 0 ? POLLNVAL : decode(to_argument(events)));
  return requests->revents != 0 ? 1 : 0;
}

Answer epoll_create1() {
  return alter([] { return open(loop.open, kEpoll); });
}

Answer eventfd2(uint32_t count, int flags) {
  if (count != 0 || (flags & EFD_SEMAPHORE) != 0) return -EINVAL;
  return alter([] { return open(loop.bell.open, kBell); });
}

Answer timerfd_create(clockid_t clock) {
  if (clock != CLOCK_MONOTONIC) return -EINVAL;
  return alter([] { return open(loop.timer.open, kTimer); });
}

Answer timerfd_settime(int fd, int flags, const itimerspec* setting, itimerspec* old) {
  const int64_t start = now(CLOCK_MONOTONIC);
  const int64_t length = nanoseconds_after(0, setting->it_value);
  if (length < 0 || nanoseconds_after(0, setting->it_interval) != 0) return -EINVAL;
  const bool is_relative = length != 0 && (flags & TFD_TIMER_ABSTIME) == 0;
  const int64_t expiry = is_relative ? nanoseconds_after(start, setting->it_value) : length;

  return alter([&]() -> Answer {
    if (source_of(fd) != &loop.timer) return -EBADF;
    const int64_t left = std::max(std::exchange(loop.timer.ready_at, expiry) - start, int64_t{0});
    if (old != nullptr) *old = {.it_value = {left / kSecond, left % kSecond}};
    return 0;
  });
}

Answer epoll_ctl(int epoll, int operation, int fd, const epoll_event* request) {
  if (epoll != kEpoll) return -EBADF;
  if (operation == EPOLL_CTL_DEL) request = nullptr;
  if (is_of_event_loop(fd)) return alter([&] { return watch_source(fd, request); });
  if (request == nullptr) return call_monitor(Call::kWatch, fd, 0, 0);
  if ((request->events & EPOLLET) == 0) return -EINVAL;
  return call_monitor(Call::kWatch, fd, encode(request->events | EPOLLERR | EPOLLHUP),
                      request->data.u64);
}

// There must be room for the bell, the timer and a file.
Answer epoll_wait(int epoll, epoll_event* events, int capacity, int timeout) {
  if (epoll != kEpoll) return -EBADF;
  if (capacity < 3) return -EINVAL;
  const int64_t deadline = deadline_in(timeout);
  for (;;) {
    const Answer count = wait_once(events, capacity, deadline);
    if (count != 0 || (deadline != kNoDeadline && deadline <= now(CLOCK_MONOTONIC))) return count;
  }
}

Answer write_to_event_loop(int fd, size_t size) {
  return alter([&]() -> Answer {
    if (source_of(fd) != &loop.bell || size != sizeof(eventfd_t)) return -EINVAL;
    loop.bell_has_count = true;
    loop.bell.ready_at = kAtOnce;
    return sizeof(eventfd_t);
  });
}

Answer close_in_event_loop(int fd) {
  return alter([&]() -> Answer {
    if (fd == kEpoll) return std::exchange(loop.open, false) ? 0 : -EBADF;
    Source* source = source_of(fd);
    if (source == nullptr) return -EBADF;
    *source = {};
    if (fd == kBell) loop.bell_has_count = false;
    return 0;
  });
}

}  // namespace cordon::microvm::shim
