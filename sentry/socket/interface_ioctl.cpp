// The ioctls of netdevice(7).
#include <netinet/in.h>

#include <linux/sockios.h>

#include <algorithm>

#include "sentry/abi/netlink.h"
#include "sentry/kernel/task.h"
#include "sentry/socket/interfaces.h"
#include "sentry/socket/network.h"

namespace cordon::sentry {
namespace {

constexpr std::array<uint32_t, 8> kAboutLink{SIOCGIFINDEX,  SIOCGIFFLAGS,  SIOCGIFMTU,
                                             SIOCGIFHWADDR, SIOCGIFTXQLEN, SIOCGIFMETRIC,
                                             SIOCGIFMAP,    SIOCETHTOOL};
constexpr std::array<uint32_t, 4> kAboutAddress{SIOCGIFADDR, SIOCGIFDSTADDR, SIOCGIFNETMASK,
                                                SIOCGIFBRDADDR};
constexpr std::array<uint32_t, 18> kChanges{
    SIOCSIFFLAGS, SIOCSIFADDR,   SIOCDIFADDR,   SIOCSIFDSTADDR, SIOCSIFNETMASK, SIOCSIFBRDADDR,
    SIOCSIFMTU,   SIOCSIFHWADDR, SIOCSIFTXQLEN, SIOCSIFMETRIC,  SIOCSIFMAP,     SIOCSIFNAME,
    SIOCADDMULTI, SIOCDELMULTI,  SIOCADDRT,     SIOCDELRT,      SIOCSARP,       SIOCDARP};

bool is_among(std::span<const uint32_t> requests, uint32_t request) {
  return std::find(requests.begin(), requests.end(), request) != requests.end();
}

template <Plain T>
void set_value(InterfaceRequest& entry, const T& value) {
  static_assert(sizeof value <= sizeof entry.value);
  copy_bytes(entry.value, bytes_of(value));
}

void set_address(InterfaceRequest& entry, const net::IpAddress& address) {
  set_value(entry, sockaddr_in{AF_INET, 0, {htonl(address.v4_number())}, {}});
}

void set_name(InterfaceRequest& entry, const net::Interface& interface) {
  entry.name = {};
  interface.name.copy(entry.name.data(), entry.name.size() - 1);
}

std::string_view name_in(const InterfaceRequest& entry) {
  const std::string_view field(entry.name.data(), entry.name.size() - 1);
  return field.substr(0, field.find('\0'));
}

// A name such as "lo:1" labels an address of that interface.
Result<const net::Interface*> link_named_in(const Network& network, const InterfaceRequest& entry) {
  const std::string_view label = name_in(entry);
  const net::Interface* link = find_interface(network, label.substr(0, label.find(':')));
  if (link == nullptr) return Errno{ENODEV};
  return link;
}

// One entry for each IPv4 address. With no buffer, it gives the size that one would need.
Result<void> list_addresses(Task& task, Address argument) {
  InterfaceList list;
  TRY(task.copy_in(argument, mutable_bytes_of(list)));
  constexpr auto kEntrySize = static_cast<int32_t>(sizeof(InterfaceRequest));
  const bool has_buffer = !list.requests.is_null();
  int32_t size = 0;
  for (const net::Interface& interface : interfaces_of(*Network::of(task))) {
    for (const net::IpRange& own : interface.addresses) {
      if (!own.address.is_v4() || (has_buffer && size + kEntrySize > list.size)) continue;
      InterfaceRequest entry;
      set_name(entry, interface);
      set_address(entry, own.address);
      if (has_buffer)
        TRY(task.copy_out(list.requests + static_cast<uint64_t>(size), bytes_of(entry)));
      size += kEntrySize;
    }
  }
  return task.copy_out(argument, bytes_of(size));
}

Result<void> name_link(const Network& network, uint32_t /*request*/, InterfaceRequest& entry) {
  const net::Interface* interface =
      find_interface(network, load<uint32_t>(entry.value).value_or(0));
  if (interface == nullptr) return Errno{ENODEV};
  set_name(entry, *interface);
  return {};
}

Result<void> describe_link(const Network& network, uint32_t request, InterfaceRequest& entry) {
  const net::Interface* link = TRY(link_named_in(network, entry));
  switch (request) {
    case SIOCGIFINDEX: set_value(entry, link->index); break;
    case SIOCGIFFLAGS: set_value(entry, static_cast<uint16_t>(interface_flags(*link))); break;
    case SIOCGIFMTU: set_value(entry, link->mtu); break;
    case SIOCGIFTXQLEN: set_value(entry, kTransmitQueueLength); break;
    case SIOCGIFHWADDR:
      set_value(entry, HardwareAddress{hardware_type(*link), link->hardware_address});
      break;
    case SIOCETHTOOL: return Errno{EOPNOTSUPP};  // Programs take this for "no driver to ask".
    default: entry.value = {};                   // It has no metric, and no hardware to map.
  }
  return {};
}

Result<void> describe_address(const Network& network, uint32_t request, InterfaceRequest& entry) {
  const net::Interface* link = TRY(link_named_in(network, entry));
  const auto own = std::find_if(link->addresses.begin(), link->addresses.end(),
                                [](const net::IpRange& range) { return range.address.is_v4(); });
  if (own == link->addresses.end() || name_in(entry) != link->name) return Errno{EADDRNOTAVAIL};
  switch (request) {
    case SIOCGIFNETMASK: set_address(entry, netmask_of(*own)); break;
    case SIOCGIFBRDADDR:
      set_address(entry, is_loopback(*link) ? net::kAny4 : broadcast_of(*own).value_or(net::kAny4));
      break;
    default: set_address(entry, own->address);  // With no peer, that is its destination too.
  }
  return {};
}

Result<void> confirm_flags(const Network& network, uint32_t /*request*/, InterfaceRequest& entry) {
  const net::Interface* link = TRY(link_named_in(network, entry));
  if (!changes_nothing(*link, load<uint16_t>(entry.value).value_or(0), UINT16_MAX))
    return Errno{EOPNOTSUPP};
  return {};
}

Result<void> dispatch(Task& task, uint32_t request, Address argument) {
  const auto fill_in = [&](auto describe) -> Result<void> {
    InterfaceRequest entry;
    TRY(task.copy_in(argument, mutable_bytes_of(entry)));
    TRY(describe(*Network::of(task), request, entry));
    return task.copy_out(argument, bytes_of(entry));
  };
  if (request == SIOCGIFCONF) return list_addresses(task, argument);
  if (request == SIOCGIFNAME) return fill_in(name_link);
  if (is_among(kAboutLink, request)) return fill_in(describe_link);
  if (is_among(kAboutAddress, request)) return fill_in(describe_address);
  if (request == SIOCSIFFLAGS && may_configure_network(task)) return fill_in(confirm_flags);
  if (is_among(kChanges, request)) return refuse_network_change(task);
  return Errno{ENOTTY};
}

}  // namespace

Result<uint64_t> interface_ioctl(Task& task, uint32_t request, Address argument) {
  TRY(dispatch(task, request, argument));
  return uint64_t{0};
}

}  // namespace cordon::sentry
