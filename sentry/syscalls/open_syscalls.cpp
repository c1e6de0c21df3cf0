#include <fcntl.h>

#include <linux/openat2.h>

#include "sentry/abi/file.h"
#include "sentry/syscalls/row.h"
#include "sentry/vfs/fd_table.h"
#include "sentry/vfs/open.h"

namespace cordon::sentry {
namespace {

constexpr uint64_t kKnownRestrictions = RESOLVE_NO_XDEV | RESOLVE_NO_MAGICLINKS |
                                        RESOLVE_NO_SYMLINKS | RESOLVE_BENEATH | RESOLVE_IN_ROOT |
                                        RESOLVE_CACHED;

// The number is taken first, so that a full table makes and truncates nothing.
Result<Fd> open_descriptor(Task& task, Fd directory, InString path, const OpenRequest& request) {
  const std::string text = TRY(path.read(task));
  auto slot = TRY(task.fds().reserve(task));
  FileRef file = TRY(open_file(task, directory, text, request));
  return std::move(slot).install(std::move(file), CloseOnExec{(request.flags & O_CLOEXEC) != 0});
}

Result<Fd> sys_openat(Task& task, Fd directory, InString path, uint32_t flags, uint32_t mode) {
  return open_descriptor(task, directory, path, TRY(OpenRequest::lenient(flags, mode)));
}

Result<Fd> sys_open(Task& task, InString path, uint32_t flags, uint32_t mode) {
  return sys_openat(task, kCurrentDirectory, path, flags, mode);
}

Result<Fd> sys_creat(Task& task, InString path, uint32_t mode) {
  return sys_open(task, path, O_CREAT | O_WRONLY | O_TRUNC, mode);
}

Result<Fd> sys_openat2(Task& task, Fd directory, InString path, InBytes in) {
  const auto how = TRY(in.read_extensible<OpenHow>(task, sizeof(OpenHow)));
  const auto restricts = [&](uint64_t all) { return (how.resolve & all) == all; };
  if ((how.resolve & ~kKnownRestrictions) != 0 || restricts(RESOLVE_BENEATH | RESOLVE_IN_ROOT)) {
    return Errno{EINVAL};
  }
  OpenRequest request = TRY(OpenRequest::strict(how.flags, how.mode));
  const bool changes =
      (how.flags & (O_CREAT | O_TRUNC)) != 0 || (how.flags & O_TMPFILE) == O_TMPFILE;
  if (restricts(RESOLVE_CACHED) && changes) return Errno{EAGAIN};
  request.restrictions = how.resolve;
  return open_descriptor(task, directory, path, request);
}

}  // namespace

std::span<const Syscall> open_syscalls() {
  static constexpr std::array kRows{
      syscall<sys_open>(2, "open", "path flags:open_flags mode"),
      syscall<sys_creat>(85, "creat", "path mode").returns("file"),
      syscall<sys_openat>(257, "openat", "dirfd path flags:open_flags mode"),
      syscall<sys_openat2>(437, "openat2", "dirfd path how:in(OpenHow) size"),
  };
  return kRows;
}

}  // namespace cordon::sentry
