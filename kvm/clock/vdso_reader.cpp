// The part of the vDSO that reads the clock page.
#include "kvm/clock/page.h"
#include "platform/stub/vdso.h"

extern "C" [[gnu::visibility("hidden")]] const cordon::kvm::ClockPage page_before_vdso;

namespace cordon::stub {

bool read_machine_clock(clockid_t clock, timespec* time) {
  using kvm::Clock;
  const Clock which = clock == CLOCK_REALTIME    ? Clock::kRealtime
                      : clock == CLOCK_MONOTONIC ? Clock::kMonotonic
                      : clock == CLOCK_BOOTTIME  ? Clock::kBoottime
                                                 : Clock::kMonotonicRaw;
  const std::optional<Duration> now = page_before_vdso.read(which, kvm::read_counter);
  if (!now) return false;
  *time = {now->in_seconds(), now->subsecond_nanoseconds()};
  return true;
}

}  // namespace cordon::stub
