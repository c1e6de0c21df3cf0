#include "platform/base/wire.h"

namespace cordon::wire {

void Encoder::append(Bytes bytes) {
  constexpr size_t kUsualSize = 256;
  if (bytes_.empty()) bytes_.reserve(kUsualSize);
  bytes_.insert(bytes_.end(), bytes.begin(), bytes.end());
}

bool Decoder::take(MutableBytes into) {
  if (rest_.size() < into.size()) return false;
  rest_ = rest_.subspan(copy_bytes(into, rest_));
  return true;
}

bool Decoder::get(bool& value) {
  uint8_t byte = 0;
  if (!get(byte) || byte > 1) return false;
  value = byte == 1;
  return true;
}

bool Decoder::get(std::string& text) {
  uint32_t size = 0;
  if (!get(size) || size > rest_.size()) return false;
  text = as_text(rest_.first(size));
  rest_ = rest_.subspan(size);
  return true;
}

}  // namespace cordon::wire
