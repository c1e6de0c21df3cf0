#include "netstack/packet/checksum.h"

#include <netinet/in.h>

namespace cordon::packet {

Checksum Checksum::of_pseudo_header(const net::IpAddress& source, const net::IpAddress& destination,
                                    uint8_t protocol, size_t length) {
  Checksum checksum;
  checksum.total_ = htons(protocol) + uint64_t{htonl(static_cast<uint32_t>(length))};
  return checksum.add(source.bytes()).add(destination.bytes());
}

Checksum& Checksum::add(Bytes bytes) {
  size_t offset = 0;
  for (; const auto word = load<uint32_t>(bytes, offset); offset += sizeof *word) total_ += *word;
  uint32_t last = 0;
  copy_bytes(mutable_bytes_of(last), bytes.subspan(offset));
  total_ += last;
  return *this;
}

uint16_t Checksum::sum() const {
  uint64_t folded = total_;
  while (folded > UINT16_MAX) folded = (folded & UINT16_MAX) + (folded >> 16);
  return ntohs(static_cast<uint16_t>(folded));
}

}  // namespace cordon::packet
