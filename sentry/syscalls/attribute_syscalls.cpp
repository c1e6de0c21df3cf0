#include <fcntl.h>
#include <sys/stat.h>

#include "sentry/abi/file.h"
#include "sentry/syscalls/path_arguments.h"
#include "sentry/syscalls/row.h"
#include "sentry/vfs/metadata.h"

namespace cordon::sentry {
namespace {

// Of the last access, and of the last modification.
using Times = std::array<Timespec, 2>;
using MicrosecondTimes = std::array<Timeval, 2>;

constexpr Times kBothNow{{{0, UTIME_NOW}, {0, UTIME_NOW}}};

Result<uint32_t> sys_umask(Task& task, uint32_t mask) {
  return std::exchange(task.fs().umask, mask & ACCESSPERMS);
}

Result<void> sys_fchmodat2(Task& task, Fd directory, InString path, uint32_t mode, AtFlags flags) {
  TRY(flags.known_or(EINVAL));
  return change_mode(task, TRY(resolve_argument(task, directory, path, flags.bits)), mode);
}

Result<void> sys_fchmodat(Task& task, Fd directory, InString path, uint32_t mode) {
  return sys_fchmodat2(task, directory, path, mode, {0});
}

Result<void> sys_chmod(Task& task, InString path, uint32_t mode) {
  return sys_fchmodat(task, kCurrentDirectory, path, mode);
}

Result<void> sys_fchmod(Task& task, Fd fd, uint32_t mode) {
  return change_mode(task, TRY(place_of_open_file(task, fd)), mode);
}

Result<void> give_away(Task& task, const Path& file, Uid uid, Gid gid) {
  const Uid owner = TRY(task.users().uids.accept_if_given(uid));
  return change_owner(task, file, owner, TRY(task.users().gids.accept_if_given(gid)));
}

Result<void> sys_fchownat(Task& task, Fd directory, InString path, Uid uid, Gid gid,
                          AtFlags flags) {
  TRY(flags.known_or(EINVAL));
  return give_away(task, TRY(resolve_argument(task, directory, path, flags.bits)), uid, gid);
}

Result<void> sys_chown(Task& task, InString path, Uid uid, Gid gid) {
  return sys_fchownat(task, kCurrentDirectory, path, uid, gid, {0});
}

Result<void> sys_lchown(Task& task, InString path, Uid uid, Gid gid) {
  return sys_fchownat(task, kCurrentDirectory, path, uid, gid, {AT_SYMLINK_NOFOLLOW});
}

Result<void> sys_fchown(Task& task, Fd fd, Uid uid, Gid gid) {
  return give_away(task, TRY(place_of_open_file(task, fd)), uid, gid);
}

// A null path stands for the descriptor itself.
Result<void> set_times(Task& task, Fd directory, InString path, const Times& times, AtFlags flags) {
  TRY(flags.known_or(EINVAL));
  const bool by_descriptor = path.is_null() && directory != kCurrentDirectory;
  if (by_descriptor && flags.bits != 0) return Errno{EINVAL};
  const Path file = TRY(by_descriptor ? place_of_open_file(task, directory)
                                      : resolve_argument(task, directory, path, flags.bits));
  return change_times(task, file, times[0], times[1]);
}

Result<void> sys_utimensat(Task& task, Fd directory, InString path, In<Times> in, AtFlags flags) {
  const Times times = TRY(in.read_optional(task)).value_or(kBothNow);
  // With nothing to do, Linux does not even look at the path.
  if (times[0].nanoseconds == UTIME_OMIT && times[1].nanoseconds == UTIME_OMIT) return {};
  return set_times(task, directory, path, times, flags);
}

Result<Timespec> to_timespec(Timeval time) {
  if (time.microseconds < 0 || time.microseconds >= 1'000'000) return Errno{EINVAL};
  return Timespec{time.seconds, time.microseconds * 1000};
}

Result<void> sys_futimesat(Task& task, Fd directory, InString path, In<MicrosecondTimes> in) {
  Times times = kBothNow;
  if (const auto given = TRY(in.read_optional(task))) {
    times[0] = TRY(to_timespec((*given)[0]));
    times[1] = TRY(to_timespec((*given)[1]));
  }
  return set_times(task, directory, path, times, {0});
}

Result<void> sys_utimes(Task& task, InString path, In<MicrosecondTimes> in) {
  return sys_futimesat(task, kCurrentDirectory, path, in);
}

Result<void> sys_utime(Task& task, InString path, In<Utimbuf> in) {
  const auto given = TRY(in.read_optional(task));
  const Times times = given ? Times{{{given->accessed, 0}, {given->modified, 0}}} : kBothNow;
  return set_times(task, kCurrentDirectory, path, times, {0});
}

}  // namespace

std::span<const Syscall> attribute_syscalls() {
  static constexpr std::array kRows{
      syscall<sys_chmod>(90, "chmod", "path mode"),
      syscall<sys_fchmod>(91, "fchmod", "fd mode"),
      syscall<sys_chown>(92, "chown", "path uid gid"),
      syscall<sys_fchown>(93, "fchown", "fd uid gid"),
      syscall<sys_lchown>(94, "lchown", "path uid gid"),
      syscall<sys_umask>(95, "umask", "mask:mode").returns("mode"),
      syscall<sys_utime>(132, "utime", "path times"),
      syscall<sys_utimes>(235, "utimes", "path times:in(Timeval[2])"),
      syscall<sys_fchownat>(260, "fchownat", "dirfd path uid gid flags:at_flags"),
      syscall<sys_futimesat>(261, "futimesat", "dirfd path times:in(Timeval[2])"),
      syscall<sys_fchmodat>(268, "fchmodat", "dirfd path mode"),
      syscall<sys_utimensat>(280, "utimensat", "dirfd path times:in(Timespec[2]) flags:at_flags"),
      syscall<sys_fchmodat2>(452, "fchmodat2", "dirfd path mode flags:at_flags"),
  };
  return kRows;
}

}  // namespace cordon::sentry
