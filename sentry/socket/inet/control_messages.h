// The control messages of levels IP and IPv6, which go with a datagram.
#pragma once

#include "netstack/endpoints/stack.h"
#include "sentry/socket/inet/stored_options.h"

namespace cordon::sentry {

// What a sender's messages and options ask for a datagram of IPv4, or else of IPv6. Messages for
// the other version are passed over.
Result<net::DatagramEndpoint::Hints> read_hints(const net::Stack& stack,
                                                const StoredOptions& options, bool is_v4,
                                                const Ancillary& ancillary);

// Adds those that the receiver's options ask for, in Linux's order.
void describe_datagram(const StoredOptions& options, const net::Datagram& datagram,
                       Ancillary& ancillary);
// Adds IP_RECVERR or IPV6_RECVERR, as the socket's family has it.
void describe_fault(int32_t family, const net::Fault& fault, Ancillary& ancillary);

}  // namespace cordon::sentry
