// Ping sockets: ICMP echo without privilege.

#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>

#include "tests/syscalls/inet.h"

namespace cordon::conformance {
namespace {

int protocol_of(const Ip& ip) { return by_version<int>(ip, IPPROTO_ICMP, IPPROTO_ICMPV6); }

int make_ping(const Ip& ip, Where where = {}) {
  drop_capabilities();
  const long fd = sys(SYS_socket, ip.domain, SOCK_DGRAM, protocol_of(ip));
  need(fd != -EACCES, "a group in net.ipv4.ping_group_range");
  return must(fd, where);
}

// The header is the same in both versions. Its identifier and checksum are left wrong.
std::string echo_request(const Ip& ip, int sequence, const std::string& payload = "") {
  icmphdr header{.type = by_version<uint8_t>(ip, ICMP_ECHO, ICMP6_ECHO_REQUEST), .checksum = 1};
  header.un.echo = {0xffff, htons(sequence)};
  return std::string(reinterpret_cast<const char*>(&header), sizeof header) + payload;
}

icmphdr header_of(const std::string& message) {
  icmphdr header{};
  message.copy(reinterpret_cast<char*>(&header), sizeof header);
  return header;
}

// All ones if the message holds a correct checksum.
unsigned ones_complement_sum(const std::string& message) {
  unsigned sum = 0;
  for (size_t i = 0; i < message.size(); ++i) sum += uint8_t(message[i]) << (i % 2 == 0 ? 8 : 0);
  while (sum > 0xffff) sum = (sum & 0xffff) + (sum >> 16);
  return sum;
}

IP_TEST(Ping, LoopbackAnswersWithTheSocketsIdentifier) {
  const int fd = make_ping(ip);
  EXPECT_EQ(value_of(fd, SOL_SOCKET, SO_TYPE), SOCK_DGRAM);
  EXPECT_EQ(value_of(fd, SOL_SOCKET, SO_PROTOCOL), protocol_of(ip));
  EXPECT_EQ(readiness(fd), POLLOUT);
  for (const int size : {0, 57, 8000}) {
    const std::string request = echo_request(ip, size, pattern(size));
    ASSERT_THAT(send_at(fd, request, ip.loopback), Returns(request.size()));
    const Received reply = receive_from(fd);
    EXPECT_EQ(reply.sender, InetAddress(ip.loopback));
    ASSERT_EQ(reply.bytes.size(), request.size());
    const icmphdr header = header_of(reply.bytes);
    EXPECT_EQ(header.type, by_version(ip, ICMP_ECHOREPLY, ICMP6_ECHO_REPLY));
    EXPECT_EQ(header.code, 0);
    EXPECT_EQ(ntohs(header.un.echo.id), local_of(fd).port());
    EXPECT_EQ(ntohs(header.un.echo.sequence), size);
    EXPECT_TRUE(reply.bytes.ends_with(pattern(size)));
  }
  EXPECT_EQ(readiness(fd), POLLOUT);
}

DUAL_TEST(Ping, ReplyHasAChecksumAndComesFromTheAddressCalled) {
  const int fd = make_ping(kIp4);
  must(send_at(fd, echo_request(kIp4, 1, "odd"), "127.0.0.9"));
  const Received reply = receive_from(fd);
  EXPECT_EQ(reply.sender, InetAddress("127.0.0.9"));
  EXPECT_EQ(ones_complement_sum(reply.bytes), 0xffff);
}

IP_TEST(Ping, BindPicksTheIdentifierAndEachSocketHearsItsOwn) {
  need_privacy();
  const int first = make_ping(ip);
  const int second = make_ping(ip);
  EXPECT_THAT(bind_at(first, {ip.loopback, 5000}), Returns(0));
  EXPECT_THAT(bind_at(second, {ip.outside, 5001}), FailsWith(EADDRNOTAVAIL));
  must(send_at(second, echo_request(ip, 2), ip.loopback));
  must(send_at(first, echo_request(ip, 1), ip.loopback));
  const icmphdr header = header_of(read_some(first));
  EXPECT_EQ(ntohs(header.un.echo.id), 5000);
  EXPECT_EQ(ntohs(header.un.echo.sequence), 1);
  EXPECT_EQ(ntohs(header_of(read_some(second)).un.echo.sequence), 2);
}

IP_TEST(Ping, ConnectedSocketWritesPeeksAndTruncates) {
  const int fd = make_ping(ip);
  ASSERT_THAT(connect_at(fd, ip.loopback), Returns(0));
  EXPECT_EQ(local_of(fd).host(), ip.loopback);
  write_all(fd, echo_request(ip, 1, "payload"));
  EXPECT_TRUE(receive_from(fd, MSG_PEEK).bytes.ends_with("payload"));
  const Received cut = receive_from(fd, 0, sizeof(icmphdr) + 3);
  EXPECT_TRUE(cut.bytes.ends_with("pay"));
  EXPECT_EQ(cut.flags, MSG_TRUNC);
  EXPECT_THAT(try_receive(fd, MSG_DONTWAIT), FailsWith(EAGAIN));
}

IP_TEST(Ping, TakesTheOptionsThatThePingProgramSets) {
  const int fd = make_ping(ip);
  turn_on(fd, ip.level, by_version(ip, IP_RECVERR, IPV6_RECVERR));
  turn_on(fd, ip.level, by_version(ip, IP_RECVTTL, IPV6_RECVHOPLIMIT));
  turn_on(fd, SOL_SOCKET, SO_TIMESTAMP);
  must(send_at(fd, echo_request(ip, 1), ip.loopback));
  const Received reply = receive_from(fd);
  EXPECT_GT(reply.control<int>(ip.level, by_version(ip, IP_TTL, IPV6_HOPLIMIT)), 0);
  EXPECT_GT(reply.control<timeval>(SOL_SOCKET, SCM_TIMESTAMP).tv_sec, 0);
}

IP_TEST(Ping, OutsideIsUnreachableAtOnce) {
  need_privacy();
  EXPECT_THAT(send_at(make_ping(ip), echo_request(ip, 1), ip.outside), FailsWith(ENETUNREACH));
}

IP_TEST(Ping, SendsNothingButEchoRequests) {
  const int fd = make_ping(ip);
  const std::string request = echo_request(ip, 1);
  std::string reply = request;
  reply[0] = by_version<char>(ip, ICMP_ECHOREPLY, ICMP6_ECHO_REPLY);
  std::string coded = request;
  coded[1] = 1;
  for (const std::string& wrong : {reply, coded, request.substr(0, 7)}) {
    EXPECT_THAT(send_at(fd, wrong, ip.loopback), FailsWith(EINVAL));
  }
  EXPECT_THAT(send_at(fd, request + std::string(65536, 'x'), ip.loopback), FailsWith(EMSGSIZE));
  EXPECT_THAT(send_bytes(fd, request), FailsWith(EDESTADDRREQ));
  EXPECT_THAT(sys(SYS_listen, fd, 1), FailsWith(EOPNOTSUPP));
  EXPECT_THAT(sys(SYS_socket, ip.domain, SOCK_DGRAM, protocol_of(by_version(ip, kIp6, kIp4))),
              FailsWith(EPROTONOSUPPORT));
}

}  // namespace
}  // namespace cordon::conformance
