#include <linux/futex.h>

#include "sentry/abi/process.h"
#include "sentry/kernel/clock.h"
#include "sentry/kernel/futex.h"
#include "sentry/kernel/inheriting_futex.h"
#include "sentry/syscalls/row.h"
#include "sentry/syscalls/waiting.h"

namespace cordon::sentry {
namespace {

constexpr uint64_t kRobustListHeadSize = 24;

struct Wait {
  Address address;
  bool is_private;
  uint32_t expected;
  uint32_t bits;
  std::optional<Deadline> deadline;

  Result<uint64_t> operator()(Task& task) const {
    const Result<void> result = TRY(Futex::at(task, address, is_private))
                                    .wait(expected, bits, deadline.value_or(kNoDeadline));
    if (result.failed_with(kInterrupted.code) && deadline) return task.resume_later(*this);
    TRY(result);
    return 0U;
  }
};

Result<std::optional<Deadline>> read_deadline(Task& task, In<Timespec> in, uint32_t operation) {
  const Timeout timeout = TRY(read_timeout(task, in));
  if (!timeout) return std::optional<Deadline>();
  const Duration time = *timeout;
  if ((operation & FUTEX_CMD_MASK) == FUTEX_WAIT) return task.kernel().monotonic() + time;
  const bool is_real =
      (operation & FUTEX_CLOCK_REALTIME) != 0 || (operation & FUTEX_CMD_MASK) == FUTEX_LOCK_PI;
  return is_real ? Clock::realtime(task.kernel()).deadline_for(time) : time;
}

int32_t signed_12_bits(uint32_t field) { return static_cast<int32_t>(field << 20) >> 20; }

// Linux wakes one waiter even when asked for none.
int32_t at_least_one(uint64_t count) { return std::max(static_cast<int32_t>(count), 1); }

// Changes the word as FUTEX_WAKE_OP's `encoded` says, and returns the result of its comparison.
Result<bool> operate(const Futex& futex, uint32_t encoded) {
  const uint32_t kind = encoded >> 28 & 7;
  const int32_t reference = signed_12_bits(encoded);
  auto operand = static_cast<uint32_t>(signed_12_bits(encoded >> 12));
  if ((encoded >> 28 & FUTEX_OP_OPARG_SHIFT) != 0) operand = 1U << (operand & 31);
  if (kind > FUTEX_OP_XOR) return Errno{ENOSYS};

  const auto old = static_cast<int32_t>(TRY(futex.update([&](uint32_t word) {
    return std::array{operand, word + operand, word | operand, word & ~operand,
                      word ^ operand}[kind];
  })));
  switch (encoded >> 24 & 15) {
    case FUTEX_OP_CMP_EQ: return old == reference;
    case FUTEX_OP_CMP_NE: return old != reference;
    case FUTEX_OP_CMP_LT: return old < reference;
    case FUTEX_OP_CMP_LE: return old <= reference;
    case FUTEX_OP_CMP_GT: return old > reference;
    case FUTEX_OP_CMP_GE: return old >= reference;
    default: return Errno{ENOSYS};
  }
}

// For the operations on two futexes, the timeout's register holds a count.
Result<uint64_t> sys_futex(Task& task, Address address, uint32_t operation, uint32_t value,
                           In<Timespec> timeout, Address second, uint32_t third) {
  const bool is_private = (operation & FUTEX_PRIVATE_FLAG) != 0;
  const uint32_t command = operation & static_cast<uint32_t>(FUTEX_CMD_MASK);
  if ((operation & FUTEX_CLOCK_REALTIME) != 0 && command != FUTEX_WAIT_BITSET &&
      command != FUTEX_LOCK_PI2)
    return Errno{ENOSYS};
  const uint32_t bits = command == FUTEX_WAIT || command == FUTEX_WAKE ? Futex::kAnyBit : third;
  switch (command) {
    case FUTEX_WAIT:
    case FUTEX_WAIT_BITSET: {
      const auto deadline = TRY(read_deadline(task, timeout, operation));
      if (bits == 0) return Errno{EINVAL};
      return Wait{address, is_private, value, bits, deadline}(task);
    }
    case FUTEX_WAKE:
    case FUTEX_WAKE_BITSET:
      if (bits == 0) return Errno{EINVAL};
      return TRY(Futex::at(task, address, is_private)).wake(at_least_one(value), bits);
    case FUTEX_REQUEUE:
    case FUTEX_CMP_REQUEUE: {
      const auto to_wake = static_cast<int32_t>(value);
      const auto to_move = static_cast<int32_t>(timeout.address.value);
      if (to_wake < 0 || to_move < 0) return Errno{EINVAL};
      const Futex from = TRY(Futex::at(task, address, is_private));
      const Futex to = TRY(Futex::at(task, second, is_private));
      if (command == FUTEX_CMP_REQUEUE && TRY(from.load()) != third) return Errno{EAGAIN};
      const int32_t woken = from.wake(to_wake);
      return woken + from.requeue(to, to_move);
    }
    case FUTEX_WAKE_OP: {
      const Futex first = TRY(Futex::at(task, address, is_private));
      const Futex changed = TRY(Futex::at(task, second, is_private));
      const bool holds = TRY(operate(changed, third));
      const int32_t woken = first.wake(at_least_one(value));
      return woken + (holds ? changed.wake(at_least_one(timeout.address.value)) : 0);
    }
    case FUTEX_LOCK_PI:
    case FUTEX_LOCK_PI2: {
      const Deadline deadline = TRY(read_deadline(task, timeout, operation)).value_or(kNoDeadline);
      TRY(lock_futex(TRY(Futex::at(task, address, is_private)), deadline));
      return 0U;
    }
    case FUTEX_TRYLOCK_PI:
      TRY(lock_futex(TRY(Futex::at(task, address, is_private)), std::nullopt));
      return 0U;
    case FUTEX_UNLOCK_PI: TRY(unlock_futex(TRY(Futex::at(task, address, is_private)))); return 0U;
    default: return Errno{ENOSYS};
  }
}

// The newer calls. Their flags give the size of the word, and only 32 bits are offered.
Result<Futex::Expectation> decode(Task& task, const FutexWaiter& waiter,
                                  uint64_t bits = Futex::kAnyBit) {
  if ((waiter.flags & ~uint32_t{FUTEX_PRIVATE_FLAG}) != FUTEX_32 || waiter.reserved != 0 ||
      waiter.value > UINT32_MAX || bits > UINT32_MAX || bits == 0) {
    return Errno{EINVAL};
  }
  return Futex::Expectation{
      TRY(Futex::at(task, waiter.word, (waiter.flags & FUTEX_PRIVATE_FLAG) != 0)),
      static_cast<uint32_t>(waiter.value), static_cast<uint32_t>(bits)};
}

Result<Deadline> read_deadline_by(Task& task, In<Timespec> in, int32_t clock) {
  if (in.is_null()) return kNoDeadline;
  if (clock != CLOCK_MONOTONIC && clock != CLOCK_REALTIME) return Errno{EINVAL};
  return *TRY(read_deadline(
      task, in, FUTEX_WAIT_BITSET | (clock == CLOCK_REALTIME ? FUTEX_CLOCK_REALTIME : 0)));
}

Result<size_t> sys_futex_waitv(Task& task, In<FutexWaiter> in, uint32_t count, Flags<0> flags,
                               In<Timespec> timeout, int32_t clock) {
  if (flags.bits != 0 || count == 0 || count > FUTEX_WAITV_MAX || in.is_null())
    return Errno{EINVAL};
  const Deadline deadline = TRY(read_deadline_by(task, timeout, clock));
  std::vector<Futex::Expectation> futexes;
  for (const FutexWaiter& waiter : TRY(in.read_array(task, count)))
    futexes.push_back(TRY(decode(task, waiter)));
  return Futex::wait_for_any(futexes, deadline);
}

Result<int32_t> sys_futex_wake(Task& task, Address word, uint64_t bits, int32_t count,
                               uint32_t flags) {
  const auto named = TRY(decode(task, {0, word, flags}, bits));
  return count == 0 ? 0 : named.futex.wake(std::max(count, 1), named.bits);
}

Result<void> sys_futex_wait(Task& task, Address word, uint64_t value, uint64_t bits, uint32_t flags,
                            In<Timespec> timeout, int32_t clock) {
  const auto named = TRY(decode(task, {value, word, flags}, bits));
  return named.futex.wait(named.value, named.bits, TRY(read_deadline_by(task, timeout, clock)));
}

Result<int32_t> sys_futex_requeue(Task& task, In<FutexWaiter> pair, Flags<0> flags, int32_t to_wake,
                                  int32_t to_move) {
  if (flags.bits != 0 || pair.is_null() || to_wake < 0 || to_move < 0) return Errno{EINVAL};
  const auto from = TRY(decode(task, TRY(pair.read(task))));
  const auto to = TRY(decode(task, TRY(pair[1].read(task))));
  if (TRY(from.futex.load()) != from.value) return Errno{EAGAIN};
  const int32_t woken = from.futex.wake(to_wake);
  return woken + from.futex.requeue(to.futex, to_move);
}

Result<void> sys_set_robust_list(Task& task, Address head, uint64_t size) {
  if (size != kRobustListHeadSize) return Errno{EINVAL};
  task.exit_duties.robust_list = head;
  return {};
}

Result<void> sys_get_robust_list(Task& task, Pid tid, Out<Address> head, Out<uint64_t> size) {
  const auto target = TRY(find_task_or_self(task, tid));
  if (!task.may_trace(*target)) return Errno{EPERM};
  TRY(size.write(task, kRobustListHeadSize));
  return head.write(task, target->exit_duties.robust_list);
}

Result<Pid> sys_set_tid_address(Task& task, Address word) {
  task.exit_duties.clear_tid = word;
  return task.tid();
}

}  // namespace

std::span<const Syscall> futex_syscalls() {
  static constexpr std::array kRows{
      syscall<sys_futex>(
          202, "futex",
          "word operation:futex_operation value timeout second_word:word third_value:x32")
          .partial("No requeueing to a priority-inheriting futex. Those lock and hand over, but "
                   "the host does the scheduling."),
      syscall<sys_set_tid_address>(218, "set_tid_address", "word"),
      syscall<sys_set_robust_list>(273, "set_robust_list",
                                   "head:in(RobustList) size:u64=size(head)"),
      syscall<sys_get_robust_list>(274, "get_robust_list", "tid head:out(x64) size"),
      syscall<sys_futex_waitv>(
          449, "futex_waitv",
          "waiters:in(FutexWaiter[]) count:u32=count(waiters) flags timeout clock"),
      syscall<sys_futex_wake>(454, "futex_wake", "word bits:x32 count flags:futex_flags"),
      syscall<sys_futex_wait>(455, "futex_wait",
                              "word value bits:x32 flags:futex_flags timeout clock"),
      syscall<sys_futex_requeue>(456, "futex_requeue",
                                 "pair:in(FutexWaiter[2]) flags to_wake to_move"),
  };
  return kRows;
}

}  // namespace cordon::sentry
