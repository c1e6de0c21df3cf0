#pragma once

namespace cordon {

[[noreturn]] void check_failed(const char* condition, const char* file, int line);

}  // namespace cordon

// For Cordon's own invariants. Never for anything that a guest or a user can cause.
#define CHECK(condition)                       \
  (__builtin_expect(!!(condition), 1) ? void() \
                                      : ::cordon::check_failed(#condition, __FILE__, __LINE__))
