#include <algorithm>
#include <atomic>

#include "kvm/microvm/client/ask.h"
#include "kvm/microvm/client/client.h"
#include "platform/native/native_host.h"

namespace cordon::microvm {
namespace {

class ClientParker final : public platform::Parker {
 public:
  void park(Duration deadline) override {
    if (state_.exchange(kParked) != kWoken) {
      call_monitor(Call::kWait, &state_, kParked, std::max(deadline, Duration()).in_nanoseconds());
    }
    state_ = kRunning;
  }

  void wake() override {
    if (state_.exchange(kWoken) == kParked) call_monitor(Call::kWake, &state_, 1);
  }

 private:
  enum State : uint32_t { kRunning, kParked, kWoken };
  std::atomic<State> state_ = kRunning;
};

// Threads and clocks are the C library's, which has the shim for one and the vDSO for the other.
class ClientHost final : public platform::Host {
 public:
  Duration now(Clock clock) override { return library_->now(clock); }

  void fill_random(MutableBytes bytes) override {
    for (size_t done = 0; done < bytes.size(); done += kMaxTransfer) {
      CHECK(ask(Call::kRandom, &bytes[done], std::min(bytes.size() - done, size_t{kMaxTransfer}))
                .ok());
    }
  }

  Result<void> start_thread(std::function<void()> body) override {
    return library_->start_thread(std::move(body));
  }

  void yield() override { call_monitor(Call::kWait, nullptr, 0, 0); }

  std::unique_ptr<platform::Parker> create_parker() override {
    return std::make_unique<ClientParker>();
  }

  std::unique_ptr<platform::Reactor> create_reactor() override {
    return library_->create_reactor();
  }

 private:
  std::unique_ptr<Host> library_ = platform::create_native_host();
};

}  // namespace

std::unique_ptr<platform::Host> create_client_host() { return std::make_unique<ClientHost>(); }

}  // namespace cordon::microvm
