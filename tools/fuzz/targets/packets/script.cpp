#include "tools/fuzz/targets/packets/script.h"

namespace cordon::fuzz::packets {

Bytes stream_at(uint64_t offset, size_t size) {
  constexpr size_t kPeriod = 65521;  // A prime, so that no wrapping hides a mistake.
  static const Buffer kStream = [] {
    Buffer stream(kPeriod + UINT16_MAX);
    for (size_t index = 0; index < stream.size(); ++index) {
      const size_t place = index % kPeriod;
      stream[index] = static_cast<std::byte>(place * place * 0x9e3779b1 >> 24);
    }
    return stream;
  }();
  const int64_t place = static_cast<int32_t>(offset) + (int64_t{kPeriod} << 16);
  return Bytes(kStream).subspan(static_cast<size_t>(place) % kPeriod, size);
}

size_t Script::size() {
  const size_t code = u8();
  if (code < 192) return code;
  return code < 240 ? (code - 191) * 536 : u16();
}

uint32_t Script::error() {
  const uint8_t code = u8();
  if (code < 128) return 0;
  if (code >= 240) return u32();
  const auto distance = static_cast<uint32_t>(size());
  return code < 184 ? distance : -distance;
}

net::IpAddress Script::address() {
  const uint8_t code = u8();
  net::IpAddress address = kAddresses[code % kAddresses.size()];
  if (code >= 128) {
    address.octets[14] ^= static_cast<uint8_t>(round >> 8);
    address.octets[15] ^= static_cast<uint8_t>(round);
  }
  return address;
}

}  // namespace cordon::fuzz::packets
