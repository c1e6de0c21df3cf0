// Processes, with their memory, signals, clocks and credentials.
#include <sched.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>

#include <asm/prctl.h>
#include <linux/capability.h>
#include <linux/futex.h>
#include <linux/membarrier.h>
#include <linux/mempolicy.h>

#include <csignal>
#include <ctime>

#include "sentry/describe/definer.h"

// The kernel has these, and the C library keeps them to itself.
#define SA_RESTORER 0x04000000
#define SS_AUTODISARM (1U << 31)
#define PROT_SEM 8
#define CLONE_CLEAR_SIGHAND (uint64_t{1} << 32)

namespace cordon::describe {
namespace {

void define_memory(Definer& define) {
  define.flags("protection",
               NAMED(PROT_NONE, PROT_READ, PROT_WRITE, PROT_EXEC, PROT_SEM, PROT_GROWSDOWN));
  define.flags(
      "map_flags",
      NAMED(MAP_SHARED, MAP_PRIVATE, MAP_SHARED_VALIDATE, MAP_FIXED, MAP_ANONYMOUS, MAP_32BIT,
            MAP_GROWSDOWN, MAP_DENYWRITE, MAP_EXECUTABLE, MAP_LOCKED, MAP_NORESERVE, MAP_POPULATE,
            MAP_NONBLOCK, MAP_STACK, MAP_HUGETLB, MAP_SYNC, MAP_FIXED_NOREPLACE),
      MAP_TYPE);
  define.flags("remap_flags", NAMED(MREMAP_MAYMOVE, MREMAP_FIXED, MREMAP_DONTUNMAP));
  define.flags("msync_flags", NAMED(MS_ASYNC, MS_SYNC, MS_INVALIDATE));
  define.flags("mlock_flags", NAMED(MLOCK_ONFAULT));
  define.flags("mlockall_flags", NAMED(MCL_CURRENT, MCL_FUTURE, MCL_ONFAULT));
  define.choice(
      "memory_advice",
      NAMED(MADV_NORMAL, MADV_RANDOM, MADV_SEQUENTIAL, MADV_WILLNEED, MADV_DONTNEED, MADV_FREE,
            MADV_REMOVE, MADV_DONTFORK, MADV_DOFORK, MADV_MERGEABLE, MADV_HUGEPAGE, MADV_NOHUGEPAGE,
            MADV_DONTDUMP, MADV_DODUMP, MADV_WIPEONFORK, MADV_KEEPONFORK, MADV_COLD, MADV_PAGEOUT,
            MADV_POPULATE_READ, MADV_POPULATE_WRITE));
  define.choice("barrier",
                NAMED(MEMBARRIER_CMD_QUERY, MEMBARRIER_CMD_GLOBAL, MEMBARRIER_CMD_GLOBAL_EXPEDITED,
                      MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED, MEMBARRIER_CMD_PRIVATE_EXPEDITED,
                      MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED));
  define.alias("extent:u64");
  define.alias("page_offset:x64");
  define.resource("word:address");
  define.flags(
      "futex_operation",
      NAMED(FUTEX_WAIT, FUTEX_WAKE, FUTEX_REQUEUE, FUTEX_CMP_REQUEUE, FUTEX_WAKE_OP, FUTEX_LOCK_PI,
            FUTEX_UNLOCK_PI, FUTEX_TRYLOCK_PI, FUTEX_LOCK_PI2, FUTEX_WAIT_BITSET, FUTEX_WAKE_BITSET,
            FUTEX_PRIVATE_FLAG, FUTEX_CLOCK_REALTIME),
      FUTEX_PRIVATE_FLAG - 1);
  define.flags("futex_flags", NAMED(FUTEX_32, FUTEX_PRIVATE_FLAG));
  define.structure("FutexWaiter", "value:u64 word flags:futex_flags _:pad[4]");
  define.choice("memory_policy",
                NAMED(MPOL_DEFAULT, MPOL_PREFERRED, MPOL_BIND, MPOL_INTERLEAVE, MPOL_LOCAL));
  define.flags("placement_flags", NAMED(MPOL_MF_STRICT, MPOL_MF_MOVE, MPOL_MF_MOVE_ALL));
  define.flags("policy_question", NAMED(MPOL_F_NODE, MPOL_F_ADDR, MPOL_F_MEMS_ALLOWED));
  define.structure("RobustLock", "next:address owner:pid");
  define.structure("RobustList", "first:in(RobustLock) offset pending:in(RobustLock)");
}

void define_signals(Definer& define) {
  Constants signals = NAMED(SIGHUP, SIGINT, SIGQUIT, SIGILL, SIGTRAP, SIGABRT, SIGBUS, SIGFPE,
                            SIGKILL, SIGUSR1, SIGSEGV, SIGUSR2, SIGPIPE, SIGALRM, SIGTERM,
                            SIGSTKFLT, SIGCHLD, SIGCONT, SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU, SIGURG,
                            SIGXCPU, SIGXFSZ, SIGVTALRM, SIGPROF, SIGWINCH, SIGIO, SIGPWR, SIGSYS);
  signals.insert(signals.end(), {{"SIGRTMIN", 32}, {"SIGRTMAX", 64}});
  define.choice("signal", signals);
  define.signals("SignalSet:u64");
  define.choice("mask_change", NAMED(SIG_BLOCK, SIG_UNBLOCK, SIG_SETMASK));
  define.choice("handler:u64", {{"SIG_DFL", 0}, {"SIG_IGN", 1}}, Type::Role::kCodeAddress);
  define.alias("restorer:x64");
  define.flags("action_flags:u64", NAMED(SA_NOCLDSTOP, SA_NOCLDWAIT, SA_SIGINFO, SA_RESTORER,
                                         SA_ONSTACK, SA_RESTART, SA_NODEFER, SA_RESETHAND));
  define.structure("SignalAction", "handler flags:action_flags restorer mask:SignalSet");
  define.flags("stack_flags", NAMED(SS_ONSTACK, SS_DISABLE, SS_AUTODISARM));
  define.structure("SignalStack", "base:address flags:stack_flags _:pad[4] size:extent");
  define.choice("signal_code", NAMED(SI_USER, SI_KERNEL, SI_QUEUE, SI_TIMER, SI_SIGIO, SI_TKILL));
  define.structure("SignalInfo",
                   "signal error:i32 code:signal_code _:pad[4] pid uid value:x64 user_ticks:i64 "
                   "system_ticks:i64");
  define.structure("PaddedSignalInfo", "info:SignalInfo _:pad[80]");
  define.structure("SignalMaskArgument", "mask:in(SignalSet) size:mask_size");
}

void define_time(Definer& define) {
  define.choice("clock", NAMED(CLOCK_REALTIME, CLOCK_MONOTONIC, CLOCK_PROCESS_CPUTIME_ID,
                               CLOCK_THREAD_CPUTIME_ID, CLOCK_MONOTONIC_RAW, CLOCK_REALTIME_COARSE,
                               CLOCK_MONOTONIC_COARSE, CLOCK_BOOTTIME, CLOCK_REALTIME_ALARM,
                               CLOCK_BOOTTIME_ALARM, CLOCK_TAI));
  define.resource("timer");
  define.flags("timer_flags", NAMED(TIMER_ABSTIME));
  define.choice("interval_timer", NAMED(ITIMER_REAL, ITIMER_VIRTUAL, ITIMER_PROF));
  define.structure("Itimerspec", "interval:Timespec value:Timespec");
  define.structure("Itimerval", "interval:Timeval value:Timeval");
  define.choice("notification", NAMED(SIGEV_SIGNAL, SIGEV_NONE, SIGEV_THREAD, SIGEV_THREAD_ID));
  define.structure("SignalEvent", "value:x64 signal notify:notification thread:pid _:pad[44]");
}

void define_lifecycle(Definer& define) {
  define.flags(
      "clone_flags:u64",
      NAMED(CLONE_VM, CLONE_FS, CLONE_FILES, CLONE_SIGHAND, CLONE_PIDFD, CLONE_PTRACE, CLONE_VFORK,
            CLONE_PARENT, CLONE_THREAD, CLONE_NEWNS, CLONE_SYSVSEM, CLONE_SETTLS,
            CLONE_PARENT_SETTID, CLONE_CHILD_CLEARTID, CLONE_DETACHED, CLONE_UNTRACED,
            CLONE_CHILD_SETTID, CLONE_NEWCGROUP, CLONE_NEWUTS, CLONE_NEWIPC, CLONE_NEWUSER,
            CLONE_NEWPID, CLONE_NEWNET, CLONE_IO, CLONE_CLEAR_SIGHAND, SIGCHLD, SIGUSR1),
      CSIGNAL);
  define.structure("CloneArguments",
                   "flags:clone_flags pidfd:word child_tid:word parent_tid:word "
                   "exit_signal:signal/8 stack:address stack_size:u64 tls:x64 chosen_tids:address "
                   "chosen_tid_count:u64 cgroup:u64");
  define.alias("strings:in(string)[]", Type::Role::kNullEnded);
  define.alias("wait_status:x32", Type::Role::kWaitStatus);
  define.flags("wait_flags", NAMED(WNOHANG, WSTOPPED, WEXITED, WCONTINUED, WNOWAIT, __WNOTHREAD,
                                   __WALL, __WCLONE));
  define.choice("wait_kind", NAMED(P_ALL, P_PID, P_PGID, P_PIDFD));
  define.structure("ResourceUsage", "user:Timeval system:Timeval peak_kib:u64 counters:u64[13]");
  define.structure("ProcessTimes", "user:i64 system:i64 children_user:i64 children_system:i64");
}

void define_settings(Definer& define) {
  define.choice("resource", NAMED(RLIMIT_CPU, RLIMIT_FSIZE, RLIMIT_DATA, RLIMIT_STACK, RLIMIT_CORE,
                                  RLIMIT_RSS, RLIMIT_NPROC, RLIMIT_NOFILE, RLIMIT_MEMLOCK,
                                  RLIMIT_AS, RLIMIT_LOCKS, RLIMIT_SIGPENDING, RLIMIT_MSGQUEUE,
                                  RLIMIT_NICE, RLIMIT_RTPRIO, RLIMIT_RTTIME));
  define.choice("ceiling:u64", NAMED(RLIM_INFINITY));
  define.structure("Limit", "soft:ceiling hard:ceiling");
  define.choice("usage_subject", NAMED(RUSAGE_SELF, RUSAGE_CHILDREN, RUSAGE_THREAD));
  define.choice("priority_subject", NAMED(PRIO_PROCESS, PRIO_PGRP, PRIO_USER));
  define.flags("policy",
               NAMED(SCHED_OTHER, SCHED_FIFO, SCHED_RR, SCHED_BATCH, SCHED_IDLE, SCHED_DEADLINE,
                     SCHED_RESET_ON_FORK),
               7);
  define.choice("io_subject",
                {{"IOPRIO_WHO_PROCESS", 1}, {"IOPRIO_WHO_PGRP", 2}, {"IOPRIO_WHO_USER", 3}});
  define.structure("SchedulingAttributes",
                   "size:u32=size() policy flags:x64 nice:i32 priority:i32 _:pad[32]");
  define.flags("persona", NAMED(PER_LINUX, ADDR_NO_RANDOMIZE, READ_IMPLIES_EXEC, UNAME26));
  define.flags("random_flags", NAMED(GRND_NONBLOCK, GRND_RANDOM, GRND_INSECURE));
  define.choice("capability",
                NAMED(CAP_CHOWN, CAP_DAC_OVERRIDE, CAP_DAC_READ_SEARCH, CAP_FOWNER, CAP_FSETID,
                      CAP_KILL, CAP_SETGID, CAP_SETUID, CAP_SETPCAP, CAP_NET_BIND_SERVICE,
                      CAP_NET_ADMIN, CAP_NET_RAW, CAP_IPC_LOCK, CAP_SYS_CHROOT, CAP_SYS_PTRACE,
                      CAP_SYS_ADMIN, CAP_SYS_NICE, CAP_SYS_RESOURCE, CAP_SYS_TIME, CAP_MKNOD));
  define.choice(
      "capability_version",
      NAMED(_LINUX_CAPABILITY_VERSION_3, _LINUX_CAPABILITY_VERSION_2, _LINUX_CAPABILITY_VERSION_1));
  define.structure("CapabilityHeader", "version:capability_version pid");
  define.structure("CapabilityData", "effective:x32 permitted:x32 inheritable:x32");
  define.structure("SystemName",
                   "system:string[65] node:string[65] release:string[65] version:string[65] "
                   "machine:string[65] domain:string[65]");
  define.structure(
      "SystemInfo",
      "uptime:i64 loads:u64[3] total_memory:u64 free_memory:u64 shared_memory:u64 "
      "buffer_memory:u64 total_swap:u64 free_swap:u64 tasks:u16 _:pad[6] total_high:u64 "
      "free_high:u64 memory_unit:u32 _:pad[4]");
}

void define_uses(Definer& define) {
  using enum Field::Use;
  for (const char* call : {"execve", "execveat"}) define.use(call, "environment", kAddressOnly);
  define.use("set_robust_list", "head", kAddressOnly);
  for (const char* call : {"nanosleep", "clock_nanosleep"})
    define.use(call, "left", kIfInterrupted);
  for (const char* output : {"status", "usage"}) define.use("wait4", output, kIfPositive);
}

}  // namespace

void define_process_types(Definer& define) {
  define_memory(define);
  define_signals(define);
  define_time(define);
  define_lifecycle(define);
  define_settings(define);
}

void define_process_variants(Definer& define) {
  define_uses(define);
  define.choice("ambient_operation", NAMED(PR_CAP_AMBIENT_IS_SET, PR_CAP_AMBIENT_RAISE,
                                           PR_CAP_AMBIENT_LOWER, PR_CAP_AMBIENT_CLEAR_ALL));
  const auto prctl = [&](const std::string& changes, const Constants& options) {
    define.variants("prctl", "option=% " + changes, options);
  };
  prctl("", NAMED(PR_GET_SECUREBITS, PR_GET_KEEPCAPS, PR_SET_KEEPCAPS, PR_GET_NO_NEW_PRIVS,
                  PR_SET_NO_NEW_PRIVS, PR_GET_DUMPABLE, PR_SET_DUMPABLE, PR_SET_CHILD_SUBREAPER,
                  PR_GET_TIMERSLACK, PR_SET_TIMERSLACK, PR_GET_THP_DISABLE, PR_SET_THP_DISABLE,
                  PR_GET_SECCOMP, PR_SET_SECCOMP, PR_SET_VMA));
  const auto takes_one = [&](const std::string& type, const Constants& options) {
    prctl("value:" + type + " -second -third -fourth", options);
  };
  takes_one("x8", NAMED(PR_SET_SECUREBITS));
  takes_one("capability", NAMED(PR_CAPBSET_READ, PR_CAPBSET_DROP));
  prctl("value:ambient_operation second:capability", NAMED(PR_CAP_AMBIENT));
  takes_one("in(string)", NAMED(PR_SET_NAME));
  takes_one("out(string[16])", NAMED(PR_GET_NAME));
  takes_one("signal", NAMED(PR_SET_PDEATHSIG));
  takes_one("out(i32)", NAMED(PR_GET_PDEATHSIG, PR_GET_CHILD_SUBREAPER));
  define.variants("arch_prctl", "option=%", NAMED(ARCH_SET_FS, ARCH_SET_GS));
  define.variants("arch_prctl", "option=% address:out(x64)", NAMED(ARCH_GET_FS, ARCH_GET_GS));

  define.variants("futex", "operation=% -second_word -third_value",
                  NAMED(FUTEX_WAIT, FUTEX_WAIT_PRIVATE));
  define.variants("futex", "operation=% -timeout -second_word -third_value",
                  NAMED(FUTEX_WAKE, FUTEX_WAKE_PRIVATE));
  define.variants("futex", "operation=% -timeout -second_word",
                  NAMED(FUTEX_WAKE_BITSET, FUTEX_WAKE_BITSET_PRIVATE));
  define.variants("futex", "operation=% -value -second_word -third_value",
                  NAMED(FUTEX_LOCK_PI, FUTEX_LOCK_PI_PRIVATE));
  define.variants("futex", "operation=% -value -timeout -second_word -third_value",
                  NAMED(FUTEX_UNLOCK_PI, FUTEX_UNLOCK_PI_PRIVATE));
  // For these the timeout is a second count.
  define.variants("futex", "operation=% timeout:u32",
                  NAMED(FUTEX_REQUEUE, FUTEX_REQUEUE_PRIVATE, FUTEX_CMP_REQUEUE,
                        FUTEX_CMP_REQUEUE_PRIVATE, FUTEX_WAKE_OP, FUTEX_WAKE_OP_PRIVATE));
}

}  // namespace cordon::describe
