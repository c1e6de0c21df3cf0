#include "platform/native/asio_reactor.h"

#include <array>
#include <utility>

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/steady_timer.hpp>

namespace cordon::platform {
namespace {

namespace asio = boost::asio;
using Executor = asio::io_context::executor_type;
using SteadyClock = std::chrono::steady_clock;
using Descriptor = asio::posix::stream_descriptor;

auto unless_cancelled(Reactor::Callback callback) {
  return [callback = std::move(callback)](const boost::system::error_code& error) {
    if (error != asio::error::operation_aborted) callback();
  };
}

class AsioWatch final : public Reactor::Watch {
 public:
  explicit AsioWatch(Descriptor descriptor) : descriptor_(std::move(descriptor)) {}
  ~AsioWatch() override { descriptor_.release(); }

  void wait(For what, Reactor::Callback callback) override {
    constexpr std::array kWaits{Descriptor::wait_read, Descriptor::wait_write,
                                Descriptor::wait_error};
    descriptor_.async_wait(kWaits[static_cast<size_t>(what)],
                           unless_cancelled(std::move(callback)));
  }

 private:
  Descriptor descriptor_;
};

class AsioReactor final : public Reactor {
 public:
  void run() override {
    const auto keep_running = asio::make_work_guard(context_);
    context_.run();
  }

  void stop() override { context_.stop(); }

  void set_timer(Duration delay, Callback callback) override {
    timer_.expires_after(
        std::chrono::nanoseconds(std::min(delay, Duration::seconds(1 << 24)).in_nanoseconds()));
    timer_.async_wait(unless_cancelled(std::move(callback)));
  }

  Result<std::unique_ptr<Watch>> watch(int fd) override {
    Descriptor descriptor(context_);
    boost::system::error_code error;
    descriptor.assign(fd, error);  // NOLINT(bugprone-unused-return-value): that is `error` again.
    if (error) return Errno{error.value()};
    return std::make_unique<AsioWatch>(std::move(descriptor));
  }

 private:
  asio::io_context context_{1};
  asio::basic_waitable_timer<SteadyClock, asio::wait_traits<SteadyClock>, Executor> timer_{
      context_};
};

}  // namespace

std::unique_ptr<Reactor> create_asio_reactor() { return std::make_unique<AsioReactor>(); }

}  // namespace cordon::platform
