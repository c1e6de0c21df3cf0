// Seccomp programs, compiled from policies (policy.h) while Cordon is built.
#pragma once

#include <linux/filter.h>

#include <cstdint>
#include <initializer_list>
#include <span>
#include <string_view>
#include <vector>

#include "platform/base/result.h"

namespace cordon::jail {

// Until they are bound, placeholders stand in a program as this number and the next few.
inline constexpr uint32_t kFirstPlaceholder = 0x7c0d0a00;
inline constexpr uint32_t kMaxPlaceholders = 16;

struct Program {
  // A rule in words.
  struct Entry {
    std::string_view syscall;
    std::string_view conditions;  // Such as "arg2 & 0x4 == 0". Empty if there are none.
    std::string_view outcome;     // "allow", or the name of an errno.
    std::string_view reason;
  };

  std::string_view name;
  // All jumps are relative and the first instruction is a load, so more may be put in front.
  std::span<const sock_filter> instructions;
  uint32_t placeholder_count;
  // The entries, with a newline after each field: one string needs only one relocation.
  std::string_view listing;

  // The instructions with a value for each placeholder.
  [[nodiscard]] std::vector<sock_filter> bind(std::initializer_list<uint32_t> values) const;
  [[nodiscard]] std::vector<Entry> entries() const;
  // Sets no_new_privs, and puts every thread of this process under the program.
  Outcome<void> install(std::initializer_list<uint32_t> values = {}) const;
};

}  // namespace cordon::jail
