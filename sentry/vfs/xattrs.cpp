#include "sentry/vfs/xattrs.h"

#include <sys/stat.h>

#include <linux/capability.h>

#include "sentry/kernel/task.h"
#include "sentry/vfs/mount.h"
#include "sentry/vfs/notify.h"
#include "sentry/vfs/permissions.h"

namespace cordon::sentry {
namespace {

constexpr std::string_view kUser = "user.";
constexpr std::string_view kTrusted = "trusted.";
constexpr std::string_view kSecurity = "security.";

Result<void> check_user_access(Task& task, Inode& inode, Access access) {
  // The modes of other files are not about their contents.
  if (inode.type() != FileType::kRegular && inode.type() != FileType::kDirectory) {
    return Errno{access == kMayWrite ? EPERM : ENODATA};
  }
  const Attributes file = TRY(inode.attributes(task));
  const bool is_sticky = inode.type() == FileType::kDirectory && (file.permissions & S_ISVTX) != 0;
  if (access == kMayWrite && is_sticky && !acts_as_owner(task.credentials(), file))
    return Errno{EPERM};
  if (!permits(task.credentials(), inode.type(), file, access)) return Errno{EACCES};
  return {};
}

Result<void> check_use(Task& task, Inode& inode, std::string_view name, Access access) {
  const bool is_administrator = task.credentials().has(CAP_SYS_ADMIN);
  if (name.starts_with(kUser)) {
    TRY(check_user_access(task, inode, access));
  } else if (name.starts_with(kTrusted)) {
    if (!is_administrator) return Errno{access == kMayWrite ? EPERM : ENODATA};
  } else if (name.starts_with(kSecurity) && name != "security.capability" &&
             name != "security.selinux") {
    if (access == kMayWrite && !is_administrator) return Errno{EPERM};
  } else {
    return Errno{EOPNOTSUPP};
  }
  if (name == kUser || name == kTrusted || name == kSecurity) return Errno{EINVAL};
  return {};
}

}  // namespace

Result<std::string> get_xattr(Task& task, const Path& path, const std::string& name) {
  TRY(check_use(task, path.inode(), name, kMayRead));
  return path.inode().get_xattr(task, name);
}

Result<std::vector<std::string>> list_xattrs(Task& task, const Path& path) {
  std::vector<std::string> names = TRY(path.inode().list_xattrs(task));
  if (!task.credentials().has(CAP_SYS_ADMIN)) {
    std::erase_if(names, [](const std::string& name) { return name.starts_with(kTrusted); });
  }
  return names;
}

Result<void> change_xattr(Task& task, const Path& path, const XattrChange& change) {
  TRY(path.mount->check_writable());
  TRY(check_use(task, path.inode(), change.name, kMayWrite));
  TRY(path.inode().change_xattr(task, change));
  notify(*path.dentry, IN_ATTRIB);
  return {};
}

Result<void> copy_xattrs(Task& task, Inode& from, Inode& to) {
  for (const std::string& name : TRY(from.list_xattrs(task))) {
    auto value = from.get_xattr(task, name);
    if (value.failed_with(ENODATA)) continue;  // The host has just removed it.
    std::string text = TRY(value);
    const Result<void> copied = to.change_xattr(task, {name, std::move(text)});
    if (!copied.failed_with(EOPNOTSUPP)) TRY(copied);
  }
  return {};
}

}  // namespace cordon::sentry
