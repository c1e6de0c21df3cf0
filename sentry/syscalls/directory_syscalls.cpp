#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "sentry/abi/file.h"
#include "sentry/syscalls/path_arguments.h"
#include "sentry/syscalls/row.h"
#include "sentry/vfs/operations.h"

namespace cordon::sentry {
namespace {

// A call may return fewer entries than would fit, so a huge buffer needs no huge copy.
constexpr size_t kMaxListingSize = 64 * kKiB;

// getdents has the type in a record's last byte, and getdents64 before the name.
enum class TypePlace { kLast, kBeforeName };

// False if the record would take `records` past `limit` bytes.
bool add_record(std::string& records, size_t limit, const DirectoryEntry& entry, uint64_t next,
                TypePlace place) {
  const size_t size = align_up(sizeof(DirentStart) + sizeof(uint16_t) + entry.name.size() + 2, 8);
  const size_t end = records.size() + size;
  if (end > limit) return false;

  const auto type = static_cast<char>(entry.type);
  records += as_text(bytes_of(DirentStart{entry.number, next}));
  records += as_text(bytes_of(static_cast<uint16_t>(size)));
  if (place == TypePlace::kBeforeName) records += type;
  records += entry.name;
  records.resize(end);
  if (place == TypePlace::kLast) records.back() = type;
  return true;
}

template <TypePlace Place>
Result<size_t> sys_getdents(Task& task, Fd fd, Address buffer, uint32_t size) {
  const FileRef file = TRY(task.fds().get(fd));
  const size_t limit = std::min<size_t>(size, kMaxListingSize);
  std::string records;
  TRY(file->list(task,
                 [&](std::span<const DirectoryEntry> entries, uint64_t position) -> Result<size_t> {
                   size_t count = 0;
                   while (count < entries.size() &&
                          add_record(records, limit, entries[count], position + count + 1, Place)) {
                     ++count;
                   }
                   if (count == 0) return Errno{EINVAL};
                   TRY(task.copy_out(buffer, text_bytes(records)));
                   return count;
                 }));
  return records.size();
}

Result<size_t> sys_getcwd(Task& task, Address buffer, uint64_t size) {
  const FsContext& fs = task.fs();
  if (fs.cwd.dentry->is_removed()) return Errno{ENOENT};
  std::string text = fs.cwd.is_within(fs.root) ? "" : "(unreachable)";
  text += fs.cwd.describe(fs.root);
  text += '\0';
  if (text.size() > InString::kMaxPathSize) return Errno{ENAMETOOLONG};
  if (text.size() > size) return Errno{ERANGE};
  TRY(task.copy_out(buffer, text_bytes(text)));
  return text.size();
}

Result<void> sys_chdir(Task& task, InString path) {
  return change_directory(task, TRY(resolve_argument(task, kCurrentDirectory, path)));
}

Result<void> sys_fchdir(Task& task, Fd fd) {
  const FileRef file = TRY(task.fds().get_even_if_path(fd));
  return change_directory(task, file->path());
}

Result<void> sys_chroot(Task& task, InString path) {
  return change_root(task, TRY(resolve_argument(task, kCurrentDirectory, path)));
}

Result<void> sys_mkdirat(Task& task, Fd directory, InString path, uint32_t mode) {
  TRY(make_directory(task, directory, TRY(path.read(task)), mode));
  return {};
}

Result<void> sys_mkdir(Task& task, InString path, uint32_t mode) {
  return sys_mkdirat(task, kCurrentDirectory, path, mode);
}

Result<FileType> node_type(uint32_t mode) {
  switch (mode & S_IFMT) {
    case 0:
    case S_IFREG: return FileType::kRegular;
    case S_IFCHR: return FileType::kCharacterDevice;
    case S_IFBLK: return FileType::kBlockDevice;
    case S_IFIFO: return FileType::kFifo;
    case S_IFSOCK: return FileType::kSocket;
    case S_IFDIR: return Errno{EPERM};
    default: return Errno{EINVAL};
  }
}

Result<void> sys_mknodat(Task& task, Fd directory, InString path, uint32_t mode, uint32_t device) {
  const FileType type = TRY(node_type(mode));
  TRY(make_node(task, directory, TRY(path.read(task)), type, mode, device));
  return {};
}

Result<void> sys_mknod(Task& task, InString path, uint32_t mode, uint32_t device) {
  return sys_mknodat(task, kCurrentDirectory, path, mode, device);
}

Result<void> sys_unlinkat(Task& task, Fd directory, InString path, Flags<AT_REMOVEDIR> flags) {
  TRY(flags.known_or(EINVAL));
  const std::string text = TRY(path.read(task));
  return flags.has(AT_REMOVEDIR) ? remove_directory(task, directory, text)
                                 : remove_file(task, directory, text);
}

Result<void> sys_unlink(Task& task, InString path) {
  return sys_unlinkat(task, kCurrentDirectory, path, {0});
}

Result<void> sys_rmdir(Task& task, InString path) {
  return sys_unlinkat(task, kCurrentDirectory, path, {AT_REMOVEDIR});
}

Result<void> sys_linkat(Task& task, Fd old_directory, InString old_path, Fd new_directory,
                        InString new_path, Flags<AT_SYMLINK_FOLLOW | AT_EMPTY_PATH> flags) {
  TRY(flags.known_or(EINVAL));
  // Being handed a descriptor is not enough to give its file a name.
  if (flags.has(AT_EMPTY_PATH) && !task.credentials().has(CAP_DAC_READ_SEARCH)) {
    return Errno{ENOENT};
  }
  const ResolveOptions options{.follow = flags.has(AT_SYMLINK_FOLLOW),
                               .allow_empty = flags.has(AT_EMPTY_PATH)};
  const Path existing = TRY(resolve(task, old_directory, TRY(old_path.read(task)), options));
  return make_link(task, new_directory, TRY(new_path.read(task)), existing);
}

Result<void> sys_link(Task& task, InString old_path, InString new_path) {
  return sys_linkat(task, kCurrentDirectory, old_path, kCurrentDirectory, new_path, {0});
}

Result<void> sys_symlinkat(Task& task, InString target, Fd directory, InString path) {
  std::string text = TRY(target.read(task));
  const std::string where = TRY(path.read(task));
  TRY(make_symlink(task, directory, where, std::move(text)));
  return {};
}

Result<void> sys_symlink(Task& task, InString target, InString path) {
  return sys_symlinkat(task, target, kCurrentDirectory, path);
}

Result<RenameMode> rename_mode(uint32_t flags) {
  switch (flags) {
    case 0: return RenameMode::kReplace;
    case RENAME_NOREPLACE: return RenameMode::kNoReplace;
    case RENAME_EXCHANGE: return RenameMode::kExchange;
    default: return Errno{EINVAL};
  }
}

Result<void> sys_renameat2(Task& task, Fd old_directory, InString old_path, Fd new_directory,
                           InString new_path, uint32_t flags) {
  const RenameMode mode = TRY(rename_mode(flags));
  const std::string from = TRY(old_path.read(task));
  const std::string to = TRY(new_path.read(task));
  return rename_file(task, old_directory, from, new_directory, to, mode);
}

Result<void> sys_renameat(Task& task, Fd old_directory, InString old_path, Fd new_directory,
                          InString new_path) {
  return sys_renameat2(task, old_directory, old_path, new_directory, new_path, 0);
}

Result<void> sys_rename(Task& task, InString old_path, InString new_path) {
  return sys_renameat(task, kCurrentDirectory, old_path, kCurrentDirectory, new_path);
}

}  // namespace

std::span<const Syscall> directory_syscalls() {
  static constexpr std::array kRows{
      syscall<sys_getdents<TypePlace::kLast>>(78, "getdents",
                                              "fd:dirfd buffer:out(data) size:u32=size(buffer)"),
      syscall<sys_getcwd>(79, "getcwd", "buffer:out(string) size:u64=size(buffer)"),
      syscall<sys_chdir>(80, "chdir", "path"),
      syscall<sys_fchdir>(81, "fchdir", "fd:dirfd"),
      syscall<sys_rename>(82, "rename", "oldpath newpath"),
      syscall<sys_mkdir>(83, "mkdir", "path mode"),
      syscall<sys_rmdir>(84, "rmdir", "path"),
      syscall<sys_link>(86, "link", "oldpath newpath"),
      syscall<sys_unlink>(87, "unlink", "path"),
      syscall<sys_symlink>(88, "symlink", "target path"),
      syscall<sys_mknod>(133, "mknod", "path mode:file_mode device"),
      syscall<sys_chroot>(161, "chroot", "path"),
      syscall<sys_getdents<TypePlace::kBeforeName>>(
          217, "getdents64", "fd:dirfd buffer:out(data) size:u32=size(buffer)"),
      syscall<sys_mkdirat>(258, "mkdirat", "dirfd path mode"),
      syscall<sys_mknodat>(259, "mknodat", "dirfd path mode:file_mode device"),
      syscall<sys_unlinkat>(263, "unlinkat", "dirfd path flags:unlink_flags"),
      syscall<sys_renameat>(264, "renameat", "olddirfd:dirfd oldpath newdirfd:dirfd newpath"),
      syscall<sys_linkat>(265, "linkat",
                          "olddirfd:dirfd oldpath newdirfd:dirfd newpath flags:link_flags"),
      syscall<sys_symlinkat>(266, "symlinkat", "target dirfd path"),
      syscall<sys_renameat2>(316, "renameat2",
                             "olddirfd:dirfd oldpath newdirfd:dirfd newpath flags:rename_flags")
          .partial("No RENAME_WHITEOUT."),
  };
  return kRows;
}

}  // namespace cordon::sentry
