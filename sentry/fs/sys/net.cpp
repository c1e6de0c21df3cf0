// The network interfaces in /sys.
#include <linux/if.h>

#include "sentry/fs/synthetic/interface_series.h"
#include "sentry/fs/sys/files.h"

namespace cordon::sentry::sys {
namespace {

using namespace synthetic;
using net::Interface;

// `Fact` is a member of an interface, or a function of one.
template <auto Fact>
Result<void> show(const Query& query, Text& out) {
  out.print("{}\n", std::invoke(Fact, interface_of(query)));
  return {};
}

template <auto Fact>
Result<void> show_octets(const Query& query, Text& out) {
  out.print("{}\n", in_pairs(std::invoke(Fact, interface_of(query))));
  return {};
}

template <Interface::Traffic Interface::*Direction, uint64_t Interface::Traffic::*Count>
Result<void> show_traffic(const Query& query, Text& out) {
  out.print("{}\n", (interface_of(query).*Direction).*Count);
  return {};
}

// Linux leaves out those that `operstate` and `carrier` give.
std::string settable_flags(const Interface& link) {
  return fmt::format("{:#x}", interface_flags(link) & ~uint32_t{IFF_RUNNING | IFF_LOWER_UP});
}

std::string_view operating_state(const Interface& link) {
  return is_loopback(link) ? "unknown" : "up";
}

std::string variables(const Interface& link) {
  return fmt::format("INTERFACE={}\nIFINDEX={}", link.name, link.index);
}

// A veth claims these, and a link with no wire has neither.
Result<void> show_speed(const Query& query, Text& out) {
  if (!interface_of(query).carries_frames) return Errno{EINVAL};
  out.append("10000\n");
  return {};
}

Result<void> show_duplex(const Query& query, Text& out) {
  if (!interface_of(query).carries_frames) return Errno{EINVAL};
  out.append("full\n");
  return {};
}

Result<void> link_to_device(const Query& query, Text& out) {
  out.print("../../devices/virtual/net/{}", interface_of(query).name);
  return {};
}

Result<void> link_to_class(const Query& /*query*/, Text& out) {
  out.append("../../../../class/net");
  return {};
}

constexpr std::array kStatisticsEntries{
    constant<0>("collisions"),
    constant<0>("multicast"),
    file("rx_bytes", show_traffic<&Interface::received, &Interface::Traffic::bytes>),
    constant<0>("rx_dropped"),
    constant<0>("rx_errors"),
    file("rx_packets", show_traffic<&Interface::received, &Interface::Traffic::packets>),
    file("tx_bytes", show_traffic<&Interface::sent, &Interface::Traffic::bytes>),
    constant<0>("tx_dropped"),
    constant<0>("tx_errors"),
    file("tx_packets", show_traffic<&Interface::sent, &Interface::Traffic::packets>),
};
constexpr Directory kStatistics{kStatisticsEntries};

constexpr std::array kDeviceEntries{
    constant<sizeof(Interface::hardware_address)>("addr_len"),
    file("address", show_octets<&Interface::hardware_address>),
    file("broadcast", show_octets<hardware_broadcast>),
    constant<1>("carrier"),
    constant<0>("dormant"),
    file("duplex", show_duplex),
    file("flags", show<settable_flags>),
    file("ifindex", show<&Interface::index>),
    file("iflink", show<&Interface::index>),
    constant<IF_LINK_MODE_DEFAULT>("link_mode"),
    file("mtu", show<&Interface::mtu>),
    file("operstate", show<operating_state>),
    file("speed", show_speed),
    folder("statistics", kStatistics),
    symbolic_link("subsystem", link_to_class),
    constant<kTransmitQueueLength>("tx_queue_len"),
    file("type", show<hardware_type>),
    file("uevent", show<variables>),
};
constexpr Directory kDevice{kDeviceEntries};
constexpr Series kEachDevice = each_interface(folder("", kDevice));
constexpr Series kEachLink = each_interface(symbolic_link("", link_to_device));

}  // namespace

constexpr Directory kNetClass{{}, &kEachLink};
constexpr Directory kNetDevices{{}, &kEachDevice};

}  // namespace cordon::sentry::sys
