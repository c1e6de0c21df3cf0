#include "kvm/clock/host/clock_host.h"

#include <cpuid.h>

#include <atomic>
#include <mutex>
#include <utility>

#include "kvm/clock/clock.h"
#include "platform/base/check.h"

extern "C" const std::byte cordon_kvm_vdso_start[], cordon_kvm_vdso_end[];

namespace cordon::kvm {
namespace {

using platform::Host;
using platform::Parker;

// The native parker's deadlines are by the host's clock, which may be a little ahead of ours.
class ClockParker final : public Parker {
 public:
  ClockParker(Host& ours, Host& native)
      : ours_(ours), native_(native), parker_(native.create_parker()) {}

  void park(Duration deadline) override {
    if (deadline == Duration::forever()) {
      do parker_->park(deadline);
      while (!woken_.exchange(false));
      return;
    }
    Duration left = deadline - ours_.now(Clock::kMonotonic);
    do {
      parker_->park(native_.now(Clock::kMonotonic) + left);
      if (woken_.exchange(false)) return;
      left = deadline - ours_.now(Clock::kMonotonic);
    } while (left > Duration());
  }

  void wake() override {
    woken_ = true;
    parker_->wake();
  }

 private:
  Host& ours_;
  Host& native_;
  std::unique_ptr<Parker> parker_;
  std::atomic<bool> woken_ = false;
};

class ClockHost final : public Host {
 public:
  ClockHost(std::unique_ptr<Host> native, ClockPage& page, Counter counter)
      : native_(*native),
        counter_(std::move(counter)),
        shared_page_(page),
        forecaster_(native_, counter_),
        owned_native_(std::move(native)) {}

  Duration now(Clock clock) override {
    if (const auto time = own_page_.read(clock, counter_)) return *time;
    const std::lock_guard lock(mutex_);
    // Another thread may have renewed it. To do so again would skip to the end of its forecast.
    if (const auto time = own_page_.read(clock, counter_)) return *time;
    const Forecast& forecast = forecaster_.renew();
    ++renewals_;
    own_page_.write(forecast, renewals_);
    shared_page_.write(forecast, renewals_);
    return forecast.line(clock).after(0);
  }

  void fill_random(MutableBytes bytes) override { native_.fill_random(bytes); }

  Result<void> start_thread(std::function<void()> body) override {
    return native_.start_thread(std::move(body));
  }

  void yield() override { native_.yield(); }

  std::unique_ptr<Parker> create_parker() override {
    return std::make_unique<ClockParker>(*this, native_);
  }

  std::unique_ptr<platform::Reactor> create_reactor() override { return native_.create_reactor(); }

 private:
  Host& native_;
  const Counter counter_;
  ClockPage own_page_;  // The host relies on nothing that is in the VM's memory.
  ClockPage& shared_page_;
  std::mutex mutex_;  // For renewals.
  Forecaster forecaster_;
  uint64_t renewals_ = 0;
  // Destroyed first, since it waits for threads that use the rest.
  std::unique_ptr<Host> owned_native_;
};

// Whether the counter keeps its pace in every power state.
bool counter_is_invariant() {
  constexpr unsigned kPowerManagementLeaf = 0x8000'0007;
  constexpr unsigned kInvariantCounter = 1 << 8;
  unsigned unused = 0;
  unsigned features = 0;
  return __get_cpuid(kPowerManagementLeaf, &unused, &unused, &unused, &features) != 0 &&
         (features & kInvariantCounter) != 0;
}

}  // namespace

Bytes vdso_image() { return {cordon_kvm_vdso_start, cordon_kvm_vdso_end}; }

std::unique_ptr<Host> create_counting_host(std::unique_ptr<Host> native, ClockPage& page,
                                           Counter counter) {
  return std::make_unique<ClockHost>(std::move(native), page, std::move(counter));
}

std::unique_ptr<Host> create_clock_host(std::unique_ptr<Host> native, MutableBytes clock_page,
                                        bool shares_counter) {
  CHECK(clock_page.size() >= sizeof(ClockPage));
  if (!shares_counter || !counter_is_invariant()) return native;
  auto& page = *reinterpret_cast<ClockPage*>(clock_page.data());
  return create_counting_host(std::move(native), page, read_counter);
}

}  // namespace cordon::kvm
