// The Linux calls that the shim answers: those that the sentry, its C library and Asio make, in the
// forms that the sentry's filter allows on the other tiers. A descriptor is the monitor's handle.
//
// The shim shares the sentry's memory and is no barrier to it. It follows pointers unchecked, and
// refuses a form that it lacks so that a mistake shows, not for safety.
#pragma once

#include <poll.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <time.h>

#include <linux/sched.h>

#include <cerrno>

#include "kvm/microvm/protocol/boot.h"
#include "kvm/microvm/shim/monitor_call.h"

extern "C" [[gnu::visibility("hidden")]] const cordon::microvm::Boot shim_boot;

namespace cordon::microvm::shim {

// clocks.cpp
inline constexpr int64_t kSecond = 1'000'000'000;
Answer clock_gettime(clockid_t clock, timespec* time);
// In nanoseconds, and with no exit from the VM if the vDSO can tell.
int64_t now(clockid_t clock);
// Saturates at kNoDeadline. Negative if `time` is not valid.
int64_t nanoseconds_after(int64_t start, const timespec& time);
// A negative timeout is none.
int64_t deadline_in(int milliseconds);

// memory.cpp
Answer brk(uint64_t end);
Answer mmap(uint64_t hint, uint64_t size, int protection, int flags);
Answer munmap(uint64_t start, uint64_t size);
Answer mprotect(uint64_t start, uint64_t size, int protection);
Answer madvise(uint64_t start, uint64_t size, int advice);
// A small positive number that is the same only for addresses in one mapping.
int number_of_place(uint64_t address);

// threads.cpp
Answer clone(const Registers& parent, uint64_t flags, uint64_t stack, int* parent_tid,
             uint64_t child_tid, uint64_t tls);
Answer clone3(const Registers& parent, const clone_args* arguments, size_t size);
Answer exit();
Answer exit_group(int status);
Answer set_tid_address(uint64_t word);
Answer arch_prctl(int operation, uint64_t base);
Answer futex(uint32_t* word, int operation, uint32_t value, const timespec* timeout,
             uint64_t second_word, uint32_t bits);
Answer sched_yield();

// files.cpp
Answer read(int fd, std::byte* buffer, size_t size);
Answer write(int fd, std::byte* buffer, size_t size);
Answer pread(int fd, std::byte* buffer, size_t size, int64_t offset);
Answer pwrite(int fd, std::byte* buffer, size_t size, int64_t offset);
Answer pwritev2(int fd, const iovec* parts, size_t count, int64_t offset, uint64_t high, int flags);
Answer lseek(int fd, int64_t offset, int whence);
Answer fstat(int fd, struct stat* result);
Answer ftruncate(int fd, int64_t size);
Answer fallocate(int fd, int mode, int64_t offset, int64_t size);
Answer fsync(int fd);
Answer ioctl(int fd, uint32_t request, int* value);
Answer close(int fd);
Answer memfd_create(const char* name, uint32_t flags);
Answer getrandom(std::byte* buffer, size_t size);

// packets.cpp
Answer sendmsg(int fd, const msghdr* message, int flags);
Answer recvmsg(int fd, msghdr* message, int flags);

// events.cpp. There is one event loop, and its three descriptors exist only in the shim.
Answer poll(pollfd* requests, nfds_t count, int timeout);
Answer epoll_create1();
Answer eventfd2(uint32_t count, int flags);
Answer timerfd_create(clockid_t clock);
Answer timerfd_settime(int fd, int flags, const itimerspec* setting, itimerspec* old);
Answer epoll_ctl(int epoll, int operation, int fd, const epoll_event* request);
Answer epoll_wait(int epoll, epoll_event* events, int capacity, int timeout);
inline bool is_of_event_loop(int fd) { return fd >= static_cast<int>(kMaxHandles); }
Answer write_to_event_loop(int fd, size_t size);
Answer close_in_event_loop(int fd);

}  // namespace cordon::microvm::shim
