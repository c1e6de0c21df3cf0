#include "tools/fuzz/targets/monitor/mock_host.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <algorithm>

#include "platform/base/arithmetic.h"

namespace cordon::fuzz {
namespace {

MockHost* current = nullptr;

class MockParker final : public platform::Parker {
 public:
  explicit MockParker(MockHost& host) : host_(host) {}

  void park(Duration deadline) override {
    if (!woken_) host_.director.let_others_run();
    if (!std::exchange(woken_, false)) host_.time = std::max(host_.time, deadline);
  }
  void wake() override { woken_ = true; }

 private:
  MockHost& host_;
  bool woken_ = false;
};

int fail_with(int code) {
  errno = code;
  return -1;
}

}  // namespace

MockHost::MockHost(Director& director) : director(director) { current = this; }

MockHost::~MockHost() {
  CHECK(unstarted.empty());
  current = nullptr;
}

void MockHost::fill_random(MutableBytes bytes) { std::ranges::fill(bytes, std::byte{0x5a}); }

Result<void> MockHost::start_thread(std::function<void()> body) {
  director.let_others_run();
  if (director.host_should_fail()) return Errno{EAGAIN};
  unstarted.push_back(std::move(body));
  return {};
}

std::unique_ptr<platform::Parker> MockHost::create_parker() {
  return std::make_unique<MockParker>(*this);
}

// The linker sends the monitor's calls to each __wrap_ function, and __real_ ones to the library.
extern "C" {

decltype(poll) __real_poll;
decltype(epoll_wait) __real_epoll_wait;
decltype(timerfd_settime) __real_timerfd_settime;
decltype(fallocate) __real_fallocate;

int __wrap_poll(pollfd* requests, nfds_t count, int milliseconds) {
  if (current == nullptr) return __real_poll(requests, count, milliseconds);
  current->director.let_others_run();
  const int ready = __real_poll(requests, count, 0);
  // The monitor holds the file, whatever has become of its handle.
  CHECK((requests->revents & POLLNVAL) == 0);
  if (ready != 0) return ready;
  if (milliseconds < 0) return fail_with(ENOMEM);
  // The longest timeout stands for a longer wait, which would take thousands of them.
  current->time += Duration::milliseconds(milliseconds) * (milliseconds == INT32_MAX ? 1000 : 1);
  return 0;
}

int __wrap_timerfd_settime(int timer, int flags, const itimerspec* setting, itimerspec* /*old*/) {
  const auto [seconds, nanoseconds] = setting->it_value;
  CHECK(flags == 0 && seconds >= 0 && nanoseconds >= 0 && nanoseconds < 1'000'000'000);
  const Duration left = Duration::seconds(seconds) + Duration::nanoseconds(nanoseconds);
  current->timer = left.is_zero() ? -1 : timer;
  current->timer_deadline = current->time + left;
  return 0;
}

int __wrap_epoll_wait(int epoll, epoll_event* events, int capacity, int milliseconds) {
  current->director.let_others_run();
  const int ready = __real_epoll_wait(epoll, events, capacity, 0);
  if (ready != 0 || milliseconds == 0) return ready;
  if (current->timer < 0) return fail_with(EINTR);

  current->time = std::max(current->time, current->timer_deadline);
  constexpr itimerspec kAtOnce{.it_value = {.tv_nsec = 1}};
  CHECK(__real_timerfd_settime(std::exchange(current->timer, -1), 0, &kAtOnce, nullptr) == 0);
  return static_cast<int>(TEMP_FAILURE_RETRY(__real_epoll_wait(epoll, events, capacity, -1)));
}

// The launcher's limits, not the monitor's, keep a sentry from filling the host's memory.
int __wrap_fallocate(int fd, int mode, off_t offset, off_t size) {
  if (size > off_t{64 * kKiB}) return fail_with(ENOSPC);
  return __real_fallocate(fd, mode, offset, size);
}
}

}  // namespace cordon::fuzz
