#include "sentry/kernel/unshare.h"

#include <linux/capability.h>

#include "sentry/ipc/ipc_namespace.h"
#include "sentry/socket/network.h"
#include "sentry/vfs/mount_namespace.h"

namespace cordon::sentry {
namespace {

using Kind = Namespace::Kind;

constexpr uint64_t kSmallNamespaceCost = kKiB;
constexpr uint64_t kUserNamespaceCost = kKiB + 2 * IdMap::kMaxRuns * sizeof(IdMap::Run);

void set_users(Task::Resources& resources, std::shared_ptr<UserNamespace> users) {
  resources.credentials =
      std::make_shared<const Credentials>(resources.credentials->inside(std::move(users)));
}

Result<void> make_user_namespace(const Task& task, Task::Resources& resources) {
  const Credentials& who = *resources.credentials;
  const UserNamespace& outer = *who.user_namespace;
  if (outer.depth == Namespace::kMaxDepth) return Errno{ENOSPC};
  // With the capabilities that it would gain, it could leave a chroot.
  if (task.fs().root != task.namespaces().mounts->root()) return Errno{EPERM};
  if (!outer.uids.name_of(who.uid.effective) || !outer.gids.name_of(who.gid.effective)) {
    return Errno{EPERM};
  }
  auto origin =
      TRY(Namespace::Origin::inside(task.kernel(), who.user_namespace, kUserNamespaceCost));
  auto users = std::make_shared<UserNamespace>(std::move(origin), who.uid.effective);
  users->creator_could_set_file_capabilities = who.has_own(CAP_SETFCAP);
  set_users(resources, std::move(users));
  return {};
}

Result<void> make_namespace(const Task& task, Task::Resources& resources, Kind kind) {
  if (kind == Kind::kUsers) return make_user_namespace(task, resources);
  if (!resources.credentials->has_own(CAP_SYS_ADMIN)) return Errno{EPERM};
  Kernel& kernel = task.kernel();
  auto origin =
      TRY(Namespace::Origin::inside(kernel, resources.credentials->user_namespace,
                                    kind == Kind::kNetwork ? Network::kCost : kSmallNamespaceCost));
  Namespaces& spaces = resources.namespaces;
  switch (kind) {
    case Kind::kMounts:
      spaces.mounts = TRY(spaces.mounts->copy(std::move(origin), *resources.fs));
      break;
    case Kind::kPids:
      if (spaces.pids_for_children != spaces.pids) return Errno{EINVAL};
      if (spaces.pids->depth() == Namespace::kMaxDepth) return Errno{ENOSPC};
      spaces.pids_for_children = std::make_shared<PidNamespace>(std::move(origin), spaces.pids);
      break;
    case Kind::kUts:
      spaces.uts = std::make_shared<UtsNamespace>(std::move(origin));
      spaces.uts->host_name = task.namespaces().uts->host_name;
      spaces.uts->domain_name = task.namespaces().uts->domain_name;
      break;
    case Kind::kIpc:
      spaces.ipc = std::make_shared<IpcNamespace>(std::move(origin));
      resources.semaphore_undo.reset();
      break;
    case Kind::kNetwork:
      spaces.network = std::make_shared<Network>(kernel, std::move(origin));
      break;
    default: spaces.cgroups = std::make_shared<Namespace>(kind, std::move(origin));
  }
  return {};
}

// By the task's own FsContext, of which `resources` may have a copy.
bool shares_fs(const Task& task) { return task.resources.fs.use_count() > 1; }

Result<void> join_user_namespace(const Task& task, Task::Resources& resources,
                                 std::shared_ptr<UserNamespace> users) {
  // Joining its own would give back the capabilities that it has dropped.
  if (users == resources.credentials->user_namespace || task.process().tasks().size() > 1 ||
      shares_fs(task)) {
    return Errno{EINVAL};
  }
  if (!resources.credentials->has_in(*users, CAP_SYS_ADMIN)) return Errno{EPERM};
  set_users(resources, std::move(users));
  return {};
}

}  // namespace

std::shared_ptr<Namespace> namespace_of(const Task& task, Kind kind) {
  const Namespaces& spaces = task.namespaces();
  switch (kind) {
    case Kind::kUsers: return task.credentials().user_namespace;
    case Kind::kMounts: return spaces.mounts;
    case Kind::kPids: return spaces.pids;
    case Kind::kUts: return spaces.uts;
    case Kind::kIpc: return spaces.ipc;
    case Kind::kCgroups: return spaces.cgroups;
    case Kind::kNetwork: break;
  }
  return task.state() != Task::State::kExited ? Network::of(task) : nullptr;
}

Result<void> make_namespaces(const Task& task, Task::Resources& resources, uint64_t flags) {
  for (const Kind kind : kNamespaceKinds) {
    if ((flags & static_cast<uint32_t>(kind)) != 0) TRY(make_namespace(task, resources, kind));
  }
  return {};
}

Result<void> join_namespace(const Task& task, Task::Resources& resources,
                            const std::shared_ptr<Namespace>& space) {
  if (space->kind == Kind::kUsers) {
    return join_user_namespace(task, resources, std::static_pointer_cast<UserNamespace>(space));
  }
  const Credentials& who = *resources.credentials;
  if (!who.has_in(*space->owner, CAP_SYS_ADMIN) || !who.has_own(CAP_SYS_ADMIN)) return Errno{EPERM};
  Namespaces& spaces = resources.namespaces;
  switch (space->kind) {
    case Kind::kMounts:
      if (!who.has_own(CAP_SYS_CHROOT)) return Errno{EPERM};
      if (shares_fs(task)) return Errno{EINVAL};
      spaces.mounts = std::static_pointer_cast<MountNamespace>(space);
      resources.fs->root = resources.fs->cwd = spaces.mounts->root();
      break;
    case Kind::kPids:
      spaces.pids_for_children = std::static_pointer_cast<PidNamespace>(space);
      if (!task.pids().encloses(*spaces.pids_for_children)) return Errno{EINVAL};
      break;
    case Kind::kUts: spaces.uts = std::static_pointer_cast<UtsNamespace>(space); break;
    case Kind::kIpc:
      spaces.ipc = std::static_pointer_cast<IpcNamespace>(space);
      resources.semaphore_undo.reset();
      break;
    case Kind::kNetwork: spaces.network = std::static_pointer_cast<Network>(space); break;
    default: spaces.cgroups = space;
  }
  return {};
}

}  // namespace cordon::sentry
