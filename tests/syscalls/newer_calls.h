// The numbers of calls that are newer than the oldest headers that the tests are built with.
#pragma once

#include "tests/syscalls/harness.h"

#ifndef SYS_futex_wake
#define SYS_futex_wake 454
#define SYS_futex_wait 455
#define SYS_futex_requeue 456
#endif
#ifndef SYS_mseal
#define SYS_mseal 462
#endif
#ifndef SYS_setxattrat
#define SYS_setxattrat 463
#define SYS_getxattrat 464
#define SYS_listxattrat 465
#define SYS_removexattrat 466
#endif

namespace cordon::conformance {

// Skips the test if Linux is too old for the call, or was built without it. It is made with
// nonsense.
inline void need_call(long number) {
  need(sys(number, -1, -1, -1, -1, -1, -1) != -ENOSYS, "a newer Linux");
}

}  // namespace cordon::conformance
