#include <linux/futex.h>

#include "sentry/kernel/clock.h"
#include "sentry/kernel/futex.h"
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
  return (operation & FUTEX_CLOCK_REALTIME) != 0 ? Clock::realtime(task.kernel()).deadline_for(time)
                                                 : time;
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
  if ((operation & FUTEX_CLOCK_REALTIME) != 0 && command != FUTEX_WAIT_BITSET) return Errno{ENOSYS};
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
    default: return Errno{ENOSYS};
  }
}

Result<void> sys_set_robust_list(Task& task, Address head, uint64_t size) {
  if (size != kRobustListHeadSize) return Errno{EINVAL};
  task.exit_duties.robust_list = head;
  return {};
}

Result<void> sys_get_robust_list(Task& task, Pid tid, Out<Address> head, Out<uint64_t> size) {
  const auto target = TRY(find_task_or_self(task, tid));
  if (!task.may_inspect(*target)) return Errno{EPERM};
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
          .partial("No priority inheritance."),
      syscall<sys_set_tid_address>(218, "set_tid_address", "word"),
      syscall<sys_set_robust_list>(273, "set_robust_list",
                                   "head:in(RobustList) size:u64=size(head)"),
      syscall<sys_get_robust_list>(274, "get_robust_list", "tid head:out(x64) size"),
  };
  return kRows;
}

}  // namespace cordon::sentry
