#include "sentry/fs/events/pid_file.h"

#include <fmt/format.h>

#include "sentry/kernel/task.h"
#include "sentry/vfs/open.h"

namespace cordon::sentry {

Result<FileRef> PidFile::create(const Task& task, std::shared_ptr<Process> process,
                                uint32_t flags) {
  // It may be all that keeps the remains of the process.
  Charge charge = TRY(Charge::of(task.kernel().heap(), sizeof(Process) + sizeof(SignalActions)));
  Path path = TRY(anonymous_path(task, FileType::kAnonymous, "[pidfd]"));
  return std::make_shared<PidFile>(std::move(path), flags, std::move(process), std::move(charge));
}

Result<std::shared_ptr<Process>> PidFile::process_of(const File& file) {
  const auto* pid_file = dynamic_cast<const PidFile*>(&file);
  if (pid_file == nullptr) return Errno{EBADF};
  if (pid_file->process_->is_reaped()) return Errno{ESRCH};
  return pid_file->process_;
}

Events PidFile::poll(const Task& /*task*/) {
  return (process_->is_zombie() ? kReadable : 0) | (process_->is_reaped() ? kHangup : 0);
}

WaitQueue* PidFile::wait_queue(const Task& /*task*/) { return &process_->ending(); }

Result<std::string> PidFile::details(Task& task) {
  const int32_t pid = process_->is_reaped() ? -1 : process_->global_pid().in(task.pids()).value;
  return fmt::format("Pid:\t{0}\nNSpid:\t{0}\n", pid);
}

}  // namespace cordon::sentry
