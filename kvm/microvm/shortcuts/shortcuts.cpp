// A Linux call leaves the VM twice: once to be sent to the shim, and once for the monitor call that
// the shim makes. The linker puts these in place of the C library's functions for the commonest
// calls, and inside a microVM they jump straight to the shim. Nothing depends on them but speed.
#include <elf.h>
#include <poll.h>
#include <sys/auxv.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <cerrno>

#include "kvm/microvm/protocol/boot.h"
#include "kvm/microvm/shim/monitor_call.h"

namespace cordon::microvm {
namespace {

uint64_t find_shim_entry() {
  const uint64_t boot = getauxval(kBootAuxiliary);
  if (boot == 0) return 0;
  const uint64_t image = boot + kBootDistance;
  return image + reinterpret_cast<const Elf64_Ehdr*>(image)->e_entry;
}

// Zero outside a microVM, and until it is initialized.
const uint64_t kShimEntry = find_shim_entry();

// Leaves the registers as a `syscall` instruction would.
Answer enter_shim(Answer number, const std::array<uint64_t, 6>& words) {
  constexpr uint64_t kPlainFlags = 0x202;
  register uint64_t r10 asm("r10") = words[3];
  register uint64_t r8 asm("r8") = words[4];
  register uint64_t r9 asm("r9") = words[5];
  asm volatile(
      "mov %[flags], %%r11\n"
      "lea 1f(%%rip), %%rcx\n"
      "jmp *%[entry]\n"
      "1:"
      : "+a"(number)
      : "D"(words[0]), "S"(words[1]), "d"(words[2]), "r"(r10), "r"(r8),
        "r"(r9), [flags] "i"(kPlainFlags), [entry] "r"(kShimEntry)
      : "rcx", "r11", "memory");
  return number;
}

template <class... Arguments>
Answer call_shim(Answer number, Arguments... arguments) {
  const Answer answer = enter_shim(number, {to_argument(arguments)...});
  if (answer >= 0) return answer;
  errno = static_cast<int>(-answer);
  return -1;
}

template <class Value, class... Arguments>
Value choose(Value (*library)(Arguments...), Answer number, Arguments... arguments) {
  if (kShimEntry == 0) return library(arguments...);
  return static_cast<Value>(call_shim(number, arguments...));
}

}  // namespace

// CMakeLists.txt names each of these to the linker.
extern "C" {

decltype(read) __real_read;
ssize_t __wrap_read(int fd, void* buffer, size_t size) {
  return choose(__real_read, SYS_read, fd, buffer, size);
}

decltype(write) __real_write;
ssize_t __wrap_write(int fd, const void* buffer, size_t size) {
  return choose(__real_write, SYS_write, fd, buffer, size);
}

decltype(pread) __real_pread;
ssize_t __wrap_pread(int fd, void* buffer, size_t size, off_t offset) {
  return choose(__real_pread, SYS_pread64, fd, buffer, size, offset);
}

decltype(pwrite) __real_pwrite;
ssize_t __wrap_pwrite(int fd, const void* buffer, size_t size, off_t offset) {
  return choose(__real_pwrite, SYS_pwrite64, fd, buffer, size, offset);
}

decltype(close) __real_close;
int __wrap_close(int fd) { return choose(__real_close, SYS_close, fd); }

decltype(sendmsg) __real_sendmsg;
ssize_t __wrap_sendmsg(int fd, const msghdr* message, int flags) {
  return choose(__real_sendmsg, SYS_sendmsg, fd, message, flags);
}

decltype(recvmsg) __real_recvmsg;
ssize_t __wrap_recvmsg(int fd, msghdr* message, int flags) {
  return choose(__real_recvmsg, SYS_recvmsg, fd, message, flags);
}

decltype(poll) __real_poll;
int __wrap_poll(pollfd* requests, nfds_t count, int timeout) {
  return choose(__real_poll, SYS_poll, requests, count, timeout);
}

decltype(epoll_ctl) __real_epoll_ctl;
int __wrap_epoll_ctl(int epoll, int operation, int fd, epoll_event* request) {
  return choose(__real_epoll_ctl, SYS_epoll_ctl, epoll, operation, fd, request);
}

decltype(epoll_wait) __real_epoll_wait;
int __wrap_epoll_wait(int epoll, epoll_event* events, int capacity, int timeout) {
  return choose(__real_epoll_wait, SYS_epoll_wait, epoll, events, capacity, timeout);
}

decltype(timerfd_settime) __real_timerfd_settime;
int __wrap_timerfd_settime(int fd, int flags, const itimerspec* setting, itimerspec* old) {
  return choose(__real_timerfd_settime, SYS_timerfd_settime, fd, flags, setting, old);
}

// Like the library's, it passes on six registers, whatever the caller has put in them.
decltype(syscall) __real_syscall;
long __wrap_syscall(long number, long first, long second, long third, long fourth, long fifth,
                    long sixth) {
  if (kShimEntry == 0) return __real_syscall(number, first, second, third, fourth, fifth, sixth);
  return call_shim(number, first, second, third, fourth, fifth, sixth);
}

}  // extern "C"

}  // namespace cordon::microvm
