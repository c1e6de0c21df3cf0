#include "sentry/socket/network.h"

#include "sentry/kernel/event_loop.h"
#include "sentry/kernel/kernel.h"
#include "sentry/kernel/task.h"

namespace cordon::sentry {
namespace {

class LoopTimer final : public net::Environment::Timer {
 public:
  LoopTimer(Kernel& kernel, std::function<void()> callback)
      : alarm_(kernel, [callback = std::move(callback)] {
          const auto survivor = callback;  // It may destroy the timer.
          survivor();
        }) {}

  void set(Duration deadline) override {
    if (deadline == Duration::forever()) return alarm_.cancel();
    alarm_.set(deadline);
  }

 private:
  Alarm alarm_;
};

class LoopWatch final : public net::Environment::Watch {
 public:
  explicit LoopWatch(std::unique_ptr<HostWatch> watch) : watch_(std::move(watch)) {}

  void expect_input() override { watch_->expect(kReadable); }
  void expect_room() override { watch_->expect(kWritable); }

 private:
  std::unique_ptr<HostWatch> watch_;
};

struct Owner {
  explicit Owner(Kernel& kernel)
      : network(std::make_shared<Network>(kernel, Namespace::Origin::outside(kernel))) {}

  std::shared_ptr<Network> network;
};

}  // namespace

const std::shared_ptr<Network>& Network::of(Kernel& kernel) {
  return kernel.subsystem<Owner>().network;
}

const std::shared_ptr<Network>& Network::of(const Task& task) {
  return task.namespaces().network ? task.namespaces().network : of(task.kernel());
}

Network::Network(Kernel& kernel, Origin origin)
    : Namespace(Kind::kNetwork, std::move(origin)),
      kernel_(kernel),
      stack_(net::Stack::create(*this)) {}

Duration Network::now() { return kernel_.monotonic(); }

void Network::fill_random(MutableBytes bytes) { kernel_.host().fill_random(bytes); }

Budget& Network::memory() { return kernel_.heap(); }

std::unique_ptr<Network::Timer> Network::create_timer(std::function<void()> callback) {
  return std::make_unique<LoopTimer>(kernel_, std::move(callback));
}

void Network::note_unreachable(net::TransportAddress destination) {
  if (on_unreachable) on_unreachable(destination);
}

Result<std::unique_ptr<Network::Watch>> Network::watch(int fd, std::function<void()> callback) {
  auto ready = [callback = std::move(callback)](Events) { callback(); };
  return std::make_unique<LoopWatch>(TRY(HostWatch::create(kernel_, fd, std::move(ready))));
}

}  // namespace cordon::sentry
