// What System V's segments, semaphore sets and message queues have in common.
#pragma once

#include <map>
#include <memory>

#include "sentry/abi/ipc.h"
#include "sentry/kernel/pids.h"
#include "sentry/kernel/wait_queue.h"
#include "sentry/vfs/permissions.h"

namespace cordon::sentry {

class IpcObject : public std::enable_shared_from_this<IpcObject> {
 public:
  IpcObject(const Task& creator, Charge charge);
  IpcObject(const IpcObject&) = delete;
  IpcObject& operator=(const IpcObject&) = delete;
  virtual ~IpcObject() = default;

  [[nodiscard]] int32_t id() const { return id_; }
  [[nodiscard]] bool is_removed() const { return is_removed_; }
  // Its pages or semaphores, whose sum has a limit. It never changes.
  [[nodiscard]] virtual uint64_t units() const { return 0; }
  [[nodiscard]] IpcPermissions permissions_for(const Task& viewer) const;

  // EACCES unless the mode or CAP_IPC_OWNER allows it.
  [[nodiscard]] Result<void> check_access(const Task& task, Access access) const;
  // EPERM unless the task owns it or made it, or has that capability.
  [[nodiscard]] Result<void> check_control(const Task& task, int capability) const;
  // For IPC_SET.
  Result<void> set_permissions(const Task& task, const IpcPermissions& wanted);

 protected:
  static int64_t now(const Task& task);

  IpcPermissions permissions_;  // With the kernel's ids.
  int64_t changed_at_;
  WaitQueue changes_;  // Also notified when it is removed.
  Charge charge_;

 private:
  friend class IpcTable;

  int32_t id_ = 0;
  bool is_removed_ = false;
};

// The objects of one kind in one namespace. An id is an index, under a sequence number that makes
// it differ from those that the index had before.
class IpcTable {
 public:
  static constexpr int32_t kIndices = 32768;
  using Ref = std::shared_ptr<IpcObject>;

  // As shmget and its kind. `fits` checks an object that has the key, and `make` makes a new one.
  Result<int32_t> get(const Task& task, int32_t key, uint32_t flags, uint64_t max_count,
                      FunctionRef<Result<void>(const IpcObject&)> fits,
                      FunctionRef<Result<Ref>()> make);
  // Both give EINVAL if there is none.
  [[nodiscard]] Result<Ref> find(int32_t id) const;
  [[nodiscard]] Result<Ref> at_index(int32_t index) const;
  // In order of index.
  [[nodiscard]] const std::map<int32_t, Ref>& objects() const { return objects_; }
  [[nodiscard]] uint64_t units() const { return units_; }
  [[nodiscard]] int32_t highest_index() const {
    return objects_.empty() ? 0 : objects_.rbegin()->first;
  }

  // Nobody finds it by its key any more.
  void forget_key(IpcObject& object);
  // The caller keeps it alive.
  void remove(IpcObject& object);

  int32_t next_id = -1;  // Used once, if it is not negative, for /proc/sys/kernel/*_next_id.

 private:
  int32_t choose_id();

  std::map<int32_t, Ref> objects_;
  std::map<int32_t, IpcObject*> by_key_;
  uint64_t units_ = 0;
  int32_t last_index_ = -1;
  int32_t sequence_ = 0;
};

template <class T>
Result<std::shared_ptr<T>> as(Result<IpcTable::Ref> object) {
  return std::static_pointer_cast<T>(TRY(object));
}

}  // namespace cordon::sentry
