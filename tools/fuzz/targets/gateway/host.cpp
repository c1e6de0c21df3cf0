#include "tools/fuzz/targets/gateway/host.h"

#include <netinet/in.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <linux/filter.h>
#include <linux/seccomp.h>

#include "platform/base/host_io.h"

extern "C" {
int __real_setsockopt(int fd, int level, int name, const void* value, socklen_t size);
ssize_t __real_recvmsg(int fd, msghdr* header, int flags);
int __real_epoll_wait(int epoll, epoll_event* events, int count, int milliseconds);
int __real_poll(pollfd* requests, nfds_t count, int milliseconds);
int __real_clock_gettime(clockid_t clock, timespec* time);
}

namespace cordon::fuzz::gateway {
namespace {

Host* current = nullptr;

// More turns than this with nothing new from outside, and the gateway is spinning.
constexpr int kMostBusyTurns = 100'000;
constexpr size_t kBallast = 2048;

int fail_with(int error) {
  errno = error;
  return -1;
}

net::TransportAddress decoded(Bytes raw) {
  const auto v4 = load<std::array<uint16_t, 2>>(raw).value();
  const Bytes ip = v4[0] == AF_INET ? raw.subspan(offsetof(sockaddr_in, sin_addr), 4)
                                    : raw.subspan(offsetof(sockaddr_in6, sin6_addr), 16);
  return {net::IpAddress::from_bytes(ip).value(), ntohs(v4[1])};
}

void encode(const net::TransportAddress& address, void* raw, socklen_t* size) {
  const bool is_v4 = address.ip.is_v4();
  std::array<std::byte, sizeof(sockaddr_in6)> bytes{};
  const std::array<uint16_t, 2> front{is_v4 ? sa_family_t{AF_INET} : sa_family_t{AF_INET6},
                                      htons(address.port)};
  copy_bytes(bytes, bytes_of(front));
  copy_bytes(MutableBytes(bytes).subspan(is_v4 ? 4 : 8), address.ip.bytes());
  copy_bytes({static_cast<std::byte*>(raw), *size}, bytes);
  *size = is_v4 ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
}

}  // namespace

Result<void> Host::forbid_sockets() {
  std::array<sock_filter, 4> code{{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                                   BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_socket, 0, 1),
                                   BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EACCES),
                                   BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)}};
  const sock_fprog program{code.size(), code.data()};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
      prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0) {
    return Errno::last();
  }
  return {};
}

Host::Host() { current = this; }

Host::~Host() { current = nullptr; }

UniqueFd Host::add_remote(net::Protocol protocol) {
  const int type = protocol == net::Protocol::kTcp ? SOCK_STREAM : SOCK_SEQPACKET;
  std::array<int, 2> ends{};
  CHECK(socketpair(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends.data()) == 0);
  by_near_end_[ends[0]] = &remotes.emplace_back(Remote{UniqueFd(ends[1]), protocol});
  return UniqueFd(ends[0]);
}

// The small buffer stays, so later writes to it fall short too.
void Host::delay(int near, Remote& remote) {
  const int least = 0;
  CHECK(__real_setsockopt(near, SOL_SOCKET, SO_SNDBUF, &least, sizeof least) == 0);
  remote.ballast = host::write(near, std::array<std::byte, kBallast>()).take();
}

void Host::end_delay(Remote& remote) {
  std::array<std::byte, kBallast> ballast{};
  const size_t size = std::exchange(remote.ballast, 0);
  CHECK(host::read(remote.socket.get(), MutableBytes(ballast).first(size)).take() == size);
}

void Host::advance(Duration time) {
  now_ += std::min(time, until_alarm());
  if (now_ < alarm_) return;
  alarm_ = Duration::forever();
  CHECK(eventfd_write(timer_, 1) == 0);
}

struct Mocks {
  static Duration now() { return current->now_; }
  static Remote& remote(int near) { return *current->by_near_end_.at(near); }

  static int open(net::Protocol protocol) {
    if (current->shortage != 0) return fail_with(std::exchange(current->shortage, 0));
    return current->add_remote(protocol).release();
  }

  static int wait(int epoll, epoll_event* events, int count, int milliseconds) {
    const int ready = __real_epoll_wait(epoll, events, count, 0);
    CHECK(++current->busy_turns_ < kMostBusyTurns);
    if (ready != 0 || milliseconds == 0) return ready;
    current->busy_turns_ = 0;
    current->on_idle(milliseconds < 0 ? Duration::forever() : Duration::milliseconds(milliseconds));
    return 0;
  }

  static int create_timer() { return current->timer_ = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC); }

  static void set_timer(const timespec& time) {
    eventfd_t rings = 0;
    eventfd_read(current->timer_, &rings);
    const Duration delay = Duration::seconds(time.tv_sec) + Duration::nanoseconds(time.tv_nsec);
    current->alarm_ = delay.is_zero() ? Duration::forever() : current->now_ + delay;
  }
};

extern "C" {

int __wrap_socket(int /*family*/, int type, int protocol) {
  using enum net::Protocol;
  return Mocks::open((type & 0xff) == SOCK_STREAM ? kTcp : protocol == 0 ? kUdp : kPing);
}

int __wrap_connect(int fd, const sockaddr* address, socklen_t size) {
  Remote& remote = Mocks::remote(fd);
  remote.address = decoded({reinterpret_cast<const std::byte*>(address), size});
  const Result<void> result = current->on_connect(fd, remote);
  return result.ok() ? 0 : fail_with(result.error().code);
}

// A listener's queue is a byte for each client.
int __wrap_accept4(int fd, sockaddr* client, socklen_t* size, int /*flags*/) {
  if (current->shortage != 0) return fail_with(std::exchange(current->shortage, 0));
  std::byte call{};
  if (host::read(fd, {&call, 1}).value_or(0) == 0) return fail_with(EAGAIN);
  encode(current->client, client, size);
  return Mocks::open(net::Protocol::kTcp);
}

int __wrap_getsockopt(int fd, int level, int name, void* value, socklen_t* /*size*/) {
  CHECK(level == SOL_SOCKET && name == SO_ERROR);
  *static_cast<int*>(value) = std::exchange(Mocks::remote(fd).error, 0);
  return 0;
}

int __wrap_setsockopt(int fd, int level, int name, const void* value, socklen_t size) {
  return level == SOL_SOCKET ? __real_setsockopt(fd, level, name, value, size) : 0;
}

// Only c-ares calls it.
ssize_t __wrap_recvfrom(int fd, void* into, size_t size, int flags, sockaddr* from,
                        socklen_t* from_size) {
  if (from != nullptr) encode(Mocks::remote(fd).address.value(), from, from_size);
  return recv(fd, into, size, flags);
}

// Only a published port asks who has sent it.
ssize_t __wrap_recvmsg(int fd, msghdr* header, int flags) {
  socklen_t room = header->msg_namelen;
  const ssize_t size = __real_recvmsg(fd, header, flags);
  if (room != 0) encode(current->client, header->msg_name, &room);
  return size;
}

int __wrap_epoll_wait(int epoll, epoll_event* events, int count, int milliseconds) {
  return Mocks::wait(epoll, events, count, milliseconds);
}

int __wrap_poll(pollfd* requests, nfds_t count, int milliseconds) {
  if (milliseconds != 0) current->on_blocked();
  const int ready = __real_poll(requests, count, 0);
  CHECK(ready != 0 || milliseconds == 0);
  return ready;
}

int __wrap_timerfd_create(int /*clock*/, int /*flags*/) { return Mocks::create_timer(); }

int __wrap_timerfd_settime(int /*fd*/, int /*flags*/, const itimerspec* setting,
                           itimerspec* /*before*/) {
  Mocks::set_timer(setting->it_value);
  return 0;
}

int __wrap_clock_gettime(clockid_t clock, timespec* time) {
  if (current == nullptr || clock == CLOCK_REALTIME) return __real_clock_gettime(clock, time);
  *time = {Mocks::now().in_seconds(), Mocks::now().subsecond_nanoseconds()};
  return 0;
}

// A time point is returned as its count is.
int64_t __wrap__ZNSt6chrono3_V212steady_clock3nowEv() {
  timespec time{};
  __wrap_clock_gettime(CLOCK_MONOTONIC, &time);
  return (Duration::seconds(time.tv_sec) + Duration::nanoseconds(time.tv_nsec)).in_nanoseconds();
}

}  // extern "C"

}  // namespace cordon::fuzz::gateway
