// How a client's request fails.
#pragma once

#include <cstdint>
#include <functional>

#include "platform/base/result.h"

namespace cordon::guest {

// The numbers are HTTP's.
enum class Status : uint16_t {
  kInvalid = 400,
  kUnauthenticated = 401,
  kForbidden = 403,
  kMissing = 404,
  kWrongMethod = 405,
  kTimedOut = 408,
  kConflict = 409,
  kTooLarge = 413,
  kWrongEncoding = 415,
  kTooMany = 429,
  kHeadTooLarge = 431,
  kAbandoned = 499,  // The client has gone.
  kInternal = 500,
  kNotOffered = 501,
  kGone = 502,  // The sandbox has.
  kUnavailable = 503,
  kFull = 507,
};

struct Problem {
  // For an error that the guest's kernel gave about `subject`.
  static Problem of(std::string_view subject, Errno error);
  static Problem gone() { return {Status::kGone, "the sandbox is not running"}; }

  Status status = Status::kInternal;
  std::string message;
};

template <class T>
using Answer = Result<T, Problem>;

// Says how many bytes a request keeps in memory from now on. It may refuse more than before.
using Holder = std::function<Answer<void>(size_t)>;
inline Answer<void> hold_freely(size_t /*size*/) { return {}; }

template <class T>
Answer<T> or_status(Status status, Outcome<T>&& outcome) {
  if (!outcome.ok()) return Problem{status, outcome.error().message};
  if constexpr (std::is_void_v<T>) {
    return {};
  } else {
    return outcome.take();
  }
}

// For the client's own mistake.
template <class T>
Answer<T> or_invalid(Outcome<T> outcome) {
  return or_status(Status::kInvalid, std::move(outcome));
}

// For a host call.
template <class T>
Answer<T> or_internal(std::string_view what, Result<T> result) {
  return or_status(Status::kInternal, std::move(result).context(what));
}

}  // namespace cordon::guest
