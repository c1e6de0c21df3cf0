// The encoding of messages between Cordon's processes. Both ends are the same binary, so there are
// no tags or versions; but one end may be hostile, so decoding checks everything.
//
// A struct takes part by listing its members:   WIRE_FIELDS(path, flags);
// Members may be integers, enums, bools, durations, strings, and vectors, arrays, optionals,
// variants and structs of those. An enum's value is not checked.
#pragma once

#include <array>
#include <string>
#include <tuple>
#include <variant>
#include <vector>

#include "platform/base/bytes.h"
#include "platform/base/result.h"

#define WIRE_FIELDS(...)                                     \
  auto wire_fields() { return std::tie(__VA_ARGS__); }       \
  auto wire_fields() const { return std::tie(__VA_ARGS__); } \
  static_assert(true)

namespace cordon::wire {

template <class T>
concept Record = requires(const T& value) {
  value.wire_fields();
};

template <class T>
concept Scalar = Plain<T> && !Record<T> && !std::is_same_v<T, bool> && !std::is_pointer_v<T>;

class Encoder {
 public:
  std::vector<std::byte> finish() && { return std::move(bytes_); }

  template <Scalar T>
  void put(const T& value) {
    append(bytes_of(value));
  }
  void put(bool value) { put(static_cast<uint8_t>(value)); }
  void put(const std::string& text) {
    put(static_cast<uint32_t>(text.size()));
    append(text_bytes(text));
  }
  template <class T>
  void put(const std::vector<T>& items) {
    put(static_cast<uint32_t>(items.size()));
    for (const T& item : items) put(item);
  }
  template <class T, size_t N>
  void put(const std::array<T, N>& items) {
    for (const T& item : items) put(item);
  }
  template <class T>
  void put(const std::optional<T>& item) {
    put(item.has_value());
    if (item) put(*item);
  }
  template <class... Ts>
  void put(const std::variant<Ts...>& choice) {
    put(static_cast<uint8_t>(choice.index()));
    std::visit([&](const auto& item) { this->put(item); }, choice);
  }
  template <Record T>
  void put(const T& record) {
    std::apply([&](const auto&... field) { (this->put(field), ...); }, record.wire_fields());
  }

 private:
  void append(Bytes bytes);

  std::vector<std::byte> bytes_;
};

class Decoder {
 public:
  explicit Decoder(Bytes bytes) : rest_(bytes) {}

  [[nodiscard]] bool at_end() const { return rest_.empty(); }

  template <Scalar T>
  bool get(T& value) {
    return take(mutable_bytes_of(value));
  }
  bool get(bool& value);
  bool get(std::string& text);
  // The vector grows only as items decode, so a false count allocates nothing.
  template <class T>
  bool get(std::vector<T>& items) {
    uint32_t count = 0;
    if (!get(count) || count > rest_.size()) return false;
    items.clear();
    while (items.size() < count) {
      if (!get(items.emplace_back())) return false;
    }
    return true;
  }
  template <class T, size_t N>
  bool get(std::array<T, N>& items) {
    for (T& item : items) {
      if (!get(item)) return false;
    }
    return true;
  }
  template <class T>
  bool get(std::optional<T>& item) {
    bool present = false;
    item.reset();
    return get(present) && (!present || get(item.emplace(T{})));
  }
  template <class... Ts>
  bool get(std::variant<Ts...>& choice) {
    uint8_t wanted = 0;
    uint8_t index = 0;
    return get(wanted) && ((index++ == wanted && get(choice.template emplace<Ts>())) || ...);
  }
  template <Record T>
  bool get(T& record) {
    return std::apply([&](auto&... field) { return (this->get(field) && ...); },
                      record.wire_fields());
  }

 private:
  bool take(MutableBytes into);

  Bytes rest_;
};

template <class T>
std::vector<std::byte> encode(const T& value) {
  Encoder encoder;
  encoder.put(value);
  return std::move(encoder).finish();
}

// Fails with EBADMSG unless `bytes` is exactly one T.
template <class T>
Result<T> decode(Bytes bytes) {
  Decoder decoder(bytes);
  T value{};
  if (!decoder.get(value) || !decoder.at_end()) return Errno{EBADMSG};
  return value;
}

}  // namespace cordon::wire
