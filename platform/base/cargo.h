// Small buffers that travel along with a thread's syscalls, for a platform::Courier. Freestanding
// code may use this.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "platform/base/cpu_state.h"

namespace cordon {

// A piece of guest memory.
struct Parcel {
  uint64_t address;
  uint32_t offset;  // In `Cargo::bytes`.
  uint32_t size;
};

struct Cargo {
  static constexpr uint32_t kCapacity = 12736;
  // Of an input that has no size of its own. Less comes if its page ends first.
  static constexpr uint32_t kSmallInput = 256;

  using Expectation = std::array<uint8_t, 2>;  // A platform::CallInputs.

  struct Manifest {
    uint32_t input_count;
    uint32_t output_count;
    std::array<Parcel, 6> inputs;
    std::array<Parcel, 10> outputs;
  };

  static constexpr bool has_room_for(const Parcel& parcel) {
    return parcel.offset <= kCapacity && parcel.size <= kCapacity - parcel.offset;
  }

  Manifest manifest;
  std::array<Expectation, 512> expected;  // By the call's number.
  alignas(64) std::array<std::byte, kCapacity> bytes;
};

// Lists the inputs of a call that lie below `end`, and that `load` has put among the bytes.
template <class Load>
void pack_inputs(Cargo::Manifest& manifest, Cargo::Expectation expected, const Registers& registers,
                 uint64_t end, Load load) {
  constexpr uint64_t kLowestPointer = 0x10000;
  constexpr uint64_t kPage = 4096;
  const auto [small, sized] = expected;
  const uint64_t arguments[]{
      registers.rdi, registers.rsi, registers.rdx, registers.r10, registers.r8, registers.r9, 0};
  uint32_t count = 0;
  uint32_t used = 0;
  for (uint32_t left = (small | sized) & 0x3fU; left != 0; left &= left - 1) {
    const int index = __builtin_ctz(left);
    const uint64_t address = arguments[index];
    const uint64_t rest_of_page = kPage - address % kPage;
    uint64_t size = rest_of_page < Cargo::kSmallInput ? rest_of_page : Cargo::kSmallInput;
    if ((sized >> index & 1) != 0) size = arguments[index + 1];
    const Parcel parcel{address, used, static_cast<uint32_t>(size)};
    if (address < kLowestPointer || address >= end || size > Cargo::kCapacity - used ||
        size > end - address || !load(parcel)) {
      continue;
    }
    manifest.inputs[count++] = parcel;
    used += (parcel.size + 63) & ~63U;
  }
  // The other side keeps its copy of the cache line if nothing is written.
  if (manifest.input_count != count) manifest.input_count = count;
}

}  // namespace cordon
