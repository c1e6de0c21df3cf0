#include "sentry/security/syscall_filter.h"

#include <sys/syscall.h>

#include <linux/audit.h>
#include <linux/ptrace.h>
#include <linux/seccomp.h>

#include "sentry/kernel/task.h"
#include "sentry/kernel/tracee.h"
#include "sentry/security/bpf.h"

namespace cordon::sentry {
namespace {

// In instructions, for a whole chain, and on top of each program's own.
constexpr size_t kMaxChainCost = 32768;
constexpr size_t kCostOfAFilter = 4;
constexpr uint32_t kMaxErrno = 4095;
constexpr int32_t kBySeccomp = 1;  // SIGSYS's code.

size_t cost_of(const std::vector<FilterInstruction>& program) {
  return program.size() + kCostOfAFilter;
}

int32_t severity_of(uint32_t answer) {
  return static_cast<int32_t>(answer & SECCOMP_RET_ACTION_FULL);
}

FilteredCall call_of(const Task& task, uint32_t architecture) {
  const Registers& registers = task.registers;
  return {static_cast<int32_t>(task.call_number),
          architecture,
          registers.rip,
          {registers.rdi, registers.rsi, registers.rdx, registers.r10, registers.r8, registers.r9}};
}

SignalInfo describe(const FilteredCall& call, uint32_t data) {
  SignalInfo info = SignalInfo::from_fault(SIGSYS, kBySeccomp, {call.instruction_pointer});
  info.error = static_cast<int32_t>(data);
  info.value = uint64_t{call.architecture} << 32 | static_cast<uint32_t>(call.number);
  return info;
}

bool admit_strictly(Task& task, uint32_t architecture) {
  const int64_t number = task.call_number;
  if (architecture == AUDIT_ARCH_X86_64 && (number == SYS_read || number == SYS_write ||
                                            number == SYS_exit || number == SYS_rt_sigreturn)) {
    return true;
  }
  task.request_exit(WaitStatus::killed(SIGKILL));
  return false;
}

}  // namespace

Result<SyscallFilter::Ref> SyscallFilter::create(const Task& task,
                                                 std::vector<FilterInstruction> program) {
  if (!bpf::is_valid(program)) return Errno{EINVAL};
  const Ref& earlier = task.settings.filter;
  if (earlier && earlier->chain_cost_ + cost_of(program) > kMaxChainCost) return Errno{ENOMEM};
  Charge charge = TRY(
      Charge::of(task.kernel().heap(), sizeof(SyscallFilter) + std::span(program).size_bytes()));
  return std::make_shared<const SyscallFilter>(task, std::move(program), std::move(charge));
}

SyscallFilter::Ref SyscallFilter::strict(const Task& task) {
  return std::make_shared<const SyscallFilter>(task, std::vector<FilterInstruction>(),
                                               Charge(task.kernel().heap()));
}

SyscallFilter::SyscallFilter(const Task& task, std::vector<FilterInstruction> program,
                             Charge charge)
    : program_(std::move(program)),
      earlier_(task.settings.filter),
      chain_length_(earlier_ ? earlier_->chain_length_ + 1 : 1),
      chain_cost_((earlier_ ? earlier_->chain_cost_ : 0) + cost_of(program_)),
      has_no_new_privileges_(task.credentials().no_new_privileges),
      charge_(std::move(charge)) {}

// A chain may be thousands long.
SyscallFilter::~SyscallFilter() {
  while (earlier_.use_count() == 1) earlier_ = std::exchange(earlier_->earlier_, nullptr);
}

bool SyscallFilter::includes(const SyscallFilter* other) const {
  const SyscallFilter* filter = this;
  while (filter != nullptr && filter != other) filter = filter->earlier_.get();
  return filter == other;
}

uint32_t SyscallFilter::judge(const FilteredCall& call) const {
  uint32_t verdict = SECCOMP_RET_ALLOW;
  for (const SyscallFilter* filter = this; filter != nullptr; filter = filter->earlier_.get()) {
    const uint32_t answer = bpf::run(filter->program_, call);
    if (severity_of(answer) < severity_of(verdict)) verdict = answer;
  }
  return verdict;
}

bool SyscallFilter::admit(Task& task, uint32_t architecture) {
  const SyscallFilter& filter = *task.settings.filter;
  if (filter.is_strict()) return admit_strictly(task, architecture);
  if (filter.has_no_new_privileges_ && !task.credentials().no_new_privileges) {
    Credentials next = task.credentials();
    next.no_new_privileges = true;
    task.set_credentials(std::move(next));
  }
  return admit(task, architecture, /*may_trace=*/true);
}

bool SyscallFilter::admit(Task& task, uint32_t architecture, bool may_trace) {
  const FilteredCall call = call_of(task, architecture);
  const uint32_t verdict = task.settings.filter->judge(call);
  const uint32_t action = verdict & SECCOMP_RET_ACTION_FULL;
  const uint32_t data = verdict & SECCOMP_RET_DATA;
  switch (action) {
    case SECCOMP_RET_ALLOW:
    case SECCOMP_RET_LOG: return true;
    case SECCOMP_RET_ERRNO:
      task.registers.rax = 0 - uint64_t{std::min(data, kMaxErrno)};
      return false;
    case SECCOMP_RET_TRAP:
      task.registers.rax = static_cast<uint64_t>(task.call_number);
      force_signal(task, describe(call, data));
      return false;
    case SECCOMP_RET_TRACE:
      if (!may_trace) return true;
      if (!task.tracee || !task.tracee->wants(PTRACE_EVENT_SECCOMP)) break;
      task.tracee->stop_for_event(PTRACE_EVENT_SECCOMP, data);
      // The tracer may have made it another call.
      return !task.is_killed() && task.call_number >= 0 && admit(task, architecture, false);
    case SECCOMP_RET_USER_NOTIF: break;  // Nobody can be listening.
    default:
      if (action == SECCOMP_RET_KILL_THREAD && task.process().tasks().size() > 1) {
        task.request_exit(WaitStatus::killed(SIGSYS));
      } else {
        die_of(task, describe(call, data));
      }
  }
  task.registers.rax = static_cast<uint64_t>(-ENOSYS);
  return false;
}

}  // namespace cordon::sentry
