// The odds and ends of a task's state.
#include <asm/prctl.h>
#include <linux/personality.h>
#include <linux/prctl.h>
#include <linux/seccomp.h>
#include <linux/securebits.h>

#include "sentry/syscalls/row.h"
#include "sentry/syscalls/seccomp.h"

namespace cordon::sentry {
namespace {

using Operands = std::array<uint64_t, 4>;
constexpr size_t kNameSize = 16;

Result<void> zero_from(const Operands& operands, size_t first) {
  for (const uint64_t operand : std::span(operands).subspan(first)) {
    if (operand != 0) return Errno{EINVAL};
  }
  return {};
}

Result<CapabilitySet> capability_bit(uint64_t number) {
  if (number > kLastCapability) return Errno{EINVAL};
  return CapabilitySet{1} << number;
}

template <class T>
Result<uint64_t> answer_at(const Task& task, uint64_t address, const T& value) {
  TRY(Out<T>{{address}}.write(task, value));
  return 0U;
}

Result<uint64_t> change_ambient(Credentials& next, const Operands& operands) {
  if (operands[0] == PR_CAP_AMBIENT_CLEAR_ALL) {
    TRY(zero_from(operands, 1));
    return next.ambient = 0;
  }
  TRY(zero_from(operands, 2));
  const CapabilitySet bit = TRY(capability_bit(operands[1]));
  switch (operands[0]) {
    case PR_CAP_AMBIENT_IS_SET: return (next.ambient & bit) != 0;
    case PR_CAP_AMBIENT_LOWER: next.ambient &= ~bit; return 0U;
    case PR_CAP_AMBIENT_RAISE:
      if ((next.permitted & next.inheritable & bit) == 0 ||
          (next.secure_bits & SECBIT_NO_CAP_AMBIENT_RAISE) != 0) {
        return Errno{EPERM};
      }
      next.ambient |= bit;
      return 0U;
    default: return Errno{EINVAL};
  }
}

Result<void> set_secure_bits(Credentials& next, uint64_t bits) {
  // Each setting has a lock in the bit above it.
  const uint64_t locks = next.secure_bits & SECURE_ALL_LOCKS;
  if (!next.has_own(CAP_SETPCAP) || (bits & ~uint64_t{SECURE_ALL_BITS | SECURE_ALL_LOCKS}) != 0 ||
      ((bits ^ next.secure_bits) & (locks | locks >> 1)) != 0) {
    return Errno{EPERM};
  }
  next.secure_bits = static_cast<uint32_t>(bits);
  return {};
}

Result<uint64_t> control_credentials(Credentials& next, int32_t option, const Operands& operands) {
  const uint64_t value = operands[0];
  switch (option) {
    case PR_CAP_AMBIENT: return change_ambient(next, operands);
    case PR_CAPBSET_READ: return (next.bounding & TRY(capability_bit(value))) != 0;
    case PR_CAPBSET_DROP:
      if (!next.has_own(CAP_SETPCAP)) return Errno{EPERM};
      next.bounding &= ~TRY(capability_bit(value));
      return 0U;
    case PR_GET_SECUREBITS: return next.secure_bits;
    case PR_SET_SECUREBITS: TRY(set_secure_bits(next, value)); return 0U;
    case PR_GET_KEEPCAPS: return (next.secure_bits & SECBIT_KEEP_CAPS) != 0;
    case PR_SET_KEEPCAPS:
      if (value > 1) return Errno{EINVAL};
      if ((next.secure_bits & SECBIT_KEEP_CAPS_LOCKED) != 0) return Errno{EPERM};
      next.secure_bits =
          (next.secure_bits & ~uint32_t{SECBIT_KEEP_CAPS}) | (value != 0 ? SECBIT_KEEP_CAPS : 0U);
      return 0U;
    case PR_GET_NO_NEW_PRIVS: TRY(zero_from(operands, 0)); return next.no_new_privileges;
    case PR_SET_NO_NEW_PRIVS:
      TRY(zero_from(operands, 1));
      if (value != 1) return Errno{EINVAL};
      next.no_new_privileges = true;
      return 0U;
    default: return Errno{EINVAL};
  }
}

Result<uint64_t> set_name(Task& task, Address address) {
  auto name = task.copy_string_in(address, kNameSize - 1);
  if (name.failed_with(ENAMETOOLONG)) {
    std::array<std::byte, kNameSize - 1> cut{};
    TRY(task.copy_in(address, cut));
    name = std::string(as_text(cut));
  }
  task.settings.name = TRY(name);
  return 0U;
}

Result<uint64_t> sys_prctl(Task& task, int32_t option, uint64_t value, uint64_t second,
                           uint64_t third, uint64_t fourth) {
  const Operands operands{value, second, third, fourth};
  Process& process = task.process();
  switch (option) {
    case PR_SET_NAME: return set_name(task, {value});
    case PR_GET_NAME: {
      std::array<char, kNameSize> name{};
      task.settings.name.copy(name.data(), name.size() - 1);
      return answer_at(task, value, name);
    }
    case PR_SET_PDEATHSIG:
      task.parent_death_signal =
          value == 0 ? std::nullopt : std::optional(TRY(Signal::from(static_cast<int64_t>(value))));
      return 0U;
    case PR_GET_PDEATHSIG:
      return answer_at(task, value,
                       task.parent_death_signal ? task.parent_death_signal->number() : 0);
    case PR_GET_DUMPABLE: return process.settings.dumpable;
    case PR_SET_DUMPABLE:
      if (value > 1) return Errno{EINVAL};
      process.settings.dumpable = value != 0;
      return 0U;
    case PR_GET_CHILD_SUBREAPER: return answer_at(task, value, int32_t{process.is_subreaper});
    case PR_SET_CHILD_SUBREAPER: process.is_subreaper = value != 0; return 0U;
    case PR_GET_SECCOMP: return task.settings.filter ? SECCOMP_MODE_FILTER : SECCOMP_MODE_DISABLED;
    case PR_SET_SECCOMP:
      if (value == SECCOMP_MODE_STRICT)
        return control_filters(task, SECCOMP_SET_MODE_STRICT, 0, {});
      if (value != SECCOMP_MODE_FILTER) return Errno{EINVAL};
      return control_filters(task, SECCOMP_SET_MODE_FILTER, 0, {second});
    case PR_GET_TID_ADDRESS: return answer_at(task, value, task.exit_duties.clear_tid);
    case PR_GET_TIMING: return PR_TIMING_STATISTICAL;
    case PR_SET_TIMING:
      return value == PR_TIMING_STATISTICAL ? Result<uint64_t>(0U) : Errno{EINVAL};
    // These two are hints.
    case PR_GET_TIMERSLACK: return task.settings.timer_slack;
    case PR_SET_TIMERSLACK:
      task.settings.timer_slack = value != 0 ? value : task.settings.default_timer_slack;
      return 0U;
    case PR_GET_THP_DISABLE:
      TRY(zero_from(operands, 0));
      return process.settings.huge_pages_disabled;
    case PR_SET_THP_DISABLE:
      TRY(zero_from(operands, 1));
      process.settings.huge_pages_disabled = value != 0;
      return 0U;
    default: break;
  }
  Credentials next = task.credentials();
  const uint64_t result = TRY(control_credentials(next, option, operands));
  task.set_credentials(std::move(next));
  return result;
}

Result<uint64_t> sys_arch_prctl(Task& task, int32_t option, Address address) {
  Registers& registers = task.registers;
  switch (option) {
    case ARCH_GET_FS: return answer_at(task, address.value, registers.fs_base);
    case ARCH_GET_GS: return answer_at(task, address.value, registers.gs_base);
    case ARCH_SET_FS:
    case ARCH_SET_GS:
      if (address >= kUserSpaceEnd) return Errno{EPERM};
      (option == ARCH_SET_FS ? registers.fs_base : registers.gs_base) = address.value;
      return 0U;
    default: return Errno{EINVAL};
  }
}

Result<uint32_t> sys_personality(Task& task, uint32_t wanted) {
  uint32_t& personality = task.process().settings.personality;
  if (wanted == UINT32_MAX) return personality;
  return std::exchange(personality, wanted);
}

}  // namespace

std::span<const Syscall> prctl_syscalls() {
  static constexpr std::array kRows{
      syscall<sys_personality>(135, "personality", "persona")
          .partial("Any is kept, but only ADDR_NO_RANDOMIZE, STICKY_TIMEOUTS and PER_LINUX32 have "
                   "an effect."),
      syscall<sys_prctl>(157, "prctl", "option value second third fourth")
          .partial("The name, parent-death signal, dumpable, subreaper, no_new_privs, seccomp, "
                   "timer slack, huge page and capability options."),
      syscall<sys_arch_prctl>(158, "arch_prctl", "option address").partial("FS and GS only."),
  };
  return kRows;
}

}  // namespace cordon::sentry
