#include "sentry/fs/events/namespace_file.h"

#include <fcntl.h>

#include <linux/magic.h>
#include <linux/nsfs.h>

#include <fmt/format.h>

#include "sentry/kernel/task.h"
#include "sentry/vfs/fd_table.h"
#include "sentry/vfs/inode.h"
#include "sentry/vfs/open.h"

namespace cordon::sentry {
namespace {

struct NamespaceFiles {
  explicit NamespaceFiles(Kernel& kernel)
      : file_system(std::make_shared<FileSystem>(kernel, "nsfs", NSFS_MAGIC)) {}
  std::shared_ptr<FileSystem> file_system;
};

// EPERM if that lies outside the task's own.
Result<std::shared_ptr<Namespace>> owner_of(const Task& task, const Namespace& space) {
  for (const UserNamespace* level = space.owner.get(); level != nullptr;
       level = level->owner.get()) {
    if (level == &task.users()) return space.owner;
  }
  return Errno{EPERM};
}

Result<std::shared_ptr<Namespace>> parent_of(const Task& task, const Namespace& space) {
  if (space.kind == Namespace::Kind::kUsers) return owner_of(task, space);
  if (space.kind != Namespace::Kind::kPids) return Errno{EINVAL};
  const auto& parent = static_cast<const PidNamespace&>(space).parent();
  if (!parent || !task.pids().encloses(*parent)) return Errno{EPERM};
  return parent;
}

class NamespaceFile final : public File {
 public:
  NamespaceFile(Path path, uint32_t flags, std::shared_ptr<Namespace> its_space, Charge charge)
      : File(std::move(path), flags), space(std::move(its_space)), charge_(std::move(charge)) {}

  Result<uint64_t> ioctl(Task& task, uint32_t request, Address argument) override {
    switch (request) {
      case NS_GET_NSTYPE: return static_cast<uint64_t>(space->kind);
      case NS_GET_USERNS: return open_another(task, TRY(owner_of(task, *space)));
      case NS_GET_PARENT: return open_another(task, TRY(parent_of(task, *space)));
      case NS_GET_OWNER_UID:
        if (space->kind != Namespace::Kind::kUsers) return Errno{EINVAL};
        TRY(task.copy_out(argument, bytes_of(task.users().uids.shown(
                                        static_cast<UserNamespace&>(*space).creator))));
        return 0U;
      default: return Errno{ENOTTY};
    }
  }

  const std::shared_ptr<Namespace> space;

 private:
  static Result<uint64_t> open_another(Task& task, std::shared_ptr<Namespace> other) {
    FileRef file =
        TRY(open_path(task, TRY(namespace_path(task.kernel(), std::move(other))), O_RDONLY));
    return static_cast<uint64_t>(
        TRY(task.fds().add(task, std::move(file), CloseOnExec{true})).value);
  }

  Charge charge_;
};

class NamespaceInode final : public Inode {
 public:
  NamespaceInode(std::shared_ptr<FileSystem> file_system, std::shared_ptr<Namespace> space,
                 Charge charge)
      : Inode(std::move(file_system), FileType::kRegular),
        space_(std::move(space)),
        charge_(std::move(charge)) {}

  Result<Attributes> attributes(Task& /*task*/) override {
    return Attributes{.device = file_system().device(), .number = space_->id, .permissions = 0444};
  }

  Result<FileRef> open(Task& task, const Path& path, uint32_t flags) override {
    if ((flags & O_ACCMODE) != O_RDONLY) return Errno{EPERM};
    Charge charge = TRY(Charge::of(task.kernel().heap(), sizeof(NamespaceFile)));
    return std::make_shared<NamespaceFile>(path, flags, space_, std::move(charge));
  }

 private:
  std::shared_ptr<Namespace> space_;
  Charge charge_;
};

}  // namespace

Result<Path> namespace_path(Kernel& kernel, std::shared_ptr<Namespace> space) {
  Charge charge = TRY(Charge::of(kernel.heap(), sizeof(NamespaceInode)));
  std::string description = fmt::format("{}:[{}]", space->kind_name(), space->id);
  return detached_path(
      std::make_shared<NamespaceInode>(kernel.subsystem<NamespaceFiles>().file_system,
                                       std::move(space), std::move(charge)),
      std::move(description));
}

std::shared_ptr<Namespace> namespace_of(const File& file) {
  const auto* found = dynamic_cast<const NamespaceFile*>(&file);
  return found != nullptr ? found->space : nullptr;
}

}  // namespace cordon::sentry
