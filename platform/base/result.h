#pragma once

#include <cerrno>
#include <concepts>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "platform/base/check.h"

namespace cordon {

// A Linux error number.
struct Errno {
  int code = 0;

  // The error of the host call that has just failed.
  static Errno last() { return {errno}; }
  [[nodiscard]] std::string text() const;
  bool operator==(const Errno&) const = default;
  bool operator==(int other) const { return code == other; }
};

// An error for people: one sentence that names the cause and, where there is one, the cure.
struct Failure {
  std::string message;
};

// "`what`: the error's text".
Failure failure(std::string_view what, Errno error);

// A value, or the reason that there is none.
template <class T, class E = Errno>
class [[nodiscard]] Result {
  static_assert(!std::is_same_v<T, E>, "a value would be taken for an error");

 public:
  template <class U = T>
  requires(std::convertible_to<U, T> && !std::same_as<std::remove_cvref_t<U>, Result>)
      Result(U&& value)  // NOLINT(bugprone-forwarding-reference-overload): constrained above
      : value_(std::in_place, std::forward<U>(value)) {}
  Result(E error) : error_(std::move(error)) {}

  [[nodiscard]] bool ok() const { return value_.has_value(); }
  [[nodiscard]] bool failed_with(int code) const { return !ok() && error_ == code; }
  [[nodiscard]] const E& error() const {
    CHECK(!ok());
    return error_;
  }

  T& operator*() {
    CHECK(ok());
    return *value_;
  }
  const T& operator*() const {
    CHECK(ok());
    return *value_;
  }
  T* operator->() { return &**this; }
  const T* operator->() const { return &**this; }
  T take() { return std::move(**this); }
  T value_or(T other) const {
    if (ok()) return *value_;
    return other;
  }

  // Says what was being done, for a person to read.
  Result<T, Failure> context(std::string_view what) && {
    if (!ok()) return failure(what, error_);
    return take();
  }

 private:
  std::optional<T> value_;
  E error_{};
};

template <class E>
class [[nodiscard]] Result<void, E> {
 public:
  Result() = default;
  Result(E error) : ok_(false), error_(std::move(error)) {}

  [[nodiscard]] bool ok() const { return ok_; }
  [[nodiscard]] bool failed_with(int code) const { return !ok_ && error_ == code; }
  [[nodiscard]] const E& error() const {
    CHECK(!ok_);
    return error_;
  }
  void take() const { CHECK(ok_); }

  Result<void, Failure> context(std::string_view what) && {
    if (!ok_) return failure(what, error_);
    return {};
  }

 private:
  bool ok_ = true;
  E error_{};
};

// The result of a start-up or command-line step.
template <class T>
using Outcome = Result<T, Failure>;

// Drops a result whose failure leaves nothing to do. Say why at the call.
template <class T, class E>
void ignore(const Result<T, E>& /*result*/) {}

}  // namespace cordon

// Yields the value of a Result, or returns its error from the enclosing function. In a braced list,
// use it only for the first member: tools/lib/try-in-braces.awk says why.
#define TRY(...)                                     \
  ({                                                 \
    auto&& try_result = (__VA_ARGS__);               \
    if (!try_result.ok()) return try_result.error(); \
    try_result.take();                               \
  })
