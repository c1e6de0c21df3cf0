// The host calls that the gateway may make once it serves. Anything else kills it.
//
// Nothing here takes a path, binds or listens, makes a thread or a process, or sends a signal. A
// filter cannot see addresses: where the gateway connects is up to its policy alone.

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <linux/sockios.h>

#include "platform/jail/policy.h"

namespace cordon::jail {
namespace {

constexpr uint32_t kSocketFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;
// This is newer than the system's headers.
constexpr uint32_t kMapDroppable = 0x08;

Rule socket_of(int family, int type, int protocol, std::string_view reason) {
  return allow(
      SYS_socket,
      {arg(0).is_int(family), arg(1).is_int(type | int{kSocketFlags}), arg(2).is_int(protocol)},
      reason);
}

Rule option(int level, int name, std::string_view reason) {
  return allow(SYS_setsockopt, {arg(1).is_int(level), arg(2).is_int(name)}, reason);
}

std::vector<Rule> relaying() {
  return {
      allow(SYS_epoll_wait, "The event loop waits, and so does the resolver's."),
      allow(SYS_recvfrom, {arg(3).lacks(UINT32_MAX & ~uint32_t{MSG_PEEK | MSG_TRUNC})},
            "Reads from a remote host, a resolver or the proxy."),
      allow(SYS_sendto, {arg(3).is_int(MSG_NOSIGNAL), arg(4).is(0)},
            "Writes to one, on a connected socket."),
      allow(SYS_recvmsg, {arg(2).is_int(MSG_CMSG_CLOEXEC)},
            "Hears from the sentry, the launcher and the clients of a published UDP port."),
      allow(SYS_sendmsg, {arg(2).is_int(MSG_NOSIGNAL)}, "Answers them."),
      allow(SYS_epoll_ctl, "Tells the event loop what to wait for."),
      allow(SYS_close, "Ends a flow."),
      allow(SYS_shutdown, "Ends one direction of it."),
      allow(SYS_ioctl, {arg(1).is_int(SIOCOUTQ)}, "Whether closing would lose bytes."),
  };
}

std::vector<Rule> connecting() {
  return {
      socket_of(AF_INET, SOCK_STREAM, 0, "TCP."),
      socket_of(AF_INET6, SOCK_STREAM, 0, "TCP over IPv6."),
      socket_of(AF_INET, SOCK_DGRAM, 0, "UDP."),
      socket_of(AF_INET6, SOCK_DGRAM, 0, "UDP over IPv6."),
      socket_of(AF_INET, SOCK_DGRAM, IPPROTO_ICMP, "Ping. The host sends only echo requests."),
      socket_of(AF_INET6, SOCK_DGRAM, IPPROTO_ICMPV6, "Ping over IPv6."),
      allow(SYS_socketpair,
            {arg(0).is_int(AF_UNIX), arg(1).is_int(SOCK_SEQPACKET | int{kSocketFlags})},
            "A flow's socket. This type can neither connect again nor send to an address, so the "
            "host's abstract sockets are out of reach."),
      option(SOL_SOCKET, SO_SNDBUF, "Gives it room for several frames."),
      allow(SYS_connect, "Calls a remote host, a resolver or the proxy."),
      allow(SYS_getsockopt, {arg(1).is_int(SOL_SOCKET), arg(2).is_int(SO_ERROR)},
            "Learns how that went."),
      allow(SYS_accept4, "Takes a client of a published port, which the launcher has bound."),
      allow(SYS_getsockname, "Learns which address it called. Newer c-ares uses it too."),
      option(IPPROTO_TCP, TCP_NODELAY, "The relay adds no delay of its own."),
      option(SOL_SOCKET, SO_LINGER, "Passes a reset on."),
      option(SOL_SOCKET, SO_KEEPALIVE, "Passes the guest's keepalive on."),
      option(IPPROTO_TCP, TCP_KEEPIDLE, "Its idle time."),
      option(IPPROTO_TCP, TCP_KEEPINTVL, "Its interval."),
      option(IPPROTO_TCP, TCP_KEEPCNT, "Its count."),
  };
}

std::vector<Rule> resolving() {
  return {
      allow(SYS_timerfd_settime, "Times a query."),
      allow(SYS_getrandom, "A query's id, and malloc's seed."),
      allow(SYS_clock_gettime, "Deadlines, on a host whose vDSO has no clock."),
      allow(SYS_gettimeofday, "The same, for c-ares."),
  };
}

std::vector<Rule> runtime() {
  constexpr int kData = PROT_READ | PROT_WRITE;
  return {
      allow(SYS_brk, "The heap."),
      allow(SYS_mmap, {arg(2).is_int(kData), arg(3).is_int(MAP_PRIVATE | MAP_ANONYMOUS)},
            "The heap's large blocks. Never code, never a file."),
      fail(SYS_mmap, {arg(2).is_int(kData), arg(3).is_int(kMapDroppable | MAP_ANONYMOUS)}, EINVAL,
           "Newer glibc tries it for getrandom, and does without."),
      allow(SYS_rt_sigprocmask, "It blocks signals while it tries."),
      allow(SYS_munmap, "Frees them."),
      fail(SYS_mremap, ENOMEM, "realloc tries it for a large block, and then copies."),
      allow(SYS_poll, "Asks whether a pair's other end has closed, or has room."),
      allow(SYS_write, {arg(0).is_int(STDERR_FILENO)}, "Reports its own failure."),
      allow(SYS_restart_syscall, "Resumes a call after a stop."),
      allow(SYS_exit_group, "Leaves when all is delivered."),
  };
}

}  // namespace

Policy policy() {
  Policy gateway{"gateway", Otherwise::kKillProcess};
  for (const std::vector<Rule>& group : {relaying(), connecting(), resolving(), runtime()}) {
    gateway.rules.insert(gateway.rules.end(), group.begin(), group.end());
  }
  return gateway;
}

}  // namespace cordon::jail
