#include "netstack/gateway/link/arrival.h"

namespace cordon::gateway {
namespace {

using net::IpAddress;

// Best first.
std::array<IpAddress, 4> destinations_for(const IpAddress& client) {
  std::array loopback{net::kLoopback4, net::kLoopback6};
  std::array eth0{kGuest4.address, kGuest6.address};
  if (!client.is_v4()) {
    std::swap(loopback[0], loopback[1]);
    std::swap(eth0[0], eth0[1]);
  }
  if (client.is_loopback()) return {loopback[0], loopback[1], eth0[0], eth0[1]};
  return {eth0[0], eth0[1], loopback[0], loopback[1]};
}

IpAddress source_for(const Arrived& arrival, const IpAddress& destination) {
  const IpAddress& client = arrival.client.ip;
  // A server may trust what comes from loopback, so a remote client is shown so only when there is
  // no other way: a UDP socket that is bound there can answer nothing else.
  if (destination.is_loopback() &&
      (client.is_loopback() || arrival.protocol == net::Protocol::kUdp)) {
    return destination;
  }
  const bool is_guests =
      client.is_loopback() || client == kGuest4.address || client == kGuest6.address;
  if (!is_guests && client.is_v4() == destination.is_v4()) return client;
  return destination.is_v4() ? kRouter4 : kRouter6;
}

// The host may have gained an address since the guest's were read. Another stands for it, but never
// loopback, where a server trusts its clients more.
IpAddress own_address_for(const net::Stack& stack, const IpAddress& called) {
  if (stack.route(called).value_or({}).is_local) return called;
  for (const net::Interface& interface : stack.interfaces()) {
    for (const net::IpRange& own : interface.addresses) {
      if (own.address.is_v4() == called.is_v4() && !own.address.is_loopback()) return own.address;
    }
  }
  return called;
}

}  // namespace

Result<net::Envelope> place_arrival(const net::Door& door, const Arrived& arrival) {
  for (const IpAddress& ip : destinations_for(arrival.client.ip)) {
    const net::TransportAddress destination{ip, arrival.port};
    if (door.is_served(arrival.protocol, destination)) {
      return net::Envelope{{source_for(arrival, ip), arrival.client.port}, destination};
    }
  }
  return Errno{ECONNREFUSED};
}

Result<net::Envelope> place_mirrored(const net::Stack& stack, const net::Door& door,
                                     const Arrived& arrival) {
  const net::TransportAddress destination{own_address_for(stack, arrival.called), arrival.port};
  if (!door.is_served(arrival.protocol, destination, arrival.client)) return Errno{ECONNREFUSED};
  return net::Envelope{arrival.client, destination};
}

}  // namespace cordon::gateway
