#include "kvm/vm/ring0.h"

#include <algorithm>

#include "kvm/vm/exception.h"
#include "kvm/vm/layout.h"
#include "platform/base/cpu_state.h"

extern "C" const std::byte cordon_ring0_start[], cordon_ring0_rewrite[], cordon_ring0_flush[],
    cordon_ring0_resume[], cordon_ring0_rewriter[], cordon_ring0_end[];

namespace cordon::kvm::ring0 {
namespace {

uint64_t offset_of(const std::byte* label) {
  return reinterpret_cast<uint64_t>(label) - reinterpret_cast<uint64_t>(cordon_ring0_start);
}

Descriptors::Gate gate_to(uint64_t door, bool open_to_guest) {
  constexpr uint8_t kInterruptGate = 0x8e;
  constexpr uint8_t kRing3 = 0x60;
  const uint64_t address = SYSTEM_CODE + door;
  return {.address_low = static_cast<uint16_t>(address),
          .segment = kCodeSegment,
          .stack = door == Exception::kDebug ? kDebugStack : kTrapStack,
          .attributes = static_cast<uint8_t>(kInterruptGate | (open_to_guest ? kRing3 : 0)),
          .address_middle = static_cast<uint16_t>(address >> 16),
          .address_high = address >> 32};
}

}  // namespace

Descriptors Descriptors::make() {
  Descriptors made{};
  // Each is marked as accessed already, so the CPU never writes here.
  // Ring 0's stack segment also fills the gaps, since KVM's emulator names the fault wrongly when a
  // guest loads an empty one.
  std::ranges::fill(std::span(made.segments).subspan(1), 0x00cf93000000ffff);
  made.segments[kCodeSegment / 8] = 0x00af9b000000ffff;
  made.segments[kUserCode32Segment / 8] = 0x00cffb000000ffff;
  made.segments[kUserStackSegment / 8] = 0x00cff3000000ffff;
  made.segments[kUserCodeSegment / 8] = 0x00affb000000ffff;

  for (uint64_t vector = 0; vector < made.gates.size(); ++vector) {
    uint64_t door = vector < DOOR_SYSCALL ? vector : Exception::kProtection;
    if (vector == Exception::kOldSyscall) door = DOOR_INT80;
    made.gates[vector] = gate_to(door, Exception::is_open_to_guest(vector));
  }
  return made;
}

Bytes code() { return {cordon_ring0_start, offset_of(cordon_ring0_end)}; }

uint64_t rewrite_address(size_t count) {
  const uint64_t flush = offset_of(cordon_ring0_flush);
  const uint64_t step = (flush - offset_of(cordon_ring0_rewrite)) / MAX_INLINE_REWRITES;
  return SYSTEM_CODE + flush - count * step;
}

uint64_t resume_address() { return SYSTEM_CODE + offset_of(cordon_ring0_resume); }

bool is_on_the_way_out(uint64_t address) {
  return address >= rewrite_address(MAX_INLINE_REWRITES) && address <= resume_address();
}

uint64_t rewriter_address() { return SYSTEM_REWRITER_CODE + offset_of(cordon_ring0_rewriter); }

}  // namespace cordon::kvm::ring0
