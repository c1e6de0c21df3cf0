#pragma once

#include <array>
#include <vector>

#include "platform/base/arithmetic.h"
#include "platform/platform.h"

namespace cordon::fuzz {

inline constexpr platform::Platform::Layout kLayout{
    .guest = {{0x10000}, {0x7fff'0000'0000}},
    .vdso = {{0x7fff'0000'2000}, {0x7fff'0000'4000}},
    .fp = {.features = 7, .size = 832, .mxcsr_mask = 0xffff}};

// The contents of an address space. Only the pages at the two ends of the guest range ever hold
// anything, and the rest always fault. A mapped file is held, but shows as zeros.
class MockMemory {
 public:
  static constexpr uint64_t kLowPages = 8;
  static constexpr uint64_t kHighPages = 2;

  Result<void> apply(const platform::Change& change);
  size_t read(Address from, MutableBytes into) const;
  size_t write(Address to, Bytes from);
  [[nodiscard]] bool is_mapped(Range range) const;

 private:
  struct Page {
    bool mapped = false;
    uint32_t protection = 0;
    SharedFd file;
    std::vector<std::byte> bytes;  // Empty for zeros.
  };

  std::array<Page, kLowPages + kHighPages> pages_;
};

}  // namespace cordon::fuzz
