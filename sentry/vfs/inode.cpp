#include "sentry/vfs/inode.h"

#include <sys/sysmacros.h>

#include "sentry/fs/pipe/pipe.h"
#include "sentry/kernel/task.h"
#include "sentry/vfs/device.h"
#include "sentry/vfs/file_locks.h"
#include "sentry/vfs/inode_files.h"

namespace cordon::sentry {
namespace {

// As on Linux, file systems without a disk have major number 0.
struct DeviceNumbers {
  uint32_t last_minor = 0;
};

}  // namespace

FileSystem::FileSystem(Kernel& kernel, std::string type, uint64_t magic)
    : kernel_(kernel),
      type_(std::move(type)),
      magic_(magic),
      device_(makedev(0, ++kernel.subsystem<DeviceNumbers>().last_minor)) {}

Inode::Inode(std::shared_ptr<FileSystem> file_system, FileType type)
    : file_system_(std::move(file_system)), type_(type) {}

Inode::~Inode() = default;

Result<void> Inode::set_attributes(Task&, const AttributeChange&) { return Errno{EPERM}; }

Result<std::string> Inode::get_xattr(Task&, const std::string&) { return Errno{EOPNOTSUPP}; }
Result<std::vector<std::string>> Inode::list_xattrs(Task&) { return std::vector<std::string>(); }
Result<void> Inode::change_xattr(Task&, const XattrChange&) { return Errno{EOPNOTSUPP}; }

Result<InodeRef> Inode::lookup(Task&, std::string_view) { return Errno{ENOENT}; }
Result<std::vector<DirectoryEntry>> Inode::list(Task&) { return std::vector<DirectoryEntry>(); }
Result<InodeRef> Inode::create(Task&, std::string_view, const NewNode&) { return Errno{EPERM}; }
Result<InodeRef> Inode::create_unnamed(Task&, const NewNode&) { return Errno{EOPNOTSUPP}; }
Result<void> Inode::link(Task&, std::string_view, Inode&) { return Errno{EPERM}; }
Result<void> Inode::remove(Task&, std::string_view, Inode&) { return Errno{EPERM}; }
Result<void> Inode::rename(Task&, std::string_view, Inode&, std::string_view, RenameMode) {
  return Errno{EPERM};
}

Result<std::string> Inode::read_link(Task&) { return Errno{EINVAL}; }

Result<size_t> Inode::read(Task&, Sink&, uint64_t) { return Errno{EINVAL}; }
Result<size_t> Inode::write(Task&, Source&, uint64_t) { return Errno{EPERM}; }
Result<size_t> Inode::append(Task&, Source&, uint64_t&) { return Errno{EPERM}; }
Result<void> Inode::allocate(Task&, int, uint64_t, uint64_t) { return Errno{EOPNOTSUPP}; }
Result<std::shared_ptr<Backing>> Inode::backing(Task&, const MapAccess&) { return Errno{ENODEV}; }
Result<uint64_t> Inode::control(Task&, int, uint64_t) { return Errno{EINVAL}; }

Result<uint64_t> Inode::find_extent(Task& task, uint64_t offset, bool hole) {
  const uint64_t size = TRY(attributes(task)).size;
  if (offset >= size) return Errno{ENXIO};
  return hole ? size : offset;
}

Result<FileRef> Inode::open(Task& task, const Path& path, uint32_t flags) {
  switch (type_) {
    case FileType::kRegular: return open_regular_file(task, path, flags);
    case FileType::kDirectory: return open_directory_file(task, path, flags);
    case FileType::kFifo: return open_fifo(task, path, flags);
    case FileType::kCharacterDevice: {
      const uint64_t number = TRY(attributes(task)).represented_device;
      return task.kernel().subsystem<DeviceRegistry>().open(task, number, path, flags);
    }
    default: return Errno{ENXIO};
  }
}

}  // namespace cordon::sentry
