// Unix sockets: sending and receiving bytes, messages, descriptors and credentials.

#include <sys/resource.h>

#include <utility>

#include "tests/syscalls/sockets.h"

namespace cordon::conformance {
namespace {

using Fds = std::vector<int>;

std::string receive_bytes(int fd, size_t limit, int flags, Where where = {}) {
  std::string bytes(limit, '\0');
  bytes.resize(must(sys(SYS_recvfrom, fd, bytes.data(), limit, flags, nullptr, nullptr), where));
  return bytes;
}

long receive_byte(int fd, int flags = 0) {
  char byte = 0;
  return sys(SYS_recvfrom, fd, &byte, 1, flags, nullptr, nullptr);
}

long send_to(int fd, const std::string& bytes, const std::string& name) {
  const Address address(name);
  return sys(SYS_sendto, fd, bytes, bytes.size(), 0, &address.raw, address.size);
}

long send_control(int fd, std::string bytes, int type, const void* payload, size_t size) {
  std::string control(CMSG_SPACE(size), '\0');
  iovec data{bytes.data(), bytes.size()};
  const msghdr message{nullptr, 0, &data, 1, control.data(), control.size()};
  cmsghdr* header = CMSG_FIRSTHDR(&message);
  *header = {CMSG_LEN(size), SOL_SOCKET, type};
  memcpy(CMSG_DATA(header), payload, size);
  return sys(SYS_sendmsg, fd, &message, 0);
}

long send_fds(int fd, const std::string& bytes, const Fds& fds) {
  return send_control(fd, bytes, SCM_RIGHTS, fds.data(), fds.size() * sizeof(int));
}

long send_credentials(int fd, ucred claimed) {
  return send_control(fd, "x", SCM_CREDENTIALS, &claimed, sizeof claimed);
}

struct Message {
  std::string bytes;
  int flags = 0;
  Fds fds;
  ucred credentials{};
};

Message receive(int fd, int flags = 0, size_t limit = 100, size_t control_size = 2048,
                Where where = {}) {
  note_progress(where);
  Message result{std::string(limit, '\0')};
  std::string control(control_size, '\0');
  iovec data{result.bytes.data(), limit};
  msghdr message{nullptr, 0, &data, 1, control.data(), control_size};
  result.bytes.resize(must(sys(SYS_recvmsg, fd, &message, flags), where));
  result.flags = message.msg_flags;
  for (cmsghdr* at = CMSG_FIRSTHDR(&message); at != nullptr; at = CMSG_NXTHDR(&message, at)) {
    const size_t size = at->cmsg_len - CMSG_LEN(0);
    if (at->cmsg_type == SCM_RIGHTS) {
      result.fds.resize(size / sizeof(int));
      memcpy(result.fds.data(), CMSG_DATA(at), size);
    } else if (at->cmsg_type == SCM_CREDENTIALS) {
      memcpy(&result.credentials, CMSG_DATA(at), sizeof(ucred));
    }
  }
  return result;
}

TEST(AnySocket, CarriesDataBothWaysAndCanBePeeked) {
  for_each_socket_type([](int type) {
    const Pair pair = make_sockets(type);
    EXPECT_EQ(readiness(pair.far), POLLOUT);
    EXPECT_THAT(receive_byte(pair.far, MSG_DONTWAIT), FailsWith(EAGAIN));
    EXPECT_THAT(send_bytes(pair.near, "ping"), Returns(4));
    EXPECT_EQ(readiness(pair.far), POLLIN | POLLOUT);
    EXPECT_EQ(receive_bytes(pair.far, 2, MSG_PEEK), "pi");
    EXPECT_EQ(unread(pair.far), 4);
    EXPECT_EQ(read_some(pair.far), "ping");
    const Thread thread([&] { EXPECT_EQ(receive_bytes(pair.near, 10, 0), "pong"); });
    settle();
    write_all(pair.far, "pong");
  });
}

TEST(AnySocket, FullBufferHoldsTheWriterBack) {
  for_each_socket_type([](int type) {
    const Pair pair = make_sockets(type);
    const long size = fill(pair.near);
    EXPECT_EQ(readiness(pair.near), 0);
    set_nonblocking(pair.near, false);
    const Thread writer([&] { EXPECT_THAT(send_bytes(pair.near, "x"), Returns(1)); });
    settle();
    EXPECT_EQ(read_exactly(pair.far, size + 1).back(), 'x');
  });
}

TEST(AnySocket, GathersAndScatters) {
  for_each_socket_type([](int type) {
    const Pair pair = make_sockets(type);
    char first[] = "ab", second[] = "cde";
    iovec out[] = {{first, 2}, {second, 3}}, in[] = {{second, 3}, {first, 2}};
    msghdr message{.msg_iov = out, .msg_iovlen = 2};
    EXPECT_THAT(sys(SYS_sendmsg, pair.near, &message, 0), Returns(5));
    message.msg_iov = in;
    EXPECT_THAT(sys(SYS_recvmsg, pair.far, &message, 0), Returns(5));
    EXPECT_STREQ(second, "abc");
    EXPECT_STREQ(first, "de");
  });
}

TEST(AnySocket, Errors) {
  for_each_socket_type([](int type) {
    const Pair pair = make_sockets(type);
    EXPECT_THAT(send_bytes(make_socket(type), "x"), FailsWith(ENOTCONN));
    EXPECT_THAT(sys(SYS_sendto, pair.near, kBadAddress, 1, 0, nullptr, 0), FailsWith(EFAULT));
    write_all(pair.near, "x");
    EXPECT_THAT(sys(SYS_recvfrom, pair.far, kBadAddress, 1, 0, 0, 0), FailsWith(EFAULT));
    for (const long call : {SYS_sendmsg, SYS_recvmsg}) {
      msghdr message{.msg_iov = reinterpret_cast<iovec*>(kBadAddress), .msg_iovlen = 1};
      EXPECT_THAT(sys(call, pair.near, kBadAddress, 0), FailsWith(EFAULT));
      EXPECT_THAT(sys(call, pair.near, &message, 0), FailsWith(EFAULT));
      message.msg_iovlen = IOV_MAX + 1;
      EXPECT_THAT(sys(call, pair.near, &message, 0), FailsWith(EMSGSIZE));
    }
  });
}

TEST(Stream, HasNoBoundaries) {
  const Pair pair = make_sockets();
  for (const char* part : {"ab", "", "cd"}) must(send_bytes(pair.near, part));
  EXPECT_EQ(read_some(pair.far, 3), "abc");
  EXPECT_EQ(read_some(pair.far), "d");
}

TEST(Stream, WaitAllCollectsALargeTransfer) {
  const Pair pair = make_sockets();
  const std::string bytes = pattern((1 << 20) + 1);
  spawn([&] { EXPECT_THAT(send_bytes(pair.near, bytes), Returns(bytes.size())); });
  close(pair.near);
  EXPECT_TRUE(receive_bytes(pair.far, 2 << 20, MSG_WAITALL) == bytes);
}

TEST(Stream, ClosedPeerMeansEndOfFileAndSigpipe) {
  const Pair pair = make_sockets();
  write_all(pair.far, "bye");
  close(pair.far);
  EXPECT_EQ(readiness(pair.near), POLLIN | POLLOUT | POLLRDHUP | POLLHUP);
  EXPECT_EQ(read_exactly(pair.near, 100), "bye");
  catch_signal(SIGPIPE);
  EXPECT_THAT(send_bytes(pair.near, "x", MSG_NOSIGNAL), FailsWith(EPIPE));
  EXPECT_THAT(sys(SYS_write, pair.near, "x", 1), FailsWith(EPIPE));
  EXPECT_EQ(times_caught(SIGPIPE), 1);
}

TEST(Stream, ClosingWithUnreadDataResetsThePeerOnce) {
  const Pair pair = make_sockets();
  write_all(pair.near, "unread");
  close(pair.far);
  EXPECT_NE(readiness(pair.near) & POLLERR, 0);
  EXPECT_THAT(receive_byte(pair.near), FailsWith(ECONNRESET));
  EXPECT_THAT(receive_byte(pair.near), Returns(0));
}

TEST(Stream, Errors) {
  EXPECT_THAT(receive_byte(make_socket()), FailsWith(EINVAL));
  EXPECT_THAT(send_to(make_sockets().near, "x", "name"), FailsWith(EISCONN));
}

TEST(Stream, TakesAFileFromSendfile) {
  const Pair pair = make_sockets();
  EXPECT_THAT(sys(SYS_sendfile, pair.near, make_file("file", "abc"), nullptr, 10), Returns(3));
  EXPECT_EQ(read_some(pair.far), "abc");
}

TEST(Packets, KeepTheirBoundariesAndLoseWhatDoesNotFit) {
  for (const int type : {SOCK_DGRAM, SOCK_SEQPACKET}) {
    const Pair pair = make_sockets(type);
    for (const char* packet : {"first", "", "second", "third"}) must(send_bytes(pair.near, packet));
    EXPECT_EQ(receive(pair.far).bytes, "first");
    EXPECT_EQ(receive(pair.far).bytes, "");
    const Message cut = receive(pair.far, 0, 3);
    EXPECT_EQ(cut.bytes, "sec");
    EXPECT_EQ(cut.flags, MSG_TRUNC);
    EXPECT_THAT(receive_byte(pair.far, MSG_TRUNC), Returns(5));
    EXPECT_EQ(unread(pair.far), 0);
    must(set_option(pair.near, SO_SNDBUF, 8192));
    EXPECT_THAT(send_bytes(pair.near, pattern(20000)), FailsWith(EMSGSIZE));
  }
}

TEST(Packets, GoInBatches) {
  const Pair pair = make_sockets(SOCK_DGRAM);
  char text[3][4] = {"a", "bc", "def"};
  iovec data[3];
  mmsghdr batch[3] = {};
  for (size_t i = 0; i < 3; ++i) {
    data[i] = {text[i], i + 1};
    batch[i].msg_hdr = {.msg_iov = &data[i], .msg_iovlen = 1};
  }
  EXPECT_THAT(sys(SYS_sendmmsg, pair.near, batch, 3, 0), Returns(3));
  EXPECT_EQ(batch[2].msg_len, 3);
  EXPECT_EQ(read_some(pair.far), "a");
  EXPECT_THAT(sys(SYS_recvmmsg, pair.far, batch, 3, MSG_WAITFORONE, nullptr), Returns(2));
  EXPECT_EQ(batch[0].msg_hdr.msg_flags, MSG_TRUNC);
  EXPECT_STREQ(text[1], "de");
  EXPECT_THAT(sys(SYS_recvmmsg, pair.far, batch, 3, MSG_DONTWAIT, nullptr), FailsWith(EAGAIN));

  data[1].iov_base = reinterpret_cast<void*>(kBadAddress);
  EXPECT_THAT(sys(SYS_sendmmsg, pair.near, batch, 3, 0), Returns(1));
  EXPECT_THAT(sys(SYS_sendmmsg, pair.near, kBadAddress, 1, 0), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_recvmmsg, pair.far, kBadAddress, 1, 0, nullptr), FailsWith(EFAULT));
}

TEST(Datagram, NamesItsSender) {
  const int server = make_server("server", SOCK_DGRAM), client = make_server("client", SOCK_DGRAM);
  EXPECT_THAT(send_to(client, "a", "server"), Returns(1));
  EXPECT_THAT(send_to(make_socket(SOCK_DGRAM), "b", "server"), Returns(1));
  Address sender;
  char byte = 0;
  EXPECT_THAT(sys(SYS_recvfrom, server, &byte, 1, 0, &sender.raw, &sender.size), Returns(1));
  EXPECT_STREQ(sender.name().c_str(), "client");
  EXPECT_THAT(sys(SYS_recvfrom, server, &byte, 1, 0, &sender.raw, &sender.size), Returns(1));
  EXPECT_EQ(sender.size, 0);
}

TEST(Datagram, ConnectedSocketHearsOnlyItsPeer) {
  const int first = make_server("first", SOCK_DGRAM), second = make_server("second", SOCK_DGRAM);
  const int stranger = make_socket(SOCK_DGRAM);
  must(connect_to(first, "second"));
  EXPECT_THAT(send_to(second, "x", "first"), Returns(1));
  EXPECT_THAT(send_to(stranger, "x", "first"), FailsWith(EPERM));
  const sockaddr nobody{AF_UNSPEC};
  EXPECT_THAT(sys(SYS_connect, first, &nobody, sizeof nobody), Returns(0));
  EXPECT_THAT(send_bytes(first, "x"), FailsWith(ENOTCONN));
  EXPECT_THAT(send_to(stranger, "x", "first"), Returns(1));
}

TEST(Datagram, ClosedPeerRefusesOnceAndIsForgotten) {
  const int server = make_server("server", SOCK_DGRAM), client = make_client("server", SOCK_DGRAM);
  close(server);
  EXPECT_THAT(receive_byte(client, MSG_DONTWAIT), FailsWith(EAGAIN));
  EXPECT_THAT(send_bytes(client, "x"), FailsWith(ECONNREFUSED));
  EXPECT_THAT(send_bytes(client, "x"), FailsWith(ENOTCONN));
  EXPECT_THAT(send_to(client, "x", "missing"), FailsWith(ENOENT));
}

TEST(Datagram, FullQueueHoldsBackEvenANewSender) {
  const int server = make_server("server", SOCK_DGRAM);
  int client = -1;
  do {
    client = make_client("server", SOCK_DGRAM);
  } while (fill(client) != 0);
  EXPECT_EQ(readiness(client), 0);
  const Thread poller([&] { await_events(client, POLLOUT); });
  const Thread sender(
      [&] { EXPECT_THAT(send_to(make_socket(SOCK_DGRAM), "x", "server"), Returns(1)); });
  settle();
  read_some(server);
  read_some(server);
}

TEST(Datagram, CarriesATimestampIfTheReceiverAsks) {
  const Pair pair = make_sockets(SOCK_DGRAM);
  must(set_option(pair.far, SO_TIMESTAMPNS, 1));
  must(send_bytes(pair.near, ""));
  struct {
    int64_t size;
    int level, type;
    timespec time;
  } control{};
  msghdr message{nullptr, 0, nullptr, 0, &control, sizeof control};
  must(sys(SYS_recvmsg, pair.far, &message, 0));
  EXPECT_EQ(control.type, SCM_TIMESTAMPNS);
  EXPECT_GT(nanoseconds(control.time), 0);
  EXPECT_LE(nanoseconds(control.time), now(CLOCK_REALTIME));
}

TEST(Rights, PassTheDescriptionToAnotherProcess) {
  for_each_socket_type([](int type) {
    const Pair pair = make_sockets(type);
    in_child([&] {
      const int file = make_file("file", "abcdef");
      read_some(file, 2);
      EXPECT_THAT(send_fds(pair.near, "x", {file, file}), Returns(1));
    });
    const Message message = receive(pair.far);
    ASSERT_EQ(message.fds.size(), 2);
    EXPECT_FALSE(closes_on_exec(message.fds[0]));
    EXPECT_EQ(read_some(message.fds[0], 2), "cd");
    EXPECT_EQ(read_some(message.fds[1]), "ef");
  });
}

TEST(Rights, PeekingMakesCopies) {
  const Pair pair = make_sockets();
  must(send_fds(pair.near, "x", {make_file("file")}));
  const Fds peeked = receive(pair.far, MSG_PEEK | MSG_CMSG_CLOEXEC).fds;
  ASSERT_EQ(peeked.size(), 1);
  EXPECT_TRUE(closes_on_exec(peeked[0]));
  EXPECT_EQ(receive(pair.far).fds, Fds{peeked[0] + 1});
}

TEST(Rights, EndAStreamReadAndArriveWithTheFirstByte) {
  const Pair pair = make_sockets();
  const int file = make_file("file");
  write_all(pair.near, "a");
  must(send_fds(pair.near, "b", {file}));
  must(send_fds(pair.near, "cd", {file}));
  write_all(pair.near, "e");
  const Message first = receive(pair.far), second = receive(pair.far, 0, 1),
                rest = receive(pair.far);
  EXPECT_EQ(first.bytes, "ab");
  EXPECT_EQ(first.fds.size(), 1);
  EXPECT_EQ(second.fds.size(), 1);
  EXPECT_EQ(rest.bytes, "de");
  EXPECT_EQ(rest.fds.size(), 0);
}

// Sends the only writer of a pipe, after any others. The reader hangs up when that is released.
int send_last_writer(int socket, Fds others = {}) {
  const Pipe pipe = make_pipe();
  others.push_back(pipe.writer);
  must(send_fds(socket, "x", others));
  close(pipe.writer);
  EXPECT_EQ(readiness(pipe.reader), 0);
  return pipe.reader;
}

TEST(Rights, ThatAreNotReceivedAreClosed) {
  const Pair pair = make_sockets();
  int reader = send_last_writer(pair.near);
  read_some(pair.far);
  EXPECT_EQ(readiness(reader), POLLHUP);

  reader = send_last_writer(pair.near, {make_file("file")});
  const Message cut = receive(pair.far, 0, 1, CMSG_LEN(sizeof(int)));
  EXPECT_EQ(cut.flags, MSG_CTRUNC);
  EXPECT_EQ(cut.fds.size(), 1);
  EXPECT_EQ(readiness(reader), POLLHUP);

  reader = send_last_writer(pair.near);
  close(pair.far);
  EXPECT_EQ(readiness(reader), POLLHUP);
}

TEST(Rights, StopAtTheDescriptorLimit) {
  const Pair pair = make_sockets();
  const int file = make_file("file");
  must(send_fds(pair.near, "x", {file, file}));
  const rlimit limit{rlim_t(file + 2), rlim_t(file + 2)};
  must(sys(SYS_setrlimit, RLIMIT_NOFILE, &limit));
  const Message message = receive(pair.far);
  EXPECT_EQ(message.fds, Fds{file + 1});
  EXPECT_EQ(message.flags, MSG_CTRUNC);
}

void await_collection(int reader, Where where = {}) {
  const auto released = [&] {
    close(make_socket());  // Linux looks for garbage when a socket closes.
    return readiness(reader) == POLLHUP;
  };
  eventually(released, where);
}

TEST(Rights, CycleOfSocketsIsCollected) {
  const Pair pair = make_sockets();
  const int reader = send_last_writer(pair.near, {pair.far});
  close(pair.far);
  close(pair.near);
  await_collection(reader);
}

TEST(Rights, CycleThroughABacklogIsCollected) {
  const int server = make_server("server"), client = make_client("server");
  const int reader = send_last_writer(client, {server});
  close(server);
  close(client);
  await_collection(reader);
}

TEST(Rights, CycleThatCanStillBeReceivedIsKept) {
  const Pair carrier = make_sockets(), kept = make_sockets(), lost = make_sockets();
  must(send_fds(kept.near, "kept", {kept.far}));
  must(send_fds(carrier.near, "x", {kept.far}));
  const int reader = send_last_writer(lost.near, {lost.far});
  for (const int fd : {kept.near, kept.far, lost.near, lost.far}) close(fd);
  await_collection(reader);

  const Message message = receive(receive(carrier.far).fds.at(0));
  EXPECT_EQ(message.bytes, "kept");
  EXPECT_EQ(message.fds.size(), 1);
}

TEST(Rights, LongChainOfSocketsIsReleased) {
  const Pair first = make_sockets();
  const int reader = send_last_writer(first.near);
  int last = first.far;
  for (int link = 0; link < 500; ++link) {
    const Pair pair = make_sockets();
    must(send_fds(pair.near, "x", {last}));
    close(pair.near);
    close(std::exchange(last, pair.far));
  }
  EXPECT_EQ(readiness(reader), 0);
  close(last);
  await_collection(reader);
}

TEST(Rights, InFlightAreLimitedByTheDescriptorLimit) {
  drop_capabilities();
  const Pair pair = make_sockets();
  const int file = make_file("file");
  must(send_fds(pair.near, "x", Fds(21, file)));
  const rlimit limit{20, 20};
  must(sys(SYS_setrlimit, RLIMIT_NOFILE, &limit));
  EXPECT_THAT(send_fds(pair.near, "x", {file}), FailsWith(ETOOMANYREFS));
  EXPECT_EQ(unread(pair.far), 1);
}

TEST(Rights, Errors) {
  const Pair pair = make_sockets();
  const int file = make_file("file");
  EXPECT_THAT(send_fds(pair.near, "x", {file, kBadFd}), FailsWith(EBADF));
  EXPECT_THAT(send_fds(pair.near, "x", Fds(254, file)), FailsWith(EINVAL));
  EXPECT_THAT(send_control(pair.near, "x", 99, &file, sizeof file), FailsWith(EINVAL));
  cmsghdr header{0, SOL_SOCKET, SCM_RIGHTS};
  msghdr message{.msg_control = &header, .msg_controllen = sizeof header};
  for (const size_t length : {sizeof header - 1, sizeof header + 1, SIZE_MAX}) {
    header.cmsg_len = length;
    EXPECT_THAT(sys(SYS_sendmsg, pair.near, &message, 0), FailsWith(EINVAL)) << length;
  }
  message.msg_control = reinterpret_cast<void*>(kBadAddress);
  EXPECT_THAT(sys(SYS_sendmsg, pair.near, &message, 0), FailsWith(EFAULT));
  message.msg_controllen = 1UL << 40;
  EXPECT_THAT(sys(SYS_sendmsg, pair.near, &message, 0), FailsWith(ENOBUFS));
  EXPECT_EQ(unread(pair.far), 0);
  EXPECT_THAT(send_fds(pair.near, "x", Fds(253, file)), Returns(1));
}

TEST(Credentials, ComeWithEachMessageIfTheReceiverAsks) {
  for_each_socket_type([](int type) {
    const Pair pair = make_sockets(type);
    must(send_credentials(pair.near, {getpid(), getuid(), getgid()}));
    EXPECT_EQ(receive(pair.far).credentials.pid, 0);
    must(set_option(pair.far, SO_PASSCRED, 1));
    const pid_t child = spawn([&] { write_all(pair.near, "child"); });
    wait_for(child);
    write_all(pair.near, "parent");
    const Message message = receive(pair.far);
    EXPECT_EQ(message.bytes, "child") << "a stream read stops where the sender changes";
    EXPECT_EQ(message.credentials.pid, child);
    EXPECT_EQ(message.credentials.uid, getuid());
    EXPECT_EQ(message.credentials.gid, getgid());
  });
}

TEST(Credentials, CannotBeForged) {
  const int fd = make_sockets().near;
  drop_capabilities();
  EXPECT_THAT(send_credentials(fd, {spawn_idle(), getuid(), getgid()}), FailsWith(EPERM));
  EXPECT_THAT(send_credentials(fd, {getpid(), kAlice, getgid()}), FailsWith(EPERM));
  EXPECT_THAT(send_credentials(fd, {getpid(), getuid(), kAlice}), FailsWith(EPERM));
  EXPECT_THAT(send_control(fd, "x", SCM_CREDENTIALS, &fd, sizeof fd), FailsWith(EINVAL));
}

TEST(Credentials, PrivilegeMayClaimAnotherUser) {
  need_capability(CAP_SETUID);
  const Pair pair = make_sockets();
  must(set_option(pair.far, SO_PASSCRED, 1));
  EXPECT_THAT(send_credentials(pair.near, {getpid(), kAlice, getgid()}), Returns(1));
  EXPECT_EQ(receive(pair.far).credentials.uid, kAlice);
}

}  // namespace
}  // namespace cordon::conformance
