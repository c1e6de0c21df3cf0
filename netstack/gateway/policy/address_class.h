// Which addresses are the internet's, and which need protection from the guest.
#pragma once

#include "netstack/ip/address.h"

namespace cordon::gateway {

// In rising order of protection.
enum class AddressClass : uint8_t {
  kPublic,
  kPrivate,    // The host's loopback, and networks that only those inside can reach.
  kLinkLocal,  // And a cloud's metadata services, which hand credentials to whoever asks.
  kUnusable,   // Unspecified, multicast and broadcast: no single peer. No rule opens these.
};

struct AddressBlock {
  net::IpRange range;
  AddressClass kind = AddressClass::kPublic;
};

// The narrowest block that holds `address`.
// An IPv6 address that stands for a protected IPv4 one is protected like it.
AddressBlock block_of(const net::IpAddress& address);

inline AddressClass classify(const net::IpAddress& address) { return block_of(address).kind; }

}  // namespace cordon::gateway
