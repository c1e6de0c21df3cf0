// Places for the files that have no name: pipes, sockets, event files and memfds.
#include <linux/magic.h>

#include "sentry/kernel/task.h"
#include "sentry/vfs/attribute_change.h"
#include "sentry/vfs/mount.h"
#include "sentry/vfs/open.h"

namespace cordon::sentry {
namespace {

constexpr uint64_t kTypicalFileSize = 512;

class AnonymousInode final : public Inode {
 public:
  AnonymousInode(std::shared_ptr<FileSystem> file_system, FileType type,
                 const Attributes& attributes, Charge charge)
      : Inode(std::move(file_system), type), attributes_(attributes), charge_(std::move(charge)) {}

  Result<Attributes> attributes(Task& /*task*/) override { return attributes_; }

  Result<void> set_attributes(Task& task, const AttributeChange& change) override {
    apply_change(change, Timespec::from(task.kernel().realtime()), attributes_);
    return {};
  }

 private:
  Attributes attributes_;
  Charge charge_;
};

struct Nowhere {
  explicit Nowhere(Kernel& kernel)
      : mount(std::make_shared<Mount>(kernel.unique_id(), nullptr,
                                      MountOptions{.is_internal = true}, Charge(kernel.heap()))),
        pipes(std::make_shared<FileSystem>(kernel, "pipefs", PIPEFS_MAGIC)),
        sockets(std::make_shared<FileSystem>(kernel, "sockfs", SOCKFS_MAGIC)),
        others(std::make_shared<FileSystem>(kernel, "anon_inodefs", ANON_INODE_FS_MAGIC)) {}

  [[nodiscard]] const std::shared_ptr<FileSystem>& file_system_for(FileType type) const {
    if (type == FileType::kFifo) return pipes;
    return type == FileType::kSocket ? sockets : others;
  }

  std::shared_ptr<Mount> mount;
  std::shared_ptr<FileSystem> pipes;
  std::shared_ptr<FileSystem> sockets;
  std::shared_ptr<FileSystem> others;
};

std::string description_of(FileType type, uint64_t number, std::string_view name) {
  if (type == FileType::kFifo) return "pipe:[" + std::to_string(number) + "]";
  if (type == FileType::kSocket) return "socket:[" + std::to_string(number) + "]";
  return "anon_inode:" + std::string(name);
}

}  // namespace

Result<Path> anonymous_path(const Task& task, FileType type, std::string_view name) {
  Kernel& kernel = task.kernel();
  Charge charge = TRY(Charge::of(kernel.heap(), sizeof(AnonymousInode) + kTypicalFileSize));
  const auto& file_system = kernel.subsystem<Nowhere>().file_system_for(type);
  const Timespec now = Timespec::from(kernel.realtime());
  const Attributes attributes{.device = file_system->device(),
                              .number = kernel.unique_id(),
                              .permissions = type == FileType::kSocket ? 0777U : 0600U,
                              .uid = task.credentials().uid.filesystem,
                              .gid = task.credentials().gid.filesystem,
                              .accessed = now,
                              .modified = now,
                              .changed = now};
  return detached_path(
      std::make_shared<AnonymousInode>(file_system, type, attributes, std::move(charge)),
      description_of(type, attributes.number, name));
}

Result<Path> detached_path(InodeRef inode, std::string description) {
  Kernel& kernel = inode->file_system().kernel();
  DentryRef dentry = TRY(Dentry::create_root(std::move(inode), std::move(description)));
  return Path{kernel.subsystem<Nowhere>().mount, std::move(dentry)};
}

}  // namespace cordon::sentry
