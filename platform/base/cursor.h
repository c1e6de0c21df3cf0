#pragma once

#include "platform/base/bytes.h"

namespace cordon {

// Reads a message in the network's byte order. Past the end it gives zeros and empty spans and
// stops being `ok`, so that a parser can read a run of fields and then check once.
class Cursor {
 public:
  explicit Cursor(Bytes bytes) : rest_(bytes) {}

  [[nodiscard]] bool ok() const { return ok_; }
  [[nodiscard]] Bytes rest() const { return rest_; }
  // Whether all was read, and no more.
  [[nodiscard]] bool is_spent() const { return ok_ && rest_.empty(); }

  Bytes take(size_t size) {
    ok_ = ok_ && size <= rest_.size();
    const Bytes taken = ok_ ? rest_.first(size) : Bytes{};
    rest_ = ok_ ? rest_.subspan(size) : Bytes{};
    return taken;
  }
  uint8_t u8() { return static_cast<uint8_t>(number(1)); }
  uint16_t u16() { return static_cast<uint16_t>(number(2)); }
  uint32_t u24() { return number(3); }
  uint32_t u32() { return number(4); }

 private:
  uint32_t number(size_t size) {
    uint32_t value = 0;
    for (const std::byte byte : take(size)) value = value << 8 | std::to_integer<uint32_t>(byte);
    return value;
  }

  Bytes rest_;
  bool ok_ = true;
};

}  // namespace cordon
