#include "sentry/syscalls/dispatch.h"

#include <linux/audit.h>

#include <bit>

#include <fmt/core.h>

#include "platform/base/defer.h"
#include "sentry/control/notice.h"
#include "sentry/kernel/task.h"
#include "sentry/kernel/tracee.h"
#include "sentry/security/syscall_filter.h"
#include "sentry/trace/tracer.h"

namespace cordon::sentry {
namespace {

// A guest could otherwise fill the log by counting.
constexpr size_t kMaxReports = 256;

bool was_interrupted(Errno error) {
  return error == EINTR || (error.code >= kInterrupted.code && error.code <= kResumeLater.code);
}

void tell_of_unsupported(const Task& task, const std::string& name) {
  task.kernel().notify({control::Notice::Kind::kUnsupported,
                        task.process().global_pid().outermost().value, task.settings.name, name});
}

}  // namespace

Dispatcher::Dispatcher() {
  using enum ArgumentKind;
  for (const Syscall* row : table_.rows()) {
    platform::CallInputs& inputs = inputs_[static_cast<size_t>(row->number)];
    uint8_t& outputs = outputs_[static_cast<size_t>(row->number)];
    inputs.small = row->untyped_inputs;
    for (size_t index = 0; index < row->kinds.size(); ++index) {
      const auto bit_if = [&](auto... kinds) {
        return static_cast<uint8_t>(((row->kinds[index] == kinds) || ...) ? 1U << index : 0);
      };
      inputs.small |= bit_if(kIn, kInOut, kString, kInIovecs, kOutIovecs);
      inputs.sized |= bit_if(kInBytes);
      outputs |= bit_if(kOut, kInOut, kOutBytes);
    }
  }
}

std::optional<InterruptedCall> Dispatcher::dispatch(Task& task) {
  const Defer end_call([&] { task.bytes().end_call(); });
  if (!task.tracee && !task.settings.filter) return invoke(task);
  // A tracer may change what the arguments point to.
  if (task.tracee) task.bytes().end_call();

  // The filters judge the call as the tracer has left it.
  task.registers.rax = static_cast<uint64_t>(-ENOSYS);
  bool is_made = !task.tracee || (task.tracee->stop_before_call() && task.call_number != -1);
  if (is_made && task.settings.filter) is_made = SyscallFilter::admit(task, AUDIT_ARCH_X86_64);
  const auto interrupted = is_made ? invoke(task) : std::nullopt;
  if (!task.tracee || task.is_killed()) return interrupted;
  task.tracee->stop_after_call();
  return InterruptedCall::of(task);
}

std::optional<InterruptedCall> Dispatcher::invoke(Task& task) {
  const auto number = static_cast<int32_t>(task.call_number);
  Registers& registers = task.registers;
  const SyscallArguments arguments{registers.rdi, registers.rsi, registers.rdx,
                                   registers.r10, registers.r8,  registers.r9};
  const Syscall* row = table_.find(number);
  const auto run = [&]() -> Result<uint64_t> {
    if (row == nullptr || row->invoke == nullptr) return refuse(task, number, row);
    const uint32_t outputs = task.bytes().has_courier() ? outputs_[static_cast<size_t>(number)] : 0;
    for (uint32_t left = outputs; left != 0; left &= left - 1) {
      task.bytes().expect_output({arguments[static_cast<size_t>(std::countr_zero(left))]});
    }
    return row->invoke(task, arguments);
  };
  const Result<uint64_t> result = tracer_ ? tracer_->trace(task, number, arguments, run) : run();

  registers.rax = result.ok() ? *result : static_cast<uint64_t>(-result.error().code);
  if (!result.ok() && was_interrupted(result.error()))
    return InterruptedCall{number, result.error()};
  return std::nullopt;
}

void Dispatcher::note_signal(const Task& task, const SignalInfo& info) {
  if (tracer_) tracer_->note_signal(task, info);
}

void Dispatcher::note_exit(const Task& task, WaitStatus status) {
  if (tracer_) tracer_->note_exit(task, status);
}

Errno Dispatcher::refuse(const Task& task, int32_t number, const Syscall* row) {
  const bool expected = row != nullptr && row->probed;
  if (!expected && reported_.size() < kMaxReports && reported_.insert(number).second) {
    const std::string name =
        row != nullptr ? std::string(row->name) : fmt::format("syscall {}", number);
    task.kernel().log(
        fmt::format("{} called {}, which is not implemented (ENOSYS)", task.settings.name, name));
    tell_of_unsupported(task, name);
  }
  return Errno{ENOSYS};
}

void Dispatcher::refuse_foreign(Task& task) {
  if (task.settings.filter && !SyscallFilter::admit(task, AUDIT_ARCH_I386)) return;
  if (!std::exchange(reported_foreign_, true)) {
    task.kernel().log(fmt::format("{} made a 32-bit syscall; only x86-64 is implemented (ENOSYS)",
                                  task.settings.name));
    tell_of_unsupported(task, "32-bit syscall");
  }
  task.registers.rax = static_cast<uint64_t>(-ENOSYS);
}

}  // namespace cordon::sentry
