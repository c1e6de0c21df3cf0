// Threads and futexes. All that the shim keeps for a thread is the address of the word to clear
// when it ends. That is in its GS base, for which the sentry has no use.
#include <asm/prctl.h>
#include <linux/futex.h>

#include "kvm/microvm/shim/linux_calls.h"

namespace cordon::microvm::shim {
namespace {

// Exactly what pthread_create passes.
constexpr uint64_t kThreadFlags = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD |
                                  CLONE_SYSVSEM | CLONE_SETTLS | CLONE_PARENT_SETTID |
                                  CLONE_CHILD_CLEARTID;

// The word is in the thread's own mapping, or for the first thread at the foot of the break. So no
// two living threads have the same id, however many come and go.
int thread_id(uint64_t word) { return number_of_place(word); }

Answer wait(uint32_t* word, uint32_t value, const timespec* timeout, int64_t origin) {
  const int64_t deadline = timeout == nullptr ? kNoDeadline : nanoseconds_after(origin, *timeout);
  if (word == nullptr) return -EFAULT;
  return call_monitor(Call::kWait, word, value, deadline);
}

}  // namespace

Answer clone(const Registers& parent, uint64_t flags, uint64_t stack, int* parent_tid,
             uint64_t child_tid, uint64_t tls) {
  if (flags != kThreadFlags || stack == 0) return -EINVAL;
  Registers child = parent;
  child.rax = 0;
  child.rsp = stack;
  child.fs_base = tls;
  child.gs_base = child_tid;

  // Before the thread starts, since it may end at once.
  const int id = *parent_tid = thread_id(child_tid);
  const Answer answer = call_monitor(Call::kStartThread, &child);
  if (answer >= 0) return id;
  *parent_tid = 0;
  return answer;
}

Answer clone3(const Registers& parent, const clone_args* arguments, size_t size) {
  if (size < CLONE_ARGS_SIZE_VER0) return -EINVAL;
  return clone(parent, arguments->flags, arguments->stack + arguments->stack_size,
               reinterpret_cast<int*>(arguments->parent_tid), arguments->child_tid, arguments->tls);
}

Answer exit() { return call_monitor(Call::kEndThread, __builtin_ia32_rdgsbase64()); }

Answer exit_group(int status) { return call_monitor(Call::kExit, static_cast<uint8_t>(status)); }

Answer set_tid_address(uint64_t word) {
  __builtin_ia32_wrgsbase64(word);
  return thread_id(word);
}

Answer arch_prctl(int operation, uint64_t base) {
  if (operation != ARCH_SET_FS) return -EINVAL;
  __builtin_ia32_wrfsbase64(base);
  return 0;
}

Answer futex(uint32_t* word, int operation, uint32_t value, const timespec* timeout,
             uint64_t /*second_word*/, uint32_t bits) {
  switch (operation & FUTEX_CMD_MASK) {
    case FUTEX_WAKE: return call_monitor(Call::kWake, word, value);
    case FUTEX_WAIT:
      return wait(word, value, timeout, timeout == nullptr ? 0 : now(CLOCK_MONOTONIC));
    case FUTEX_WAIT_BITSET: {
      if (bits != FUTEX_BITSET_MATCH_ANY) return -EINVAL;
      if (timeout == nullptr || (operation & FUTEX_CLOCK_REALTIME) == 0) {
        return wait(word, value, timeout, 0);
      }
      // In this order, the time between the two readings makes the wait longer.
      const int64_t real = now(CLOCK_REALTIME);
      return wait(word, value, timeout, now(CLOCK_MONOTONIC) - real);
    }
    default: return -ENOSYS;
  }
}

Answer sched_yield() { return call_monitor(Call::kWait, nullptr, 0, 0); }

}  // namespace cordon::microvm::shim
