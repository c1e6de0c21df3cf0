// Between lwIP's types and ours.
#pragma once

#include <lwip/ip.h>
#include <lwip/pbuf.h>

#include "netstack/ip/address.h"

namespace cordon::net {

inline ip_addr_t to_lwip(const IpAddress& address) {
  ip_addr_t converted{};
  converted.type = address.is_v4() ? IPADDR_TYPE_V4 : IPADDR_TYPE_V6;
  copy_bytes(mutable_bytes_of(converted.u_addr.ip6.addr), address.bytes());
  return converted;
}

// One link of a chain.
inline MutableBytes bytes_in(const pbuf& buffer) {
  return {static_cast<std::byte*>(buffer.payload), buffer.len};
}

}  // namespace cordon::net
