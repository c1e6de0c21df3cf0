// In a microVM the guests' kernel draws on the same page tables, frames and vCPUs as they do. It
// must not run out of them because the guests have.
#pragma once

#include <cstdint>

namespace cordon::kvm {

enum class Rank { kGuest, kKernel };

// How much of `total` may be in use before this rank is refused.
constexpr uint64_t ceiling_for(Rank rank, uint64_t total) {
  return rank == Rank::kKernel ? total : total - total / 8;
}

}  // namespace cordon::kvm
