#pragma once

#include <functional>

#include "platform/base/bytes.h"

namespace cordon::fuzz {

// A stack of its own for `body`, which runs only within `resume`. ASan is told of every switch.
class Fiber {
 public:
  explicit Fiber(std::function<void()> body);
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;
  // The body has returned.
  ~Fiber();

  // From outside any fiber. Returns when the body does, or calls `suspend`.
  void resume();
  void suspend();
  [[nodiscard]] bool is_done() const { return is_done_; }

 private:
  [[noreturn]] static void enter(Fiber* fiber);

  std::function<void()> body_;
  MutableBytes stack_;
  void* own_pointer_ = nullptr;
  void* caller_pointer_ = nullptr;
  const void* caller_stack_ = nullptr;
  size_t caller_stack_size_ = 0;
  bool is_done_ = false;
};

}  // namespace cordon::fuzz
