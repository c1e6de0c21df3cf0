// The guest's vDSO on every platform. Whatever the platform cannot answer becomes a syscall.
#include "platform/stub/vdso.h"

#include <sys/time.h>
#include <time.h>

#include "platform/stub/handoff.h"

namespace {

int read_clock(clockid_t clock, timespec* time) {
  constexpr uint32_t kMachineClocks =
      1 << CLOCK_REALTIME | 1 << CLOCK_MONOTONIC | 1 << CLOCK_MONOTONIC_RAW | 1 << CLOCK_BOOTTIME;
  // The sentry stamps files by the fine clocks, and a coarse reading would lag behind those.
  if (clock == CLOCK_REALTIME_COARSE) clock = CLOCK_REALTIME;
  if (clock == CLOCK_MONOTONIC_COARSE) clock = CLOCK_MONOTONIC;
  const auto index = static_cast<uint32_t>(clock);
  const bool of_machine = index < 32 && (kMachineClocks >> index & 1) != 0;
  if (of_machine && cordon::stub::read_machine_clock(clock, time)) return 0;
  return static_cast<int>(
      cordon::stub::raw_syscall(SYS_clock_gettime, index, reinterpret_cast<uint64_t>(time)));
}

}  // namespace

extern "C" {

int __vdso_clock_gettime(clockid_t clock, timespec* time) { return read_clock(clock, time); }

int __vdso_gettimeofday(timeval* time, struct timezone* zone) {
  if (time != nullptr) {
    timespec now{};
    read_clock(CLOCK_REALTIME, &now);
    *time = {now.tv_sec, now.tv_nsec / 1000};
  }
  if (zone != nullptr) *zone = {};
  return 0;
}

time_t __vdso_time(time_t* seconds) {
  timespec now{};
  read_clock(CLOCK_REALTIME, &now);
  if (seconds != nullptr) *seconds = now.tv_sec;
  return now.tv_sec;
}

}  // extern "C"
