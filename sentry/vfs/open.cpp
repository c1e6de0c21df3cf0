#include "sentry/vfs/open.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "sentry/kernel/task.h"
#include "sentry/security/landlock.h"
#include "sentry/vfs/inode_files.h"
#include "sentry/vfs/leases.h"
#include "sentry/vfs/metadata.h"
#include "sentry/vfs/operations.h"
#include "sentry/vfs/permissions.h"

namespace cordon::sentry {
namespace {

// O_TMPFILE is this bit and O_DIRECTORY, so that it fails on kernels that do not know it.
constexpr uint32_t kUnnamed = O_TMPFILE & ~O_DIRECTORY;
constexpr uint32_t kPathFlags = O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
constexpr uint32_t kKnownFlags = kPathFlags | O_ACCMODE | O_CREAT | O_EXCL | O_NOCTTY | O_TRUNC |
                                 O_APPEND | O_NONBLOCK | O_SYNC | O_ASYNC | O_DIRECT | kLargeFile |
                                 O_NOATIME | O_TMPFILE;

bool has(uint64_t flags, uint32_t any) { return (flags & any) != 0; }

Access access_for(uint32_t flags) {
  const uint32_t mode = flags & O_ACCMODE;
  return (mode != O_WRONLY ? kMayRead : 0) |
         (mode != O_RDONLY || has(flags, O_TRUNC) ? kMayWrite : 0);
}

Result<void> check_opening(Task& task, const Path& path, uint32_t flags) {
  const Access access = access_for(flags);
  Inode& inode = path.inode();
  switch (inode.type()) {
    case FileType::kSymlink: return Errno{ELOOP};
    case FileType::kDirectory:
      if (has(access, kMayWrite)) return Errno{EISDIR};
      break;
    case FileType::kRegular:
      if (has(access, kMayWrite)) TRY(path.mount->check_writable());
      break;
    case FileType::kCharacterDevice:
    case FileType::kBlockDevice:
      if (path.mount->flags().no_devices) return Errno{EACCES};
      break;
    default: break;
  }
  TRY(check_access(task, inode, access));
  if (has(flags, O_NOATIME) && !acts_as_owner(task.credentials(), TRY(inode.attributes(task)))) {
    return Errno{EPERM};
  }
  return {};
}

// Gives the rights that the open file is to have.
Result<landlock::Rights> check_rules(const Task& task, const Path& path, uint32_t flags,
                                     ContentClaim::Use use) {
  const landlock::Rights rights = landlock::rights_at(task.credentials(), path);
  const FileType type = path.inode().type();
  const uint32_t mode = flags & O_ACCMODE;
  landlock::Rights wanted = use == ContentClaim::Use::kExecute ? landlock::kExecute : 0;
  if (mode == O_RDONLY || mode == O_RDWR) {
    wanted |= type == FileType::kDirectory ? landlock::kReadDirectory : landlock::kReadFile;
  }
  if (mode == O_WRONLY || mode == O_RDWR) wanted |= landlock::kWriteFile;
  if (has(flags, O_TRUNC) && type == FileType::kRegular) wanted |= landlock::kTruncate;
  if ((wanted & ~rights) != 0) return Errno{EACCES};
  return rights;
}

// Every open that reaches a file system comes through here.
Result<FileRef> open_permitted(Task& task, const Path& path, uint32_t flags,
                               ContentClaim::Use use = ContentClaim::Use::kWrite) {
  Inode& inode = path.inode();
  const landlock::Rights rights = TRY(check_rules(task, path, flags, use));
  const bool is_regular = inode.type() == FileType::kRegular;
  const bool writes = has(access_for(flags), kMayWrite);
  if (is_regular) TRY(Leases::clear_way(task, inode, writes, !has(flags, O_NONBLOCK)));
  ContentClaim claim;
  if (is_regular && (use == ContentClaim::Use::kExecute || writes))
    claim = TRY(ContentClaim::of(inode, use));

  FileRef file = TRY(inode.open(task, path, flags));
  if (has(flags, O_DIRECT) && !is_regular) return Errno{EINVAL};
  file->rights = static_cast<uint16_t>(rights);
  file->announce();
  if (is_regular && has(flags, O_TRUNC)) TRY(change_size(task, path, 0));
  if (use == ContentClaim::Use::kExecute || file->writable()) file->keep(std::move(claim));
  return file;
}

// Whoever makes a file may open it, whatever its permissions say.
Result<FileRef> open_or_create(Task& task, Walk& walk, const OpenRequest& request) {
  bool created = false;
  const Path path = TRY(walk.finish_creating([&](const Path& directory, std::string_view name) {
    Result<Path> made = create_in(task, directory, name, {.permissions = request.permissions});
    created = made.ok();
    return made;
  }));
  if (created) return open_permitted(task, path, request.flags & ~uint32_t{O_TRUNC});
  if (has(request.flags, O_EXCL)) return Errno{EEXIST};
  if (path.inode().type() == FileType::kDirectory) return Errno{EISDIR};
  return open_path(task, path, request.flags);
}

Result<FileRef> open_unnamed(Task& task, const Path& directory, const OpenRequest& request) {
  if (directory.inode().type() != FileType::kDirectory) return Errno{ENOTDIR};
  const Path path = TRY(create_unnamed_in(task, directory, request.permissions));
  path.inode().vfs.linkable = !has(request.flags, O_EXCL);
  return open_permitted(task, path, request.flags & ~uint32_t{O_TRUNC});
}

}  // namespace

Result<OpenRequest> OpenRequest::lenient(uint32_t flags, uint32_t permissions) {
  flags &= has(flags, O_PATH) ? kPathFlags : kKnownFlags;
  return strict(flags, has(flags, O_CREAT | kUnnamed) ? permissions & ALLPERMS : 0);
}

Result<OpenRequest> OpenRequest::strict(uint64_t flags, uint64_t permissions) {
  const uint64_t known = has(flags, O_PATH) ? kPathFlags : kKnownFlags;
  const uint64_t usable_permissions = has(flags, O_CREAT | kUnnamed) ? ALLPERMS : 0;
  if ((flags & ~known) != 0 || (permissions & ~usable_permissions) != 0) return Errno{EINVAL};
  if (has(flags, O_CREAT) && has(flags, O_DIRECTORY)) return Errno{EINVAL};
  if (has(flags, kUnnamed) && (!has(flags, O_DIRECTORY) || !has(flags, O_ACCMODE))) {
    return Errno{EINVAL};
  }

  if (!has(flags, O_PATH)) flags |= kLargeFile;
  if (has(flags, O_SYNC)) flags |= O_DSYNC;
  return OpenRequest{static_cast<uint32_t>(flags), static_cast<uint32_t>(permissions)};
}

Result<FileRef> open_file(Task& task, Fd directory, std::string_view path,
                          const OpenRequest& request) {
  const uint32_t flags = request.flags;
  const bool exclusive = has(flags, O_CREAT) && has(flags, O_EXCL);
  Walk walk(
      task, path,
      {.follow = !exclusive && !has(flags, O_NOFOLLOW), .restrictions = request.restrictions});
  TRY(walk.start(directory));
  if (has(flags, O_CREAT)) return open_or_create(task, walk, request);
  const Path found = TRY(walk.finish());
  return has(flags, kUnnamed) ? open_unnamed(task, found, request) : open_path(task, found, flags);
}

Result<FileRef> open_file(Task& task, Fd directory, std::string_view path, uint32_t flags,
                          uint32_t permissions) {
  return open_file(task, directory, path, TRY(OpenRequest::lenient(flags, permissions)));
}

Result<FileRef> open_path(Task& task, const Path& path, uint32_t flags) {
  if (has(flags, O_DIRECTORY) && path.inode().type() != FileType::kDirectory) return Errno{ENOTDIR};
  if (has(flags, O_PATH)) return open_path_file(task, path, flags);
  TRY(check_opening(task, path, flags));
  return open_permitted(task, path, flags);
}

Result<FileRef> open_executable(Task& task, Fd directory, std::string_view path,
                                uint32_t at_flags) {
  const Path found = TRY(resolve(task, directory, path, ResolveOptions::from_at_flags(at_flags)));
  const FileType type = found.inode().type();
  if (type == FileType::kSymlink) return Errno{ELOOP};
  if (type != FileType::kRegular || !allows_execution(*found.mount)) return Errno{EACCES};
  TRY(check_access(task, found.inode(), kMayExecute));
  return open_permitted(task, found, O_RDONLY | kLargeFile, ContentClaim::Use::kExecute);
}

bool allows_execution(const Mount& mount) { return !mount.flags().no_execute; }

}  // namespace cordon::sentry
