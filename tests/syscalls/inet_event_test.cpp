// Internet sockets in event loops: edge-triggered epoll, select and SIGIO.

#include <sys/epoll.h>
#include <sys/select.h>

#include "tests/syscalls/inet.h"

namespace cordon::conformance {
namespace {

// An epoll set with one edge-triggered member.
class Edges {
 public:
  explicit Edges(int fd, uint32_t events = EPOLLIN | EPOLLOUT | EPOLLRDHUP, Where where = {}) {
    const epoll_event event{events | EPOLLET};
    must(sys(SYS_epoll_ctl, epoll_, EPOLL_CTL_ADD, fd, &event), where);
  }

  [[nodiscard]] int wait(Where where = {}) const { return take(-1, where); }
  [[nodiscard]] int pending(Where where = {}) const { return take(0, where); }
  // Passes over the edges that come first.
  void wait_for(int events, Where where = {}) const {
    while ((wait(where) & events) != events) {
    }
  }

 private:
  [[nodiscard]] int take(int timeout, Where where) const {
    note_progress(where);
    epoll_event event{};
    must(sys(SYS_epoll_wait, epoll_, &event, 1, timeout), where);
    return event.events;
  }

  const int epoll_ = must(sys(SYS_epoll_create1, 0));
};

IP_TEST(InetEdge, EachArrivalIsOneEvenIfDataLiesUnread) {
  for (const Pair pair : {make_connection(ip), make_udp_pair(ip)}) {
    const Edges edges(pair.far, EPOLLIN);
    EXPECT_EQ(edges.pending(), 0);
    for (int i = 0; i < 3; ++i) {
      write_all(pair.near, "ab");
      EXPECT_EQ(edges.wait(), EPOLLIN);
      EXPECT_EQ(edges.pending(), 0);
    }
    read_some(pair.far, 1);
    EXPECT_EQ(edges.pending(), 0);
  }
}

IP_TEST(InetEdge, EachCallerIsOne) {
  const int listener = make_listener(ip.loopback);
  const Edges edges(listener);
  for (int i = 0; i < 3; ++i) {
    EXPECT_EQ(edges.pending(), 0);
    make_connected(local_of(listener));
    EXPECT_EQ(edges.wait(), EPOLLIN);
  }
}

// As nginx's workers do.
IP_TEST(InetEpoll, ExclusiveWaitersServeEveryCaller) {
  const int listener = make_listener(ip.loopback);
  set_nonblocking(listener);
  for (int worker = 0; worker < 3; ++worker) {
    spawn([&] {
      const int epoll = must(sys(SYS_epoll_create1, 0));
      epoll_event event{EPOLLIN | EPOLLEXCLUSIVE};
      must(sys(SYS_epoll_ctl, epoll, EPOLL_CTL_ADD, listener, &event));
      while (must(sys(SYS_epoll_wait, epoll, &event, 1, -1)) == 1) {
        const long fd = sys(SYS_accept, listener, nullptr, nullptr);
        if (fd == -EAGAIN) continue;
        write_all(must(fd), "served");
        close(fd);
      }
    });
  }
  for (int i = 0; i < 10; ++i) {
    const Pair callers{make_connected(local_of(listener)), make_connected(local_of(listener))};
    EXPECT_EQ(read_some(callers.near), "served");
    EXPECT_EQ(read_some(callers.far), "served");
  }
}

// Go and nginx add a socket to the set before they connect it.
IP_TEST(InetEdge, OutcomeOfConnectIsOne) {
  const int served = make_inet(ip, SOCK_STREAM | SOCK_NONBLOCK);
  const Edges success(served);
  EXPECT_EQ(success.pending(), EPOLLOUT | EPOLLHUP);
  EXPECT_THAT(connect_at(served, local_of(make_listener(ip.loopback))), FailsWith(EINPROGRESS));
  EXPECT_EQ(success.wait(), EPOLLOUT);
  EXPECT_EQ(success.pending(), 0);

  const int refused = make_inet(ip, SOCK_STREAM | SOCK_NONBLOCK);
  const Edges failure(refused);
  EXPECT_EQ(failure.pending(), EPOLLOUT | EPOLLHUP);
  EXPECT_THAT(connect_at(refused, refusing_address(ip, SOCK_STREAM)), FailsWith(EINPROGRESS));
  failure.wait_for(kEnded | EPOLLERR);
}

IP_TEST(InetEdge, RoomIsOneOnlyAfterTheSocketWasFull) {
  const Pair idle = make_connection(ip);
  const Edges quiet(idle.near);
  EXPECT_EQ(quiet.pending(), EPOLLOUT);
  write_all(idle.near, "x");
  read_some(idle.far);
  EXPECT_EQ(quiet.pending(), 0);

  const Congested full = make_congested(ip);
  const Edges edges(full.near);
  EXPECT_EQ(edges.pending(), 0);
  read_exactly(full.far, full.size);
  EXPECT_EQ(edges.wait(), EPOLLOUT);
}

IP_TEST(InetEdge, EndAndResetAreOneEach) {
  const Pair pair = make_connection(ip);
  const Edges edges(pair.near);
  write_all(pair.far, "unread");
  edges.wait_for(EPOLLIN);
  must(sys(SYS_shutdown, pair.far, SHUT_WR));
  EXPECT_EQ(edges.wait(), EPOLLIN | EPOLLOUT | EPOLLRDHUP);
  close_with_reset(pair.far);
  edges.wait_for(kEnded | EPOLLERR);
}

IP_TEST(InetEdge, OwnShutdownIsOne) {
  const Pair pair = make_connection(ip);
  const Edges edges(pair.near, EPOLLIN);
  must(sys(SYS_shutdown, pair.near, SHUT_RDWR));
  EXPECT_EQ(edges.wait(), EPOLLIN | EPOLLHUP);
}

IP_TEST(InetEdge, RefusedDatagramIsOne) {
  const int fd = make_connected(refusing_address(ip, SOCK_DGRAM), SOCK_DGRAM);
  const Edges edges(fd, EPOLLIN);
  for (int i = 0; i < 2; ++i) {
    write_all(fd, "x");
    EXPECT_EQ(edges.wait(), EPOLLERR);
    EXPECT_EQ(take_error(fd), ECONNREFUSED);
  }
}

// Like Tokio, both ends take a short transfer to mean that they must wait for the next edge.
IP_TEST(InetEdge, NoneIsLostInALargeTransfer) {
  const Pair pair = make_connection(ip);
  const std::string bytes = pattern(kFlood);
  constexpr size_t kPiece = 100'000;
  const Thread writer([&] {
    const Edges edges(pair.near, EPOLLOUT);
    for (size_t done = 0; done < kFlood;) {
      const std::string piece = bytes.substr(done, kPiece);
      const long sent = send_bytes(pair.near, piece, MSG_DONTWAIT);
      if (sent != -EAGAIN) done += must(sent);
      if (sent < std::ssize(piece)) edges.wait_for(EPOLLOUT);
    }
  });
  const Edges edges(pair.far, EPOLLIN);
  std::string copy(kFlood + kPiece, '\0');
  for (size_t done = 0; done < kFlood;) {
    const long got = sys(SYS_recvfrom, pair.far, &copy[done], kPiece, MSG_DONTWAIT, 0, 0);
    if (got != -EAGAIN) done += must(got);
    if (got < long{kPiece} && done < kFlood) edges.wait_for(EPOLLIN);
  }
  EXPECT_TRUE(copy.starts_with(bytes));
}

IP_TEST(InetSelect, FailedConnectIsReadableAndWritableButNoException) {
  const int fd = make_inet(ip, SOCK_STREAM | SOCK_NONBLOCK);
  EXPECT_THAT(connect_at(fd, refusing_address(ip, SOCK_STREAM)), FailsWith(EINPROGRESS));
  fd_set sets[3] = {};
  for (fd_set& set : sets) FD_SET(fd, &set);
  EXPECT_THAT(sys(SYS_select, fd + 1, &sets[0], &sets[1], &sets[2], nullptr), Returns(2));
  EXPECT_FALSE(FD_ISSET(fd, &sets[2]));
}

IP_TEST(InetSigio, ComesWithData) {
  block_signals(bit(SIGIO));
  for (const Pair pair : {make_connection(ip), make_udp_pair(ip)}) {
    must(sys(SYS_fcntl, pair.far, F_SETOWN, getpid()));
    must(sys(SYS_fcntl, pair.far, F_SETSIG, SIGIO));
    must(sys(SYS_fcntl, pair.far, F_SETFL, O_ASYNC));
    write_all(pair.near, "x");
    const siginfo_t info = take_signal(SIGIO);
    EXPECT_EQ(info.si_code, POLL_IN);
    EXPECT_EQ(info.si_fd, pair.far);
  }
}

}  // namespace
}  // namespace cordon::conformance
