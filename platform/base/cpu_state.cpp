#include "platform/base/cpu_state.h"

#include <cpuid.h>

#include "platform/base/bytes.h"

namespace cordon {

FpLayout FpLayout::detect() {
  uint32_t low = 0;
  uint32_t high = 0;
  asm volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  FpLayout layout{.features = FpState::kLegacyFeatures, .size = offsetof(FpState, extended)};

  constexpr uint32_t kAmx = 3U << 17;
  for (uint32_t component = 2; component < 32; ++component) {
    if (((low & ~kAmx) >> component & 1) == 0) continue;
    uint32_t size = 0;
    uint32_t offset = 0;
    uint32_t unused = 0;
    __cpuid_count(0xd, component, size, offset, unused, high);
    if (offset + size + sizeof FpState::kEndMark > sizeof(FpState)) continue;
    layout.features |= uint64_t{1} << component;
    if (offset + size > layout.size) layout.size = offset + size;
  }

  FpState probe;
  asm volatile("fxsave64 %0" : "+m"(probe));
  layout.mxcsr_mask = probe.mxcsr_mask;
  return layout;
}

void FpState::mark(const FpLayout& layout) {
  description = {.start_mark = kStartMark,
                 .size_with_end_mark = layout.size + uint32_t{sizeof kEndMark},
                 .features = layout.features,
                 .size = layout.size};
  copy_bytes(mutable_bytes_of(*this).subspan(layout.size), bytes_of(kEndMark));
}

bool FpState::loadable(const FpLayout& layout) const {
  return (mxcsr & ~layout.mxcsr_mask) == 0 && (features_in_use & ~layout.features) == 0 &&
         must_be_zero == decltype(must_be_zero){};
}

}  // namespace cordon
