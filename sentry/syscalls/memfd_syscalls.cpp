#include <fcntl.h>
#include <sys/mman.h>

#include "sentry/fs/tmpfs/tmpfs.h"
#include "sentry/syscalls/row.h"
#include "sentry/vfs/fd_table.h"
#include "sentry/vfs/open.h"

namespace cordon::sentry {
namespace {

// With its NUL. Linux leaves room for "memfd:" in a name of the greatest length.
constexpr size_t kMaxNameSize = 250;

Result<Fd> sys_memfd_create(Task& task, InString name_in,
                            Flags<MFD_CLOEXEC | MFD_ALLOW_SEALING> requested) {
  const auto flags = TRY(requested.known_or(EINVAL));
  auto read_name = name_in.read(task, kMaxNameSize);
  if (read_name.failed_with(ENAMETOOLONG)) return Errno{EINVAL};
  const std::string name = TRY(read_name);
  auto slot = TRY(task.fds().reserve(task));

  const NewNode node{.permissions = 0777,
                     .uid = task.credentials().uid.filesystem,
                     .gid = task.credentials().gid.filesystem};
  const InodeRef inode = TRY(make_memory_file(task.kernel(), node, flags.has(MFD_ALLOW_SEALING)));
  const Path path = TRY(detached_path(inode, "/memfd:" + name + " (deleted)"));
  FileRef file = TRY(inode->open(task, path, O_RDWR | kLargeFile));
  return std::move(slot).install(std::move(file), CloseOnExec{flags.has(MFD_CLOEXEC)});
}

}  // namespace

std::span<const Syscall> memfd_syscalls() {
  static constexpr std::array kRows{
      syscall<sys_memfd_create>(319, "memfd_create", "name:in(string) flags:memfd_flags")
          .returns("file")
          .partial("No huge pages."),
  };
  return kRows;
}

}  // namespace cordon::sentry
