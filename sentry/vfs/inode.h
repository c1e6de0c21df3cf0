// What a file system implements.
//
// The VFS above it resolves paths, checks permissions, caches names, and serializes changes to each
// directory and appends to each file. An Inode takes none of the VFS's mutexes, so an overlay may
// call its layers' inodes directly. While anything refers to a file, it has exactly one Inode.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "sentry/abi/time.h"
#include "sentry/kernel/lock.h"
#include "sentry/vfs/file.h"
#include "sentry/vfs/file_type.h"

namespace cordon::sentry {

class FileLocks;
class Kernel;
class Leases;
class Mark;
using InodeRef = std::shared_ptr<Inode>;

struct Attributes {
  uint64_t device = 0;  // Of the file system, as makedev gives it.
  uint64_t number = 0;
  uint32_t permissions = 0;  // The low 12 bits of the mode.
  uint32_t links = 1;
  Uid uid = 0;
  Gid gid = 0;
  uint64_t represented_device = 0;
  uint64_t size = 0;
  uint64_t blocks = 0;  // Of 512 bytes.
  Timespec accessed;
  Timespec modified;
  Timespec changed;
};

// Any change also sets the change time, and a new size the modification time.
struct AttributeChange {
  std::optional<uint32_t> permissions;
  std::optional<Uid> uid;
  std::optional<Gid> gid;
  std::optional<uint64_t> size;
  std::optional<Timespec> accessed;
  std::optional<Timespec> modified;
  // The time was asked for as "now", so a file system with a clock of its own may use that.
  bool accessed_now = false;
  bool modified_now = false;
};

struct NewNode {
  FileType type = FileType::kRegular;
  uint32_t permissions = 0;
  Uid uid = 0;
  Gid gid = 0;
  uint64_t represented_device = 0;
  std::string link_target;
};

struct DirectoryEntry {
  std::string name;
  uint64_t number = 0;
  FileType type = FileType::kAnonymous;
};

enum class RenameMode { kReplace, kNoReplace, kExchange };

struct XattrChange {
  // The values are those of XATTR_CREATE and XATTR_REPLACE.
  static constexpr uint32_t kMustBeNew = 1;
  static constexpr uint32_t kMustExist = 2;

  std::string name;
  std::optional<std::string> value;  // Nothing removes it.
  uint32_t conditions = 0;
};

struct FileSystemUsage {
  uint64_t total_bytes = 0;
  uint64_t free_bytes = 0;
  uint64_t total_files = 0;
  uint64_t free_files = 0;
};

// What the inodes of one file system share. They keep it alive, and a mount keeps the root inode.
class FileSystem {
 public:
  // Takes a device number of its own. `magic` is statfs's.
  FileSystem(Kernel& kernel, std::string type, uint64_t magic);
  virtual ~FileSystem() = default;

  [[nodiscard]] Kernel& kernel() const { return kernel_; }
  [[nodiscard]] const std::string& type() const { return type_; }
  [[nodiscard]] uint64_t magic() const { return magic_; }
  [[nodiscard]] uint64_t device() const { return device_; }

  virtual Result<FileSystemUsage> usage(Task& /*task*/) { return FileSystemUsage{}; }
  virtual Result<void> sync(Task& /*task*/) { return {}; }

  // The VFS's kRename. Only its holder moves a dentry or holds more than one directory's mutex.
  SleepingMutex rename_mutex;
  size_t mount_count = 0;

 private:
  Kernel& kernel_;
  std::string type_;
  uint64_t magic_;
  uint64_t device_;
};

// Where the users of one file meet.
struct Commons {
  std::weak_ptr<void> endpoint;  // The pipe of an open FIFO, or the socket that is bound here.
  std::shared_ptr<FileLocks> locks;
  std::shared_ptr<Leases> leases;
};

// Each operation is called only on the right type of file. Unless overridden, those that change
// something fail with EPERM.
class Inode : public std::enable_shared_from_this<Inode> {
 public:
  Inode(std::shared_ptr<FileSystem> file_system, FileType type);
  Inode(const Inode&) = delete;
  Inode& operator=(const Inode&) = delete;
  virtual ~Inode();

  [[nodiscard]] FileSystem& file_system() const { return *file_system_; }
  [[nodiscard]] FileType type() const { return type_; }

  // Called for each directory of each walk, so it should be cheap.
  virtual Result<Attributes> attributes(Task& task) = 0;
  virtual Result<void> set_attributes(Task& task, const AttributeChange& change);

  // Extended attributes, by their whole names. ENODATA if there is no such one. Unless overridden
  // there are none, and the first and the last give EOPNOTSUPP.
  virtual Result<std::string> get_xattr(Task& task, const std::string& name);
  virtual Result<std::vector<std::string>> list_xattrs(Task& task);
  virtual Result<void> change_xattr(Task& task, const XattrChange& change);

  // Has changes that the guest did not make go to `notify`, for as long as the result lasts. Null
  // if there can be none, or they cannot be known.
  virtual std::shared_ptr<void> watch_host(Task& /*task*/) { return nullptr; }

  // Directories. A name is never empty, "." or "..", and has no slash.
  virtual Result<InodeRef> lookup(Task& task, std::string_view name);
  // Told that a walk is about to look up `name` here and go on by `rest`, so that all of it can be
  // fetched at once.
  virtual void prepare_walk(Task& /*task*/, std::string_view /*name*/, std::string_view /*rest*/) {}
  // Whether an answer of `lookup` holds until the VFS itself changes this directory. If not, the
  // VFS asks at each walk, and keeps its dentry for as long as it gets the same inode.
  [[nodiscard]] virtual bool lookups_are_stable() const { return true; }
  // Whether it may vanish unannounced, like the files of a process. Its name is then not cached,
  // since that would keep the remains of what it describes.
  [[nodiscard]] virtual bool is_fleeting() const { return false; }
  // Without "." and "..".
  virtual Result<std::vector<DirectoryEntry>> list(Task& task);
  // EEXIST if the name is taken.
  virtual Result<InodeRef> create(Task& task, std::string_view name, const NewNode& node);
  // A regular file with no links, for O_TMPFILE. EOPNOTSUPP unless overridden.
  virtual Result<InodeRef> create_unnamed(Task& task, const NewNode& node);
  virtual Result<void> link(Task& task, std::string_view name, Inode& target);
  // `child` is what the name stands for. ENOTEMPTY for a directory with entries.
  virtual Result<void> remove(Task& task, std::string_view name, Inode& child);
  // The VFS has checked types and ancestry, which leaves ENOTEMPTY. `to` is of this file system.
  virtual Result<void> rename(Task& task, std::string_view name, Inode& to,
                              std::string_view new_name, RenameMode mode);

  // Symbolic links.
  virtual Result<std::string> read_link(Task& task);
  // For a link such as /proc/PID/fd/N, which leads to a place and not to a name.
  virtual Result<std::optional<Path>> jump(Task& /*task*/) { return std::optional<Path>(); }

  // Regular files. Their data is used only between `open_data` and the matching `close_data`, and
  // stays usable there even if the file is removed.
  virtual Result<void> open_data(Task& /*task*/, bool /*write*/) { return {}; }
  virtual void close_data(bool /*write*/) {}
  // These fall short only at the end of the file, at a fault or at an error.
  virtual Result<size_t> read(Task& task, Sink& sink, uint64_t offset);
  virtual Result<size_t> write(Task& task, Source& source, uint64_t offset);
  virtual Result<size_t> append(Task& task, Source& source, uint64_t& offset_written);
  // lseek's SEEK_DATA, or SEEK_HOLE. ENXIO from the end of the file on. Unless overridden, all of
  // it is data.
  virtual Result<uint64_t> find_extent(Task& task, uint64_t offset, bool hole);
  // `mode` is fallocate's. EOPNOTSUPP unless overridden.
  virtual Result<void> allocate(Task& task, int mode, uint64_t offset, uint64_t size);
  // Mappings of it agree with `read` and `write`. ENODEV unless overridden.
  virtual Result<std::shared_ptr<Backing>> backing(Task& task, const MapAccess& access);
  // Of a file that is nothing but its backing, if it has one yet.
  [[nodiscard]] virtual std::shared_ptr<Backing> present_backing() const { return nullptr; }
  // F_ADD_SEALS and F_GET_SEALS. EINVAL unless overridden.
  virtual Result<uint64_t> control(Task& task, int command, uint64_t argument);
  virtual Result<void> sync(Task& /*task*/) { return {}; }

  // Override only for a file with state of its own for each open, as in /proc. The VFS has checked
  // permissions. By default regular files and directories get the VFS's own File over the
  // operations above, FIFOs a pipe, and devices what is registered for their number.
  virtual Result<FileRef> open(Task& task, const Path& path, uint32_t flags);

  // Null if the file has had no need of any.
  Commons* known_commons() { return obtain_commons(false).get(); }
  const std::shared_ptr<Commons>& commons() { return obtain_commons(true); }

  // What the VFS keeps for each file. File systems leave it alone.
  struct VfsState {
    SleepingMutex mutex;         // kDirectory, or kFileData for a regular file.
    int64_t writers = 0;         // Negative while the file is being executed.
    Mark* marks = nullptr;       // The first of a list.
    uint32_t open_files = 0;     // Not counting those with O_PATH.
    bool is_lost = false;        // Its marks have seen its last name go.
    bool linkable = false;       // May be given a name although it has none.
    bool lacks_set_ids = false;  // Known, so that a write need not look.
  } vfs;

 protected:
  // Override where other file systems may have an inode for the same file.
  virtual std::shared_ptr<Commons> find_commons(bool makes) {
    return makes ? std::make_shared<Commons>() : nullptr;
  }

  std::shared_ptr<Commons> commons_;

 private:
  const std::shared_ptr<Commons>& obtain_commons(bool makes) {
    if (!commons_) commons_ = find_commons(makes);
    return commons_;
  }

  std::shared_ptr<FileSystem> file_system_;
  FileType type_;
};

}  // namespace cordon::sentry
