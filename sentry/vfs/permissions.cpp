#include "sentry/vfs/permissions.h"

#include <sys/stat.h>

#include "sentry/kernel/task.h"

namespace cordon::sentry {
namespace {

constexpr uint32_t kAnyExecute = S_IXUSR | S_IXGRP | S_IXOTH;
constexpr uint32_t kSetgidProgram = S_ISGID | S_IXGRP;

Access granted_by_mode(const Credentials& who, const Attributes& file) {
  if (who.uid.filesystem == file.uid) return file.permissions >> 6 & 7;
  return (who.in_group(file.gid) ? file.permissions >> 3 : file.permissions) & 7;
}

// What capabilities allow whatever the file's mode is.
bool overrides(FileType type, Access access, FunctionRef<bool(int)> has) {
  if (type == FileType::kDirectory) {
    return has(CAP_DAC_OVERRIDE) || ((access & kMayWrite) == 0 && has(CAP_DAC_READ_SEARCH));
  }
  if (access == kMayRead && has(CAP_DAC_READ_SEARCH)) return true;
  return (access & kMayExecute) == 0 && has(CAP_DAC_OVERRIDE);
}

}  // namespace

bool permits(const Credentials& who, FileType type, const Attributes& file, Access access) {
  const auto has = [&](int capability) { return who.has_over(file.uid, file.gid, capability); };
  if ((access & ~granted_by_mode(who, file)) == 0 || overrides(type, access, has)) return true;
  // Even root runs only what somebody may run.
  return has(CAP_DAC_OVERRIDE) && (file.permissions & kAnyExecute) != 0;
}

bool acts_as_owner(const Credentials& who, const Attributes& file) {
  return who.uid.filesystem == file.uid || who.has_over(file.uid, file.gid, CAP_FOWNER);
}

Result<void> check_access(Task& task, Inode& inode, Access access) {
  return check_access(task, task.credentials(), inode, access);
}

Result<void> check_access(Task& task, const Credentials& who, Inode& inode, Access access) {
  if (overrides(inode.type(), access, [&](int capability) { return who.has(capability); }))
    return {};
  const Result<Attributes> file = inode.attributes(task);
  if (!file.ok()) return file.error();
  if (!permits(who, inode.type(), *file, access)) return Errno{EACCES};
  return {};
}

Result<void> check_removal(const Credentials& who, const Attributes& directory,
                           const Attributes& file) {
  if (!permits(who, FileType::kDirectory, directory, kMayWrite | kMayExecute)) return Errno{EACCES};
  const bool sticky = (directory.permissions & S_ISVTX) != 0;
  if (sticky && !acts_as_owner(who, file) && !acts_as_owner(who, directory)) return Errno{EPERM};
  return {};
}

bool may_link(const Credentials& who, FileType type, const Attributes& file) {
  if (acts_as_owner(who, file)) return true;
  const bool privileged =
      (file.permissions & S_ISUID) != 0 || (file.permissions & kSetgidProgram) == kSetgidProgram;
  return type == FileType::kRegular && !privileged &&
         permits(who, type, file, kMayRead | kMayWrite);
}

void assign_ownership(const Credentials& who, const Attributes& directory, NewNode& node) {
  node.uid = who.uid.filesystem;
  node.gid = who.gid.filesystem;
  if ((directory.permissions & S_ISGID) == 0) return;

  node.gid = directory.gid;
  if (node.type == FileType::kDirectory) {
    node.permissions |= S_ISGID;
  } else if ((node.permissions & kSetgidProgram) == kSetgidProgram &&
             !may_keep_setgid(who, directory)) {
    node.permissions &= ~uint32_t{S_ISGID};
  }
}

bool may_keep_setgid(const Credentials& who, const Attributes& file) {
  return who.in_group(file.gid) || who.has_over(file.uid, file.gid, CAP_FSETID);
}

uint32_t without_set_ids(const Credentials& who, const Attributes& file) {
  // Without group execution the bit grants nothing, so it may stay.
  const bool keep_setgid = (file.permissions & S_IXGRP) == 0 && may_keep_setgid(who, file);
  return file.permissions & ~uint32_t{S_ISUID} & ~(keep_setgid ? 0 : uint32_t{S_ISGID});
}

}  // namespace cordon::sentry
