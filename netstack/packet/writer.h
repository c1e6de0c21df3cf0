#pragma once

#include "platform/base/bytes.h"
#include "platform/base/check.h"

namespace cordon::packet {

// Writes a message in the network's byte order, into a buffer that is large enough.
class Writer {
 public:
  explicit Writer(MutableBytes buffer) : buffer_(buffer) {}

  [[nodiscard]] size_t size() const { return size_; }
  [[nodiscard]] MutableBytes written() const { return buffer_.first(size_); }

  Writer& put(Bytes bytes) {
    CHECK(copy_bytes(buffer_.subspan(size_), bytes) == bytes.size());
    size_ += bytes.size();
    return *this;
  }
  // These take the low bits.
  Writer& u8(uint64_t value) { return put(bytes_of(static_cast<uint8_t>(value))); }
  Writer& u16(uint64_t value) { return u8(value >> 8).u8(value); }
  Writer& u32(uint64_t value) { return u16(value >> 16).u16(value); }

 private:
  MutableBytes buffer_;
  size_t size_ = 0;
};

}  // namespace cordon::packet
