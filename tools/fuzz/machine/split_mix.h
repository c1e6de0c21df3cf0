#pragma once

#include <cstdint>

namespace cordon::fuzz {

// The next number of the SplitMix64 sequence.
constexpr uint64_t split_mix(uint64_t& state) {
  uint64_t bits = state += 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

}  // namespace cordon::fuzz
