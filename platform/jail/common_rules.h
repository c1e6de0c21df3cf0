// Groups of rules for the policy of a process that does a sentry's work on the host.
//
// Nothing here takes a path, makes a socket or a process, runs a program, or signals. Nor is there
// fcntl, flock or anything that sets a file's mode, owner, times or attributes, all of which a
// read-only descriptor would allow.
#pragma once

#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include <linux/futex.h>

#include <cerrno>

#include "platform/jail/policy.h"

namespace cordon::jail {

inline std::vector<Rule> joined(std::initializer_list<std::vector<Rule>> groups) {
  std::vector<Rule> rules;
  for (const std::vector<Rule>& group : groups) {
    rules.insert(rules.end(), group.begin(), group.end());
  }
  return rules;
}

// For locks, and for the native Host but for its threads and its clocks.
inline std::vector<Rule> waiting_rules() {
  const auto operation = [](uint64_t number) {
    return arg(1).masked_is(static_cast<uint32_t>(FUTEX_CMD_MASK), number);
  };
  return {
      allow(SYS_futex, {operation(FUTEX_WAIT)}, "Waits for a lock or a guest thread."),
      allow(SYS_futex, {operation(FUTEX_WAKE)}, "Ends such a wait."),
      allow(SYS_futex, {operation(FUTEX_WAIT_BITSET)}, "Parks a task until a deadline."),
      allow(SYS_sched_yield, "Lets a guest thread run on this processor."),
      allow(SYS_getrandom, {arg(2).is_int(0)}, "The guest's random numbers."),
  };
}

// For host_io.h, a Channel and an event loop that has been made.
inline std::vector<Rule> descriptor_rules() {
  return {
      allow(SYS_read, "Reads stdio and the terminal's socket."),
      allow(SYS_write, "Writes to those, and reports internal errors."),
      allow(SYS_pread64, "Reads a file that a gofer opened, or a private one."),
      allow(SYS_pwrite64, "Writes to such a file."),
      allow(SYS_pwritev2, {arg(5).is_int(RWF_APPEND)}, "Appends to one in a single step."),
      allow(SYS_lseek, "Moves the position that a stdio file shares with the caller."),
      allow(SYS_fstat, "Reads an open file's size and times."),
      allow(SYS_ftruncate, "Resizes a file that is open for writing."),
      allow(SYS_fallocate, "Reserves or frees space in such a file."),
      allow(SYS_fsync, "Writes a file to its storage."),
      allow(SYS_close, "Drops a descriptor."),
      allow(SYS_memfd_create, {arg(1).is_int(MFD_CLOEXEC)}, "Backs shared guest memory."),
      allow(
          SYS_sendmsg, {arg(2).is_int(MSG_NOSIGNAL)},
          "Talks to the launcher and the gofers. Every socket that the sentry has is half of a "
          "connected pair, of a type that cannot send to an address, but for a container's packet "
          "sockets, which reach only that container's network namespace."),
      allow(SYS_recvmsg, {arg(2).is_int(MSG_CMSG_CLOEXEC)}, "Hears from them."),
      allow(SYS_poll, "Asks whether a host pipe or socket is ready."),
      allow(SYS_ioctl, {arg(1).is_int(FIONREAD)}, "Asks how much a host pipe holds."),
      allow(SYS_ioctl, {arg(1).is_int(FIONBIO)},
            "Asio sets it on each descriptor that it watches."),
      allow(SYS_epoll_wait, "The event loop waits."),
      allow(SYS_epoll_ctl, "Tells the event loop what to wait for."),
      allow(SYS_timerfd_settime, "Tells it until when."),
  };
}

// For the C library's heap and threads.
inline std::vector<Rule> runtime_rules() {
  // Exactly what pthread_create passes.
  constexpr uint64_t kThreadFlags = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND |
                                    CLONE_THREAD | CLONE_SYSVSEM | CLONE_SETTLS |
                                    CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID;
  // These are newer than the system's headers.
  constexpr uint32_t kMapDroppable = 0x08;
  constexpr uint32_t kAdviseGuard = 102;
  constexpr int kSetIdSignal = 33;
  constexpr uint64_t kData = PROT_READ | PROT_WRITE;
  constexpr uint64_t kPlainMemory = MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK;
  return {
      allow(SYS_brk, "The heap."),
      allow(SYS_mmap, {arg(2).only(kData), arg(3).only(kPlainMemory)},
            "Large allocations and thread stacks. Never executable."),
      fail(SYS_mmap, {arg(2).only(kData), arg(3).is_int(kMapDroppable | MAP_ANONYMOUS)}, EINVAL,
           "Newer glibc tries it for getrandom, and does without."),
      allow(SYS_munmap, "Frees them."),
      allow(SYS_mprotect, {arg(2).only(kData)}, "Opens a new stack, apart from its guard page."),
      allow(SYS_madvise, {arg(2).is_int(MADV_DONTNEED)}, "Frees the stack of a finished thread."),
      fail(SYS_madvise, {arg(2).is_int(kAdviseGuard)}, EINVAL,
           "Newer glibc tries it for a stack's guard page, and then uses mprotect."),
      allow(SYS_clone, {arg(0).is(kThreadFlags)}, "Starts a thread for a task. Never a process."),
      fail(SYS_clone3, ENOSYS, "A filter cannot see its flags. glibc then uses clone."),
      fail(SYS_set_robust_list, ENOSYS, "glibc tries it in each thread. No mutex here is robust."),
      fail(SYS_rt_sigaction, {arg(0).is_int(kSetIdSignal)}, EINVAL,
           "glibc tries it with its first thread, for the sake of setuid, which nothing calls."),
      allow(SYS_rseq, "glibc registers each new thread, and aborts if it cannot."),
      allow(SYS_rt_sigprocmask, "glibc blocks signals while it starts and ends a thread."),
      allow(SYS_restart_syscall, "The host resumes a timed wait after the process was stopped."),
      allow(SYS_exit, "Ends a thread."),
      allow(SYS_exit_group, "Ends the process."),
  };
}

}  // namespace cordon::jail
