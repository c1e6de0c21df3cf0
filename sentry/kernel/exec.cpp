#include "sentry/kernel/exec.h"

#include <sys/personality.h>
#include <sys/stat.h>

#include <linux/capability.h>

#include <algorithm>

#include "platform/base/defer.h"
#include "sentry/control/notice.h"
#include "sentry/kernel/clone.h"
#include "sentry/kernel/task.h"
#include "sentry/kernel/tracee.h"
#include "sentry/loader/load.h"
#include "sentry/vfs/fd_table.h"
#include "sentry/vfs/inode.h"
#include "sentry/vfs/mount_namespace.h"
#include "sentry/vfs/permissions.h"

namespace cordon::sentry {
namespace {

// Fails if the task is itself killed first, by an exit or by another thread's exec.
Result<void> end_other_threads(Task& task) {
  Process& process = task.process();
  if (task.is_killed()) return Errno{EAGAIN};
  for (Task* other : process.tasks()) {
    if (other != &task) other->kill();
  }
  while (process.tasks().size() > 1 && !task.is_killed()) task.sleep();
  if (task.is_killed()) return Errno{EAGAIN};
  return {};
}

// Whether another process has a hold on `task`, by which it would share in any new privilege.
bool is_exposed(const Task& task) {
  if (task.tracee && !task.tracee->terms.authority->has_in(task.users(), CAP_SYS_PTRACE))
    return true;
  const auto shares_fs = [&](const Task* thread) {
    return thread->resources.fs == task.resources.fs;
  };
  return task.resources.fs.use_count() > std::ranges::count_if(task.process().tasks(), shares_fs);
}

// Keeps the kernel lock, so that nobody begins a trace unnoticed.
Credentials credentials_for(const Task& task, const Path& program, const Attributes& file) {
  const Credentials& old = task.credentials();
  const UserNamespace& users = task.users();
  if ((file.permissions & (S_ISUID | S_ISGID)) == 0 || old.no_new_privileges ||
      program.mount->flags().no_setuid || !task.namespaces().mounts->holds(*program.mount) ||
      !users.uids.name_of(file.uid) || !users.gids.name_of(file.gid) || is_exposed(task)) {
    return old.after_exec();
  }
  const auto has = [&](uint32_t bits) { return (file.permissions & bits) == bits; };
  return old.after_exec(has(S_ISUID) ? std::optional(file.uid) : std::nullopt,
                        has(S_ISGID | S_IXGRP) ? std::optional(file.gid) : std::nullopt);
}

// Only whoever could read the program may read the memory that it is loaded into.
std::shared_ptr<UserNamespace> nearest_with_power_over(const Attributes& file,
                                                       std::shared_ptr<UserNamespace> users) {
  while (!users->is_first() && !(users->uids.name_of(file.uid) && users->gids.name_of(file.gid)))
    users = std::shared_ptr(users->owner);
  return users;
}

std::string task_name_for(std::string_view path) {
  constexpr size_t kMaxNameSize = 15;
  return std::string(path.substr(path.rfind('/') + 1, kMaxNameSize));
}

void tell_of(const Task& task, const Program& program) {
  using control::Notice;
  Notice notice{Notice::Kind::kExecuted, task.process().global_pid().outermost().value,
                task.settings.name, program.name.substr(0, Notice::kMaxText)};
  size_t room = Notice::kMaxText;
  for (const std::string& argument : program.arguments) {
    notice.is_cut = notice.arguments.size() == Notice::kMaxArguments;
    if (notice.is_cut) break;
    notice.arguments.push_back(argument.substr(0, room));
    notice.is_cut = argument.size() > room;
    if (notice.is_cut) break;
    room -= argument.size();
  }
  task.kernel().notify(notice);
}

}  // namespace

Result<void> execute(Task& task, const Program& program) {
  Process& process = task.process();
  const Path& path = program.executable.file->path();
  const Attributes file = TRY(path.inode().attributes(task));
  const bool is_readable = permits(task.credentials(), FileType::kRegular, file, kMayRead);
  const auto first_filter = task.settings.filter;
  Credentials credentials = credentials_for(task, path, file);
  const bool plain = credentials.uid.real == credentials.uid.effective &&
                     credentials.gid.real == credentials.gid.effective;
  task.is_gaining_privilege = !plain;
  const Defer settle([&] { task.is_gaining_privilege = false; });
  if (!plain) process.settings.personality &= ~uint32_t{ADDR_NO_RANDOMIZE};

  LoadedProgram loaded = TRY(load_program(task, program, credentials));
  auto context = TRY(unlocked(task, [&] { return loaded.memory->space().create_context(); }));
  TRY(end_other_threads(task));
  if (task.resources.fds.use_count() > 1) task.resources.fds = TRY(task.fds().copy());
  // Another thread may have taken a hold on this one before it ended.
  if (!plain && (task.settings.filter != first_filter || is_exposed(task)))
    credentials = task.credentials().after_exec();

  task.bequeath_context();
  task.set_context(std::move(context));
  task.leave_address_space();
  task.resources.memory = std::move(loaded.memory);
  const GlobalPid former_tid = task.global_tid();
  process.make_leader(task);
  process.note_exec();
  task.fds().close_for_exec();
  reset_signal_handlers(task);
  task.signals.stack = {};
  task.take_continuation();
  task.settings.name = task_name_for(program.name);
  if (task.kernel().options().notices_programs) tell_of(task, program);

  task.set_credentials(std::move(credentials));
  process.settings.dumpable = plain && is_readable;
  const auto& users = task.credentials().user_namespace;
  process.settings.home_users = is_readable ? users : nearest_with_power_over(file, users);

  constexpr uint64_t kInterruptsEnabled = 0x202;
  task.registers = {.rsp = loaded.stack.value,
                    .rip = loaded.entry.value,
                    .rflags = kInterruptsEnabled,
                    .cs = kUserCodeSegment,
                    .ss = kUserStackSegment};
  if (task.tracee) task.tracee->stop_after_exec(former_tid.in(task.tracee->tracer().pids()));
  return {};
}

}  // namespace cordon::sentry
