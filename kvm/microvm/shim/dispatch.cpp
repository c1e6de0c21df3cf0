// Turns the registers of a Linux call into the parameters of its handler.
#include <sys/syscall.h>

#include <utility>

#include "kvm/microvm/shim/linux_calls.h"

namespace cordon::microvm::shim {
namespace {

static_assert(sizeof(Registers) == 168, "entry.S builds one");

template <class T>
T decode(const Registers& r, size_t index) {
  const std::array words{r.rdi, r.rsi, r.rdx, r.r10, r.r8, r.r9};
  if constexpr (std::is_pointer_v<T>) {
    return reinterpret_cast<T>(words[index]);
  } else {
    return static_cast<T>(words[index]);
  }
}

template <class... Parameters>
Answer invoke(Answer (*handler)(Parameters...), const Registers& caller) {
  return [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
    return handler(decode<Parameters>(caller, kIndex)...);
  }
  (std::index_sequence_for<Parameters...>());
}

template <class... Parameters>
Answer invoke(Answer (*handler)(const Registers&, Parameters...), const Registers& caller) {
  return [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
    return handler(caller, decode<Parameters>(caller, kIndex)...);
  }
  (std::index_sequence_for<Parameters...>());
}

Answer dispatch(const Registers& caller) {
  const auto to = [&](auto handler) { return shim::invoke(handler, caller); };
  switch (caller.rax) {
    case SYS_clock_gettime: return to(clock_gettime);

    case SYS_brk: return to(brk);
    case SYS_mmap: return to(mmap);
    case SYS_munmap: return to(munmap);
    case SYS_mprotect: return to(mprotect);
    case SYS_madvise: return to(madvise);

    case SYS_clone: return to(clone);
    case SYS_clone3: return to(clone3);
    case SYS_exit: return to(exit);
    case SYS_exit_group: return to(exit_group);
    case SYS_set_tid_address: return to(set_tid_address);
    case SYS_arch_prctl: return to(arch_prctl);
    case SYS_futex: return to(futex);
    case SYS_sched_yield: return to(sched_yield);

    case SYS_read: return to(read);
    case SYS_write: return to(write);
    case SYS_pread64: return to(pread);
    case SYS_pwrite64: return to(pwrite);
    case SYS_pwritev2: return to(pwritev2);
    case SYS_lseek: return to(lseek);
    case SYS_fstat: return to(fstat);
    case SYS_ftruncate: return to(ftruncate);
    case SYS_fallocate: return to(fallocate);
    case SYS_fsync: return to(fsync);
    case SYS_ioctl: return to(ioctl);
    case SYS_close: return to(close);
    case SYS_memfd_create: return to(memfd_create);
    case SYS_getrandom: return to(getrandom);

    case SYS_sendmsg: return to(sendmsg);
    case SYS_recvmsg: return to(recvmsg);

    case SYS_poll: return to(poll);
    case SYS_epoll_create1: return to(epoll_create1);
    case SYS_eventfd2: return to(eventfd2);
    case SYS_timerfd_create: return to(timerfd_create);
    case SYS_timerfd_settime: return to(timerfd_settime);
    case SYS_epoll_ctl: return to(epoll_ctl);
    case SYS_epoll_wait: return to(epoll_wait);

    // glibc also tries signal masks, robust lists, rseq, limits and /proc/self/exe, and does
    // without.
    default: return -ENOSYS;
  }
}

}  // namespace

extern "C" void serve_linux_call(Registers& caller) {
  caller.rax = static_cast<uint64_t>(dispatch(caller));
}

}  // namespace cordon::microvm::shim

cordon::Address cordon::microvm::shortcut_entry() { return shim_boot.shortcut; }
