// NETLINK_ROUTE: links, addresses, routes and neighbours.
#include <sys/socket.h>

#include <linux/icmpv6.h>
#include <linux/if.h>
#include <linux/in_route.h>
#include <linux/neighbour.h>
#include <linux/rtnetlink.h>

#include <algorithm>

#include "sentry/kernel/task.h"
#include "sentry/socket/interfaces.h"
#include "sentry/socket/netlink/services.h"
#include "sentry/socket/network.h"

namespace cordon::sentry::netlink {
namespace {

// A dump that names a family with no table of its own gets them all.
std::vector<uint8_t> families_in(const Request& request) {
  if (request.family() == AF_INET || request.family() == AF_INET6) return {request.family()};
  return {AF_INET, AF_INET6};
}

// Links.

template <class Count>
LinkStatistics<Count> statistics_of(const net::Interface& link) {
  return {static_cast<Count>(link.received.packets), static_cast<Count>(link.sent.packets),
          static_cast<Count>(link.received.bytes), static_cast<Count>(link.sent.bytes)};
}

Message describe_link(const net::Interface& link) {
  Message message(RTM_NEWLINK, LinkMessage{.hardware_type = hardware_type(link),
                                           .index = link.index,
                                           .flags = interface_flags(link)});
  message.add_text(IFLA_IFNAME, link.name);
  message.add(IFLA_TXQLEN, kTransmitQueueLength);
  message.add<uint8_t>(IFLA_OPERSTATE, is_loopback(link) ? IF_OPER_UNKNOWN : IF_OPER_UP);
  message.add<uint8_t>(IFLA_LINKMODE, IF_LINK_MODE_DEFAULT);
  message.add(IFLA_MTU, link.mtu);
  message.add<uint32_t>(IFLA_GROUP, 0);
  message.add<uint8_t>(IFLA_CARRIER, 1);
  message.add_text(IFLA_QDISC, "noqueue");
  message.add(IFLA_ADDRESS, link.hardware_address);
  message.add(IFLA_BROADCAST, hardware_broadcast(link));
  message.add(IFLA_STATS64, statistics_of<uint64_t>(link));
  message.add(IFLA_STATS, statistics_of<uint32_t>(link));
  return message;
}

void dump_links(const Network& network, const Request& request, Answer& answer) {
  if (request.family() == AF_BRIDGE) return;  // That asks for the ports of bridges.
  for (const net::Interface& link : interfaces_of(network)) answer.list(describe_link(link));
}

Result<Message> get_link(const Network& network, const Request& request) {
  const uint32_t index = TRY(request.body<LinkMessage>()).index;
  auto field = request.attribute<LinkMessage>(IFLA_IFNAME);
  if (!field) field = request.attribute<LinkMessage>(IFLA_ALT_IFNAME);
  if (index == 0 && !field) return Errno{EINVAL};
  const std::string_view name = as_text(field.value_or(Bytes()));
  const net::Interface* link = index != 0
                                   ? find_interface(network, index)
                                   : find_interface(network, name.substr(0, name.find('\0')));
  if (link == nullptr) return Errno{ENODEV};
  return describe_link(*link);
}

// Addresses.

Message describe_address(const net::Interface& link, const net::IpRange& own) {
  const uint8_t scope = scope_of(own.address);
  Message message(RTM_NEWADDR, AddressMessage{family_of(own.address), own.prefix, IFA_F_PERMANENT,
                                              scope, link.index});
  message.add_bytes(IFA_ADDRESS, own.address.bytes());
  if (own.address.is_v4()) {
    message.add_bytes(IFA_LOCAL, own.address.bytes());
    const auto broadcast = broadcast_of(own);
    if (broadcast && !is_loopback(link)) message.add_bytes(IFA_BROADCAST, broadcast->bytes());
    message.add_text(IFA_LABEL, link.name);
  }
  message.add<uint32_t>(IFA_FLAGS, IFA_F_PERMANENT);
  message.add(IFA_CACHEINFO, AddressLifetime{});
  return message;
}

Result<void> dump_addresses(const Network& network, const Request& request, Answer& answer) {
  const uint32_t wanted = request.is_strict ? TRY(request.body<AddressMessage>()).interface : 0;
  if (wanted != 0 && find_interface(network, wanted) == nullptr) return Errno{ENODEV};
  for (const uint8_t family : families_in(request)) {
    for (const net::Interface& link : interfaces_of(network)) {
      if (wanted != 0 && link.index != wanted) continue;
      for (const net::IpRange& own : link.addresses) {
        if (family_of(own.address) == family) answer.list(describe_address(link, own));
      }
    }
  }
  return {};
}

// Routes.

RouteMessage summarize(const RouteEntry& route) {
  RouteMessage body{.family = family_of(route.destination.address),
                    .destination_prefix = route.destination.prefix,
                    .table = route.table(),
                    .origin = route.origin(),
                    .type = route.type};
  if (body.family == AF_INET && !route.router) {
    body.scope = route.type == RTN_LOCAL ? RT_SCOPE_HOST : RT_SCOPE_LINK;
  }
  return body;
}

// One of the other IP version comes with its family.
void add_router(Message& message, const net::IpAddress& router, uint8_t family) {
  if (family_of(router) == family) return message.add_bytes(RTA_GATEWAY, router.bytes());
  std::vector<std::byte> via(sizeof(uint16_t) + router.bytes().size());
  copy_bytes(std::span(via).subspan(copy_bytes(via, bytes_of(uint16_t{family_of(router)}))),
             router.bytes());
  message.add_bytes(RTA_VIA, via);
}

Message describe_route(const RouteMessage& body, const RouteEntry& route) {
  Message message(RTM_NEWROUTE, body);
  message.add<uint32_t>(RTA_TABLE, body.table);
  if (route.destination.prefix != 0) message.add_bytes(RTA_DST, route.destination.address.bytes());
  if (route.source) message.add_bytes(RTA_PREFSRC, route.source->bytes());
  if (route.router) add_router(message, *route.router, body.family);
  message.add(RTA_OIF, route.interface->index);
  if (body.family == AF_INET6 || route.metric != 0) message.add(RTA_PRIORITY, route.metric);
  if (body.family == AF_INET6) message.add<uint8_t>(RTA_PREF, ICMPV6_ROUTER_PREF_MEDIUM);
  return message;
}

bool is_selected(const RouteEntry& route, const RouteMessage& filter, const Request& request) {
  const auto admits = [](uint32_t wanted, uint32_t value) {
    return wanted == 0 || wanted == value;
  };
  const bool wants_cache = (filter.flags & RTM_F_CLONED) != 0;
  return !wants_cache && admits(filter.type, route.type) &&
         admits(filter.origin, summarize(route).origin) &&
         admits(request.number<RouteMessage>(RTA_TABLE).value_or(filter.table), route.table()) &&
         admits(request.number<RouteMessage>(RTA_OIF).value_or(0), route.interface->index);
}

Result<void> dump_routes(const Network& network, const Request& request, Answer& answer) {
  const RouteMessage filter =
      request.is_strict ? TRY(request.body<RouteMessage>()) : RouteMessage{};
  for (const uint8_t family : families_in(request)) {
    for (const RouteEntry& route : routes_of(network, family)) {
      if (request.is_strict && !is_selected(route, filter, request)) continue;
      answer.list(describe_route(summarize(route), route));
    }
  }
  return {};
}

// With none, or "any", the question is about loopback.
Result<net::IpAddress> destination_in(const Request& request) {
  const uint8_t family = TRY(request.body<RouteMessage>()).family;
  if (family != AF_INET && family != AF_INET6) return Errno{EOPNOTSUPP};
  const net::IpAddress loopback = family == AF_INET ? net::kLoopback4 : net::kLoopback6;
  const size_t size = loopback.bytes().size();
  const Bytes field = request.attribute<RouteMessage>(RTA_DST).value_or(loopback.bytes());
  if (field.size() < size) return Errno{ERANGE};
  const net::IpAddress destination =
      net::IpAddress::from_bytes(field.first(size)).value_or(loopback);
  if (family_of(destination) != family) return Errno{ENETUNREACH};
  return destination.is_any() ? loopback : destination;
}

bool is_broadcast(const net::Interface& link, const net::IpAddress& address) {
  const auto ends_there = [&](const net::IpRange& own) { return broadcast_of(own) == address; };
  return address == net::kBroadcast ||
         std::any_of(link.addresses.begin(), link.addresses.end(), ends_there);
}

// The way that a packet would take.
Result<Message> get_route(const Network& network, const Request& request) {
  const net::IpAddress destination = TRY(destination_in(request));
  const net::Route way = TRY(network.stack().route(destination));
  RouteEntry route{
      way.is_local ? uint8_t{RTN_LOCAL} : uint8_t{RTN_UNICAST},
      net::IpRange::of(destination),
      find_interface(network, way.is_local ? net::Interface::kLoopback : way.interface),
      way.source,
      way.router,
      way.metric};
  if (route.interface == nullptr) return Errno{ENETUNREACH};
  if (is_broadcast(*route.interface, destination)) route.type = RTN_BROADCAST;

  RouteMessage body = summarize(route);
  if (destination.is_v4()) {
    // Linux answers for IPv4 as if from a cache, and not from a table.
    route.metric = 0;
    body = {.family = AF_INET,
            .destination_prefix = body.destination_prefix,
            .table = RT_TABLE_MAIN,
            .type = route.type,
            .flags = RTM_F_CLONED | (way.is_local ? RTCF_LOCAL : 0)};
  }
  return describe_route(body, route);
}

// Neighbours.

void dump_neighbours(const Network& network, const Request& request, Answer& answer) {
  if (request.family() == AF_BRIDGE) return;
  for (const uint8_t family : families_in(request)) {
    for (const NeighbourEntry& entry : neighbours_of(network, family)) {
      ndmsg body{};
      body.ndm_family = family;
      body.ndm_ifindex = static_cast<int32_t>(entry.interface->index);
      body.ndm_state = entry.is_permanent ? NUD_PERMANENT : NUD_REACHABLE;
      body.ndm_type = RTN_UNICAST;
      Message message(RTM_NEWNEIGH, body);
      message.add_bytes(NDA_DST, entry.neighbour.address.bytes());
      message.add(NDA_LLADDR, entry.neighbour.hardware_address);
      answer.list(message);
    }
  }
}

// Whether a request to change loopback asks for what it has.
bool holds_already(const Network& network, const Request& request) {
  const net::Interface& loopback = *find_interface(network, net::Interface::kLoopback);
  if (request.header.type == RTM_NEWLINK || request.header.type == RTM_SETLINK) {
    const auto link = load<LinkMessage>(request.payload);
    return link && request.payload.size() == sizeof *link && link->index == loopback.index &&
           changes_nothing(loopback, link->flags,
                           link->changed_flags != 0 ? link->changed_flags : UINT32_MAX);
  }
  const auto address = load<AddressMessage>(request.payload);
  const auto local = request.attribute<AddressMessage>(IFA_LOCAL);
  if (request.header.type != RTM_NEWADDR || !address || !local ||
      address->interface != loopback.index)
    return false;
  return std::ranges::any_of(loopback.addresses, [&](const net::IpRange& own) {
    return std::ranges::equal(own.address.bytes(), *local);
  });
}

Result<void> dump(const Network& network, const Request& request, Answer& answer) {
  switch (request.header.type) {
    case RTM_GETLINK: dump_links(network, request, answer); return {};
    case RTM_GETADDR: return dump_addresses(network, request, answer);
    case RTM_GETROUTE: return dump_routes(network, request, answer);
    case RTM_GETNEIGH: dump_neighbours(network, request, answer); return {};
    // There are none of these.
    case RTM_GETRULE:
    case RTM_GETNEXTHOP:
    case RTM_GETQDISC:
    case RTM_GETTCLASS:
    case RTM_GETTFILTER: return {};
    default: return Errno{EOPNOTSUPP};
  }
}

}  // namespace

Result<void> serve_route(const Task& task, const Network& network, const Request& request,
                         Answer& answer) {
  // Types come in fours: new, delete, get and set.
  const uint16_t type = request.header.type;
  if (type > RTM_MAX) return Errno{EOPNOTSUPP};
  if (type % 4 != RTM_GETLINK % 4) {
    if (may_configure_network(task) && holds_already(network, request)) return {};
    return refuse_network_change(task);
  }
  if (request.is_dump()) return dump(network, request, answer);
  if (type != RTM_GETLINK && type != RTM_GETROUTE) return Errno{EOPNOTSUPP};
  const auto get = type == RTM_GETLINK ? get_link : get_route;
  answer.reply(TRY(get(network, request)));
  return {};
}

}  // namespace cordon::sentry::netlink
