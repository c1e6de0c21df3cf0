#pragma once

#include <memory>
#include <type_traits>
#include <utility>

namespace cordon {

// A callable that is borrowed for the length of a call. Never store one.
template <class Signature>
class FunctionRef;

template <class R, class... Args>
class FunctionRef<R(Args...)> {
 public:
  template <class F, class = std::enable_if_t<!std::is_same_v<F, FunctionRef> &&
                                              std::is_invocable_r_v<R, const F&, Args...>>>
  FunctionRef(const F& callable)
      : callable_(std::addressof(callable)), call_([](const void* target, Args... args) -> R {
          return (*static_cast<const F*>(target))(std::forward<Args>(args)...);
        }) {}

  R operator()(Args... args) const { return call_(callable_, std::forward<Args>(args)...); }

 private:
  const void* callable_;
  R (*call_)(const void*, Args...);
};

}  // namespace cordon
