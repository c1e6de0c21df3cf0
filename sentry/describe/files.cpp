// Descriptors, files, and waiting for them.
#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/timerfd.h>
#include <sys/uio.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <linux/aio_abi.h>
#include <linux/close_range.h>
#include <linux/nsfs.h>
#include <linux/openat2.h>
#include <linux/random.h>

#include <cstdio>

#include "sentry/describe/definer.h"

// The C library makes it 0, but the kernel sets it for every file.
#undef O_LARGEFILE
#define O_LARGEFILE 0100000

namespace cordon::describe {
namespace {

void define_basics(Definer& define) {
  define.resource("fd");
  define.resource("pid");
  define.resource("address:u64", {{"NULL", 0}});
  define.resource("dirfd:fd", NAMED(AT_FDCWD));
  for (const char* sort :
       {"file:fd", "pipe:fd", "tty:fd", "epoll:fd", "timerfd:fd", "eventfd:fd", "signalfd:fd",
        "socket:fd", "pidfd:fd", "inotify:fd", "queue:fd", "ruleset:fd"}) {
    define.resource(sort);
  }
  for (const char* alias :
       {"path:string", "xattr_name:string", "uid:i32", "gid:i32", "offset:i64", "length:u64",
        "seconds:i64", "milliseconds:i32", "microseconds:i64", "device:x32", "mask_size:u64"}) {
    define.alias(alias);
  }
  define.choice("nanoseconds:i64", NAMED(UTIME_NOW, UTIME_OMIT));
  define.structure("Timespec", "seconds nanoseconds");
  define.structure("Timeval", "seconds microseconds");
  define.structure("Iovec", "base:in(data) size:u64=size(base)");
  define.structure("OutIovec", "base:out(data) size:u64=size(base)");
}

void define_path_flags(Definer& define) {
  define.mode("mode", {});
  define.mode("file_mode", NAMED(S_IFREG, S_IFDIR, S_IFLNK, S_IFIFO, S_IFSOCK, S_IFCHR, S_IFBLK));
  // A flag that includes another comes before it.
  define.flags("open_flags",
               NAMED(O_RDONLY, O_WRONLY, O_RDWR, O_CREAT, O_EXCL, O_NOCTTY, O_TRUNC, O_APPEND,
                     O_NONBLOCK, O_SYNC, O_DSYNC, O_ASYNC, O_DIRECT, O_TMPFILE, O_DIRECTORY,
                     O_NOFOLLOW, O_NOATIME, O_LARGEFILE, O_CLOEXEC, O_PATH),
               O_ACCMODE);
  define.flags("resolve_flags:u64",
               NAMED(RESOLVE_NO_XDEV, RESOLVE_NO_MAGICLINKS, RESOLVE_NO_SYMLINKS, RESOLVE_BENEATH,
                     RESOLVE_IN_ROOT, RESOLVE_CACHED));
  define.flags("at_flags", NAMED(AT_SYMLINK_NOFOLLOW, AT_EMPTY_PATH));
  define.flags("stat_flags", NAMED(AT_SYMLINK_NOFOLLOW, AT_EMPTY_PATH, AT_NO_AUTOMOUNT,
                                   AT_STATX_FORCE_SYNC, AT_STATX_DONT_SYNC));
  define.flags("statx_mask", NAMED(STATX_BASIC_STATS, STATX_TYPE, STATX_MODE, STATX_NLINK,
                                   STATX_UID, STATX_GID, STATX_ATIME, STATX_MTIME, STATX_CTIME,
                                   STATX_INO, STATX_SIZE, STATX_BLOCKS, STATX_BTIME, STATX_MNT_ID));
  define.flags("access_mode", NAMED(F_OK, R_OK, W_OK, X_OK));
  define.flags("access_flags", NAMED(AT_EACCESS, AT_SYMLINK_NOFOLLOW, AT_EMPTY_PATH));
  define.flags("link_flags", NAMED(AT_SYMLINK_FOLLOW, AT_EMPTY_PATH));
  define.flags("unlink_flags", NAMED(AT_REMOVEDIR));
  define.flags("rename_flags", NAMED(RENAME_NOREPLACE, RENAME_EXCHANGE, RENAME_WHITEOUT));
  define.flags("xattr_flags", NAMED(XATTR_CREATE, XATTR_REPLACE));
}

void define_descriptor_flags(Definer& define) {
  define.choice("whence", NAMED(SEEK_SET, SEEK_CUR, SEEK_END, SEEK_DATA, SEEK_HOLE));
  define.flags("dup_flags", NAMED(O_CLOEXEC));
  define.flags("close_flags", NAMED(CLOSE_RANGE_UNSHARE, CLOSE_RANGE_CLOEXEC));
  define.flags("pipe_flags", NAMED(O_CLOEXEC, O_NONBLOCK, O_DIRECT));
  define.flags("transfer_flags", NAMED(RWF_HIPRI, RWF_DSYNC, RWF_SYNC, RWF_NOWAIT, RWF_APPEND));
  define.flags("flock_flags", NAMED(LOCK_SH, LOCK_EX, LOCK_UN, LOCK_NB),
               LOCK_SH | LOCK_EX | LOCK_UN);
  define.flags("allocate_flags",
               NAMED(FALLOC_FL_KEEP_SIZE, FALLOC_FL_PUNCH_HOLE, FALLOC_FL_COLLAPSE_RANGE,
                     FALLOC_FL_ZERO_RANGE, FALLOC_FL_INSERT_RANGE, FALLOC_FL_UNSHARE_RANGE));
  define.flags("sync_flags", NAMED(SYNC_FILE_RANGE_WAIT_BEFORE, SYNC_FILE_RANGE_WRITE,
                                   SYNC_FILE_RANGE_WAIT_AFTER));
  define.choice("file_advice", NAMED(POSIX_FADV_NORMAL, POSIX_FADV_RANDOM, POSIX_FADV_SEQUENTIAL,
                                     POSIX_FADV_WILLNEED, POSIX_FADV_DONTNEED, POSIX_FADV_NOREUSE));
  define.flags("memfd_flags", NAMED(MFD_CLOEXEC, MFD_ALLOW_SEALING, MFD_HUGETLB));
  define.flags("eventfd_flags", NAMED(EFD_CLOEXEC, EFD_NONBLOCK, EFD_SEMAPHORE));
  define.flags("signalfd_flags", NAMED(SFD_CLOEXEC, SFD_NONBLOCK));
  define.flags("timerfd_flags", NAMED(TFD_CLOEXEC, TFD_NONBLOCK));
  define.flags("timerfd_setting", NAMED(TFD_TIMER_ABSTIME, TFD_TIMER_CANCEL_ON_SET));
}

void define_file_structs(Definer& define) {
  define.structure("Stat",
                   "device:x64 number:u64 links:u64 mode:file_mode uid gid _:pad[4] "
                   "represented_device:x64 size:i64 block_size:u64 blocks:u64 accessed:Timespec "
                   "modified:Timespec changed:Timespec _:pad[24]");
  define.structure("Statx",
                   "mask:statx_mask block_size:u32 attributes:x64 links:u32 uid gid "
                   "mode:file_mode/2 _:pad[2] number:u64 size:u64 blocks:u64 attributes_mask:x64 "
                   "accessed:Timespec born:Timespec changed:Timespec modified:Timespec "
                   "represented_device:u32[2] device:u32[2] mount_id:u64 _:pad[104]");
  define.structure("Statfs",
                   "magic:x64 block_size:u64 blocks:u64 free_blocks:u64 available_blocks:u64 "
                   "files:u64 free_files:u64 id:x64 max_name_size:u64 fragment_size:u64 flags:x64 "
                   "_:pad[32]");
  define.structure("OpenHow", "flags:open_flags/8 mode:mode/8 resolve:resolve_flags");
  define.structure("Utimbuf", "accessed:seconds modified:seconds");
  define.choice("lock_type:i16", NAMED(F_RDLCK, F_WRLCK, F_UNLCK));
  define.structure(
      "Flock", "type:lock_type whence:whence/2 _:pad[4] start:offset length:offset pid _:pad[4]");
  define.choice("owner_kind", NAMED(F_OWNER_TID, F_OWNER_PID, F_OWNER_PGRP));
  define.structure("FileOwner", "kind:owner_kind id:pid");
}

void define_polling(Definer& define) {
  define.flags("poll_events:u16", NAMED(POLLIN, POLLPRI, POLLOUT, POLLERR, POLLHUP, POLLNVAL,
                                        POLLRDNORM, POLLWRNORM, POLLRDHUP));
  define.structure("PollEntry", "fd wanted:poll_events returned:poll_events");
  define.alias("descriptor_set:x64[]", Type::Role::kBitSet);
  define.alias("descriptor_count:i32", Type::Role::kBitCount);
  define.flags("epoll_flags", NAMED(EPOLL_CLOEXEC));
  define.choice("epoll_operation", NAMED(EPOLL_CTL_ADD, EPOLL_CTL_MOD, EPOLL_CTL_DEL));
  define.flags("epoll_events", NAMED(EPOLLIN, EPOLLPRI, EPOLLOUT, EPOLLERR, EPOLLHUP, EPOLLRDHUP,
                                     EPOLLEXCLUSIVE, EPOLLWAKEUP, EPOLLONESHOT, EPOLLET));
  define.structure("EpollEvent", "events:epoll_events data:x64");
}

void define_events_and_transfers(Definer& define) {
  define.resource("watch");
  define.flags("watch_flags",
               NAMED(IN_ACCESS, IN_MODIFY, IN_ATTRIB, IN_CLOSE_WRITE, IN_CLOSE_NOWRITE, IN_OPEN,
                     IN_MOVED_FROM, IN_MOVED_TO, IN_CREATE, IN_DELETE, IN_DELETE_SELF, IN_MOVE_SELF,
                     IN_ONLYDIR, IN_DONT_FOLLOW, IN_EXCL_UNLINK, IN_MASK_CREATE, IN_MASK_ADD,
                     IN_ONESHOT, IN_UNMOUNT, IN_Q_OVERFLOW, IN_IGNORED, IN_ISDIR));
  define.flags("pidfd_flags", NAMED(O_NONBLOCK));
  define.flags("splice_flags",
               NAMED(SPLICE_F_MOVE, SPLICE_F_NONBLOCK, SPLICE_F_MORE, SPLICE_F_GIFT));
  define.structure("XattrArguments", "value:in(data) size:u32=size(value) flags:xattr_flags");
  define.structure("OutXattrArguments", "value:out(data) size:u32=size(value) flags:u32");
  define.resource("io_context:x64");
  define.choice("io_operation:u16", NAMED(IOCB_CMD_PREAD, IOCB_CMD_PWRITE, IOCB_CMD_FSYNC,
                                          IOCB_CMD_FDSYNC, IOCB_CMD_PREADV, IOCB_CMD_PWRITEV));
  define.flags("io_flags", NAMED(IOCB_FLAG_RESFD));
  define.structure(
      "IoRequest",
      "data:x64 _:pad[4] transfer_flags operation:io_operation priority:i16 fd buffer:inout(data) "
      "size:u64=size(buffer) offset _:pad[8] flags:io_flags counter:eventfd");
  define.structure("IoEvent", "data:x64 request:x64 result:i64 second_result:i64");
}

}  // namespace

void define_file_types(Definer& define) {
  define_basics(define);
  define_path_flags(define);
  define_descriptor_flags(define);
  define_file_structs(define);
  define_polling(define);
  define_events_and_transfers(define);
}

void define_file_variants(Definer& define) {
  define.flags("descriptor_flags", NAMED(FD_CLOEXEC));
  define.flags("seals",
               NAMED(F_SEAL_SEAL, F_SEAL_SHRINK, F_SEAL_GROW, F_SEAL_WRITE, F_SEAL_FUTURE_WRITE));
  const auto fcntl = [&](const std::string& changes, const Constants& commands) {
    define.variants("fcntl", "command=% " + changes, commands);
  };
  fcntl("-argument", NAMED(F_GETOWN));
  fcntl("-argument result:signal", NAMED(F_GETSIG));
  fcntl("-argument result:lock_type", NAMED(F_GETLEASE));
  fcntl("-argument result:seals", NAMED(F_GET_SEALS));
  fcntl("-argument result:descriptor_flags", NAMED(F_GETFD));
  fcntl("-argument result:open_flags", NAMED(F_GETFL));
  fcntl("argument:i32 result:fd", NAMED(F_DUPFD, F_DUPFD_CLOEXEC));
  fcntl("argument:descriptor_flags", NAMED(F_SETFD));
  fcntl("argument:open_flags", NAMED(F_SETFL));
  fcntl("argument:pid", NAMED(F_SETOWN));
  fcntl("argument:signal", NAMED(F_SETSIG));
  fcntl("argument:in(FileOwner)", NAMED(F_SETOWN_EX));
  fcntl("argument:out(FileOwner)", NAMED(F_GETOWN_EX));
  fcntl("fd:file argument:inout(Flock)", NAMED(F_GETLK, F_OFD_GETLK));
  fcntl("fd:file argument:in(Flock)", NAMED(F_SETLK, F_SETLKW, F_OFD_SETLK, F_OFD_SETLKW));
  fcntl("fd:file argument:lock_type", NAMED(F_SETLEASE));
  define.flags("directory_events", NAMED(DN_ACCESS, DN_MODIFY, DN_CREATE, DN_DELETE, DN_RENAME,
                                         DN_ATTRIB, DN_MULTISHOT));
  fcntl("fd:dirfd argument:directory_events", NAMED(F_NOTIFY));
  fcntl("fd:file argument:seals", NAMED(F_ADD_SEALS));
  fcntl("fd:pipe -argument", NAMED(F_GETPIPE_SZ));
  fcntl("fd:pipe argument:length", NAMED(F_SETPIPE_SZ));

  define.variants("ioctl", "request=% -argument", NAMED(FIOCLEX, FIONCLEX, NS_GET_NSTYPE));
  define.variants("ioctl", "request=% -argument result:fd", NAMED(NS_GET_USERNS, NS_GET_PARENT));
  define.variants("ioctl", "request=% argument:in(i32)", NAMED(FIONBIO, FIOASYNC));
  define.variants("ioctl", "request=% argument:out(i32)",
                  NAMED(FIONREAD, TIOCOUTQ, RNDGETENTCNT, NS_GET_OWNER_UID));
}

}  // namespace cordon::describe
