// The flags and indices for these are in <asm/termbits.h>, which cannot be included beside libc's
// <termios.h>. The two agree on every value; libc's struct has more control characters.
#pragma once

#include <array>
#include <cstdint>

namespace cordon::sentry {

// As TCGETS gives it.
struct Termios {
  uint32_t input_flags = 0;
  uint32_t output_flags = 0;
  uint32_t control_flags = 0;
  uint32_t local_flags = 0;
  uint8_t line_discipline = 0;
  std::array<uint8_t, 19> characters{};

  bool operator==(const Termios&) const = default;
};
static_assert(sizeof(Termios) == 36);

// System V's form, which has the low half of each word and the first of the characters.
struct Termio {
  uint16_t input_flags = 0;
  uint16_t output_flags = 0;
  uint16_t control_flags = 0;
  uint16_t local_flags = 0;
  uint8_t line_discipline = 0;
  std::array<uint8_t, 8> characters{};
  uint8_t padding = 0;
};
static_assert(sizeof(Termio) == 18);

struct Termios2 {
  Termios base;
  uint32_t input_speed = 0;
  uint32_t output_speed = 0;
};
static_assert(sizeof(Termios2) == 44);

struct WindowSize {
  uint16_t rows = 0;
  uint16_t columns = 0;
  uint16_t width = 0;  // These two are in pixels.
  uint16_t height = 0;

  bool operator==(const WindowSize&) const = default;
};
static_assert(sizeof(WindowSize) == 8);

}  // namespace cordon::sentry
