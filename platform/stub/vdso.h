// What a platform adds to vdso.cpp. Its data is in the page that the linker calls
// `page_before_vdso`.
#pragma once

#include <time.h>

namespace cordon::stub {

// `clock` is CLOCK_REALTIME, CLOCK_MONOTONIC, CLOCK_MONOTONIC_RAW or CLOCK_BOOTTIME. Returns false
// if only a syscall can tell.
[[gnu::visibility("hidden")]] bool read_machine_clock(clockid_t clock, timespec* time);

}  // namespace cordon::stub
