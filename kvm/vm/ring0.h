// The code in ring0.S, and the tables that lead the CPU to it.
#pragma once

#include <array>

#include "platform/base/bytes.h"

namespace cordon::kvm::ring0 {

// The selectors are Linux's, which programs know.
inline constexpr uint16_t kCodeSegment = 0x10;
inline constexpr uint16_t kStackSegment = 0x18;
inline constexpr uint16_t kUserCode32Segment = 0x23;
inline constexpr uint16_t kTaskSegment = 0x40;

// The interrupt stacks. A debug trap can come on the heels of another, so it has its own.
enum Stack : uint8_t { kTrapStack = 1, kDebugStack = 2 };

struct Descriptors {
  struct Gate {
    uint16_t address_low;
    uint16_t segment;
    uint8_t stack;
    uint8_t attributes;
    uint16_t address_middle;
    uint64_t address_high;
  };

  std::array<uint64_t, 8> segments;
  std::array<Gate, 0x81> gates;

  static Descriptors make();
};

Bytes code();

// Where to start, in order to rewrite so many entries, load a root table and resume the guest.
uint64_t rewrite_address(size_t count);
// Where to start, in order only to resume it.
uint64_t resume_address();
// Whether the address lies between the first of those and the last.
bool is_on_the_way_out(uint64_t address);
uint64_t rewriter_address();

}  // namespace cordon::kvm::ring0
