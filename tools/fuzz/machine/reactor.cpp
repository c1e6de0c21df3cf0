#include "tools/fuzz/machine/reactor.h"

#include <poll.h>

#include <algorithm>
#include <array>

#include "tools/fuzz/machine/descriptors.h"

namespace cordon::fuzz {
namespace {

class VirtualReactor final : public platform::Reactor {
 public:
  explicit VirtualReactor(platform::Host& host) : host_(host), parker_(host.create_parker()) {
    Descriptors::current().on_change = [this] { parker_->wake(); };
  }
  ~VirtualReactor() override { Descriptors::current().on_change = nullptr; }

  void run() override {
    while (!is_stopped_) {
      if (const Callback ready = take_ready()) {
        ready();
        continue;
      }
      parker_->park(deadline_);
      if (now() < deadline_) continue;
      deadline_ = Duration::forever();
      std::exchange(on_deadline_, nullptr)();
    }
  }

  void stop() override {
    is_stopped_ = true;
    parker_->wake();
  }

  // It always takes some time, or else a timer that sets itself would keep time from passing.
  void set_timer(Duration delay, Callback callback) override {
    deadline_ = now() + std::max(delay, Duration::microseconds(1));
    on_deadline_ = std::move(callback);
    parker_->wake();
  }

  Result<std::unique_ptr<Watch>> watch(int fd) override {
    return std::make_unique<FdWatch>(*this, fd);
  }

 private:
  struct Wait {
    int fd;
    uint32_t events;
    Callback callback;
  };

  class FdWatch final : public Watch {
   public:
    FdWatch(VirtualReactor& reactor, int fd) : reactor_(reactor), fd_(fd) {}
    ~FdWatch() override {
      std::erase_if(reactor_.waits_, [this](const Wait& wait) { return wait.fd == fd_; });
    }

    void wait(For what, Callback callback) override {
      constexpr std::array<uint32_t, 3> kEvents{POLLIN, POLLOUT, 0};
      reactor_.waits_.push_back(
          {fd_, kEvents[static_cast<size_t>(what)] | POLLERR | POLLHUP, std::move(callback)});
      reactor_.parker_->wake();
    }

   private:
    VirtualReactor& reactor_;
    int fd_;
  };

  Duration now() { return host_.now(platform::Host::Clock::kMonotonic); }

  Callback take_ready() {
    const auto ready = std::find_if(waits_.begin(), waits_.end(), [](const Wait& wait) {
      return (Descriptors::current().at(wait.fd).events() & wait.events) != 0;
    });
    if (ready == waits_.end()) return nullptr;
    Callback callback = std::move(ready->callback);
    waits_.erase(ready);
    return callback;
  }

  platform::Host& host_;
  std::unique_ptr<platform::Parker> parker_;
  std::vector<Wait> waits_;
  Duration deadline_ = Duration::forever();
  Callback on_deadline_;
  bool is_stopped_ = false;
};

}  // namespace

std::unique_ptr<platform::Reactor> create_virtual_reactor(platform::Host& host) {
  return std::make_unique<VirtualReactor>(host);
}

}  // namespace cordon::fuzz
