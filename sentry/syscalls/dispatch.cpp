#include "sentry/syscalls/dispatch.h"

#include <fmt/core.h>

#include "sentry/control/notice.h"
#include "sentry/kernel/task.h"
#include "sentry/syscalls/trace.h"

namespace cordon::sentry {
namespace {

// A guest could otherwise fill the log by counting.
constexpr size_t kMaxReports = 256;

bool was_interrupted(Errno error) {
  return error == EINTR || (error.code >= kInterrupted.code && error.code <= kResumeLater.code);
}

void tell_of_unsupported(const Task& task, const std::string& name) {
  task.kernel().notify(
      {control::Notice::Kind::kUnsupported, task.process().pid().value, task.settings.name, name});
}

}  // namespace

std::optional<InterruptedCall> Dispatcher::dispatch(Task& task, int32_t number) {
  Registers& registers = task.registers;
  const SyscallArguments arguments{registers.rdi, registers.rsi, registers.rdx,
                                   registers.r10, registers.r8,  registers.r9};
  const Syscall* row = table_.find(number);
  std::optional<Trace> trace;
  if (is_tracing_) trace.emplace(task, number, row, arguments);

  const bool implemented = row != nullptr && row->invoke != nullptr;
  const Result<uint64_t> result =
      implemented ? row->invoke(task, arguments) : refuse(task, number, row);
  if (trace) trace->finish(task, result);

  if (!result.ok() && was_interrupted(result.error()))
    return InterruptedCall{number, result.error()};
  registers.rax = result.ok() ? *result : static_cast<uint64_t>(-result.error().code);
  return std::nullopt;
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
  if (!std::exchange(reported_foreign_, true)) {
    task.kernel().log(fmt::format("{} made a 32-bit syscall; only x86-64 is implemented (ENOSYS)",
                                  task.settings.name));
    tell_of_unsupported(task, "32-bit syscall");
  }
  task.registers.rax = static_cast<uint64_t>(-ENOSYS);
}

}  // namespace cordon::sentry
