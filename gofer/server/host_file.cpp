#include "gofer/server/host_file.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <linux/magic.h>
#include <linux/openat2.h>

#include <algorithm>
#include <climits>

namespace cordon::gofer {
namespace {

constexpr int64_t kConfigfsMagic = 0x62656570;
constexpr int64_t kFuseControlMagic = 0x65735543;
constexpr int64_t kMessageQueueMagic = 0x19800202;
constexpr int64_t kNfsdMagic = 0x6e667364;

constexpr auto kKernelInterfaces = std::to_array<int64_t>(
    {PROC_SUPER_MAGIC,     SYSFS_MAGIC,       CGROUP_SUPER_MAGIC, CGROUP2_SUPER_MAGIC,
     DEBUGFS_MAGIC,        TRACEFS_MAGIC,     SECURITYFS_MAGIC,   SELINUX_MAGIC,
     SMACK_MAGIC,          AAFS_MAGIC,        BPF_FS_MAGIC,       BINFMTFS_MAGIC,
     DEVPTS_SUPER_MAGIC,   EFIVARFS_MAGIC,    PSTOREFS_MAGIC,     NSFS_MAGIC,
     RDTGROUP_SUPER_MAGIC, XENFS_SUPER_MAGIC, kConfigfsMagic,     kFuseControlMagic,
     kMessageQueueMagic,   kNfsdMagic});

Result<UniqueFd> adopt(int64_t fd) {
  TRY(checked(fd));
  return UniqueFd(static_cast<int>(fd));
}

Result<UniqueFd> open_confined(int directory, const std::string& path, int flags, uint32_t mode,
                               uint64_t resolve) {
  open_how how{.flags = static_cast<uint32_t>(flags | O_CLOEXEC),
               .mode = mode,
               .resolve = resolve | RESOLVE_BENEATH | RESOLVE_NO_MAGICLINKS};
  return adopt(TEMP_FAILURE_RETRY(syscall(SYS_openat2, directory, path.c_str(), &how, sizeof how)));
}

Time time_of(const statx_timestamp& time) { return {time.tv_sec, time.tv_nsec}; }

Result<std::string> read_link(int directory, const std::string& name) {
  std::array<char, PATH_MAX> target;
  const ssize_t size = readlinkat(directory, name.c_str(), target.data(), target.size());
  // The link has been replaced by something else since it was seen.
  if (size < 0) return Errno{errno == EINVAL ? ESTALE : errno};
  return std::string(target.data(), static_cast<size_t>(size));
}

}  // namespace

Result<HostFile> HostFile::of(std::shared_ptr<const UniqueFd> descriptor) {
  Status status = TRY(status_at(descriptor->get()));
  return HostFile{std::move(descriptor), std::move(status)};
}

Result<HostFile> HostFile::of(UniqueFd descriptor) {
  return of(std::make_shared<const UniqueFd>(std::move(descriptor)));
}

Result<UniqueFd> open_beneath(int directory, const std::string& path, int flags, uint32_t mode) {
  return open_confined(directory, path, flags | O_NOFOLLOW, mode, RESOLVE_NO_SYMLINKS);
}

Result<UniqueFd> locate_through_links(int directory, const std::string& path) {
  return open_confined(directory, path, O_PATH, 0, 0);
}

Result<Status> status_at(int directory, const std::string& name) {
  struct statx host {};
  TRY(checked(statx(directory, name.c_str(), AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT,
                    STATX_BASIC_STATS | STATX_MNT_ID, &host)));
  Status status{.identity = {makedev(host.stx_dev_major, host.stx_dev_minor), host.stx_ino},
                .mount = host.stx_mnt_id,
                .mode = host.stx_mode,
                .links = host.stx_nlink,
                .uid = host.stx_uid,
                .gid = host.stx_gid,
                .represented_device = makedev(host.stx_rdev_major, host.stx_rdev_minor),
                .size = host.stx_size,
                .blocks = host.stx_blocks,
                .accessed = time_of(host.stx_atime),
                .modified = time_of(host.stx_mtime),
                .changed = time_of(host.stx_ctime)};
  if (status.type() == S_IFLNK) status.link_target = TRY(read_link(directory, name));
  return status;
}

Result<bool> is_kernel_interface(int fd) {
  struct statfs file_system {};
  TRY(checked(fstatfs(fd, &file_system)));
  return std::count(kKernelInterfaces.begin(), kKernelInterfaces.end(), file_system.f_type) != 0;
}

Result<std::optional<int64_t>> read_directory(int fd, int64_t position,
                                              FunctionRef<bool(const dirent64&)> visit) {
  if (position != 0) TRY(checked(lseek(fd, position, SEEK_SET)));
  // The last record may be shorter than a dirent64, so one is kept spare.
  std::array<dirent64, 64> buffer;
  const Bytes records = std::as_bytes(std::span(buffer));
  while (true) {
    const ssize_t size = getdents64(fd, buffer.data(), records.size() - sizeof(dirent64));
    TRY(checked(size));
    if (size == 0) return std::optional<int64_t>();
    for (size_t at = 0; at < static_cast<size_t>(size);) {
      const auto& record = *reinterpret_cast<const dirent64*>(&records[at]);
      if (!visit(record)) return std::optional<int64_t>(record.d_off);
      at += record.d_reclen;
    }
  }
}

Result<UniqueFd> Reopener::open(int fd, int flags) const {
  return adopt(
      TEMP_FAILURE_RETRY(openat(directory_.get(), std::to_string(fd).c_str(), flags | O_CLOEXEC)));
}

Result<void> Reopener::set_permissions(int fd, uint32_t permissions) const {
  return checked(fchmodat(directory_.get(), std::to_string(fd).c_str(), permissions, 0));
}

Result<void> Reopener::link(int fd, int directory, const std::string& name) const {
  return checked(linkat(directory_.get(), std::to_string(fd).c_str(), directory, name.c_str(),
                        AT_SYMLINK_FOLLOW));
}

}  // namespace cordon::gofer
