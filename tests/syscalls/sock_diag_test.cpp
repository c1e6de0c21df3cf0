// NETLINK_SOCK_DIAG.

#include <netinet/in.h>

#include <linux/inet_diag.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>

#include "tests/syscalls/netlink.h"

namespace cordon::conformance {
namespace {

using namespace netlink;

int port_of(int fd) { return local_of(fd).port(); }

// By inode.
std::map<ino_t, inet_diag_msg> list_inet(int fd, uint8_t protocol, uint32_t states = ~0U,
                                         const std::string& attributes = "") {
  std::map<ino_t, inet_diag_msg> sockets;
  const inet_diag_req_v2 query{AF_INET, protocol, 0, 0, states};
  for (const Message& message : dump(fd, SOCK_DIAG_BY_FAMILY, raw(query) + attributes)) {
    const auto socket = as<inet_diag_msg>(message.payload);
    sockets[socket.idiag_inode] = socket;
  }
  return sockets;
}

// `query` selects nothing. Linux may be built without the part that answers it, and then says so.
int open_diag(const std::string& query) {
  const int fd = open_netlink(NETLINK_SOCK_DIAG);
  const long verdict = ask(fd, request(SOCK_DIAG_BY_FAMILY, NLM_F_DUMP, query)).verdict();
  need(verdict != -ENOENT, "this part of sock_diag");
  must(verdict);
  return fd;
}

TEST(SockDiag, ListsTcpByState) {
  const int fd = open_diag(raw(inet_diag_req_v2{AF_INET, IPPROTO_TCP}));
  const int listener = make_listener(kIp4.loopback, 7);
  const sockaddr_in address = local_of(listener).v4;
  const int client = make_connected(local_of(listener));
  await_events(listener);

  auto listeners = list_inet(fd, IPPROTO_TCP, 1 << TCP_LISTEN);
  EXPECT_FALSE(listeners.contains(stat_of(client).st_ino));
  const inet_diag_msg listening = listeners[stat_of(listener).st_ino];
  EXPECT_EQ(listening.id.idiag_sport, address.sin_port);
  EXPECT_EQ(listening.id.idiag_src[0], address.sin_addr.s_addr);
  EXPECT_EQ(listening.idiag_rqueue, 1U);
  EXPECT_EQ(listening.idiag_wqueue, 7U);
  EXPECT_EQ(listening.idiag_uid, geteuid());

  const int server = accept_one(listener);
  write_all(client, "abc");
  await_events(server);
  const inet_diag_msg accepted = list_inet(fd, IPPROTO_TCP)[stat_of(server).st_ino];
  EXPECT_EQ(accepted.idiag_state, TCP_ESTABLISHED);
  EXPECT_EQ(ntohs(accepted.id.idiag_dport), port_of(client));
  EXPECT_EQ(accepted.idiag_rqueue, 3U);
}

TEST(SockDiag, AddsWhatIsAskedFor) {
  const int fd = open_diag(raw(inet_diag_req_v2{AF_INET6, IPPROTO_TCP}));
  const int listener = make_inet(kIp6, SOCK_STREAM);
  turn_on(listener, IPPROTO_IPV6, IPV6_V6ONLY);
  must(sys(SYS_listen, listener, 7));
  inet_diag_req_v2 query{AF_INET6, IPPROTO_TCP, 0, 0, 1 << TCP_LISTEN};
  query.id.idiag_sport = htons(port_of(listener));
  auto plain = dump(fd, SOCK_DIAG_BY_FAMILY, raw(query)).at(0).attributes<inet_diag_msg>();
  EXPECT_EQ(plain[INET_DIAG_SKV6ONLY], "\1");
  EXPECT_FALSE(plain.contains(INET_DIAG_INFO));

  query.idiag_ext = 1 << (INET_DIAG_INFO - 1);
  auto full = dump(fd, SOCK_DIAG_BY_FAMILY, raw(query)).at(0).attributes<inet_diag_msg>();
  EXPECT_EQ(as<tcp_info>(full[INET_DIAG_INFO]).tcpi_state, TCP_LISTEN);
}

TEST(SockDiag, LongDumpComesInSeveralDatagrams) {
  const int fd = open_diag(raw(inet_diag_req_v2{AF_INET, IPPROTO_UDP}));
  std::vector<int> sockets(200);
  for (int& socket : sockets) socket = make_bound(kIp4.loopback, SOCK_DGRAM);
  auto listed = list_inet(fd, IPPROTO_UDP);
  for (const int socket : sockets) {
    EXPECT_EQ(ntohs(listed[stat_of(socket).st_ino].id.idiag_sport), port_of(socket));
  }
}

TEST(SockDiag, RunsAFilter) {
  const int fd = open_diag(raw(inet_diag_req_v2{AF_INET, IPPROTO_UDP}));
  const int wanted = make_bound(kIp4.loopback, SOCK_DGRAM);
  const int other = make_bound(kIp4.loopback, SOCK_DGRAM);
  const auto passes = [&](int socket, const std::string& program) {
    return list_inet(fd, IPPROTO_UDP, ~0U, attribute(INET_DIAG_REQ_BYTECODE, program))
        .contains(stat_of(socket).st_ino);
  };
  const auto is_from = [](const char* network, int port, uint16_t if_false) {
    return raw(inet_diag_bc_op{INET_DIAG_BC_S_COND, 16, if_false}) +
           raw(inet_diag_hostcond{AF_INET, 8, port}) + ip(network);
  };
  EXPECT_TRUE(passes(wanted, is_from("127.9.9.9", port_of(wanted), 20)));
  EXPECT_FALSE(passes(other, is_from("127.9.9.9", port_of(wanted), 20)));
  EXPECT_FALSE(passes(wanted, is_from("126.0.0.1", -1, 20)));

  const std::string negated =
      is_from("127.0.0.1", port_of(other), 20) + raw(inet_diag_bc_op{INET_DIAG_BC_JMP, 4, 8});
  EXPECT_TRUE(passes(wanted, negated));
  EXPECT_FALSE(passes(other, negated));

  const auto at_least = [](int port) {
    return raw(inet_diag_bc_op{INET_DIAG_BC_S_GE, 8, 12}) +
           raw(inet_diag_bc_op{0, 0, static_cast<uint16_t>(port)});
  };
  EXPECT_TRUE(passes(wanted, at_least(port_of(wanted))));
  EXPECT_FALSE(passes(wanted, at_least(port_of(wanted) + 1)));
}

TEST(SockDiag, RefusesAFilterThatIsMalformed) {
  const std::string query = raw(inet_diag_req_v2{AF_INET, IPPROTO_TCP});
  const int fd = open_diag(query);
  for (const inet_diag_bc_op step : {inet_diag_bc_op{INET_DIAG_BC_JMP, 0, 0},
                                     {INET_DIAG_BC_JMP, 8, 4},
                                     {INET_DIAG_BC_S_COND, 4, 8},
                                     {200, 4, 8}}) {
    const std::string payload = query + attribute(INET_DIAG_REQ_BYTECODE, raw(step));
    EXPECT_THAT(ask(fd, request(SOCK_DIAG_BY_FAMILY, NLM_F_DUMP, payload)).verdict(),
                FailsWith(EINVAL));
  }
}

TEST(SockDiag, ListsUnixSocketsWithTheirPeers) {
  const int fd = open_diag(raw(unix_diag_req{AF_UNIX}));
  const std::string name("\0listed", 7);
  const int listener = make_server(name);
  const Pair pair = make_sockets();
  write_all(pair.far, "abc");

  std::map<ino_t, std::map<int, std::string>> listed;
  const unix_diag_req query{.sdiag_family = AF_UNIX,
                            .udiag_states = ~0U,
                            .udiag_show = UDIAG_SHOW_NAME | UDIAG_SHOW_PEER | UDIAG_SHOW_RQLEN};
  for (const Message& message : dump(fd, SOCK_DIAG_BY_FAMILY, raw(query))) {
    listed[as<unix_diag_msg>(message.payload).udiag_ino] = message.attributes<unix_diag_msg>();
  }
  EXPECT_EQ(listed[stat_of(listener).st_ino][UNIX_DIAG_NAME], name);
  EXPECT_EQ(listed[stat_of(listener).st_ino][UNIX_DIAG_RQLEN], raw(unix_diag_rqlen{0, 8}));
  auto& near = listed[stat_of(pair.near).st_ino];
  EXPECT_EQ(as<uint32_t>(near[UNIX_DIAG_PEER]), stat_of(pair.far).st_ino);
  EXPECT_EQ(as<unix_diag_rqlen>(near[UNIX_DIAG_RQLEN]).udiag_rqueue, 3U);
}

}  // namespace
}  // namespace cordon::conformance
