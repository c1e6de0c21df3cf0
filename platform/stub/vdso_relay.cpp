// The seccomp platform's clocks. The page before the vDSO starts with the address of the host's own
// function that reads them, or with zero.
#include "platform/stub/vdso.h"

using ClockReader = int (*)(clockid_t, timespec*);
extern "C" [[gnu::visibility("hidden")]] const ClockReader page_before_vdso;

namespace cordon::stub {

bool read_machine_clock(clockid_t clock, timespec* time) {
  return page_before_vdso != nullptr && page_before_vdso(clock, time) == 0;
}

}  // namespace cordon::stub
