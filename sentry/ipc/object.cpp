#include "sentry/ipc/object.h"

#include <sys/ipc.h>

#include <linux/capability.h>

#include "sentry/ipc/ipc_namespace.h"
#include "sentry/kernel/task.h"

namespace cordon::sentry {
namespace {

constexpr uint32_t kModeBits = 0777;

bool has_in_namespace(const Task& task, int capability) {
  return task.credentials().has_in(*task.namespaces().ipc->owner, capability);
}

}  // namespace

IpcObject::IpcObject(const Task& creator, Charge charge)
    : changed_at_(now(creator)), charge_(std::move(charge)) {
  permissions_.uid = permissions_.creator_uid = creator.credentials().uid.effective;
  permissions_.gid = permissions_.creator_gid = creator.credentials().gid.effective;
}

int64_t IpcObject::now(const Task& task) { return task.kernel().realtime().in_seconds(); }

IpcPermissions IpcObject::permissions_for(const Task& viewer) const {
  IpcPermissions shown = permissions_;
  for (Uid* uid : {&shown.uid, &shown.creator_uid}) *uid = viewer.users().uids.shown(*uid);
  for (Gid* gid : {&shown.gid, &shown.creator_gid}) *gid = viewer.users().gids.shown(*gid);
  return shown;
}

Result<void> IpcObject::check_access(const Task& task, Access access) const {
  const Credentials& who = task.credentials();
  uint32_t granted = permissions_.mode;
  if (who.uid.effective == permissions_.uid || who.uid.effective == permissions_.creator_uid) {
    granted >>= 6;
  } else if (who.in_group(permissions_.gid) || who.in_group(permissions_.creator_gid)) {
    granted >>= 3;
  }
  if ((access & ~granted) != 0 && !has_in_namespace(task, CAP_IPC_OWNER)) return Errno{EACCES};
  return {};
}

Result<void> IpcObject::check_control(const Task& task, int capability) const {
  const Uid uid = task.credentials().uid.effective;
  if (uid != permissions_.uid && uid != permissions_.creator_uid &&
      !has_in_namespace(task, capability)) {
    return Errno{EPERM};
  }
  return {};
}

Result<void> IpcObject::set_permissions(const Task& task, const IpcPermissions& wanted) {
  const Uid uid = TRY(task.users().uids.accept(wanted.uid));
  permissions_.gid = TRY(task.users().gids.accept(wanted.gid));
  permissions_.uid = uid;
  permissions_.mode = (permissions_.mode & ~kModeBits) | (wanted.mode & kModeBits);
  changed_at_ = now(task);
  changes_.notify();
  return {};
}

// There is a free index.
int32_t IpcTable::choose_id() {
  const int32_t wanted = std::exchange(next_id, -1);
  if (wanted >= 0) {
    int32_t index = wanted % kIndices;
    while (objects_.contains(index)) index = (index + 1) % kIndices;
    return wanted / kIndices * kIndices + index;
  }
  // Programs list the objects by trying each index, so those stay low.
  const auto range =
      static_cast<int32_t>(std::clamp<size_t>(objects_.size() * 3 / 2, 64, kIndices));
  do {
    if (++last_index_ < range) continue;
    last_index_ = 0;
    sequence_ = (sequence_ + 1) % (INT32_MAX / kIndices);
  } while (objects_.contains(last_index_));
  return sequence_ * kIndices + last_index_;
}

Result<int32_t> IpcTable::get(const Task& task, int32_t key, uint32_t flags, uint64_t max_count,
                              FunctionRef<Result<void>(const IpcObject&)> fits,
                              FunctionRef<Result<Ref>()> make) {
  if (const auto known = by_key_.find(key); known != by_key_.end()) {
    if ((flags & IPC_CREAT) != 0 && (flags & IPC_EXCL) != 0) return Errno{EEXIST};
    TRY(fits(*known->second));
    TRY(known->second->check_access(task, (flags >> 6 | flags >> 3 | flags) & 7));
    return known->second->id();
  }
  if (key != IPC_PRIVATE && (flags & IPC_CREAT) == 0) return Errno{ENOENT};
  const Ref object = TRY(make());
  if (objects_.size() >= std::min<uint64_t>(max_count, kIndices)) return Errno{ENOSPC};
  object->id_ = choose_id();
  object->permissions_.key = key;
  object->permissions_.mode = flags & kModeBits;
  object->permissions_.sequence = static_cast<uint32_t>(object->id_ / kIndices);
  objects_[object->id_ % kIndices] = object;
  units_ += object->units();
  if (key != IPC_PRIVATE) by_key_[key] = object.get();
  return object->id_;
}

Result<IpcTable::Ref> IpcTable::at_index(int32_t index) const {
  const auto found = objects_.find(index % kIndices);
  if (found == objects_.end()) return Errno{EINVAL};
  return found->second;
}

Result<IpcTable::Ref> IpcTable::find(int32_t id) const {
  Ref object = TRY(at_index(id));
  if (object->id() != id) return Errno{EINVAL};
  return object;
}

void IpcTable::forget_key(IpcObject& object) {
  by_key_.erase(std::exchange(object.permissions_.key, IPC_PRIVATE));
}

void IpcTable::remove(IpcObject& object) {
  forget_key(object);
  if (std::exchange(object.is_removed_, true)) return;
  units_ -= object.units();
  object.changes_.notify();
  objects_.erase(object.id_ % kIndices);
}

}  // namespace cordon::sentry
