// How a client of a published port appears to the guest.
#pragma once

#include "netstack/endpoints/uplink.h"
#include "netstack/gateway/protocol/messages.h"

namespace cordon::gateway {

// A client on the host's loopback comes from the guest's loopback, and any other from its own
// address to eth0's. If nothing is served there, it comes to whichever of the guest's addresses is
// served. ECONNREFUSED if none is. The source's port is the client's, which may be taken.
Result<net::Envelope> place_arrival(const net::Door& door, const Arrived& arrival);
// The same for a mirror, whose client is shown as it is.
Result<net::Envelope> place_mirrored(const net::Stack& stack, const net::Door& door,
                                     const Arrived& arrival);

}  // namespace cordon::gateway
