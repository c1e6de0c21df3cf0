#pragma once

#include <cstdint>

#include "platform/base/address.h"

namespace cordon::kvm {

// An exception, as the CPU reports it.
struct Exception {
  enum Vector : uint64_t {
    kDivision = 0,
    kDebug = 1,
    kBreakpoint = 3,
    kOverflow = 4,
    kInvalidOpcode = 6,
    kSegmentAbsent = 11,
    kStackSegment = 12,
    kProtection = 13,
    kPageFault = 14,
    kX87 = 16,
    kAlignment = 17,
    kSimd = 19,
    kOldSyscall = 0x80,
  };
  // The bits of a page fault's error code.
  enum Cause : uint64_t { kPresent = 1, kWrite = 2, kUser = 4, kFetch = 16 };

  uint64_t vector = 0;
  uint64_t error_code = 0;
  Address address;  // Of a page fault.

  // Whether ring 3 may raise it with `int`.
  static constexpr bool is_open_to_guest(uint64_t vector) {
    return vector == kBreakpoint || vector == kOverflow || vector == kOldSyscall;
  }
  static constexpr bool has_error_code(uint64_t vector) {
    return vector == 8 || (vector >= 10 && vector <= kPageFault) || vector == kAlignment ||
           vector == 21;
  }
};

inline constexpr uint64_t kTrapFlag = 0x100;

}  // namespace cordon::kvm
