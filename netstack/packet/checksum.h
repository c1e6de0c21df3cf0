#pragma once

#include "netstack/ip/address.h"

namespace cordon::packet {

// The Internet's sum in ones' complement (RFC 1071).
class Checksum {
 public:
  // What the addresses and the length add to a transport's checksum.
  static Checksum of_pseudo_header(const net::IpAddress& source, const net::IpAddress& destination,
                                   uint8_t protocol, size_t length);

  // Only the last may have an odd size.
  Checksum& add(Bytes bytes);

  [[nodiscard]] uint16_t sum() const;
  // For the header's field. It is 0 if a correct field was added too.
  [[nodiscard]] uint16_t complement() const { return static_cast<uint16_t>(~sum()); }

 private:
  uint64_t total_ = 0;  // In the host's byte order, which the sum does not mind.
};

}  // namespace cordon::packet
