// The state of an x86-64 thread that its code can see.
#pragma once

#include <array>
#include <cstdint>

namespace cordon {

// The first 19 are in the order of Linux's signal frames.
struct Registers {
  uint64_t r8, r9, r10, r11, r12, r13, r14, r15;
  uint64_t rdi, rsi, rbp, rbx, rdx, rax, rcx, rsp, rip, rflags;
  uint16_t cs, gs, fs, ss;
  uint64_t fs_base, gs_base;
};

inline constexpr uint16_t kUserCodeSegment = 0x33;
inline constexpr uint16_t kUserStackSegment = 0x2b;

// Which XSAVE components a guest has, and the size of the standard-format image that holds them.
struct FpLayout {
  uint64_t features;
  uint32_t size;
  uint32_t mxcsr_mask;

  // This CPU's, less AMX, which Linux grants only on request.
  static FpLayout detect();
};

// The x87, SSE, AVX and later registers as an XSAVE image, with the marks that Linux's signal
// frames carry. Only the first `FpLayout::size` bytes and the end mark after them mean anything.
struct alignas(64) FpState {
  static constexpr uint32_t kStartMark = 0x46505853;
  static constexpr uint32_t kEndMark = 0x46505845;
  static constexpr uint32_t kLegacySize = 512;
  static constexpr uint64_t kLegacyFeatures = 3;

  // Describes the image to whoever restores it. The CPU leaves these bytes alone.
  struct Description {
    uint32_t start_mark;
    uint32_t size_with_end_mark;
    uint64_t features;
    uint32_t size;
    std::array<uint32_t, 7> unused;
  };

  uint16_t x87_control = 0x37f;
  std::array<uint16_t, 11> x87_status{};
  uint32_t mxcsr = 0x1f80;
  uint32_t mxcsr_mask = 0;
  std::array<uint8_t, 432> x87_and_sse{};
  Description description{};
  // A component whose bit is clear has its initial value, whatever its bytes say.
  uint64_t features_in_use = 0;
  std::array<uint64_t, 7> must_be_zero{};
  std::array<uint8_t, 2496> extended{};

  void mark(const FpLayout& layout);
  // Whether XRSTOR would take this image without a fault.
  [[nodiscard]] bool loadable(const FpLayout& layout) const;
};
static_assert(sizeof(FpState) == 3072);

}  // namespace cordon
