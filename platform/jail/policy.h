// Allow-lists of host syscalls, as data.
//
// A policy file defines `policy()`. It is linked only into a generator, which compiles it with
// libseccomp while Cordon is built; cordon_seccomp_program in Seccomp.cmake arranges that.
//
//   Policy policy() {
//     return {"gofer", Otherwise::kKillProcess, {
//       allow(SYS_close, "Drops a handle."),
//       allow(SYS_mmap, {arg(2).lacks(PROT_EXEC)}, "The heap."),
//       fail(SYS_clone3, ENOSYS, "Its flags are out of a filter's sight; glibc then uses clone."),
//     }};
//   }
#pragma once

#include <sys/syscall.h>

#include <cstdint>
#include <string_view>
#include <vector>

#include "platform/jail/seccomp.h"

namespace cordon::jail {

struct Condition {
  enum class Test { kMaskedEqual, kAtMost, kAtLeast };

  unsigned argument;
  Test test;
  uint64_t value;
  uint64_t mask = ~uint64_t{0};
};

// Makes conditions on one argument, counted from 0. Each looks at all 64 bits unless it says not.
struct Argument {
  unsigned index;

  [[nodiscard]] Condition masked_is(uint64_t mask, uint64_t value) const {
    return {index, Condition::Test::kMaskedEqual, value, mask};
  }
  [[nodiscard]] Condition is(uint64_t value) const { return masked_is(~uint64_t{0}, value); }
  // For a parameter of 32 bits, whose upper half the host ignores and callers leave undefined.
  [[nodiscard]] Condition is_int(int64_t value) const {
    return masked_is(UINT32_MAX, static_cast<uint32_t>(value));
  }
  // The same, for the number that `Program::bind` is given at `position`.
  [[nodiscard]] Condition is_placeholder(uint32_t position) const {
    return is_int(kFirstPlaceholder + position);
  }
  [[nodiscard]] Condition has(uint64_t bits) const { return masked_is(bits, bits); }
  [[nodiscard]] Condition lacks(uint64_t bits) const { return masked_is(bits, 0); }
  [[nodiscard]] Condition only(uint64_t bits) const { return lacks(~bits); }
  [[nodiscard]] Condition at_most(uint64_t value) const {
    return {index, Condition::Test::kAtMost, value};
  }
  [[nodiscard]] Condition at_least(uint64_t value) const {
    return {index, Condition::Test::kAtLeast, value};
  }
};

inline Argument arg(unsigned index) { return {index}; }

// Matches a call for which all the conditions hold; there is at most one for each argument. Give a
// syscall several rules for alternatives. Rules that differ in outcome must not overlap.
struct Rule {
  int syscall;
  std::vector<Condition> conditions;
  std::string_view reason;
  int error = 0;  // If not 0, the call fails with this and is not made.
};

inline Rule allow(int syscall, std::string_view reason) { return {syscall, {}, reason}; }
inline Rule allow(int syscall, std::vector<Condition> conditions, std::string_view reason) {
  return {syscall, std::move(conditions), reason};
}
inline Rule fail(int syscall, int error, std::string_view reason) {
  return {syscall, {}, reason, error};
}
inline Rule fail(int syscall, std::vector<Condition> conditions, int error,
                 std::string_view reason) {
  return {syscall, std::move(conditions), reason, error};
}

// What happens to a call that no rule matches, and to every i386 or x32 call.
enum class Otherwise { kKillProcess, kTrap };

struct Policy {
  std::string_view name;
  Otherwise otherwise;
  std::vector<Rule> rules;  // The program tries them in this order, so put the hottest first.
};

Policy policy();

}  // namespace cordon::jail
