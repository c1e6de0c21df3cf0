// Asio's objects are touched only under the kernel lock, from whichever thread holds it.
#include "sentry/kernel/event_loop.h"

#include <utility>

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/steady_timer.hpp>

#include "sentry/kernel/kernel.h"

namespace cordon::sentry {
namespace {

namespace asio = boost::asio;
using Executor = asio::io_context::executor_type;
using SteadyClock = std::chrono::steady_clock;
using Descriptor = asio::posix::stream_descriptor;

// A completion handler that does `action` as the kernel, unless the wait was cancelled.
template <class F>
auto in_kernel(Kernel& kernel, F action) {
  return [&kernel, action = std::move(action)](const boost::system::error_code& error) {
    if (error == asio::error::operation_aborted) return;
    const std::lock_guard lock(kernel.lock());
    action();
    kernel.release_doomed();
  };
}

}  // namespace

struct EventLoop::Reactor {
  asio::io_context context{1};
  asio::basic_waitable_timer<SteadyClock, asio::wait_traits<SteadyClock>, Executor> timer{context};
};

EventLoop::EventLoop(Kernel& kernel) : kernel_(kernel), reactor_(std::make_unique<Reactor>()) {}

EventLoop::~EventLoop() = default;

void EventLoop::run() {
  const auto keep_running = asio::make_work_guard(reactor_->context);
  reactor_->context.run();
}

void EventLoop::stop() { reactor_->context.stop(); }

// A timer that is set too early is left to ring for nothing, which is cheaper than moving it.
void EventLoop::schedule() {
  if (alarms_.empty() || alarms_.begin()->first >= scheduled_) return;
  scheduled_ = alarms_.begin()->first;
  const Duration wait = std::min(scheduled_ - kernel_.monotonic(), Duration::seconds(1 << 24));
  reactor_->timer.expires_after(std::chrono::nanoseconds(wait.in_nanoseconds()));
  reactor_->timer.async_wait(in_kernel(kernel_, [this] { ring_due_alarms(); }));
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
  Descriptor descriptor;
  std::function<void(Events)> callback;
  Events expected = 0;
};

Result<std::unique_ptr<HostWatch>> HostWatch::create(Kernel& kernel, int fd,
                                                     std::function<void(Events)> callback) {
  Descriptor descriptor(kernel.event_loop().reactor_->context);
  boost::system::error_code error;
  descriptor.assign(fd, error);
  if (error) return Errno{error.value()};
  auto state = std::make_shared<State>(State{kernel, std::move(descriptor), std::move(callback)});
  return std::unique_ptr<HostWatch>(new HostWatch(std::move(state)));
}

HostWatch::~HostWatch() { state_->descriptor.release(); }

void HostWatch::expect(Events events) {
  constexpr std::array kWaits{std::pair(kReadable, Descriptor::wait_read),
                              std::pair(kWritable, Descriptor::wait_write),
                              std::pair(kError, Descriptor::wait_error)};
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
    state_->descriptor.async_wait(wait.second, in_kernel(state_->kernel, ready));
  }
}

}  // namespace cordon::sentry
