// Plans how code can reach the platform's shortcut in place of one of its syscall instructions.
// Nothing here touches a task.
//
//     mov  $1, %eax      becomes     jmp  trampoline      trampoline:  mov  $1, %eax
//     mov  %ebx, %edi                mov  %ebx, %edi                   mov  %ebx, %edi
//     syscall                        syscall                           (the shortcut)
//
// Only one instruction is overwritten: the nearest before the syscall that is long enough. So each
// place where a branch, a saved address or a restarted call could land still holds what it did.
#pragma once

#include <vector>

#include "platform/platform.h"

namespace cordon::sentry {

// The instructions that a trampoline must do.
struct Approach {
  static constexpr size_t kMaxSteps = 8;

  struct Step {
    std::vector<std::byte> code;
    // Set if it names an address by a distance, which is then the 32 bits at `distance_at`.
    std::optional<Address> target;
    size_t distance_at = 0;
    Address origin;
  };

  std::vector<Step> steps;
  Address site;  // Of the syscall instruction.

  [[nodiscard]] Address start() const { return steps.front().origin; }
};

struct Detour {
  static constexpr size_t kJumpSize = 5;
  static constexpr size_t kMaxSize = 256;

  std::array<std::byte, kJumpSize> jump{};
  std::vector<std::byte> trampoline;
  // Where each step starts in the trampoline, and then the shortcut; and what each stands for.
  std::vector<std::pair<Address, Address>> origins;
};

// `code` is the whole of the function at `start`. Nothing unless decoding all of it shows that
// `site` is a syscall instruction, that those before it can be moved, and that no branch splits the
// first.
std::optional<Approach> find_approach(Bytes code, Address start, Address site);

// For a trampoline at `place`. Nothing if that is too far from something.
std::optional<Detour> plan_detour(const Approach& approach, Address place,
                                  const platform::Platform::Shortcut& shortcut);

}  // namespace cordon::sentry
