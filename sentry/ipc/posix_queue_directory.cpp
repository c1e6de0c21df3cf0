// The directory of a namespace's POSIX queues, and the rules for making one.
#include <fcntl.h>

#include <linux/capability.h>

#include "platform/base/defer.h"
#include "sentry/ipc/ipc_namespace.h"
#include "sentry/ipc/posix_queue.h"
#include "sentry/kernel/task.h"
#include "sentry/vfs/mount.h"
#include "sentry/vfs/open.h"
#include "sentry/vfs/operations.h"

namespace cordon::sentry {
namespace {

constexpr uint64_t kMagic = 0x19800202;
constexpr uint64_t kStatusLineSize = 80;

// What a queue counts for against RLIMIT_MSGQUEUE.
uint64_t weight_of(const QueueAttributes& limits) {
  constexpr int64_t kMessageOverhead = 96;
  return static_cast<uint64_t>(limits.capacity * (limits.message_size + kMessageOverhead));
}

Result<QueueAttributes> choose_limits(const Task& task,
                                      const std::optional<QueueAttributes>& wanted) {
  constexpr uint64_t kHighestCapacity = 65536;
  constexpr uint64_t kHighestSize = 16 * kMiB;
  const IpcLimits& limits = task.namespaces().ipc->limits;
  if (!wanted) {
    return QueueAttributes{.capacity = static_cast<int64_t>(
                               std::min(limits.default_posix_capacity, limits.max_posix_capacity)),
                           .message_size = static_cast<int64_t>(
                               std::min(limits.default_posix_size, limits.max_posix_size))};
  }
  const bool is_privileged = task.credentials().has(CAP_SYS_RESOURCE);
  if (wanted->capacity <= 0 || wanted->message_size <= 0 ||
      std::cmp_greater(wanted->capacity,
                       is_privileged ? kHighestCapacity : limits.max_posix_capacity) ||
      std::cmp_greater(wanted->message_size,
                       is_privileged ? kHighestSize : limits.max_posix_size)) {
    return Errno{EINVAL};
  }
  return *wanted;
}

}  // namespace

class PosixQueueDirectory final : public Inode {
 public:
  PosixQueueDirectory(const std::shared_ptr<FileSystem>& file_system, Charge charge)
      : Inode(file_system, FileType::kDirectory),
        file_system_(file_system),
        charge_(std::move(charge)) {}

  Result<Attributes> attributes(Task& /*task*/) override {
    return Attributes{
        .device = file_system_->device(), .number = 1, .permissions = 01777, .links = 2};
  }

  Result<InodeRef> lookup(Task& /*task*/, std::string_view name) override {
    const auto found = queues_.find(name);
    if (found == queues_.end()) return Errno{ENOENT};
    return found->second;
  }

  // It holds its queues itself, and they go with the namespace.
  [[nodiscard]] bool is_fleeting() const override { return true; }

  Result<std::vector<DirectoryEntry>> list(Task& /*task*/) override {
    std::vector<DirectoryEntry> entries;
    entries.reserve(queues_.size());
    for (const auto& [name, queue] : queues_)
      entries.push_back({name, queue->attributes_.number, FileType::kRegular});
    return entries;
  }

  Result<InodeRef> create(Task& task, std::string_view name, const NewNode& node) override {
    if (node.type != FileType::kRegular) return Errno{EPERM};
    const auto asked = wishes.find(&task);
    const QueueAttributes limits =
        TRY(choose_limits(task, asked != wishes.end() ? asked->second : std::nullopt));
    if (queues_.size() >= task.namespaces().ipc->limits.max_posix_queues &&
        !task.credentials().has(CAP_SYS_RESOURCE)) {
      return Errno{ENOSPC};
    }
    uint64_t weight = weight_of(limits);
    for (const auto& [other, queue] : queues_)
      weight += queue->attributes_.uid == node.uid ? weight_of(queue->limits_) : 0;
    if (weight > task.process().limit(RLIMIT_MSGQUEUE).soft) return Errno{EMFILE};

    Charge charge = TRY(Charge::of(task.kernel().heap(), 2 * sizeof(PosixQueue) + name.size()));
    const Timespec now = Timespec::from(task.kernel().realtime());
    const Attributes attributes{.device = file_system_->device(),
                                .number = task.kernel().unique_id(),
                                .permissions = node.permissions,
                                .uid = node.uid,
                                .gid = node.gid,
                                .size = kStatusLineSize,
                                .accessed = now,
                                .modified = now,
                                .changed = now};
    return queues_[std::string(name)] =
               std::make_shared<PosixQueue>(file_system_, attributes, limits, std::move(charge));
  }

  Result<void> remove(Task& /*task*/, std::string_view name, Inode& child) override {
    static_cast<PosixQueue&>(child).attributes_.links = 0;
    queues_.erase(std::string(name));
    return {};
  }

  // The attributes that those who are in mq_open want for a new queue.
  std::map<const Task*, std::optional<QueueAttributes>> wishes;

 private:
  std::shared_ptr<FileSystem> file_system_;
  Charge charge_;
  std::map<std::string, std::shared_ptr<PosixQueue>, std::less<>> queues_;
};

Result<Path> posix_queue_directory(const Task& task) {
  std::optional<Path>& known = task.namespaces().ipc->posix_queues;
  if (!known) {
    Kernel& kernel = task.kernel();
    Charge charge = TRY(Charge::of(kernel.heap(), kKiB));
    const DentryRef root = TRY(Dentry::create_root(std::make_shared<PosixQueueDirectory>(
        std::make_shared<FileSystem>(kernel, "mqueue", kMagic), std::move(charge))));
    known = {std::make_shared<Mount>(kernel.unique_id(), root, MountOptions{.is_internal = true},
                                     Charge(kernel.heap())),
             root};
  }
  return *known;
}

Result<FileRef> open_posix_queue(Task& task, const std::string& name, uint32_t flags,
                                 uint32_t permissions,
                                 const std::optional<QueueAttributes>& wanted) {
  const Path directory = TRY(posix_queue_directory(task));
  const uint32_t open_flags = flags & (O_ACCMODE | O_NONBLOCK);
  auto found = directory.dentry->child(task, name);
  if (found.failed_with(ENOENT) && (flags & O_CREAT) != 0) {
    auto& wishes = static_cast<PosixQueueDirectory&>(directory.inode()).wishes;
    wishes[&task] = wanted;
    const Defer forget([&] { wishes.erase(&task); });
    const Result<Path> made = create_in(task, directory, name, {.permissions = permissions & 0777});
    if (made.ok()) return made->inode().open(task, *made, open_flags);
    if (!made.failed_with(EEXIST)) return made.error();
    found = directory.dentry->child(task, name);
  }
  DentryRef queue = TRY(found);
  const Path path{directory.mount, std::move(queue)};
  if ((flags & O_CREAT) != 0 && (flags & O_EXCL) != 0) return Errno{EEXIST};
  if ((flags & O_ACCMODE) == O_ACCMODE) return Errno{EINVAL};
  return open_path(task, path, open_flags);
}

}  // namespace cordon::sentry
