// The interface ioctls, and what libc makes of them and of netlink.

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <sys/ioctl.h>

#include <linux/ethtool.h>
#include <linux/sockios.h>

#include "tests/syscalls/network.h"

namespace cordon::conformance {
namespace {

int open_socket(int family = AF_INET) { return must(sys(SYS_socket, family, SOCK_DGRAM, 0)); }

ifreq named(const std::string& name) {
  ifreq request{};
  name.copy(request.ifr_name, sizeof request.ifr_name);
  return request;
}

ifreq about_loopback(int fd, unsigned long question) {
  ifreq request = named("lo");
  request.ifr_map = {~0UL, ~0UL, 0xffff, 0xff, 0xff, 0xff};  // So that a zero is an answer.
  must(sys(SYS_ioctl, fd, question, &request));
  return request;
}

std::string text_of(const sockaddr* address) {
  const void* ip = &reinterpret_cast<const sockaddr_in*>(address)->sin_addr;
  if (address->sa_family == AF_INET6)
    ip = &reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr;
  char text[INET6_ADDRSTRLEN] = {};
  inet_ntop(address->sa_family, ip, text, sizeof text);
  return text;
}

TEST(Interface, SocketOfAnyFamilyDescribesALink) {
  need_private_network();
  for (const int family : {AF_INET, AF_INET6, AF_UNIX, AF_NETLINK}) {
    SCOPED_TRACE(family);
    const int fd = open_socket(family);
    EXPECT_EQ(about_loopback(fd, SIOCGIFINDEX).ifr_ifindex, 1);
    EXPECT_EQ(about_loopback(fd, SIOCGIFFLAGS).ifr_flags, IFF_UP | IFF_LOOPBACK | IFF_RUNNING);
    EXPECT_EQ(about_loopback(fd, SIOCGIFMTU).ifr_mtu, 65536);
    EXPECT_EQ(about_loopback(fd, SIOCGIFTXQLEN).ifr_qlen, 1000);
    EXPECT_EQ(about_loopback(fd, SIOCGIFMETRIC).ifr_metric, 0);
    EXPECT_EQ(about_loopback(fd, SIOCGIFMAP).ifr_map.irq, 0);
    const sockaddr hardware = about_loopback(fd, SIOCGIFHWADDR).ifr_hwaddr;
    EXPECT_EQ(hardware.sa_family, ARPHRD_LOOPBACK);
    EXPECT_EQ(std::string(hardware.sa_data, 6), std::string(6, 0));
  }
}

TEST(Interface, GivesTheAddressesOfALink) {
  need_private_network();
  const auto address = [fd = open_socket()](unsigned long question) {
    const ifreq answer = about_loopback(fd, question);
    return text_of(&answer.ifr_addr);
  };
  EXPECT_EQ(address(SIOCGIFADDR), "127.0.0.1");
  EXPECT_EQ(address(SIOCGIFDSTADDR), "127.0.0.1");
  EXPECT_EQ(address(SIOCGIFNETMASK), "255.0.0.0");
  EXPECT_EQ(address(SIOCGIFBRDADDR), "0.0.0.0");
}

TEST(Interface, NamesAnIndex) {
  const int fd = open_socket();
  ifreq request = named("overwritten");
  request.ifr_ifindex = 1;
  must(sys(SYS_ioctl, fd, SIOCGIFNAME, &request));
  EXPECT_STREQ(request.ifr_name, "lo");
  for (const int index : {0, -1, INT_MAX}) {
    request.ifr_ifindex = index;
    EXPECT_THAT(sys(SYS_ioctl, fd, SIOCGIFNAME, &request), FailsWith(ENODEV));
  }
}

TEST(Interface, RefusesWhatItCannotFind) {
  need_private_network();
  const int fd = open_socket();
  const auto ask = [&](unsigned long question, const std::string& name) {
    ifreq request = named(name);
    return sys(SYS_ioctl, fd, question, &request);
  };
  for (const unsigned long question : {SIOCGIFINDEX, SIOCGIFADDR}) {
    EXPECT_THAT(ask(question, ""), FailsWith(ENODEV));
    EXPECT_THAT(ask(question, std::string(IFNAMSIZ, 'x')), FailsWith(ENODEV));
    EXPECT_THAT(sys(SYS_ioctl, fd, question, kBadAddress), FailsWith(EFAULT));
  }
  EXPECT_THAT(ask(SIOCGIFINDEX, "lo:1"), Succeeds());
  EXPECT_THAT(ask(SIOCGIFADDR, "lo:1"), FailsWith(EADDRNOTAVAIL));
  EXPECT_THAT(ask(TCGETS, "lo"), FailsWith(ENOTTY));
  ifreq request = named("lo");
  EXPECT_THAT(sys(SYS_ioctl, make_pipe().reader, SIOCGIFINDEX, &request), FailsWith(ENOTTY));
}

TEST(Interface, LoopbackHasNoSpeed) {
  ethtool_cmd settings{ETHTOOL_GSET};
  ifreq request = named("lo");
  request.ifr_data = reinterpret_cast<char*>(&settings);
  EXPECT_THAT(sys(SYS_ioctl, open_socket(), SIOCETHTOOL, &request), FailsWith(EOPNOTSUPP));
}

TEST(Interface, ListsOnlyWholeEntries) {
  need_private_network();
  const int fd = open_socket();
  const auto list = [&](void* buffer, int size) {
    ifconf request{size, {static_cast<char*>(buffer)}};
    const long result = sys(SYS_ioctl, fd, SIOCGIFCONF, &request);
    return result < 0 ? result : request.ifc_len;
  };
  ifreq entries[4] = {};
  EXPECT_THAT(list(nullptr, 0), Returns(sizeof(ifreq)));
  EXPECT_THAT(list(entries, sizeof(ifreq) - 1), Returns(0));
  EXPECT_THAT(list(entries, -1), Returns(0));
  EXPECT_STREQ(entries[0].ifr_name, "");
  EXPECT_THAT(list(bytes_before_guard(1), sizeof entries), FailsWith(EFAULT));
  EXPECT_THAT(list(entries, sizeof entries), Returns(sizeof(ifreq)));
  EXPECT_STREQ(entries[0].ifr_name, "lo");
  EXPECT_EQ(text_of(&entries[0].ifr_addr), "127.0.0.1");
}

TEST(Interface, ChangesNeedPrivilege) {
  need_private_network();
  drop_capabilities();
  const int fd = open_socket();
  for (const unsigned long change : {SIOCSIFFLAGS, SIOCSIFMTU, SIOCSIFADDR}) {
    ifreq request = named("lo");
    EXPECT_THAT(sys(SYS_ioctl, fd, change, &request), FailsWith(EPERM));
  }
}

TEST(Interface, LibcFindsLoopback) {
  need_private_network();
  EXPECT_EQ(if_nametoindex("lo"), 1U);
  const auto* names = if_nameindex();
  ASSERT_NE(names, nullptr);
  EXPECT_STREQ(names[0].if_name, "lo");

  ifaddrs* first = nullptr;
  ASSERT_EQ(getifaddrs(&first), 0);
  Strings found;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_netmask == nullptr) continue;
    found.push_back(entry->ifa_name + (' ' + text_of(entry->ifa_addr)) + ' ' +
                    text_of(entry->ifa_netmask));
  }
  EXPECT_EQ(found,
            (Strings{"lo 127.0.0.1 255.0.0.0", "lo ::1 ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff"}));
}

}  // namespace
}  // namespace cordon::conformance
