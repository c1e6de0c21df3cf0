// How code inside the microVM calls its monitor. Freestanding code may use this.
#pragma once

#include <cstdint>
#include <type_traits>

#include "kvm/microvm/protocol/arguments.h"

namespace cordon::microvm {

// A value that is not negative, or an errno negated. Linux answers in the same way.
using Answer = int64_t;

template <class T>
uint64_t to_argument(T value) {
  if constexpr (std::is_pointer_v<T> || std::is_null_pointer_v<T>) {
    return reinterpret_cast<uint64_t>(value);
  } else if constexpr (std::is_same_v<T, Address>) {
    return value.value;
  } else {
    return static_cast<uint64_t>(value);
  }
}

// Boot::shortcut. The program and the shim each have their own way to it.
[[gnu::visibility("hidden")]] Address shortcut_entry();

inline Answer call_with_words(Call call, uint64_t first = 0, uint64_t second = 0,
                              uint64_t third = 0, uint64_t fourth = 0, uint64_t fifth = 0) {
  auto answer = static_cast<Answer>(call);
  uint64_t entry = shortcut_entry().value;
  register uint64_t r10 asm("r10") = fourth;
  register uint64_t r8 asm("r8") = fifth;
  asm volatile(
      "jrcxz 1f\n"
      "mov %%rcx, %%r11\n"
      "lea 1f(%%rip), %%rcx\n"
      "jmp *%%r11\n"
      "1: syscall"
      : "+a"(answer), "+c"(entry)
      : "D"(first), "S"(second), "d"(third), "r"(r10), "r"(r8)
      : "r11", "memory");
  return answer;
}

template <class... Arguments>
Answer call_monitor(Call call, Arguments... arguments) {
  return call_with_words(call, to_argument(arguments)...);
}

}  // namespace cordon::microvm
