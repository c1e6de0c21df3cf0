#include "sentry/patch/detour.h"

#include <gtest/gtest.h>

namespace cordon::sentry {
namespace {

using namespace std::string_view_literals;

constexpr Address kStart{0x400000};
constexpr Address kPlace{0x500000};
const platform::Platform::Shortcut kShortcut{text_bytes("\x90"), {0x1122334455667788}};

// For the last two bytes of `code` that would be a syscall.
std::optional<Approach> approach_in(std::string_view code) {
  return find_approach(text_bytes(code), kStart, kStart + code.rfind("\x0f\x05"));
}

TEST(Detour, MovesDistancesAndKeepsTheirTargets) {
  // cmpb $0, 0x10(%rip); je past the ret; xor %eax, %eax; syscall; ret
  const auto approach = approach_in("\x80\x3d\x10\0\0\0\0\x74\x05\x31\xc0\x0f\x05\xc3"sv);
  ASSERT_TRUE(approach);
  const Detour detour =
      plan_detour(approach.value_or(Approach{}), kPlace, kShortcut).value_or(Detour{});
  EXPECT_EQ(as_text(detour.jump), "\xe9\xfb\xff\x0f\0"sv);
  EXPECT_EQ(as_text(detour.trampoline),
            "\x80\x3d\x10\0\xf0\xff\0"
            "\x0f\x84\x01\0\xf0\xff"
            "\x31\xc0"
            "\x90"
            "\x48\x8d\x0d\xf4\xff\xef\xff"
            "\xff\x25\0\0\0\0\x88\x77\x66\x55\x44\x33\x22\x11"sv);
  const std::vector<std::pair<Address, Address>> origins{{kPlace, kStart},
                                                         {kPlace + 7, kStart + 7},
                                                         {kPlace + 13, kStart + 9},
                                                         {kPlace + 15, kStart + 11}};
  EXPECT_EQ(detour.origins, origins);
}

TEST(Detour, MustBeWithinReach) {
  const Approach approach = approach_in("\xb8\x27\0\0\0\x0f\x05"sv).value_or(Approach{});
  ASSERT_EQ(approach.steps.size(), 1);
  EXPECT_TRUE(plan_detour(approach, kStart + 0x7fff0000, kShortcut));
  EXPECT_FALSE(plan_detour(approach, kStart + 0x80000000, kShortcut));
}

TEST(Detour, IsRefusedWithoutProof) {
  for (const std::string_view code : {
           "\x31\xc0\x0f\x05"sv,                    // Nothing is long enough.
           "\xb8\x27\0\0\0\xff\xd3\x0f\x05"sv,      // A call lies between.
           "\xe8\0\0\0\0\x0f\x05"sv,                // Only a call is long enough.
           "\x48\xb8\xb8\x27\0\0\0\x0f\x05\xc3"sv,  // It is all one number.
           "\xb8\x27\0\0\0\x0f\x05\xeb\xf8"sv,      // A later branch splits the move.
           "\xb8\x27\0\0\0\x0f\x05\x06"sv,          // Something does not decode.
           "\x67\x8b\x05\0\0\0\0\x0f\x05"sv,        // The address wraps at 32 bits.
           "\xb8\x27\0\0\0\x66\x0f\x05"sv,          // The instruction starts earlier.
           "\xb8\x27\0\0\0PPPPPPPP\x0f\x05"sv,      // Too many lie between.
       }) {
    EXPECT_FALSE(approach_in(code)) << testing::PrintToString(code);
  }
}

}  // namespace
}  // namespace cordon::sentry
