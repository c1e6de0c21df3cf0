// The format of x86-64 page tables.
#pragma once

#include <sys/mman.h>

#include <array>

#include "kvm/vm/machine.h"
#include "platform/base/address.h"

namespace cordon::kvm {

using Table = std::array<uint64_t, 512>;

// The root is level 3. An entry of level 0 maps a page.
inline constexpr int kRootLevel = 3;
constexpr uint64_t span_of_entry(int level) { return uint64_t{1} << (12 + 9 * level); }
constexpr size_t index_of(Address address, int level) {
  return address.value / span_of_entry(level) % Table().size();
}

struct Entry {
  static constexpr uint64_t kPresent = 1 << 0;
  static constexpr uint64_t kWritable = 1 << 1;
  static constexpr uint64_t kUser = 1 << 2;
  // Accessed and dirty. Always set, so that the CPU never writes to a table, and KVM need not trap
  // in order to set them.
  static constexpr uint64_t kUsed = 3 << 5;
  static constexpr uint64_t kLarge = 1 << 7;
  // The CPU ignores these two.
  static constexpr uint64_t kFrame = 1 << 9;
  static constexpr uint64_t kFile = 1 << 10;
  static constexpr uint64_t kAddress = 0x000ffffffffff000;
  static constexpr uint64_t kNoExecute = uint64_t{1} << 63;

  uint64_t bits = 0;

  // For a lower table, which alone decides the access.
  static constexpr Entry link(Physical table) {
    return {table | kPresent | kWritable | kUser | kUsed};
  }

  // A guest's page. `kind` is kFrame or kFile.
  static constexpr Entry page(Physical address, uint64_t kind, uint32_t protection) {
    // Some CPUs speculate on the address in an absent entry, and take it for one of the host's
    // (L1TF). Inverted, it lies beyond all memory.
    if (protection == PROT_NONE) return {(~address & kAddress) | kind};
    return {address | kind | kPresent | kUser | kUsed |
            ((protection & PROT_WRITE) != 0 ? kWritable : 0) |
            ((protection & PROT_EXEC) != 0 ? 0 : kNoExecute)};
  }

  [[nodiscard]] bool empty() const { return bits == 0; }
  [[nodiscard]] bool has(uint64_t flag) const { return (bits & flag) != 0; }
  [[nodiscard]] uint64_t kind() const { return bits & (kFrame | kFile); }
  [[nodiscard]] Entry read_only() const { return {bits & ~kWritable}; }
  [[nodiscard]] Physical address() const { return (has(kPresent) ? bits : ~bits) & kAddress; }

  // Whether a remembered copy of `old` would do harm. One that only allows too little causes a
  // fault, which corrects it.
  [[nodiscard]] bool revokes(Entry old) const {
    if (!old.has(kPresent)) return false;
    return !has(kPresent) || address() != old.address() ||
           (old.has(kWritable) && !has(kWritable)) || (has(kNoExecute) && !old.has(kNoExecute));
  }
};

}  // namespace cordon::kvm
