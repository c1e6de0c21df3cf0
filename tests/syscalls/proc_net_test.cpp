// /proc/net, /proc/sys/net and /sys/class/net.

#include <algorithm>
#include <sstream>

#include "tests/syscalls/inet.h"

namespace cordon::conformance {
namespace {

// The columns of /proc/net/tcp and its kind.
enum { kLocal = 1, kRemote, kState, kQueues, kOwner = 7, kInode = 9 };

std::vector<Strings> table(const std::string& name) {
  std::vector<Strings> rows;
  for (const std::string& line : split(read_file("/proc/net/" + name), '\n')) {
    std::istringstream words(line);
    Strings row;
    for (std::string word; words >> word;) row.push_back(word);
    if (!row.empty()) rows.push_back(row);
  }
  return rows;
}

// Empty if there is none.
Strings row_with(const std::string& name, size_t column, const std::string& word) {
  for (const Strings& row : table(name)) {
    if (column < row.size() && row[column] == word) return row;
  }
  return {};
}

Strings row_of(int fd, const std::string& name, size_t column = kInode) {
  return row_with(name, column, std::to_string(stat_of(fd).st_ino));
}

// How a table shows a socket that is bound to loopback.
std::string end_of(int fd) {
  const InetAddress address = local_of(fd);
  char port[8];
  snprintf(port, sizeof port, ":%04X", address.port());
  return (address.domain() == AF_INET ? "0100007F" : std::string(24, '0') + "01000000") + port;
}

long setting(const std::string& name) { return std::stol(read_file("/proc/sys/net/" + name)); }

TEST(ProcNet, IsALinkIntoTheProcess) {
  EXPECT_EQ(read_link("/proc/net"), "self/net");
  EXPECT_EQ(list_directory("/proc/net"), list_directory("/proc/thread-self/net"));
}

IP_TEST(ProcNet, FollowsATcpConnection) {
  const std::string file = by_version(ip, "tcp", "tcp6");
  const int listener = make_bound(ip.loopback, SOCK_STREAM);
  EXPECT_EQ(row_of(listener, file), Strings());
  must(sys(SYS_listen, listener, 5));
  const int client = make_connected(local_of(listener));
  await_events(listener);
  const Strings listening = row_of(listener, file);
  ASSERT_EQ(listening.size(), 17U);
  EXPECT_EQ(listening[kLocal], end_of(listener));
  EXPECT_EQ(listening[kRemote], std::string(by_version(ip, 8, 32), '0') + ":0000");
  EXPECT_EQ(listening[kState], "0A");
  EXPECT_EQ(listening[kQueues], "00000000:00000001");
  EXPECT_EQ(listening[kOwner], std::to_string(geteuid()));

  const int server = accept_one(listener);
  write_all(client, "abc");
  await_events(server);
  const Strings accepted = row_of(server, file);
  ASSERT_EQ(accepted.size(), 17U);
  EXPECT_EQ(accepted[kRemote], end_of(client));
  EXPECT_EQ(accepted[kState], "01");
  EXPECT_EQ(accepted[kQueues], "00000000:00000003");

  const std::string inode = row_of(client, file).at(kInode);
  must(sys(SYS_close, client));
  await_events(server, POLLRDHUP);
  EXPECT_EQ(row_of(server, file).at(kState), "08");
  EXPECT_EQ(row_with(file, kInode, inode), Strings());
}

IP_TEST(ProcNet, ListsUdpInTheFileOfItsFamily) {
  const std::string file = by_version(ip, "udp", "udp6");
  const int fd = make_bound(ip.loopback, SOCK_DGRAM);
  const Strings bound = row_of(fd, file);
  ASSERT_EQ(bound.size(), 13U);
  EXPECT_EQ(bound[kLocal], end_of(fd));
  EXPECT_EQ(bound[kState], "07");
  EXPECT_EQ(row_of(fd, by_version(ip, "udp6", "udp")), Strings());
  must(connect_at(fd, local_of(fd)));
  EXPECT_EQ(row_of(fd, file).at(kRemote), bound[kLocal]);
  EXPECT_EQ(row_of(fd, file).at(kState), "01");
  must(sys(SYS_close, fd));
  EXPECT_EQ(row_with(file, kInode, bound[kInode]), Strings());
}

IP_TEST(ProcNet, ListsPingSockets) {
  need_privacy();
  const int protocol = by_version<int>(ip, IPPROTO_ICMP, IPPROTO_ICMPV6);
  const int fd = must(sys(SYS_socket, ip.domain, SOCK_DGRAM, protocol));
  must(bind_at(fd, ip.loopback));
  EXPECT_EQ(row_of(fd, by_version(ip, "icmp", "icmp6")).at(kLocal), end_of(fd));
}

TEST(ProcNet, ListsUnixSockets) {
  need_private_network();
  const auto described = [](int fd) {
    Strings row = row_of(fd, "unix", 6);
    if (row.empty()) return row;
    row.erase(row.begin() + 6);
    return Strings(row.begin() + 3, row.end());
  };
  EXPECT_EQ(described(make_server("path")), (Strings{"00010000", "0001", "01", "path"}));
  EXPECT_EQ(described(make_client("path")), (Strings{"00000000", "0001", "03"}));
  EXPECT_EQ(described(make_server({"\0a\0b", 4}, SOCK_DGRAM)),
            (Strings{"00000000", "0002", "01", "@a@b"}));
}

TEST(ProcNet, CountsSockets) {
  need_private_network();
  const auto counts = [] {
    const auto rows = table("snmp");
    const auto heading = std::find(rows.begin(), rows.end(), row_with("snmp", 0, "Tcp:"));
    const auto column = std::find(heading->begin(), heading->end(), "CurrEstab") - heading->begin();
    return std::vector{std::stol(row_with("sockstat", 0, "TCP:").at(2)),
                       std::stol(row_with("sockstat6", 0, "UDP6:").at(2)),
                       std::stol(heading[1].at(column))};
  };
  const auto before = counts();
  const int listener = make_listener(kIp4.loopback);
  make_connected(local_of(listener));
  accept_one(listener);
  make_bound(kIp6.loopback, SOCK_DGRAM);
  EXPECT_EQ(counts(), (std::vector{before[0] + 3, before[1] + 1, before[2] + 2}));
}

TEST(ProcNet, CountsTraffic) {
  need_private_network();
  const Strings before = row_with("dev", 0, "lo:");
  ASSERT_EQ(before.size(), 17U);
  const Pair pair = make_udp_pair(kIp4);
  write_all(pair.near, pattern(1000));
  await_events(pair.far);
  const Strings after = row_with("dev", 0, "lo:");
  for (const size_t bytes : {1, 9}) {
    EXPECT_GE(std::stol(after.at(bytes)), std::stol(before[bytes]) + 1000);
    EXPECT_GT(std::stol(after.at(bytes + 1)), std::stol(before[bytes + 1]));
  }
}

TEST(ProcNet, DescribesANetworkOfLoopbackAlone) {
  need_private_network();
  const std::string loopback = std::string(31, '0') + '1';
  EXPECT_EQ(read_file("/proc/net/if_inet6"), loopback + " 01 80 10 80       lo\n");
  const Strings route = row_with("ipv6_route", 0, loopback);
  ASSERT_EQ(route.size(), 10U);
  EXPECT_EQ((Strings{route[1], route[8], route[9]}), (Strings{"80", "80200001", "lo"}));
  for (const char* name : {"route", "arp", "raw", "raw6"})
    EXPECT_LE(table(name).size(), 1U) << name;
}

TEST(ProcSysNet, GivesTheDefaultsOfASocket) {
  need_private_network();
  const int fd = make_inet(kIp6, SOCK_STREAM);
  EXPECT_EQ(value_of(fd, IPPROTO_IPV6, IPV6_V6ONLY), setting("ipv6/bindv6only"));
  EXPECT_EQ(value_of(fd, IPPROTO_IPV6, IPV6_UNICAST_HOPS), setting("ipv6/conf/all/hop_limit"));
  EXPECT_EQ(value_of(fd, IPPROTO_IP, IP_TTL), setting("ipv4/ip_default_ttl"));
  EXPECT_EQ(value_of(fd, IPPROTO_TCP, TCP_KEEPIDLE), setting("ipv4/tcp_keepalive_time"));
  EXPECT_EQ(value_of(fd, IPPROTO_TCP, TCP_KEEPINTVL), setting("ipv4/tcp_keepalive_intvl"));
  EXPECT_EQ(value_of(fd, IPPROTO_TCP, TCP_KEEPCNT), setting("ipv4/tcp_keepalive_probes"));
  EXPECT_EQ(setting("ipv6/conf/lo/disable_ipv6"), 0);
  EXPECT_FALSE(exists("/proc/sys/net/ipv6/conf/absent"));
}

// Linux 5.15 shows these only in the first namespace.
TEST(ProcSysNet, GivesTheSizesOfBuffers) {
  need(exists("/proc/sys/net/core/rmem_max"), "net.core.rmem_max");
  const int fd = make_inet(kIp4, SOCK_DGRAM);
  for (const auto& [option, name] :
       {std::pair{SO_RCVBUF, "core/rmem_"}, {SO_SNDBUF, "core/wmem_"}}) {
    EXPECT_EQ(value_of(fd, SOL_SOCKET, option), setting(name + std::string("default")));
    must(set_option(fd, option, INT_MAX));
    EXPECT_EQ(value_of(fd, SOL_SOCKET, option), 2 * setting(name + std::string("max")));
  }
}

TEST(ProcSysNet, GivesTheRangesOfPorts) {
  need_private_network();
  drop_capabilities();
  const Strings range = split(read_file("/proc/sys/net/ipv4/ip_local_port_range"), '\t');
  for (int i = 0; i < 50; ++i) {
    const int port = local_of(make_bound(kIp4.loopback, SOCK_STREAM)).port();
    EXPECT_GE(port, std::stoi(range.at(0)));
    EXPECT_LE(port, std::stoi(range.at(1)));
  }
  EXPECT_THAT(bind_at(make_inet(kIp4, SOCK_STREAM), {kIp4.loopback, 80}),
              setting("ipv4/ip_unprivileged_port_start") <= 80 ? Succeeds() : FailsWith(EACCES));
}

// This is the network of whoever mounted /sys, so only loopback's lasting facts are sure.
TEST(SysClassNet, DescribesLoopback) {
  const Strings names = list_directory("/sys/class/net");
  EXPECT_EQ(std::count(names.begin(), names.end(), "lo"), 1);
  EXPECT_FALSE(exists("/sys/class/net/absent"));
  EXPECT_EQ(read_link("/sys/class/net/lo"), "../../devices/virtual/net/lo");
  EXPECT_EQ(read_file("/sys/class/net/lo/ifindex"), "1\n");
  EXPECT_EQ(read_file("/sys/class/net/lo/type"), "772\n");
  EXPECT_EQ(read_file("/sys/class/net/lo/address"), "00:00:00:00:00:00\n");
  EXPECT_EQ(read_file("/sys/class/net/lo/subsystem/lo/uevent"), "INTERFACE=lo\nIFINDEX=1\n");
  EXPECT_EQ(read_file("/sys/class/net/lo/statistics/collisions"), "0\n");
}

}  // namespace
}  // namespace cordon::conformance
