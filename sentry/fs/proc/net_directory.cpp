// /proc/PID/net. Programs read these by column, so the layout is Linux's. Where that has a kernel
// address, a reference count or a timer, this has a constant.
#include <net/if_arp.h>
#include <net/route.h>

#include <linux/if_addr.h>
#include <linux/rtnetlink.h>

#include <algorithm>

#include "platform/base/arithmetic.h"
#include "sentry/fs/proc/files.h"
#include "sentry/socket/inet/sysctls.h"
#include "sentry/socket/interfaces.h"
#include "sentry/socket/network.h"
#include "sentry/socket/unix/unix.h"

namespace cordon::sentry::proc {
namespace {

using namespace synthetic;
using net::Listing;
using net::Protocol;
using net::TcpState;

// Linux's two ways to write an address. This one takes each four bytes for a number of the host's.
std::string in_words(Bytes address) {
  std::string text;
  for (size_t offset = 0; const auto word = load<uint32_t>(address, offset); offset += 4) {
    text += fmt::format("{:08X}", *word);
  }
  return text;
}

std::string in_octets(const net::IpAddress& address) {
  std::string text;
  for (const uint8_t octet : address.octets) text += fmt::format("{:02x}", octet);
  return text;
}

// Sockets.

// The lines about IPv4 are padded to one width.
void print_row(Text& out, Protocol protocol, uint8_t family, std::string_view row) {
  const size_t width = family != AF_INET ? 0 : protocol == Protocol::kTcp ? 149 : 127;
  out.print("{:<{}}\n", row, width);
}

void print_heading(Text& out, Protocol protocol, uint8_t family) {
  const std::string_view ends =
      family == AF_INET
          ? "local_address rem_address  "
          : "local_address                         remote_address                       ";
  print_row(out, protocol, family,
            fmt::format("  sl  {} st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode{}",
                        ends, protocol == Protocol::kTcp ? "" : " ref pointer drops"));
}

std::string socket_row(size_t slot, Protocol protocol, const Listing& socket) {
  const auto end = [&](const net::TransportAddress& address) {
    return fmt::format("{}:{:04X}", in_words(spelled_by(socket, address.ip)), address.port);
  };
  return fmt::format(
      "{:4}: {} {} {:02X} {:08X}:{:08X} 00:00000000 00000000 {:5} {:8} {} 1 0000000000000000 {}",
      slot, end(socket.local), end(socket.remote), static_cast<int>(socket.state),
      socket.state == TcpState::kListen ? 0 : socket.unsent, socket.unread, socket.settings.owner,
      0, socket.settings.inode,
      protocol == Protocol::kTcp ? "0 0 0 0 -1" : std::to_string(socket.dropped));
}

// A zombie has left its own.
const Network& network_of(const Query& query) {
  const auto target = target_of(query);
  return *Network::of(target->state() == Task::State::kExited ? query.task : *target);
}

template <Protocol Kind, uint8_t Family>
Result<void> show_sockets(const Query& query, Text& out) {
  print_heading(out, Kind, Family);
  size_t slot = 0;
  list_inet_sockets(network_of(query), Kind, Family, [&](const Listing& socket) {
    print_row(out, Kind, Family, socket_row(slot++, Kind, socket));
  });
  return {};
}

// There are no raw sockets, nor packet sockets.
template <uint8_t Family>
Result<void> show_raw_sockets(const Query& /*query*/, Text& out) {
  print_heading(out, Protocol::kUdp, Family);
  return {};
}

Result<void> show_packet_sockets(const Query& /*query*/, Text& out) {
  out.append("sk               RefCnt Type Proto  Iface R Rmem   User   Inode\n");
  return {};
}

Result<void> show_unix_sockets(const Query& query, Text& out) {
  constexpr uint32_t kAccepts = 0x10000;
  constexpr uint32_t kUnconnected = 1;
  constexpr uint32_t kConnected = 3;
  out.append("Num       RefCount Protocol Flags    Type St Inode Path\n");
  list_unix_sockets(network_of(query), [&](const UnixListing& socket) {
    std::string name = socket.name;
    std::replace(name.begin(), name.end(), '\0', '@');
    out.print("0000000000000000: 00000002 00000000 {:08X} {:04X} {:02X} {:5}{}{}\n",
              socket.is_listening ? kAccepts : 0, socket.type,
              socket.is_connected ? kConnected : kUnconnected, socket.inode,
              name.empty() ? "" : " ", name);
  });
  return {};
}

// Totals.

struct Census {
  size_t all = 0;
  size_t orphans = 0;  // Closed by their owners, and not yet by the protocol.
  size_t established = 0;
  uint64_t bytes = 0;

  static Census of(const Query& query, Protocol protocol, std::initializer_list<uint8_t> families) {
    Census census;
    for (const uint8_t family : families) {
      list_inet_sockets(network_of(query), protocol, family,
                        [&](const Listing& socket) { census.count(socket); });
    }
    return census;
  }

  [[nodiscard]] uint64_t pages() const { return page_up(bytes) / kPageSize; }

  void count(const Listing& socket) {
    ++all;
    if (socket.state != TcpState::kListen) bytes += socket.unread + socket.unsent;
    switch (socket.state) {
      case TcpState::kEstablished:
      case TcpState::kCloseWait: ++established; break;
      case TcpState::kFinWait1:
      case TcpState::kFinWait2:
      case TcpState::kClosing:
      case TcpState::kLastAck: orphans += socket.settings.inode == 0 ? 1 : 0; break;
      default: break;
    }
  }
};

// Only "inuse" is about IPv4 alone.
Result<void> show_totals(const Query& query, Text& out) {
  const Census tcp = Census::of(query, Protocol::kTcp, {AF_INET, AF_INET6});
  const Census udp = Census::of(query, Protocol::kUdp, {AF_INET, AF_INET6});
  size_t used = tcp.all + udp.all + Census::of(query, Protocol::kPing, {AF_INET, AF_INET6}).all;
  list_unix_sockets(network_of(query), [&](const UnixListing& /*socket*/) { ++used; });
  out.print("sockets: used {}\nTCP: inuse {} orphan {} tw 0 alloc {} mem {}\n", used,
            Census::of(query, Protocol::kTcp, {AF_INET}).all, tcp.orphans, tcp.all, tcp.pages());
  out.print("UDP: inuse {} mem {}\nRAW: inuse 0\nFRAG: inuse 0 memory 0\n",
            Census::of(query, Protocol::kUdp, {AF_INET}).all, udp.pages());
  return {};
}

Result<void> show_totals6(const Query& query, Text& out) {
  out.print("TCP6: inuse {}\nUDP6: inuse {}\nRAW6: inuse 0\nFRAG6: inuse 0 memory 0\n",
            Census::of(query, Protocol::kTcp, {AF_INET6}).all,
            Census::of(query, Protocol::kUdp, {AF_INET6}).all);
  return {};
}

// Readers go by the headings, so this has only the figures that the stack knows.
Result<void> show_snmp(const Query& query, Text& out) {
  out.print("Ip: Forwarding DefaultTTL\nIp: 2 {}\nTcp: MaxConn CurrEstab\nTcp: -1 {}\n",
            network_of(query).sysctls.default_ttl,
            Census::of(query, Protocol::kTcp, {AF_INET, AF_INET6}).established);
  return {};
}

// Interfaces and routes.

Result<void> show_traffic(const Query& query, Text& out) {
  out.append(
      "Inter-|   Receive                                                |  Transmit\n"
      " face |bytes    packets errs drop fifo frame compressed multicast"
      "|bytes    packets errs drop fifo colls carrier compressed\n");
  for (const net::Interface& link : interfaces_of(network_of(query))) {
    out.print(
        "{:>6}: {:7} {:7}    0    0    0     0          0         0"
        " {:8} {:7}    0    0    0     0       0          0\n",
        link.name, link.received.bytes, link.received.packets, link.sent.bytes, link.sent.packets);
  }
  return {};
}

Result<void> show_neighbours(const Query& query, Text& out) {
  out.append("IP address       HW type     Flags       HW address            Mask     Device\n");
  for (const NeighbourEntry& entry : neighbours_of(network_of(query), AF_INET)) {
    out.print("{:<16} 0x{:<10x}0x{:<10x}{}     *        {}\n", entry.neighbour.address.text(),
              hardware_type(*entry.interface), entry.is_permanent ? ATF_COM | ATF_PERM : ATF_COM,
              in_pairs(entry.neighbour.hardware_address), entry.interface->name);
  }
  return {};
}

Result<void> show_addresses6(const Query& query, Text& out) {
  const auto scope_bits = [](const net::IpAddress& address) {
    return address.is_loopback() ? 0x10 : scope_of(address) == RT_SCOPE_LINK ? 0x20 : 0;
  };
  for (const net::Interface& link : interfaces_of(network_of(query))) {
    for (const net::IpRange& own : link.addresses) {
      if (own.address.is_v4()) continue;
      out.print("{} {:02x} {:02x} {:02x} {:02x} {:>8}\n", in_octets(own.address), link.index,
                own.prefix, scope_bits(own.address), IFA_F_PERMANENT, link.name);
    }
  }
  return {};
}

uint32_t route_flags(const RouteEntry& route) {
  if (route.type == RTN_LOCAL) return RTF_UP | RTF_NONEXTHOP | RTF_LOCAL;
  const bool is_host = route.destination.address.is_v4() && route.destination.prefix == 32;
  return RTF_UP | (route.router ? RTF_GATEWAY : 0) | (is_host ? RTF_HOST : 0);
}

// This has the main table alone, and its kin for IPv6 has both.
Result<void> show_routes(const Query& query, Text& out) {
  const auto print = [&](std::string_view row) { out.print("{:<127}\n", row); };
  print("Iface\tDestination\tGateway \tFlags\tRefCnt\tUse\tMetric\tMask\t\tMTU\tWindow\tIRTT");
  for (const RouteEntry& route : routes_of(network_of(query), AF_INET)) {
    if (route.table() != RT_TABLE_MAIN) continue;
    const net::IpAddress router =
        route.router && route.router->is_v4() ? *route.router : net::kAny4;
    print(fmt::format("{}\t{}\t{}\t{:04X}\t0\t0\t{}\t{}\t0\t0\t0", route.interface->name,
                      in_words(route.destination.address.bytes()), in_words(router.bytes()),
                      route_flags(route), route.metric,
                      in_words(netmask_of(route.destination).bytes())));
  }
  return {};
}

Result<void> show_routes6(const Query& query, Text& out) {
  for (const RouteEntry& route : routes_of(network_of(query), AF_INET6)) {
    out.print("{} {:02x} {} 00 {} {:08x} 00000001 00000000 {:08x} {:>8}\n",
              in_octets(route.destination.address), route.destination.prefix, in_octets(net::kAny6),
              in_octets(route.router.value_or(net::kAny6)), route.metric, route_flags(route),
              route.interface->name);
  }
  return {};
}

constexpr std::array kEntries{
    file("arp", show_neighbours),
    file("dev", show_traffic),
    file("icmp", show_sockets<Protocol::kPing, AF_INET>),
    file("icmp6", show_sockets<Protocol::kPing, AF_INET6>),
    file("if_inet6", show_addresses6),
    file("ipv6_route", show_routes6),
    file("packet", show_packet_sockets),
    file("raw", show_raw_sockets<AF_INET>),
    file("raw6", show_raw_sockets<AF_INET6>),
    file("route", show_routes),
    file("snmp", show_snmp),
    file("sockstat", show_totals),
    file("sockstat6", show_totals6),
    file("tcp", show_sockets<Protocol::kTcp, AF_INET>),
    file("tcp6", show_sockets<Protocol::kTcp, AF_INET6>),
    file("udp", show_sockets<Protocol::kUdp, AF_INET>),
    file("udp6", show_sockets<Protocol::kUdp, AF_INET6>),
    file("unix", show_unix_sockets),
};

}  // namespace

constexpr Directory kNetDirectory{kEntries};

}  // namespace cordon::sentry::proc
