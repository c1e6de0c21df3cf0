// What a program may ask of the host under `cordon replay --compare`. subset.cpp leaves every other
// call out beforehand, by these same rules; one that is made anyway kills its process.
//
// A call is here if it acts only on the jail, loads no kernel module, and means the same to root of
// a user namespace as to the real one. Extended attributes are not: the jail's tmpfs has them, and
// no file system of Cordon's does.
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/uio.h>

#include <asm/ioctls.h>
#include <asm/prctl.h>
#include <asm/termbits.h>
#include <linux/futex.h>
#include <linux/sockios.h>

#include <ctime>

#include "platform/jail/policy.h"

namespace cordon::jail {
namespace {

using Numbers = std::initializer_list<int64_t>;

class Rules {
 public:
  void any(std::initializer_list<int> syscalls, std::string_view reason) {
    for (const int syscall : syscalls) all.push_back(allow(syscall, reason));
  }

  // The call, where the argument at `index` is one of `values` and the `others` hold.
  void one_of(int syscall, unsigned index, Numbers values, std::string_view reason,
              const std::vector<Condition>& others = {}) {
    for (const int64_t value : values) {
      std::vector<Condition> conditions = others;
      conditions.push_back(arg(index).is_int(value));
      all.push_back(allow(syscall, conditions, reason));
    }
  }

  std::vector<Rule> all;
};

void add_files(Rules& rules) {
  rules.any({SYS_read,      SYS_write,       SYS_pread64,
             SYS_pwrite64,  SYS_readv,       SYS_writev,
             SYS_preadv,    SYS_pwritev,     SYS_lseek,
             SYS_close,     SYS_close_range, SYS_dup,
             SYS_dup2,      SYS_dup3,        SYS_pipe,
             SYS_pipe2,     SYS_sendfile,    SYS_copy_file_range,
             SYS_fstat,     SYS_fstatfs,     SYS_flock,
             SYS_fsync,     SYS_fdatasync,   SYS_sync_file_range,
             SYS_ftruncate, SYS_fallocate,   SYS_fadvise64,
             SYS_readahead, SYS_getdents,    SYS_getdents64,
             SYS_fchdir,    SYS_fchmod,      SYS_fchown},
            "Its descriptors are all the jail's.");
  rules.any(
      {SYS_open,       SYS_openat,   SYS_openat2,   SYS_creat,     SYS_stat,      SYS_lstat,
       SYS_newfstatat, SYS_statx,    SYS_statfs,    SYS_access,    SYS_faccessat, SYS_faccessat2,
       SYS_truncate,   SYS_getcwd,   SYS_chdir,     SYS_chroot,    SYS_rename,    SYS_renameat,
       SYS_renameat2,  SYS_mkdir,    SYS_mkdirat,   SYS_rmdir,     SYS_link,      SYS_linkat,
       SYS_unlink,     SYS_unlinkat, SYS_symlink,   SYS_symlinkat, SYS_readlink,  SYS_readlinkat,
       SYS_chmod,      SYS_fchmodat, SYS_chown,     SYS_lchown,    SYS_fchownat,  SYS_umask,
       SYS_utime,      SYS_utimes,   SYS_futimesat, SYS_utimensat, SYS_mknod,     SYS_mknodat,
       SYS_execve,     SYS_execveat},
      "No path leads out of its mount namespace, and it cannot make a device.");
  rules.any({SYS_poll, SYS_ppoll, SYS_select, SYS_pselect6, SYS_epoll_create, SYS_epoll_create1,
             SYS_epoll_ctl, SYS_epoll_wait, SYS_epoll_pwait, SYS_epoll_pwait2, SYS_eventfd,
             SYS_eventfd2, SYS_signalfd, SYS_signalfd4, SYS_timerfd_settime, SYS_timerfd_gettime},
            "Waits for its own descriptors.");
  for (const int syscall : {SYS_preadv2, SYS_pwritev2}) {
    rules.all.push_back(
        allow(syscall, {arg(5).lacks(RWF_NOWAIT)}, "That depends on the file system."));
  }
  rules.one_of(SYS_fcntl, 1, {F_DUPFD,     F_DUPFD_CLOEXEC, F_GETFD,  F_SETFD,      F_GETFL,
                              F_SETFL,     F_GETLK,         F_SETLK,  F_SETLKW,     F_OFD_GETLK,
                              F_OFD_SETLK, F_OFD_SETLKW,    F_GETOWN, F_SETOWN,     F_GETOWN_EX,
                              F_SETOWN_EX, F_GETSIG,        F_SETSIG, F_GETPIPE_SZ, F_SETPIPE_SZ},
               "Flags, locks and owners. Leases and seals depend on the file system.");
  rules.one_of(
      SYS_ioctl, 1,
      {FIOCLEX,    FIONCLEX,   FIONBIO,   FIOASYNC,   FIONREAD,   TCGETS,      TCSETS,   TCSETSW,
       TCSETSF,    TCGETS2,    TCSETS2,   TCSETSW2,   TCSETSF2,   TCFLSH,      TCXONC,   TIOCGWINSZ,
       TIOCSWINSZ, TIOCGPGRP,  TIOCSPGRP, TIOCGSID,   TIOCSCTTY,  TIOCNOTTY,   TIOCEXCL, TIOCNXCL,
       TIOCGEXCL,  TIOCGETD,   TIOCGPTN,  TIOCGPTLCK, TIOCSPTLCK, TIOCGPTPEER, TIOCPKT,  TIOCGPKT,
       TIOCSIG,    SIOCATMARK, FIOGETOWN, FIOSETOWN,  SIOCGPGRP,  SIOCSPGRP},
      "Its own terminals and sockets. No line discipline, typing or interface.");
}

void add_memory(Rules& rules) {
  rules.any({SYS_munmap, SYS_mprotect, SYS_mremap, SYS_msync, SYS_mincore, SYS_brk, SYS_mlock,
             SYS_mlock2, SYS_munlock, SYS_munlockall},
            "Its own memory, within its limits.");
  rules.all.push_back(allow(SYS_mmap, {arg(3).lacks(MAP_HUGETLB)}, "Huge pages are the host's."));
  rules.all.push_back(allow(SYS_memfd_create, {arg(1).lacks(MFD_HUGETLB)}, "Likewise."));
  rules.one_of(SYS_madvise, 2,
               {MADV_NORMAL, MADV_RANDOM, MADV_SEQUENTIAL, MADV_WILLNEED, MADV_DONTNEED,
                MADV_REMOVE, MADV_DONTFORK, MADV_DOFORK, MADV_DONTDUMP, MADV_DODUMP,
                MADV_WIPEONFORK, MADV_KEEPONFORK, MADV_POPULATE_READ, MADV_POPULATE_WRITE},
               "Advice that every kernel takes, and that starts no work on the host.");
  for (const int operation : {FUTEX_WAIT, FUTEX_WAKE, FUTEX_REQUEUE, FUTEX_CMP_REQUEUE,
                              FUTEX_WAKE_OP, FUTEX_WAIT_BITSET, FUTEX_WAKE_BITSET}) {
    const Condition is_it =
        arg(1).masked_is(static_cast<uint32_t>(FUTEX_CMD_MASK), static_cast<uint32_t>(operation));
    rules.all.push_back(allow(SYS_futex, {is_it}, "No priority inheritance."));
  }
}

void add_processes(Rules& rules) {
  constexpr uint64_t kNamespaces = CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC |
                                   CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET;
  rules.all.push_back(allow(SYS_clone, {arg(0).lacks(kNamespaces)},
                            "No new namespaces. The flags of clone3 are out of a filter's sight."));
  rules.any({SYS_fork,
             SYS_vfork,
             SYS_exit,
             SYS_exit_group,
             SYS_wait4,
             SYS_waitid,
             SYS_getpid,
             SYS_gettid,
             SYS_getppid,
             SYS_getpgrp,
             SYS_getpgid,
             SYS_setpgid,
             SYS_getsid,
             SYS_setsid,
             SYS_set_tid_address,
             SYS_set_robust_list,
             SYS_get_robust_list,
             SYS_kill,
             SYS_tkill,
             SYS_tgkill,
             SYS_rt_sigqueueinfo,
             SYS_rt_tgsigqueueinfo},
            "Only the jail's processes have a pid there, and it has its own session.");
  rules.any(
      {SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_rt_sigpending,
       SYS_rt_sigtimedwait, SYS_rt_sigsuspend, SYS_sigaltstack, SYS_pause, SYS_restart_syscall},
      "Its own signals.");
  rules.any({SYS_getuid, SYS_geteuid, SYS_getgid, SYS_getegid, SYS_getresuid, SYS_getresgid,
             SYS_setuid, SYS_setgid, SYS_setreuid, SYS_setregid, SYS_setresuid, SYS_setresgid,
             SYS_setfsuid, SYS_setfsgid, SYS_capget, SYS_capset},
            "It has one user and one group, and can only lose capabilities.");
  rules.any({SYS_uname, SYS_getrlimit, SYS_getrusage, SYS_times, SYS_getrandom, SYS_sched_yield,
             SYS_sched_get_priority_max, SYS_sched_get_priority_min},
            "Changes nothing.");
  for (const auto& [syscall, index] : {std::pair{SYS_setrlimit, 0U}, {SYS_prlimit64, 1U}}) {
    rules.one_of(syscall, index,
                 {RLIMIT_FSIZE, RLIMIT_STACK, RLIMIT_NOFILE, RLIMIT_MEMLOCK, RLIMIT_LOCKS,
                  RLIMIT_MSGQUEUE, RLIMIT_NICE, RLIMIT_RTPRIO},
                 "Limits only go down. RLIMIT_CORE keeps the host's handler of dumps away.");
  }
  rules.one_of(
      SYS_prctl, 0,
      {PR_GET_NAME, PR_SET_NAME, PR_GET_PDEATHSIG, PR_GET_DUMPABLE, PR_SET_DUMPABLE,
       PR_GET_KEEPCAPS, PR_SET_KEEPCAPS, PR_GET_SECUREBITS, PR_SET_SECUREBITS, PR_CAPBSET_READ,
       PR_CAPBSET_DROP, PR_CAP_AMBIENT, PR_GET_NO_NEW_PRIVS, PR_SET_NO_NEW_PRIVS,
       PR_GET_CHILD_SUBREAPER, PR_SET_CHILD_SUBREAPER},
      "Settings of its own process. PR_SET_PDEATHSIG would let one choose to outlive its parent.");
  rules.one_of(SYS_arch_prctl, 0, {ARCH_GET_FS, ARCH_SET_FS, ARCH_GET_GS, ARCH_SET_GS},
               "Its own registers.");
}

void add_time(Rules& rules) {
  rules.any({SYS_time, SYS_gettimeofday, SYS_nanosleep, SYS_alarm, SYS_getitimer, SYS_timer_settime,
             SYS_timer_gettime, SYS_timer_getoverrun, SYS_timer_delete},
            "Reads the time, and sets timers of its own.");
  for (const int syscall : {SYS_clock_gettime, SYS_clock_getres, SYS_clock_nanosleep,
                            SYS_timer_create, SYS_timerfd_create}) {
    rules.one_of(syscall, 0,
                 {CLOCK_REALTIME, CLOCK_MONOTONIC, CLOCK_MONOTONIC_RAW, CLOCK_REALTIME_COARSE,
                  CLOCK_MONOTONIC_COARSE, CLOCK_BOOTTIME, CLOCK_TAI},
                 "No alarm clock, which is the host's hardware, and no CPU time, which varies.");
  }
  rules.one_of(SYS_setitimer, 0, {ITIMER_REAL}, "The others count CPU time.");
}

void add_sockets(Rules& rules) {
  constexpr uint64_t kTypeMask = 0xf;
  for (const int syscall : {SYS_socket, SYS_socketpair}) {
    rules.one_of(syscall, 0, {AF_UNIX}, "Its abstract names are the network namespace's.");
    for (const int family : {AF_INET, AF_INET6}) {
      rules.one_of(syscall, 2, {0, IPPROTO_TCP}, "TCP, on its own loopback.",
                   {arg(0).is_int(family), arg(1).masked_is(kTypeMask, SOCK_STREAM)});
      rules.one_of(syscall, 2, {0, IPPROTO_UDP}, "UDP, likewise.",
                   {arg(0).is_int(family), arg(1).masked_is(kTypeMask, SOCK_DGRAM)});
    }
  }
  rules.any({SYS_bind, SYS_listen, SYS_accept, SYS_accept4, SYS_connect, SYS_shutdown,
             SYS_getsockname, SYS_getpeername, SYS_sendto, SYS_recvfrom, SYS_sendmsg, SYS_recvmsg,
             SYS_sendmmsg, SYS_recvmmsg},
            "Its only interface is its own loopback.");
  for (const int syscall : {SYS_getsockopt, SYS_setsockopt}) {
    const auto options = [&](int level, Numbers names) {
      rules.one_of(syscall, 2, names, "Plain settings, whose values do not depend on the host.",
                   {arg(1).is_int(level)});
    };
    options(SOL_SOCKET,
            {SO_REUSEADDR, SO_REUSEPORT, SO_TYPE, SO_ERROR, SO_DONTROUTE, SO_BROADCAST,
             SO_KEEPALIVE, SO_OOBINLINE, SO_LINGER, SO_PASSCRED, SO_PEERCRED, SO_RCVLOWAT,
             SO_SNDLOWAT, SO_RCVTIMEO, SO_SNDTIMEO, SO_ACCEPTCONN, SO_PROTOCOL, SO_DOMAIN});
    options(SOL_IP, {IP_TOS, IP_TTL, IP_PKTINFO, IP_MTU_DISCOVER, IP_RECVERR, IP_RECVTTL,
                     IP_RECVTOS, IP_FREEBIND, IP_MULTICAST_TTL, IP_MULTICAST_LOOP});
    options(SOL_IPV6,
            {IPV6_V6ONLY, IPV6_UNICAST_HOPS, IPV6_MULTICAST_HOPS, IPV6_MULTICAST_LOOP, IPV6_RECVERR,
             IPV6_RECVPKTINFO, IPV6_RECVHOPLIMIT, IPV6_RECVTCLASS, IPV6_TCLASS});
    options(SOL_TCP, {TCP_NODELAY, TCP_CORK, TCP_KEEPIDLE, TCP_KEEPINTVL, TCP_KEEPCNT, TCP_SYNCNT,
                      TCP_USER_TIMEOUT});
    options(SOL_UDP, {UDP_CORK});
  }
}

}  // namespace

Policy policy() {
  Rules rules;
  for (const auto add : {add_files, add_memory, add_processes, add_time, add_sockets}) add(rules);
  return {"jail", Otherwise::kKillProcess, rules.all};
}

}  // namespace cordon::jail
