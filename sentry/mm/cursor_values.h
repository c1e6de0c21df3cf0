// Moving whole values through cursors. The cursor must have room for the value.
#pragma once

#include "sentry/mm/cursor.h"

namespace cordon::sentry {

template <Plain T>
Result<size_t> put_value(Sink& sink, const T& value) {
  if (TRY(sink.put(bytes_of(value))) < sizeof(T)) return Errno{EFAULT};
  return sizeof(T);
}

template <Plain T>
Result<T> peek_value(const Source& source) {
  T value{};
  if (TRY(source.peek(mutable_bytes_of(value))) < sizeof(T)) return Errno{EFAULT};
  return value;
}

}  // namespace cordon::sentry
