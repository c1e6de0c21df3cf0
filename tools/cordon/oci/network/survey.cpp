#include "tools/cordon/oci/network/survey.h"

#include <net/if.h>
#include <net/if_arp.h>

#include <linux/fib_rules.h>
#include <linux/rtnetlink.h>

#include <algorithm>
#include <map>

#include "netstack/endpoints/stack.h"

namespace cordon::oci {
namespace {

using net::IpAddress;
using Interfaces = std::map<int32_t, HostInterface>;

constexpr int32_t kLoopbackIndex = 1;
// A router may have a million. The guest's are only for show, since the host picks the way.
constexpr size_t kMaxShownRoutes = 256;

bool is_ip(uint8_t family) { return family == AF_INET || family == AF_INET6; }

net::Interface* find(Interfaces& interfaces, int64_t index) {
  const auto found = interfaces.find(static_cast<int32_t>(index));
  return found != interfaces.end() ? &found->second.description : nullptr;
}

template <Plain Header>
Result<std::vector<NetlinkBody>> list_all(Netlink& netlink, uint16_t type) {
  return netlink.list(type, NetlinkBody(bytes_of(Header{})));
}

// An ipvlan has its siblings' hardware address, and may have no ARP.
bool is_plain_ethernet(const ifinfomsg& header, const Attributes& attributes) {
  const std::string_view kind =
      as_text(Attributes(attributes.find(IFLA_LINKINFO)).find(IFLA_INFO_KIND));
  const uint32_t mtu = attributes.number(IFLA_MTU).value_or(0);
  const auto address =
      load<net::MacAddress>(attributes.find(IFLA_ADDRESS)).value_or(net::MacAddress{});
  return header.ifi_type == ARPHRD_ETHER && (header.ifi_flags & IFF_NOARP) == 0 &&
         !kind.starts_with("ipvlan") && !kind.starts_with("ipvtap") && mtu >= net::kSmallestMtu6 &&
         mtu <= UINT16_MAX && address != net::MacAddress{};
}

// Frames that come to it go on to a bridge or the like.
bool has_master(const NetlinkBody& link) {
  return link.attributes<ifinfomsg>().number(IFLA_MASTER).has_value();
}

void add_link(Interfaces& interfaces, const NetlinkBody& link) {
  const auto header = link.header<ifinfomsg>();
  if ((header.ifi_flags & IFF_UP) == 0) return;
  const Attributes attributes = link.attributes<ifinfomsg>();
  const std::string_view name = as_text(attributes.find(IFLA_IFNAME));
  interfaces[header.ifi_index] = {
      header.ifi_index,
      is_plain_ethernet(header, attributes),
      {.name = std::string(name.substr(0, name.find('\0'))),
       .mtu = attributes.number(IFLA_MTU).value_or(0),
       .hardware_address =
           load<net::MacAddress>(attributes.find(IFLA_ADDRESS)).value_or(net::MacAddress{})}};
}

// One that is still being checked for duplicates counts, since a container starts before that ends.
void add_address(Interfaces& interfaces, const NetlinkBody& item) {
  const auto header = item.header<ifaddrmsg>();
  net::Interface* interface = find(interfaces, header.ifa_index);
  if (interface == nullptr || !is_ip(header.ifa_family)) return;
  const Attributes attributes = item.attributes<ifaddrmsg>();
  // Where there are both, IFA_ADDRESS may be the peer's.
  auto address = IpAddress::from_bytes(attributes.find(IFA_LOCAL));
  if (!address) address = IpAddress::from_bytes(attributes.find(IFA_ADDRESS));
  if (!address || address->is_loopback() || (header.ifa_flags & IFA_F_DADFAILED) != 0) return;
  interface->addresses.push_back({*address, header.ifa_prefixlen});
}

std::optional<IpAddress> router_of(const Attributes& hop) {
  const Bytes via = hop.find(RTA_VIA);
  return IpAddress::from_bytes(via.size() > sizeof(sa_family_t) ? via.subspan(sizeof(sa_family_t))
                                                                : hop.find(RTA_GATEWAY));
}

// The interface and the router. Of several paths, it takes the first.
std::pair<int64_t, std::optional<IpAddress>> next_hop(const Attributes& route) {
  const Bytes paths = route.find(RTA_MULTIPATH);
  const std::optional<rtnexthop> first = load<rtnexthop>(paths);
  if (!first) return {route.number(RTA_OIF).value_or(0), router_of(route)};
  const size_t size = std::clamp<size_t>(first->rtnh_len, sizeof(rtnexthop), paths.size());
  return {first->rtnh_ifindex, router_of(Attributes(paths.first(size).subspan(sizeof(rtnexthop))))};
}

// Returns false for a route that decides something which no RouteRule can say.
bool add_route(Interfaces& interfaces, const NetlinkBody& route) {
  const auto header = route.header<rtmsg>();
  if (!is_ip(header.rtm_family) || header.rtm_table != RT_TABLE_MAIN ||
      (header.rtm_flags & RTM_F_CLONED) != 0) {
    return true;
  }
  if (header.rtm_type != RTN_UNICAST || header.rtm_src_len != 0 || header.rtm_tos != 0) {
    return false;
  }
  const Attributes attributes = route.attributes<rtmsg>();
  const auto [index, router] = next_hop(attributes);
  net::Interface* interface = find(interfaces, index);
  // Any other route through `lo` leads nowhere, on purpose.
  if (interface == nullptr)
    return index == kLoopbackIndex &&
           IpAddress::from_bytes(attributes.find(RTA_DST)).value_or(net::kAny6).is_loopback();
  const IpAddress any = header.rtm_family == AF_INET ? net::kAny4 : net::kAny6;
  interface->routes.push_back(
      {.destination = {IpAddress::from_bytes(attributes.find(RTA_DST)).value_or(any),
                       header.rtm_dst_len},
       .router = router,
       .source = IpAddress::from_bytes(attributes.find(RTA_PREFSRC)),
       .metric = attributes.number(RTA_PRIORITY).value_or(0),
       .mtu = Attributes(attributes.find(RTA_METRICS)).number(RTAX_MTU).value_or(0)});
  return true;
}

void add_neighbour(Interfaces& interfaces, const NetlinkBody& neighbour) {
  const auto header = neighbour.header<ndmsg>();
  net::Interface* interface = find(interfaces, header.ndm_ifindex);
  if (interface == nullptr || !is_ip(header.ndm_family)) return;
  const Attributes attributes = neighbour.attributes<ndmsg>();
  const auto address = IpAddress::from_bytes(attributes.find(NDA_DST));
  const auto hardware_address = load<net::MacAddress>(attributes.find(NDA_LLADDR));
  if ((header.ndm_state & NUD_PERMANENT) == 0 || !address || !hardware_address) return;
  interface->neighbours.push_back({*address, *hardware_address});
}

// A new namespace has only rules that look in these three tables.
bool is_special_rule(const NetlinkBody& rule) {
  const auto header = rule.header<fib_rule_hdr>();
  return header.action != FR_ACT_TO_TBL || header.table < RT_TABLE_DEFAULT;
}

// Returns whether the routing is special.
Result<bool> read_routing(Netlink& netlink, Interfaces& interfaces) {
  bool is_special = false;
  const auto routes = TRY(list_all<rtmsg>(netlink, RTM_GETROUTE));
  for (const NetlinkBody& route : routes) is_special |= !add_route(interfaces, route);
  const auto neighbours = TRY(list_all<ndmsg>(netlink, RTM_GETNEIGH));
  for (const NetlinkBody& neighbour : neighbours) add_neighbour(interfaces, neighbour);

  const auto rules = list_all<fib_rule_hdr>(netlink, RTM_GETRULE);
  if (rules.failed_with(EOPNOTSUPP)) return is_special;  // This kernel has none.
  if (!rules.ok()) return rules.error();
  return is_special || std::any_of(rules->begin(), rules->end(), is_special_rule);
}

bool has_only_link_local_addresses(const net::Interface& interface) {
  return std::all_of(
      interface.addresses.begin(), interface.addresses.end(),
      [](const net::IpRange& own) { return net::kLinkLocal6.contains(own.address); });
}

bool has_default_route(const net::Interface& interface, const IpAddress& any) {
  return std::any_of(interface.routes.begin(), interface.routes.end(),
                     [&](const net::RouteRule& rule) {
                       return rule.destination == net::IpRange{any, 0};
                     });
}

}  // namespace

Result<Survey> Survey::take(Netlink& netlink) {
  Interfaces interfaces;
  const auto links = TRY(list_all<ifinfomsg>(netlink, RTM_GETLINK));
  for (const NetlinkBody& link : links) add_link(interfaces, link);
  const auto addresses = TRY(list_all<ifaddrmsg>(netlink, RTM_GETADDR));
  for (const NetlinkBody& address : addresses) add_address(interfaces, address);

  Survey survey;
  if (auto loopback = interfaces.extract(kLoopbackIndex)) {
    survey.extra_addresses = std::move(loopback.mapped().description.addresses);
  }
  std::erase_if(interfaces,
                [](const auto& entry) { return entry.second.description.addresses.empty(); });
  if (interfaces.empty()) return survey;
  survey.has_special_routing =
      TRY(read_routing(netlink, interfaces)) || std::ranges::any_of(links, has_master);
  for (auto& [index, interface] : interfaces) survey.interfaces.push_back(std::move(interface));
  return survey;
}

std::vector<net::Interface> Survey::for_gateway() const {
  std::vector<net::Interface> shown;
  for (const HostInterface& interface : interfaces) {
    // A host has one of those for each of its containers, and no flow can use them.
    if (has_only_link_local_addresses(interface.description)) continue;
    net::Interface& copy = shown.emplace_back(interface.description);
    copy.routes.resize(std::min(copy.routes.size(), kMaxShownRoutes));
  }
  if (shown.empty()) shown.push_back({.name = "eth0", .mtu = 1500});
  // The guest's `lo` is fixed, so another interface has to hold these.
  std::ranges::copy(extra_addresses, std::back_inserter(shown.front().addresses));
  // The host may have a way in another table, or get one later.
  for (const IpAddress& any : {net::kAny4, net::kAny6}) {
    const auto has_way = [&](const net::Interface& one) { return has_default_route(one, any); };
    if (std::any_of(shown.begin(), shown.end(), has_way)) continue;
    shown.front().routes.push_back({.destination = {any, 0}, .metric = UINT32_MAX});
  }
  return shown;
}

}  // namespace cordon::oci
