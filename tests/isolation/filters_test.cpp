#include "platform/seccomp/filters.h"

#include <fcntl.h>
#include <malloc.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <linux/fs.h>
#include <linux/futex.h>

#include <set>
#include <thread>

#include <gtest/gtest.h>

#include "gofer/server/role.h"
#include "netstack/gateway/server/role.h"
#include "platform/seccomp/host_calls.h"
#include "platform/stub/pages.h"
#include "tests/isolation/fate.h"
#include "tools/cordon/sandbox/filters.h"

namespace cordon::jail {
namespace {

using platform::seccomp::kControlThreadFilter;
using platform::seccomp::kGuestThreadFilter;
using sandbox::kKvmSentryFilter;
using sandbox::kSentryFilter;

constexpr int64_t kBadClone = CLONE_SIGHAND;  // EINVAL without CLONE_VM.
constexpr int64_t kX32 = 0x40000000;
constexpr int64_t kSocketFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;

// Those of the processes that hold a sentry.
std::vector<const Program*> sentry_programs() { return {&kSentryFilter, &kKvmSentryFilter}; }

std::vector<const Program*> all_programs() {
  std::vector<const Program*> all = sentry_programs();
  all.insert(all.end(),
             {&gofer::kFilter, &gateway::kFilter, &kControlThreadFilter, &kGuestThreadFilter});
  return all;
}

TEST(Filters, OnlyTheGatewaysAllowsSockets) {
  for (const Program* program : all_programs()) {
    expect_fate(*program, program == &gateway::kFilter ? "returned" : "killed",
                {CALL(socket, AF_INET, SOCK_STREAM | kSocketFlags),
                 CALL(socketpair, AF_UNIX, SOCK_SEQPACKET | kSocketFlags), CALL(connect, kNothing),
                 CALL(accept4, kNothing), CALL(sendto, kNothing, 0, 0, MSG_NOSIGNAL)});
  }
}

TEST(Filters, NoneAllowsProgramsListeningOrReachingOtherProcesses) {
  for (const Program* program : all_programs()) {
    expect_fate(*program, "killed",
                {CALL(execve),
                 CALL(execveat, kNothing),
                 CALL(socket, -1),
                 CALL(socketpair, -1),
                 CALL(bind, kNothing),
                 CALL(listen, kNothing),
                 CALL(sendto, kNothing),
                 CALL(kill, kNobody),
                 CALL(tkill, kNobody),
                 CALL(tgkill, kNobody + 1, kNobody),
                 CALL(rt_sigqueueinfo, kNobody),
                 CALL(pidfd_open, kNobody),
                 CALL(pidfd_getfd, kNothing),
                 CALL(ptrace, -1, kNobody),
                 CALL(prlimit64, kNobody),
                 CALL(setpriority, -1),
                 CALL(sched_setaffinity, kNobody),
                 CALL(fcntl, kNothing, F_SETOWN),
                 CALL(ioctl, kNothing, FIOSETOWN),
                 CALL(ioctl, kNothing, TIOCSTI),
                 CALL(clone, kBadClone),
                 CALL(clone, kBadClone | CLONE_NEWUSER),
                 CALL(unshare, 0),
                 CALL(setns, kNothing),
                 CALL(mount),
                 CALL(open_by_handle_at, kNothing),
                 CALL(io_uring_setup),
                 CALL(bpf, -1),
                 CALL(keyctl, -1),
                 CALL(userfaultfd, -1),
                 CALL(setsid),
                 CALL(setpgid, kNobody),
                 CALL(prctl, PR_SET_PDEATHSIG, 0)});
  }
}

TEST(Filters, NoneAllowsAnotherCallingConvention) {
  for (const Program* program : all_programs()) {
    expect_fate(*program, "killed", {{"x32 sched_yield", kX32 | SYS_sched_yield}});
    const std::string i386 = fate(*program, [] {
      int64_t sched_yield_number = 158;
      asm volatile("int $0x80" : "+a"(sched_yield_number) : : "r8", "r9", "r10", "r11", "memory");
    });
    // A host without i386 emulation faults instead.
    if (i386 != "stage 1, status " + std::to_string(SIGSEGV)) {
      EXPECT_EQ(i386, "killed") << program->name;
    }
  }
}

TEST(Filters, EveryRuleHasAReason) {
  for (const Program* program : all_programs()) {
    EXPECT_FALSE(program->entries().empty());
    for (const Program::Entry& entry : program->entries()) {
      EXPECT_TRUE(entry.reason.ends_with('.')) << program->name << ": " << entry.syscall;
    }
  }
}

TEST(Filters, TheSentryAndItsStubsHaveAtMostFiftyCalls) {
  std::set<std::string_view> allowed;
  for (const Program* program : {&kSentryFilter, &kControlThreadFilter}) {
    for (const Program::Entry& entry : program->entries()) {
      if (entry.outcome == "allow") allowed.insert(entry.syscall);
    }
  }
  EXPECT_LE(allowed.size(), 50U);
}

TEST(Filters, TheSentrysAndTheGatewaysDenyPaths) {
  std::vector<const Program*> programs = sentry_programs();
  programs.push_back(&gateway::kFilter);
  for (const Program* program : programs) {
    expect_fate(
        *program, "killed",
        {CALL(open), CALL(openat, kNothing), CALL(openat2, kNothing), CALL(creat), CALL(stat),
         CALL(newfstatat, kNothing), CALL(statx, kNothing), CALL(readlink), CALL(unlink),
         CALL(chmod), CALL(truncate), CALL(chdir), CALL(getdents64, kNothing)});
  }
}

TEST(SentryFilter, DeniesWhatAReadOnlyDescriptorWouldAllow) {
  for (const Program* program : sentry_programs()) {
    expect_fate(*program, "killed",
                {CALL(fchmod, kNothing), CALL(fchown, kNothing), CALL(utimensat, kNothing),
                 CALL(fsetxattr, kNothing), CALL(fremovexattr, kNothing), CALL(flock, kNothing),
                 CALL(fcntl, kNothing, F_SETLK), CALL(fcntl, kNothing, F_SETLEASE),
                 CALL(fcntl, kNothing, F_SETFL), CALL(ioctl, kNothing, FS_IOC_SETFLAGS)});
  }
}

TEST(SentryFilter, LooksAtArguments) {
  constexpr int64_t kPlain = MAP_PRIVATE | MAP_ANONYMOUS;
  expect_fate(kSentryFilter, "returned",
              {CALL(mmap, 0, 0, PROT_READ, kPlain), CALL(mprotect, 0, 0, PROT_READ),
               CALL(madvise, 0, 0, MADV_DONTNEED), CALL(futex, 0, FUTEX_WAKE_PRIVATE),
               CALL(pidfd_send_signal, kNothing), CALL(clone3),
               CALL(mmap, 0, 0, PROT_READ, MAP_ANONYMOUS | 0x08), CALL(madvise, 0, 0, 102)});
  expect_fate(kSentryFilter, "killed",
              {CALL(mmap, 0, 0, PROT_READ | PROT_EXEC, kPlain), CALL(mprotect, 0, 0, PROT_EXEC),
               CALL(madvise, 0, 0, MADV_MERGEABLE), CALL(futex, 0, FUTEX_LOCK_PI),
               CALL(pidfd_send_signal, kNothing, 0, 0, 4), CALL(fork), CALL(vfork)});
}

TEST(SentryFilter, LetsThreadsStartAndHoldsThemToo) {
  mallopt(M_ARENA_MAX, 1);  // As the roles do. Making an arena would be enough to get killed.
  for (const Program* program : sentry_programs()) {
    EXPECT_EQ(fate(*program, [] { std::thread([] {}).join(); }), "returned") << program->name;
    EXPECT_EQ(fate(*program, [] { std::thread([] { syscall(SYS_kill, kNobody, 0); }).join(); }),
              "killed")
        << program->name;
  }
}

TEST(GoferFilter, LooksAtArguments) {
  expect_fate(gofer::kFilter, "returned",
              {CALL(mknodat, kNothing, 0, S_IFIFO | 0644), CALL(openat, kNothing, 0, O_RDWR)});
  expect_fate(gofer::kFilter, "killed",
              {CALL(mknodat, kNothing, 0, S_IFCHR | 0644), CALL(openat, kNothing, 0, O_CREAT),
               CALL(write, kNothing), CALL(process_vm_readv, kNobody),
               CALL(mmap, 0, 0, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS)});
}

TEST(GatewayFilter, AllowsOnlyTcpUdpAndPing) {
  constexpr int64_t kStream = SOCK_STREAM | kSocketFlags;
  constexpr int64_t kDatagram = SOCK_DGRAM | kSocketFlags;
  expect_fate(gateway::kFilter, "returned",
              {CALL(socket, AF_INET6, kStream), CALL(socket, AF_INET, kDatagram),
               CALL(socket, AF_INET, kDatagram, IPPROTO_ICMP),
               CALL(socket, AF_INET6, kDatagram, IPPROTO_ICMPV6)});
  expect_fate(gateway::kFilter, "killed",
              {CALL(socket, AF_UNIX, kStream), CALL(socket, AF_UNIX, kDatagram),
               CALL(socket, AF_NETLINK, kDatagram), CALL(socket, AF_PACKET, kDatagram),
               CALL(socket, AF_INET, SOCK_RAW | kSocketFlags, IPPROTO_ICMP),
               CALL(socket, AF_INET, kStream, IPPROTO_SCTP),
               CALL(socket, AF_INET, kDatagram, IPPROTO_UDPLITE),
               CALL(socketpair, AF_UNIX, kDatagram), CALL(socketpair, AF_UNIX, kStream)});
}

TEST(GatewayFilter, LooksAtArguments) {
  expect_fate(gateway::kFilter, "returned",
              {CALL(setsockopt, kNothing, IPPROTO_TCP, TCP_NODELAY),
               CALL(getsockopt, kNothing, SOL_SOCKET, SO_ERROR), CALL(ioctl, kNothing, TIOCOUTQ)});
  expect_fate(
      gateway::kFilter, "killed",
      {CALL(setsockopt, kNothing, SOL_SOCKET, SO_ATTACH_FILTER),
       CALL(setsockopt, kNothing, IPPROTO_TCP, TCP_ULP),
       CALL(setsockopt, kNothing, IPPROTO_IP, IP_OPTIONS),
       CALL(getsockopt, kNothing, SOL_SOCKET, SO_PEERCRED), CALL(ioctl, kNothing, SIOCGIFCONF),
       CALL(sendmsg, kNothing, 0, MSG_NOSIGNAL | MSG_FASTOPEN),
       CALL(recvfrom, kNothing, 0, 0, MSG_OOB), CALL(read, kNothing), CALL(write, kNothing),
       CALL(process_vm_readv, kNobody), CALL(mmap, 0, 0, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS)});
}

TEST(ControlThreadFilter, SignalsOnlyTheProcessThatWasBound) {
  expect_fate(kControlThreadFilter, "returned", {CALL(tgkill, kNobody, kNobody, SIGNAL_DONE)});
  expect_fate(kControlThreadFilter, "killed",
              {CALL(tgkill, kNobody + 1, kNobody, SIGNAL_DONE),
               CALL(tgkill, kFirstPlaceholder, kNobody, SIGNAL_DONE),
               CALL(tgkill, kNobody, kNobody, SIGKILL), CALL(read, kNothing), CALL(write, kNothing),
               CALL(close, kNothing)});
}

TEST(GuestThreadFilter, LeavesOnlyWaiting) {
  constexpr auto kInStub = static_cast<int64_t>(stub::kBase);
  expect_fate(kGuestThreadFilter, "returned",
              {CALL(sched_yield), CALL(futex, kInStub, FUTEX_WAKE)});
  expect_fate(kGuestThreadFilter, "killed",
              {CALL(futex, 0, FUTEX_WAKE), CALL(futex, kInStub, FUTEX_REQUEUE), CALL(getpid),
               CALL(tgkill, kNobody, kNobody, SIGNAL_DONE), CALL(mmap), CALL(munmap),
               CALL(read, kNothing), CALL(write, kNothing), CALL(close, kNothing)});
}

}  // namespace
}  // namespace cordon::jail
