#include <sched.h>

#include "sentry/fs/events/namespace_file.h"
#include "sentry/fs/events/pid_file.h"
#include "sentry/kernel/unshare.h"
#include "sentry/syscalls/groups.h"
#include "sentry/syscalls/row.h"
#include "sentry/vfs/fd_table.h"

namespace cordon::sentry {
namespace {

constexpr uint32_t kEveryKind = CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC |
                                CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET;

void install(Task& task, Task::Resources resources) {
  if (resources.credentials != task.resources.credentials)
    task.set_credentials(*resources.credentials);
  task.resources = std::move(resources);
}

Result<void> sys_unshare(Task& task, uint64_t wanted) {
  constexpr uint32_t kOfThreads = CLONE_THREAD | CLONE_SIGHAND | CLONE_VM;
  if ((wanted & ~uint64_t{kEveryKind | kOfThreads | CLONE_FS | CLONE_FILES | CLONE_SYSVSEM}) != 0)
    return Errno{EINVAL};
  const auto has = [&](uint32_t flags) { return (wanted & flags) != 0; };
  // These can be unshared only by one who shares them with nobody.
  if ((has(kOfThreads | CLONE_NEWUSER) && task.process().tasks().size() > 1) ||
      (has(CLONE_SIGHAND | CLONE_VM) && task.process().actions.use_count() > 1) ||
      (has(CLONE_VM) && task.resources.memory.use_count() > 1)) {
    return Errno{EINVAL};
  }

  const bool copies_files = has(CLONE_FILES) && task.resources.fds.use_count() > 1;
  Task::Resources resources = task.resources;
  if (has(CLONE_FS | CLONE_NEWNS | CLONE_NEWUSER))
    resources.fs = std::make_shared<FsContext>(task.fs());
  if (copies_files) resources.fds = TRY(task.fds().copy());
  if (has(CLONE_SYSVSEM)) resources.semaphore_undo.reset();
  TRY(make_namespaces(task, resources, wanted));
  install(task, std::move(resources));
  return {};
}

Result<std::vector<std::shared_ptr<Namespace>>> namespaces_named(const Task& task, const File& file,
                                                                 uint32_t kinds) {
  if (auto space = namespace_of(file)) {
    if (kinds != 0 && kinds != static_cast<uint32_t>(space->kind)) return Errno{EINVAL};
    return std::vector{std::move(space)};
  }
  auto process = PidFile::process_of(file);
  if (process.failed_with(EBADF) || kinds == 0 || (kinds & ~kEveryKind) != 0) return Errno{EINVAL};
  const Task& leader = TRY(process)->leader();
  if (leader.state() == Task::State::kExited) return Errno{ESRCH};
  if (!task.may_trace(leader)) return Errno{EPERM};
  std::vector<std::shared_ptr<Namespace>> spaces;
  for (const Namespace::Kind kind : kNamespaceKinds) {
    if ((kinds & static_cast<uint32_t>(kind)) == 0) continue;
    if (!spaces.emplace_back(namespace_of(leader, kind))) return Errno{ESRCH};
  }
  return spaces;
}

Result<void> sys_setns(Task& task, Fd fd, uint32_t kinds) {
  const auto spaces = TRY(namespaces_named(task, *TRY(task.fds().get(fd)), kinds));
  Task::Resources resources = task.resources;
  resources.fs = std::make_shared<FsContext>(task.fs());
  for (const auto& space : spaces) TRY(join_namespace(task, resources, space));
  // Unless it has been moved, it goes on sharing its places.
  if (resources.namespaces.mounts == task.namespaces().mounts && task.resources.fs.use_count() > 1)
    resources.fs = task.resources.fs;
  install(task, std::move(resources));
  return {};
}

}  // namespace

std::span<const Syscall> namespace_syscalls() {
  static constexpr std::array kRows{
      syscall<sys_unshare>(272, "unshare", "flags:clone_flags")
          .partial("No time namespaces. A new network has only loopback, which is up."),
      syscall<sys_setns>(308, "setns", "fd:pidfd kinds:clone_flags/4"),
  };
  return kRows;
}

}  // namespace cordon::sentry
