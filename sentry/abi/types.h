// The small values that cross the syscall boundary. Constants come from the system's headers, since
// host and guest share one ABI; structs are declared here, with explicit padding and asserted
// sizes.
#pragma once

#include <compare>
#include <cstdint>

#include "platform/base/address.h"

namespace cordon::sentry {

// A guest's descriptor number. Never a host's.
struct Fd {
  int32_t value = -1;
  auto operator<=>(const Fd&) const = default;
};

// Names a thread, a process, a process group or a session.
struct Pid {
  int32_t value = 0;
  auto operator<=>(const Pid&) const = default;
};

using Uid = uint32_t;
using Gid = uint32_t;

// In calls that set ids: leave this one as it is.
inline constexpr uint32_t kNoId = ~uint32_t{0};

// Linux tells bad user addresses from impossible ones by this, in some of its errors.
inline constexpr Address kUserSpaceEnd{0x7fff'ffff'f000};

struct Iovec {
  Address base;
  uint64_t size;
};

}  // namespace cordon::sentry
