// Unix sockets: making, naming, connecting, configuring and shutting them down.

#include <sys/random.h>
#include <sys/time.h>

#include "tests/syscalls/sockets.h"

namespace cordon::conformance {
namespace {

// The abstract namespace is shared with everything else on the host.
std::string fresh_abstract_name() {
  std::string name(24, '\0');
  must(sys(SYS_getrandom, &name[2], name.size() - 2, 0));
  return name;
}

std::string terminated(const std::string& path) { return path + '\0'; }

std::string name_from(long call, int fd, Where where = {}) {
  Address address;
  must(sys(call, fd, &address.raw, &address.size), where);
  return address.name();
}

template <typename T = int>
T option_of(int fd, int option, Where where = {}) {
  T value{};
  socklen_t size = sizeof value;
  must(sys(SYS_getsockopt, fd, SOL_SOCKET, option, &value, &size), where);
  EXPECT_EQ(size, sizeof value);
  return value;
}

long accept_from(int server) { return sys(SYS_accept, server, nullptr, nullptr); }

TEST(Socket, KnowsItsKindAndFlags) {
  for_each_socket_type([](int type) {
    for (const int fd : {make_socket(type | SOCK_CLOEXEC | SOCK_NONBLOCK),
                         make_sockets(type | SOCK_CLOEXEC | SOCK_NONBLOCK).far}) {
      EXPECT_TRUE(S_ISSOCK(stat_of(fd).st_mode));
      EXPECT_TRUE(closes_on_exec(fd));
      EXPECT_THAT(sys(SYS_fcntl, fd, F_GETFL), Returns(O_RDWR | O_NONBLOCK));
      EXPECT_EQ(option_of(fd, SO_TYPE), type);
      EXPECT_EQ(option_of(fd, SO_DOMAIN), AF_UNIX);
      EXPECT_EQ(option_of(fd, SO_PROTOCOL), 0);
      EXPECT_EQ(option_of(fd, SO_ERROR), 0);
      EXPECT_THAT(sys(SYS_lseek, fd, 0, SEEK_SET), FailsWith(ESPIPE));
    }
  });
}

TEST(Socket, Errors) {
  const auto before = open_descriptors();
  int fds[2];
  for (const long call : {SYS_socket, SYS_socketpair}) {
    EXPECT_THAT(sys(call, 999, SOCK_STREAM, 0, fds), FailsWith(EAFNOSUPPORT));
    EXPECT_THAT(sys(call, AF_UNIX, SOCK_STREAM | 0x100, 0, fds), FailsWith(EINVAL));
    EXPECT_THAT(sys(call, AF_UNIX, SOCK_RDM, 0, fds), FailsWith(ESOCKTNOSUPPORT));
    EXPECT_THAT(sys(call, AF_UNIX, SOCK_STREAM, 6, fds), FailsWith(EPROTONOSUPPORT));
  }
  EXPECT_THAT(sys(SYS_socketpair, AF_UNIX, SOCK_STREAM, 0, kBadAddress), FailsWith(EFAULT));
  EXPECT_EQ(open_descriptors(), before);
}

TEST(Socket, EveryCallWantsASocket) {
  const int pipe = make_pipe().reader;
  char* zeros = map_pages(1);
  for (const long call :
       {SYS_bind, SYS_listen, SYS_accept, SYS_accept4, SYS_connect, SYS_shutdown, SYS_getsockname,
        SYS_getpeername, SYS_sendto, SYS_recvfrom, SYS_sendmsg, SYS_recvmsg, SYS_sendmmsg,
        SYS_recvmmsg, SYS_setsockopt, SYS_getsockopt}) {
    EXPECT_THAT(sys(call, pipe, zeros), FailsWith(ENOTSOCK)) << "call " << call;
    EXPECT_THAT(sys(call, kBadFd, zeros), FailsWith(EBADF)) << "call " << call;
  }
}

TEST(Bind, MakesAFileThatOutlivesTheSocket) {
  const int fd = make_socket();
  EXPECT_EQ(name_from(SYS_getsockname, fd), "");
  EXPECT_THAT(bind_to(fd, "name"), Returns(0));
  EXPECT_EQ(stat_of("name").st_mode, S_IFSOCK | 0755);
  EXPECT_EQ(name_from(SYS_getsockname, fd), terminated("name"));
  EXPECT_THAT(bind_to(fd, "another"), FailsWith(EINVAL));
  close(fd);
  EXPECT_THAT(bind_to(make_socket(), "name"), FailsWith(EADDRINUSE));
  EXPECT_THAT(connect_to(make_socket(), "name"), FailsWith(ECONNREFUSED));
}

TEST(Bind, PathEndsAtAZeroOrFillsTheField) {
  const int padded = make_socket();
  EXPECT_THAT(bind_to(padded, terminated("name") + "junk"), Returns(0));
  EXPECT_EQ(name_from(SYS_getsockname, padded), terminated("name"));
  const std::string longest(sizeof(sockaddr_un::sun_path), 'n');
  EXPECT_THAT(bind_to(make_socket(), longest), Returns(0));
  EXPECT_TRUE(exists(longest));
}

TEST(Bind, AbstractNameIsExactAndGoesWithTheSocket) {
  const std::string name = fresh_abstract_name();
  const int server = make_server(name);
  EXPECT_EQ(name_from(SYS_getsockname, server), name);
  EXPECT_EQ(list_directory("."), Strings{});
  EXPECT_THAT(bind_to(make_socket(), name), FailsWith(EADDRINUSE));
  EXPECT_THAT(bind_to(make_socket(), terminated(name)), Returns(0));
  EXPECT_THAT(connect_to(make_socket(), name), Returns(0));
  close(server);
  EXPECT_THAT(connect_to(make_socket(), name), FailsWith(ECONNREFUSED));
  EXPECT_THAT(bind_to(make_socket(), name), Returns(0));
}

TEST(Bind, EmptyNamePicksAnAbstractOne) {
  const int fd = make_socket();
  EXPECT_THAT(bind_to(fd, ""), Returns(0));
  const std::string name = name_from(SYS_getsockname, fd);
  ASSERT_EQ(name.size(), 6);
  EXPECT_EQ(name[0], '\0');
}

TEST(Bind, Errors) {
  const int fd = make_socket();
  make_directory("closed", 0555);
  drop_capabilities();
  EXPECT_THAT(bind_to(fd, "missing/name"), FailsWith(ENOENT));
  EXPECT_THAT(bind_to(fd, "closed/name"), FailsWith(EACCES));
  Address address("name");
  for (const long call : {SYS_bind, SYS_connect}) {
    address.raw.sun_family = AF_UNIX;
    EXPECT_THAT(sys(call, fd, &address.raw, 1), FailsWith(EINVAL));
    EXPECT_THAT(sys(call, fd, &address.raw, sizeof address.raw + 1), FailsWith(EINVAL));
    EXPECT_THAT(sys(call, fd, &address.raw, -1), FailsWith(EINVAL));
    EXPECT_THAT(sys(call, fd, kBadAddress, address.size), FailsWith(EFAULT));
    address.raw.sun_family = AF_INET;
    EXPECT_THAT(sys(call, fd, &address.raw, address.size), FailsWith(EINVAL));
  }
}

TEST(Getsockname, CutsTheNameButReportsItsSize) {
  const int fd = make_server("abcdef");
  Address address;
  address.size = 4;
  EXPECT_THAT(sys(SYS_getsockname, fd, &address.raw, &address.size), Returns(0));
  EXPECT_STREQ(address.raw.sun_path, "ab");
  EXPECT_EQ(address.size, 9);
}

TEST(Getsockname, Errors) {
  const int fd = make_sockets().near;
  Address address;
  int negative = -1;
  for (const long call : {SYS_getsockname, SYS_getpeername}) {
    EXPECT_THAT(sys(call, fd, kBadAddress, &address.size), FailsWith(EFAULT));
    EXPECT_THAT(sys(call, fd, &address.raw, kBadAddress), FailsWith(EFAULT));
    EXPECT_THAT(sys(call, fd, &address.raw, &negative), FailsWith(EINVAL));
  }
  EXPECT_THAT(sys(SYS_getpeername, make_socket(), &address.raw, &address.size),
              FailsWith(ENOTCONN));
}

TEST(Connect, CompletesBeforeAcceptAndBothEndsKnowTheNames) {
  for (const int type : {SOCK_STREAM, SOCK_SEQPACKET}) {
    const std::string server_name = "server" + std::to_string(type);
    const std::string client_name = fresh_abstract_name();
    const int server = make_server(server_name, type), client = make_socket(type);
    EXPECT_EQ(option_of(server, SO_ACCEPTCONN), 1);
    EXPECT_EQ(readiness(server), 0);
    must(bind_to(client, client_name));
    EXPECT_THAT(connect_to(client, server_name), Returns(0));
    write_all(client, "early");
    EXPECT_EQ(readiness(server), POLLIN);

    Address peer;
    const int accepted = must(sys(SYS_accept, server, &peer.raw, &peer.size));
    EXPECT_EQ(peer.name(), client_name);
    EXPECT_EQ(name_from(SYS_getsockname, accepted), terminated(server_name));
    EXPECT_EQ(name_from(SYS_getpeername, client), terminated(server_name));
    EXPECT_EQ(read_some(accepted), "early");
  }
}

TEST(Connect, FindsTheSocketByItsInode) {
  make_server("old");
  must(sys(SYS_rename, "old", "new"));
  must(sys(SYS_symlink, "new", "link"));
  EXPECT_THAT(connect_to(make_socket(), "old"), FailsWith(ENOENT));
  EXPECT_EQ(name_from(SYS_getpeername, make_client("link")), terminated("old"));
}

TEST(Connect, WaitsForRoomInTheBacklog) {
  const int server = make_server("server");
  must(sys(SYS_listen, server, 1));
  make_client("server");
  make_client("server");
  EXPECT_THAT(connect_to(make_socket(SOCK_STREAM | SOCK_NONBLOCK), "server"), FailsWith(EAGAIN));
  const int late = make_socket();
  const Thread thread([&] { EXPECT_THAT(connect_to(late, "server"), Returns(0)); });
  settle();
  must(accept_from(server));
}

TEST(Connect, Errors) {
  const int server = make_server("server");
  write_file("file");
  must(bind_to(make_socket(), "idle"));
  EXPECT_THAT(connect_to(make_socket(), "file"), FailsWith(ECONNREFUSED));
  EXPECT_THAT(connect_to(make_socket(), "idle"), FailsWith(ECONNREFUSED));
  EXPECT_THAT(connect_to(make_socket(SOCK_SEQPACKET), "server"), FailsWith(EPROTOTYPE));
  EXPECT_THAT(connect_to(make_client("server"), "server"), FailsWith(EISCONN));
  EXPECT_THAT(connect_to(server, "server"), FailsWith(EINVAL));
  must(sys(SYS_chmod, "server", 0555));
  drop_capabilities();
  EXPECT_THAT(connect_to(make_socket(), "server"), FailsWith(EACCES));
}

TEST(Accept, TakesClientsInOrderWithFlagsOfItsOwn) {
  const int server = make_server("server");
  set_nonblocking(server);
  EXPECT_THAT(accept_from(server), FailsWith(EAGAIN));
  write_all(make_client("server"), "first");
  write_all(make_client("server"), "second");
  const int first = must(accept_from(server));
  const int second = must(sys(SYS_accept4, server, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  EXPECT_EQ(read_some(first), "first");
  EXPECT_THAT(sys(SYS_fcntl, first, F_GETFL), Returns(O_RDWR));
  EXPECT_THAT(sys(SYS_fcntl, second, F_GETFL), Returns(O_RDWR | O_NONBLOCK));
  EXPECT_TRUE(closes_on_exec(second));
}

TEST(Accept, WaitsForAClientOrASignal) {
  const int server = make_server("server");
  keep_interrupting();
  EXPECT_THAT(accept_from(server), FailsWith(EINTR));
  stop_interrupting();
  spawn([] {
    settle();
    write_all(make_client("server"), "hello");
  });
  EXPECT_EQ(read_some(must(accept_from(server))), "hello");
}

TEST(Accept, ShutdownEndsTheWait) {
  const int server = make_server("server");
  const Thread thread([&] { EXPECT_THAT(accept_from(server), FailsWith(EINVAL)); });
  settle();
  must(sys(SYS_shutdown, server, SHUT_RDWR));
}

TEST(Accept, ClosingTheServerResetsThoseWaiting) {
  const int server = make_server("server"), client = make_client("server");
  close(server);
  char byte = 0;
  EXPECT_THAT(sys(SYS_read, client, &byte, 1), FailsWith(ECONNRESET));
}

TEST(Accept, Errors) {
  const int server = make_server("server");
  EXPECT_THAT(sys(SYS_listen, make_socket(), 1), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_listen, make_socket(SOCK_DGRAM), 1), FailsWith(EOPNOTSUPP));
  EXPECT_THAT(accept_from(make_socket()), FailsWith(EINVAL));
  EXPECT_THAT(accept_from(make_socket(SOCK_DGRAM)), FailsWith(EOPNOTSUPP));
  EXPECT_THAT(sys(SYS_accept4, server, nullptr, nullptr, 1), FailsWith(EINVAL));
  make_client("server");
  const auto before = open_descriptors();
  socklen_t size = sizeof(sockaddr_un);
  EXPECT_THAT(sys(SYS_accept, server, kBadAddress, &size), FailsWith(EFAULT));
  EXPECT_EQ(open_descriptors(), before);
}

TEST(Shutdown, WritingLeavesTheOtherDirectionOpen) {
  for (const int type : {SOCK_STREAM, SOCK_SEQPACKET}) {
    const Pair pair = make_sockets(type);
    write_all(pair.near, "last");
    EXPECT_THAT(sys(SYS_shutdown, pair.near, SHUT_WR), Returns(0));
    EXPECT_THAT(send_bytes(pair.near, "x", MSG_NOSIGNAL), FailsWith(EPIPE));
    EXPECT_EQ(readiness(pair.far), POLLIN | POLLOUT | POLLRDHUP);
    EXPECT_EQ(read_some(pair.far), "last");
    EXPECT_EQ(read_some(pair.far), "");
    write_all(pair.far, "reply");
    EXPECT_EQ(read_some(pair.near), "reply");
    must(sys(SYS_shutdown, pair.far, SHUT_WR));
    EXPECT_EQ(readiness(pair.near), POLLIN | POLLOUT | POLLRDHUP | POLLHUP);
  }
}

TEST(Shutdown, ReadingWakesAReaderAndBreaksThePeer) {
  const Pair pair = make_sockets();
  const Thread reader([&] { EXPECT_EQ(read_some(pair.near), ""); });
  settle();
  EXPECT_THAT(sys(SYS_shutdown, pair.near, SHUT_RD), Returns(0));
  EXPECT_THAT(send_bytes(pair.far, "x", MSG_NOSIGNAL), FailsWith(EPIPE));
  EXPECT_THAT(sys(SYS_shutdown, pair.near, 3), FailsWith(EINVAL));
}

TEST(SocketOption, FlagsAreStored) {
  const int fd = make_socket();
  for (const int option : {SO_REUSEADDR, SO_KEEPALIVE, SO_PASSCRED, SO_BROADCAST}) {
    EXPECT_EQ(option_of(fd, option), 0) << option;
    EXPECT_THAT(set_option(fd, option, 5), Returns(0)) << option;
    EXPECT_EQ(option_of(fd, option), 1) << option;
  }
}

TEST(SocketOption, BufferSizesAreDoubledAndHaveAFloor) {
  const int fd = make_socket();
  for (const int option : {SO_SNDBUF, SO_RCVBUF}) {
    EXPECT_THAT(set_option(fd, option, 10000), Returns(0));
    EXPECT_EQ(option_of(fd, option), 20000);
    EXPECT_THAT(set_option(fd, option, 0), Returns(0));
    EXPECT_GE(option_of(fd, option), 2048);
  }
}

TEST(SocketOption, TimeoutsEndAWait) {
  const int fd = make_sockets().near, server = make_server("server");
  const timeval brief{0, 20'000};
  must(sys(SYS_setsockopt, fd, SOL_SOCKET, SO_RCVTIMEO, &brief, sizeof brief));
  must(sys(SYS_setsockopt, fd, SOL_SOCKET, SO_SNDTIMEO, &brief, sizeof brief));
  must(sys(SYS_setsockopt, server, SOL_SOCKET, SO_RCVTIMEO, &brief, sizeof brief));
  EXPECT_EQ(option_of<timeval>(fd, SO_RCVTIMEO).tv_usec, 20'000);
  char byte = 0;
  EXPECT_THAT(sys(SYS_read, fd, &byte, 1), FailsWith(EAGAIN));
  EXPECT_THAT(accept_from(server), FailsWith(EAGAIN));
  fill(fd);
  set_nonblocking(fd, false);
  EXPECT_THAT(send_bytes(fd, pattern(kPage)), FailsWith(EAGAIN));
}

TEST(SocketOption, PeerCredentialsDateFromListenAndConnect) {
  const int server = make_server("server");
  const pid_t child =
      spawn([] { EXPECT_EQ(option_of<ucred>(make_client("server"), SO_PEERCRED).pid, getppid()); });
  const auto peer = option_of<ucred>(must(accept_from(server)), SO_PEERCRED);
  EXPECT_EQ(peer.pid, child);
  EXPECT_EQ(peer.uid, geteuid());
  EXPECT_EQ(peer.gid, getegid());
  EXPECT_THAT(wait_for(child), ExitsWith(0));
  EXPECT_EQ(option_of<ucred>(make_sockets(SOCK_DGRAM).far, SO_PEERCRED).pid, getpid());
  EXPECT_EQ(option_of<ucred>(make_socket(), SO_PEERCRED).pid, 0);
}

TEST(SocketOption, Errors) {
  const int fd = make_socket();
  int value = 0;
  socklen_t size = sizeof value;
  const timeval invalid{0, 1'000'000};
  constexpr int kTcpLevel = 6;
  EXPECT_THAT(set_option(fd, 999, 1), FailsWith(ENOPROTOOPT));
  EXPECT_THAT(set_option(fd, SO_TYPE, 1), FailsWith(ENOPROTOOPT));
  EXPECT_THAT(sys(SYS_setsockopt, fd, kTcpLevel, 1, &value, 4), FailsWith(EOPNOTSUPP));
  EXPECT_THAT(sys(SYS_setsockopt, fd, SOL_SOCKET, SO_PASSCRED, &value, 1), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_setsockopt, fd, SOL_SOCKET, SO_PASSCRED, kBadAddress, 4), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_setsockopt, fd, SOL_SOCKET, SO_RCVTIMEO, &invalid, 16), FailsWith(EDOM));
  EXPECT_THAT(sys(SYS_getsockopt, fd, SOL_SOCKET, 999, &value, &size), FailsWith(ENOPROTOOPT));
  EXPECT_THAT(sys(SYS_getsockopt, fd, SOL_SOCKET, SO_TYPE, kBadAddress, &size), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_getsockopt, fd, SOL_SOCKET, SO_TYPE, &value, kBadAddress), FailsWith(EFAULT));
}

}  // namespace
}  // namespace cordon::conformance
