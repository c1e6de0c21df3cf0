// Writing to /proc/sys/net.

#include <sys/utsname.h>

#include "tests/syscalls/inet.h"

namespace cordon::conformance {
namespace {

const std::string kTop = "/proc/sys/net/";

bool is_sandbox() {
  utsname system{};
  must(sys(SYS_uname, &system));
  return std::string(system.release).ends_with("-cordon");
}

// Skips the test unless what it writes can reach no host's settings.
void need_own_settings() {
  need_capability(CAP_NET_ADMIN);
  need(is_sandbox() || sys(SYS_unshare, CLONE_NEWNET) == 0, "a network namespace");
  over(kIp4);
  need(sys(SYS_access, kTop + "ipv4/ip_forward", W_OK) == 0, "a writable /proc/sys");
}

long store(const std::string& name, const std::string& text) {
  const int fd = open_file(kTop + name, O_WRONLY);
  const long result = sys(SYS_write, fd, text, text.size());
  close(fd);
  return result;
}

// A sandbox's settings outlast the test, so they are put back however the body ends.
void with_setting(const std::string& name, const std::string& text, FunctionRef<void()> body) {
  const std::string before = read_file(kTop + name);
  must(store(name, text));
  in_child(body);
  must(store(name, before));
}

long open_ping(const Ip& ip) {
  return sys(SYS_socket, ip.domain, SOCK_DGRAM, by_version<int>(ip, IPPROTO_ICMP, IPPROTO_ICMPV6));
}

TEST(NetSysctl, SomaxconnBoundsABacklog) {
  need_own_settings();
  with_setting("core/somaxconn", "3\n", [] {
    EXPECT_EQ(info_of(make_listener(kIp4.loopback, 100)).tcpi_sacked, 3U);
    make_server("socket");
    for (int i = 0; i < 4; ++i) make_client("socket");
    EXPECT_THAT(connect_to(make_socket(SOCK_STREAM | SOCK_NONBLOCK), "socket"), FailsWith(EAGAIN));
  });
  with_setting("core/somaxconn", "65535",
               [] { EXPECT_EQ(info_of(make_listener(kIp4.loopback, 60000)).tcpi_sacked, 60000U); });
}

TEST(NetSysctl, APrivilegedPortTakesACapability) {
  need_own_settings();
  need_capability(CAP_NET_BIND_SERVICE);
  with_setting("ipv4/ip_unprivileged_port_start", "500", [] {
    EXPECT_THAT(bind_at(make_inet(kIp4, SOCK_STREAM), {kIp4.loopback, 498}), Succeeds());
    drop_capabilities();
    for (const int type : {SOCK_STREAM, SOCK_DGRAM}) {
      EXPECT_THAT(bind_at(make_inet(kIp4, type), {kIp4.loopback, 499}), FailsWith(EACCES));
      EXPECT_THAT(bind_at(make_inet(kIp6, type), {kIp6.any, 499}), FailsWith(EACCES));
      EXPECT_THAT(bind_at(make_inet(kIp4, type), {kIp4.loopback, 500}), Succeeds());
      EXPECT_THAT(bind_at(make_inet(kIp4, type), {kIp4.loopback, 0}), Succeeds());
    }
  });
}

TEST(NetSysctl, OnlyTheNamedGroupsMayPing) {
  need_own_settings();
  need_capability(CAP_SETGID);
  need(status_of([] { _exit(sys(SYS_setgid, kBob) == 0 ? 0 : 1); }) == 0, "other groups");
  with_setting("ipv4/ping_group_range", "0 " + std::to_string(kAlice), [] {
    must(sys(SYS_setgroups, 0, nullptr));
    must(sys(SYS_setresgid, kBob, kAlice, kBob));
    EXPECT_THAT(open_ping(kIp4), Succeeds());
    must(sys(SYS_setresgid, kAlice, kBob, kAlice));
    EXPECT_THAT(open_ping(kIp4), FailsWith(EACCES));
    EXPECT_THAT(open_ping(kIp6), FailsWith(EACCES));
    must(sys(SYS_setgroups, 1, &kAlice));
    EXPECT_THAT(open_ping(kIp6), Succeeds());
  });
  with_setting("ipv4/ping_group_range", std::to_string(kBob) + "\t0", [] {
    EXPECT_EQ(read_file(kTop + "ipv4/ping_group_range"), "1\t0\n");
    EXPECT_THAT(open_ping(kIp4), FailsWith(EACCES));
  });
}

TEST(NetSysctl, ASocketStartsWithTheTimesOfKeepAlive) {
  need_own_settings();
  for (const auto& setting :
       {std::pair{"time", TCP_KEEPIDLE}, {"intvl", TCP_KEEPINTVL}, {"probes", TCP_KEEPCNT}}) {
    with_setting(std::string("ipv4/tcp_keepalive_") + setting.first, "33", [&] {
      const Pair pair = make_connection(kIp4);
      EXPECT_EQ(value_of(pair.near, IPPROTO_TCP, setting.second), 33);
      EXPECT_EQ(value_of(pair.far, IPPROTO_TCP, setting.second), 33);
    });
  }
}

TEST(NetSysctl, PacketsCarryTheDefaultTtl) {
  need_own_settings();
  with_setting("ipv4/ip_default_ttl", "0x21", [] {
    const Pair pair = make_udp_pair(kIp4);
    turn_on(pair.far, IPPROTO_IP, IP_RECVTTL);
    must(send_bytes(pair.near, "x"));
    EXPECT_EQ(receive_from(pair.far).control<int>(IPPROTO_IP, IP_TTL), 33);
    must(set_value(pair.near, IPPROTO_IP, IP_TTL, 5));
    must(set_value(pair.near, IPPROTO_IP, IP_TTL, -1));
    EXPECT_EQ(value_of(pair.near, IPPROTO_IP, IP_TTL), 33);
    EXPECT_NE(read_file("/proc/net/snmp").find("\nIp: 2 33"), std::string::npos);
  });
}

TEST(NetSysctl, FreePortsComeFromTheLocalRange) {
  need_own_settings();
  with_setting("ipv4/ip_local_port_range", "5000 5003", [] {
    const auto is_in_range = [](int fd) { return local_of(fd).port() / 4 == 5000 / 4; };
    for (int i = 0; i < 4; ++i) EXPECT_TRUE(is_in_range(make_bound(kIp4.loopback, SOCK_STREAM)));
    EXPECT_THAT(bind_at(make_inet(kIp4, SOCK_STREAM), kIp4.loopback), FailsWith(EADDRINUSE));
    EXPECT_TRUE(is_in_range(make_connected({kIp4.loopback, 9}, SOCK_DGRAM)));
    EXPECT_THAT(store("ipv4/ip_unprivileged_port_start", "5001"), FailsWith(EINVAL));
  });
  with_setting("ipv4/ip_local_port_range", "6000 6001", [] {
    make_listener({kIp4.loopback, 7000});
    EXPECT_EQ(local_of(make_connected({kIp4.loopback, 7000})).port() / 2, 6000 / 2);
  });
}

TEST(NetSysctl, ABadValueChangesNothing) {
  need_own_settings();
  for (const auto& [name, text] : {std::pair{"core/somaxconn", "-1"},
                                   {"core/somaxconn", "12x"},
                                   {"core/somaxconn", "\n"},
                                   {"core/somaxconn", "2147483648"},
                                   {"ipv4/ip_default_ttl", "0"},
                                   {"ipv4/ip_default_ttl", "256"},
                                   {"ipv4/tcp_keepalive_probes", "256"},
                                   {"ipv4/ip_unprivileged_port_start", "65536"},
                                   {"ipv4/ip_local_port_range", "6000 5000"},
                                   {"ipv4/ip_local_port_range", "0 5000"},
                                   {"ipv4/ip_local_port_range", "6000 65536"},
                                   {"ipv4/ping_group_range", "0 4294967295"}}) {
    const std::string before = read_file(kTop + name);
    EXPECT_THAT(store(name, text), FailsWith(EINVAL)) << name << " " << text;
    EXPECT_EQ(read_file(kTop + name), before) << name;
  }
}

TEST(NetSysctl, AWriteTakesEffectOrFails) {
  need_own_settings();
  for (const char* name : {"ipv4/ip_forward", "ipv6/conf/lo/disable_ipv6", "ipv6/bindv6only"}) {
    EXPECT_THAT(store(name, "0"), Returns(1)) << name;
    const bool is_taken = store(name, "1") == 1;
    EXPECT_EQ(read_file(kTop + name), is_taken ? "1\n" : "0\n") << name;
  }
}

// Linux would let it, but for the read-only /proc/sys that a container has there.
TEST(NetSysctl, ASandboxsRootNeedsTheCapability) {
  need(is_sandbox() && geteuid() == 0, "a sandbox's root");
  drop_capabilities();
  EXPECT_THAT(store("core/somaxconn", "5"), FailsWith(EPERM));
  EXPECT_THAT(store("ipv4/ping_group_range", "0 0"), FailsWith(EPERM));
}

TEST(NetSysctl, AnOrdinaryUserChangesNothing) {
  need_own_settings();
  become(kAlice);
  drop_capabilities();
  EXPECT_THAT(sys(SYS_open, kTop + "core/somaxconn", O_WRONLY), FailsWith(EACCES));
}

}  // namespace
}  // namespace cordon::conformance
