#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>

namespace cordon {

using Bytes = std::span<const std::byte>;
using MutableBytes = std::span<std::byte>;

// A type whose every byte is a field, so that copying it out leaks no padding.
template <class T>
concept Plain = std::has_unique_object_representations_v<T>;

template <Plain T>
Bytes bytes_of(const T& value) {
  return std::as_bytes(std::span(&value, 1));
}

template <Plain T>
MutableBytes mutable_bytes_of(T& value) {
  return std::as_writable_bytes(std::span(&value, 1));
}

inline Bytes text_bytes(std::string_view text) { return std::as_bytes(std::span(text)); }

inline std::string_view as_text(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// Copies as much as fits, and returns how much that was.
inline size_t copy_bytes(MutableBytes to, Bytes from) {
  const size_t size = to.size() < from.size() ? to.size() : from.size();
  if (size != 0) std::memcpy(to.data(), from.data(), size);
  return size;
}

// The T at `offset`, if all of it lies inside `bytes`.
template <Plain T>
std::optional<T> load(Bytes bytes, size_t offset = 0) {
  if (offset > bytes.size() || bytes.size() - offset < sizeof(T)) return std::nullopt;
  T value;
  copy_bytes(mutable_bytes_of(value), bytes.subspan(offset));
  return value;
}

}  // namespace cordon
