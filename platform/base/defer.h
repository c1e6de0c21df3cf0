#pragma once

#include <utility>

namespace cordon {

// Runs an action at the end of the scope, unless cancelled.
template <class F>
class [[nodiscard]] Defer {
 public:
  explicit Defer(F action) : action_(std::move(action)) {}
  Defer(const Defer&) = delete;
  Defer& operator=(const Defer&) = delete;
  ~Defer() {
    if (armed_) action_();
  }

  void cancel() { armed_ = false; }

 private:
  F action_;
  bool armed_ = true;
};

}  // namespace cordon
