// The reactor is touched only under the kernel lock, from whichever thread holds it.
#include "sentry/kernel/event_loop.h"

#include <utility>

#include "sentry/kernel/kernel.h"

namespace cordon::sentry {
namespace {

using For = platform::Reactor::Watch::For;

template <class F>
auto in_kernel(Kernel& kernel, F action) {
  return [&kernel, action = std::move(action)] {
    const std::lock_guard lock(kernel.lock());
    action();
    kernel.release_doomed();
  };
}

}  // namespace

EventLoop::EventLoop(Kernel& kernel) : kernel_(kernel), reactor_(kernel.host().create_reactor()) {}

EventLoop::~EventLoop() = default;

void EventLoop::run() { reactor_->run(); }

void EventLoop::stop() { reactor_->stop(); }

// A timer that is set too early is left to ring for nothing, which is cheaper than moving it.
void EventLoop::schedule() {
  if (alarms_.empty() || alarms_.begin()->first >= scheduled_) return;
  scheduled_ = alarms_.begin()->first;
  reactor_->set_timer(scheduled_ - kernel_.monotonic(),
                      in_kernel(kernel_, [this] { ring_due_alarms(); }));
}

void EventLoop::ring_due_alarms() {
  const Duration now = kernel_.monotonic();
  scheduled_ = Duration();
  // An alarm that sets itself to the past waits for the next round.
  for (size_t left = alarms_.size(); left > 0; --left) {
    if (alarms_.empty() || alarms_.begin()->first > now) break;
    Alarm& alarm = *alarms_.begin()->second;
    alarm.cancel();
    alarm.callback_();
  }
  scheduled_ = Duration::forever();
  schedule();
}

Alarm::Alarm(Kernel& kernel, std::function<void()> callback)
    : loop_(kernel.event_loop()), callback_(std::move(callback)) {}

void Alarm::set(Duration deadline) {
  cancel();
  entry_ = loop_.alarms_.emplace(deadline, this);
  loop_.schedule();
}

void Alarm::cancel() {
  if (entry_) loop_.alarms_.erase(*std::exchange(entry_, std::nullopt));
}

struct HostWatch::State {
  Kernel& kernel;
  std::unique_ptr<platform::Reactor::Watch> watch;
  std::function<void(Events)> callback;
  Events expected = 0;
};

Result<std::unique_ptr<HostWatch>> HostWatch::create(Kernel& kernel, int fd,
                                                     std::function<void(Events)> callback) {
  auto watch = TRY(kernel.event_loop().reactor_->watch(fd));
  auto state = std::make_shared<State>(State{kernel, std::move(watch), std::move(callback)});
  return std::unique_ptr<HostWatch>(new HostWatch(std::move(state)));
}

HostWatch::~HostWatch() { state_->watch.reset(); }

void HostWatch::expect(Events events) {
  constexpr std::array kWaits{std::pair(kReadable, For::kInput), std::pair(kWritable, For::kRoom),
                              std::pair(kError, For::kError)};
  for (const auto& wait : kWaits) {
    const Events direction = wait.first;
    if ((events & direction) == 0 || (state_->expected & direction) != 0) continue;
    state_->expected |= direction;
    const auto ready = [weak = std::weak_ptr(state_), direction] {
      const auto state = weak.lock();
      if (!state) return;
      state->expected &= ~direction;
      state->callback(direction);
    };
    state_->watch->wait(wait.second, in_kernel(state_->kernel, ready));
  }
}

}  // namespace cordon::sentry
