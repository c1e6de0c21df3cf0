// Opening files, and the table of descriptors: close, dup, fcntl, ioctl and memfd seals.

#include <sys/ioctl.h>
#include <sys/statfs.h>

#include <linux/openat2.h>

#include "tests/syscalls/harness.h"

namespace cordon::conformance {
namespace {

constexpr int kLargeFile = 0100000;  // libc defines O_LARGEFILE as 0, but the kernel reports it.

long status_flags(int fd) { return sys(SYS_fcntl, fd, F_GETFL); }

long open_resolving(int directory, const std::string& path, uint64_t resolve) {
  const open_how how{.resolve = resolve};
  return sys(SYS_openat2, directory, path, &how, sizeof how);
}

int make_sealable(const std::string& contents) {
  const int fd = must(sys(SYS_memfd_create, "sealable", MFD_ALLOW_SEALING));
  write_all(fd, contents);
  return fd;
}

TEST(Open, TakesTheLowestFreeDescriptor) {
  const int first = make_file("file");
  EXPECT_THAT(sys(SYS_open, "file", O_RDONLY), Returns(first + 1));
  close(first);
  EXPECT_THAT(sys(SYS_open, "missing", O_RDONLY), FailsWith(ENOENT));
  EXPECT_THAT(sys(SYS_open, "file", O_CLOEXEC), Returns(first));
  EXPECT_TRUE(closes_on_exec(first));
  EXPECT_FALSE(closes_on_exec(first + 1));
}

TEST(Open, CreatesOnceAndTruncatesIfAsked) {
  write_all(must(sys(SYS_open, "file", O_CREAT | O_EXCL | O_WRONLY, S_IFDIR | 0666)), "abc");
  EXPECT_THAT(sys(SYS_open, "file", O_CREAT | O_EXCL | O_TRUNC, 0600), FailsWith(EEXIST));
  EXPECT_THAT(sys(SYS_open, "file", O_CREAT, 0600), Succeeds());
  EXPECT_EQ(stat_of("file").st_mode, S_IFREG | 0644);
  EXPECT_EQ(stat_of("file").st_size, 3);
  EXPECT_THAT(sys(SYS_open, "file", O_RDONLY | O_TRUNC), Succeeds());
  EXPECT_EQ(stat_of("file").st_size, 0);
}

TEST(Open, CreatIsWriteOnlyAndTruncates) {
  write_file("old", "abc");
  EXPECT_THAT(status_flags(must(sys(SYS_creat, "old", 0600))), Returns(O_WRONLY | kLargeFile));
  EXPECT_EQ(read_file("old"), "");
  EXPECT_THAT(sys(SYS_creat, "new", 0600), Succeeds());
  EXPECT_EQ(stat_of("new").st_mode, S_IFREG | 0600);
}

TEST(Open, ExactlyOneExclusiveCreatorWins) {
  auto& wins = shared<std::atomic<int>>();
  const auto race = [&] {
    for (int i = 0; i < 30; ++i) {
      if (sys(SYS_open, std::to_string(i), O_CREAT | O_EXCL, 0644) >= 0) ++wins;
    }
  };
  for (const pid_t child : {spawn(race), spawn(race), spawn(race)}) wait_for(child);
  EXPECT_EQ(wins, 30);
}

TEST(Open, DirectoriesAreReadOnly) {
  write_file("file");
  EXPECT_THAT(sys(SYS_open, ".", O_DIRECTORY), Succeeds());
  for (const int flags : {O_WRONLY, O_RDWR, O_CREAT, O_TRUNC}) {
    EXPECT_THAT(sys(SYS_open, ".", flags, 0644), FailsWith(EISDIR)) << flags;
  }
  EXPECT_THAT(sys(SYS_open, "file", O_DIRECTORY), FailsWith(ENOTDIR));
}

TEST(Open, SymbolicLinks) {
  must(sys(SYS_symlink, "target", "link"));
  EXPECT_THAT(sys(SYS_open, "link", O_RDONLY), FailsWith(ENOENT));
  EXPECT_THAT(sys(SYS_open, "link", O_CREAT | O_EXCL, 0644), FailsWith(EEXIST));
  EXPECT_THAT(sys(SYS_open, "link", O_CREAT | O_NOFOLLOW, 0644), FailsWith(ELOOP));
  EXPECT_THAT(sys(SYS_open, "link", O_DIRECTORY | O_NOFOLLOW), FailsWith(ENOTDIR));
  EXPECT_THAT(sys(SYS_open, "link", O_CREAT, 0644), Succeeds());
  EXPECT_TRUE(exists("target"));
  EXPECT_TRUE(S_ISLNK(stat_of(open_file("link", O_PATH | O_NOFOLLOW)).st_mode));
}

TEST(Open, PathDescriptorOnlyNamesTheFile) {
  write_file("file", "abc");
  const int fd = open_file("file", O_PATH | O_RDWR | O_TRUNC);
  EXPECT_EQ(stat_of(fd).st_size, 3);
  EXPECT_THAT(status_flags(fd), Returns(O_PATH));
  EXPECT_THAT(sys(SYS_dup, fd), Succeeds());
  struct statfs about {};
  EXPECT_THAT(sys(SYS_fstatfs, fd, &about), Returns(0));
  for (const long call : {SYS_read, SYS_write, SYS_lseek, SYS_fchmod, SYS_fchown, SYS_fsync,
                          SYS_ftruncate, SYS_ioctl, SYS_getdents64}) {
    EXPECT_THAT(sys(call, fd), FailsWith(EBADF)) << "call " << call;
  }
  EXPECT_THAT(sys(SYS_fcntl, fd, F_SETFL, 0), FailsWith(EBADF));
  EXPECT_EQ(readiness(fd), POLLNVAL);
}

TEST(Open, TemporaryFileHasNoNameUntilLinked) {
  const int fd = must(sys(SYS_open, ".", O_TMPFILE | O_RDWR, 0666));
  write_all(fd, "abc");
  EXPECT_EQ(stat_of(fd).st_nlink, 0);
  EXPECT_EQ(stat_of(fd).st_mode, S_IFREG | 0644);
  EXPECT_EQ(list_directory("."), Strings{});
  const auto link_as = [](int file, const char* name) {
    return sys(SYS_linkat, AT_FDCWD, "/proc/self/fd/" + std::to_string(file), AT_FDCWD, name,
               AT_SYMLINK_FOLLOW);
  };
  EXPECT_THAT(link_as(fd, "named"), Returns(0));
  EXPECT_EQ(read_file("named"), "abc");
  EXPECT_EQ(stat_of(fd).st_nlink, 1);
  EXPECT_THAT(link_as(open_file(".", O_TMPFILE | O_RDWR | O_EXCL), "never"), FailsWith(ENOENT));
  EXPECT_THAT(sys(SYS_open, ".", O_TMPFILE | O_RDONLY, 0600), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_open, "named", O_TMPFILE | O_RDWR, 0600), FailsWith(ENOTDIR));
}

TEST(Openat, FollowsItsDirectoryThroughARename) {
  make_directory("before");
  write_file("before/file", "abc");
  const int directory = open_file("before", O_PATH);
  must(sys(SYS_rename, "before", "after"));
  EXPECT_EQ(read_some(must(sys(SYS_openat, directory, "file", O_RDONLY))), "abc");
  EXPECT_THAT(sys(SYS_openat, kBadFd, current_directory(), O_RDONLY), Succeeds());
}

TEST(Openat2, IsStrictAboutItsArguments) {
  const auto attempt = [](open_how how) {
    return sys(SYS_openat2, AT_FDCWD, "f", &how, sizeof how);
  };
  EXPECT_THAT(attempt({.flags = O_CREAT, .mode = 0600}), Succeeds());
  EXPECT_THAT(sys(SYS_open, "f", 1 << 30), Succeeds());
  EXPECT_THAT(attempt({.flags = 1 << 30}), FailsWith(EINVAL));
  EXPECT_THAT(attempt({.mode = 0600}), FailsWith(EINVAL));
  EXPECT_THAT(attempt({.flags = O_CREAT, .mode = S_IFREG}), FailsWith(EINVAL));
  EXPECT_THAT(attempt({.flags = O_PATH | O_RDWR}), FailsWith(EINVAL));
  EXPECT_THAT(attempt({.resolve = 1 << 20}), FailsWith(EINVAL));
  EXPECT_THAT(attempt({.resolve = RESOLVE_BENEATH | RESOLVE_IN_ROOT}), FailsWith(EINVAL));
  char large[64] = {};
  EXPECT_THAT(sys(SYS_openat2, AT_FDCWD, "f", large, 64), Succeeds());
  EXPECT_THAT(sys(SYS_openat2, AT_FDCWD, "f", large, 16), FailsWith(EINVAL));
  large[63] = 1;
  EXPECT_THAT(sys(SYS_openat2, AT_FDCWD, "f", large, 64), FailsWith(E2BIG));
  EXPECT_THAT(sys(SYS_openat2, AT_FDCWD, "f", kBadAddress, 24), FailsWith(EFAULT));
}

// A rename anywhere on the host makes a confined ".." ask to be tried again.
long open_confined(int directory, const std::string& path, uint64_t resolve) {
  long result = 0;
  eventually([&] { return (result = open_resolving(directory, path, resolve)) != -EAGAIN; });
  return result;
}

TEST(Openat2, ConfinesResolution) {
  make_directory("top");
  make_directory("top/inner");
  write_file("top/file", "inside");
  write_file("file", "outside");
  must(sys(SYS_symlink, "/file", "top/absolute"));
  must(sys(SYS_symlink, "../file", "top/up"));
  const int top = open_file("top");
  EXPECT_THAT(open_confined(top, "inner/../file", RESOLVE_BENEATH), Succeeds());
  for (const char* path : {"../file", "/file", "absolute", "up"}) {
    EXPECT_THAT(open_confined(top, path, RESOLVE_BENEATH), FailsWith(EXDEV)) << path;
    EXPECT_EQ(read_some(must(open_confined(top, path, RESOLVE_IN_ROOT))), "inside") << path;
  }
}

TEST(Openat2, RefusesLinksAndMounts) {
  must(sys(SYS_symlink, ".", "link"));
  EXPECT_THAT(open_resolving(AT_FDCWD, "link/.", RESOLVE_NO_SYMLINKS), FailsWith(ELOOP));
  EXPECT_THAT(open_resolving(AT_FDCWD, "link/.", RESOLVE_NO_MAGICLINKS), Succeeds());
  EXPECT_THAT(open_resolving(AT_FDCWD, "/proc/self/cwd", RESOLVE_NO_MAGICLINKS), FailsWith(ELOOP));
  EXPECT_THAT(open_resolving(open_file("/", O_PATH), "proc", RESOLVE_NO_XDEV), FailsWith(EXDEV));
}

TEST(Close, OnlyOnce) {
  const int fd = make_file("file");
  EXPECT_THAT(sys(SYS_close, fd), Returns(0));
  EXPECT_THAT(sys(SYS_close, fd), FailsWith(EBADF));
  EXPECT_THAT(sys(SYS_close, -1), FailsWith(EBADF));
}

TEST(CloseRange, ClosesOrMarks) {
  const int fd = make_file("file");
  for (const int copy : {20, 21, 23, 24}) must(sys(SYS_dup2, fd, copy));
  EXPECT_THAT(sys(SYS_close_range, 21, 23, 0), Returns(0));
  EXPECT_THAT(sys(SYS_close_range, 21, ~0U, CLOSE_RANGE_CLOEXEC), Returns(0));
  EXPECT_THAT(sys(SYS_fcntl, 20, F_GETFD), Returns(0));
  EXPECT_THAT(sys(SYS_fcntl, 21, F_GETFD), FailsWith(EBADF));
  EXPECT_THAT(sys(SYS_fcntl, 23, F_GETFD), FailsWith(EBADF));
  EXPECT_THAT(sys(SYS_fcntl, 24, F_GETFD), Returns(FD_CLOEXEC));
  EXPECT_THAT(sys(SYS_close_range, 5, 4, 0), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_close_range, 4, 5, 1), FailsWith(EINVAL));
}

TEST(CloseRange, CanUnshareFirst) {
  const int fd = make_file("file", "abc");
  Thread([&] {
    EXPECT_THAT(sys(SYS_close_range, fd, fd, CLOSE_RANGE_UNSHARE), Returns(0));
    EXPECT_THAT(status_flags(fd), FailsWith(EBADF));
  }).join();
  EXPECT_EQ(read_some(fd), "abc");
}

TEST(Dup, SharesPositionAndStatusButNotCloseOnExec) {
  write_file("file", "abc");
  const int fd = open_file("file", O_CLOEXEC);
  const int copy = must(sys(SYS_dup, fd));
  EXPECT_FALSE(closes_on_exec(copy));
  read_some(fd, 1);
  set_nonblocking(fd);
  close(fd);
  EXPECT_EQ(read_some(copy), "bc");
  EXPECT_THAT(status_flags(copy), Returns(O_NONBLOCK | kLargeFile));
}

TEST(Dup, OntoAnOpenDescriptorClosesIt) {
  const Pipe pipe = make_pipe(O_CLOEXEC);
  const int fd = make_file("file");
  EXPECT_THAT(sys(SYS_dup2, kBadFd, pipe.writer), FailsWith(EBADF));
  EXPECT_THAT(sys(SYS_dup2, pipe.writer, pipe.writer), Returns(pipe.writer));
  EXPECT_TRUE(closes_on_exec(pipe.writer));
  EXPECT_THAT(sys(SYS_dup2, fd, pipe.writer), Returns(pipe.writer));
  EXPECT_FALSE(closes_on_exec(pipe.writer));
  EXPECT_EQ(read_some(pipe.reader), "");
  EXPECT_THAT(sys(SYS_dup3, fd, 900, O_CLOEXEC), Returns(900));
  EXPECT_TRUE(closes_on_exec(900));
}

TEST(Dup, Errors) {
  const int fd = make_file("file");
  EXPECT_THAT(sys(SYS_dup, kBadFd), FailsWith(EBADF));
  EXPECT_THAT(sys(SYS_dup2, kBadFd, kBadFd), FailsWith(EBADF));
  EXPECT_THAT(sys(SYS_dup2, fd, -1), FailsWith(EBADF));
  EXPECT_THAT(sys(SYS_dup2, fd, INT_MAX), FailsWith(EBADF));
  EXPECT_THAT(sys(SYS_dup3, fd, fd, 0), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_dup3, fd, 20, O_NONBLOCK), FailsWith(EINVAL));
}

TEST(Fcntl, DuplicatesFromANumberUp) {
  const int fd = make_file("file");
  EXPECT_THAT(sys(SYS_fcntl, fd, F_DUPFD, 30), Returns(30));
  EXPECT_THAT(sys(SYS_fcntl, fd, F_DUPFD_CLOEXEC, 30), Returns(31));
  EXPECT_FALSE(closes_on_exec(30));
  EXPECT_TRUE(closes_on_exec(31));
  EXPECT_THAT(sys(SYS_fcntl, 30, F_SETFD, 0xff), Returns(0));
  EXPECT_TRUE(closes_on_exec(30));
  EXPECT_THAT(sys(SYS_fcntl, fd, F_DUPFD, -1), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_fcntl, fd, 9999), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_fcntl, kBadFd, 9999), FailsWith(EBADF));
}

TEST(Fcntl, ChangesOnlySomeStatusFlags) {
  const int fd = open_file("file", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOCTTY | O_APPEND);
  EXPECT_THAT(status_flags(fd), Returns(O_WRONLY | O_APPEND | kLargeFile));
  write_all(fd, "abc");
  EXPECT_THAT(sys(SYS_fcntl, fd, F_SETFL, O_RDWR | O_SYNC | O_TRUNC | O_NONBLOCK), Returns(0));
  EXPECT_THAT(status_flags(fd), Returns(O_WRONLY | O_NONBLOCK | kLargeFile));
  must(sys(SYS_pwrite64, fd, "X", 1, 0));
  must(sys(SYS_fcntl, fd, F_SETFL, O_APPEND));
  must(sys(SYS_pwrite64, fd, "Y", 1, 0));
  EXPECT_EQ(read_file("file"), "XbcY");
}

TEST(Ioctl, SetsTheFlagsThatFcntlDoes) {
  const int fd = make_file("file");
  const int on = 1, off = 0;
  EXPECT_THAT(sys(SYS_ioctl, fd, FIOCLEX), Returns(0));
  EXPECT_TRUE(closes_on_exec(fd));
  EXPECT_THAT(sys(SYS_ioctl, fd, FIONCLEX), Returns(0));
  EXPECT_FALSE(closes_on_exec(fd));
  EXPECT_THAT(sys(SYS_ioctl, fd, FIONBIO, &on), Returns(0));
  EXPECT_NE(status_flags(fd) & O_NONBLOCK, 0);
  EXPECT_THAT(sys(SYS_ioctl, fd, FIONBIO, &off), Returns(0));
  EXPECT_EQ(status_flags(fd) & O_NONBLOCK, 0);
  EXPECT_THAT(sys(SYS_ioctl, fd, FIONBIO, kBadAddress), FailsWith(EFAULT));
}

TEST(Ioctl, CountsWhatIsLeftOfAFile) {
  const int fd = make_file("file", "abcde");
  read_some(fd, 2);
  int count = 0;
  EXPECT_THAT(sys(SYS_ioctl, fd, FIONREAD, &count), Returns(0));
  EXPECT_EQ(count, 3);
  EXPECT_THAT(sys(SYS_ioctl, fd, FIONREAD, kBadAddress), FailsWith(EFAULT));
}

TEST(Ioctl, OtherFilesAreNotTerminals) {
  char buffer[64];
  for (const int fd : {make_file("file"), open_file("."), make_pipe().reader}) {
    EXPECT_THAT(sys(SYS_ioctl, fd, TCGETS, buffer), FailsWith(ENOTTY));
    EXPECT_THAT(sys(SYS_ioctl, fd, TIOCGWINSZ, buffer), FailsWith(ENOTTY));
  }
  EXPECT_THAT(sys(SYS_ioctl, kBadFd, FIOCLEX), FailsWith(EBADF));
}

TEST(Memfd, IsAnUnnamedRegularFile) {
  const int fd = must(sys(SYS_memfd_create, "name", MFD_CLOEXEC));
  EXPECT_TRUE(closes_on_exec(fd));
  EXPECT_TRUE(S_ISREG(stat_of(fd).st_mode));
  EXPECT_EQ(stat_of(fd).st_nlink, 0);
  write_all(fd, "abc");
  EXPECT_STREQ(map_pages(1, PROT_READ, MAP_SHARED, fd), "abc");
}

TEST(Memfd, Errors) {
  EXPECT_THAT(sys(SYS_memfd_create, std::string(249, 'n'), 0), Succeeds());
  EXPECT_THAT(sys(SYS_memfd_create, std::string(250, 'n'), 0), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_memfd_create, "name", 0x1000), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_memfd_create, kBadAddress, 0), FailsWith(EFAULT));
}

TEST(Seals, MustBeAllowedAndCanBeClosed) {
  const int plain = must(sys(SYS_memfd_create, "plain", 0));
  EXPECT_THAT(sys(SYS_fcntl, plain, F_GET_SEALS), Returns(F_SEAL_SEAL));
  EXPECT_THAT(sys(SYS_fcntl, plain, F_ADD_SEALS, F_SEAL_GROW), FailsWith(EPERM));
  const int fd = make_sealable("");
  EXPECT_THAT(sys(SYS_fcntl, fd, F_GET_SEALS), Returns(0));
  EXPECT_THAT(sys(SYS_fcntl, fd, F_ADD_SEALS, 0x1000), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_fcntl, fd, F_ADD_SEALS, F_SEAL_SEAL), Returns(0));
  EXPECT_THAT(sys(SYS_fcntl, fd, F_ADD_SEALS, F_SEAL_GROW), FailsWith(EPERM));
  EXPECT_THAT(sys(SYS_fcntl, make_pipe().reader, F_GET_SEALS), FailsWith(EINVAL));
}

TEST(Seals, FixTheSize) {
  const int fd = make_sealable("abc");
  must(sys(SYS_fcntl, fd, F_ADD_SEALS, F_SEAL_SHRINK));
  EXPECT_THAT(sys(SYS_ftruncate, fd, 2), FailsWith(EPERM));
  EXPECT_THAT(sys(SYS_ftruncate, fd, 4), Returns(0));
  must(sys(SYS_fcntl, fd, F_ADD_SEALS, F_SEAL_GROW));
  EXPECT_THAT(sys(SYS_ftruncate, fd, 5), FailsWith(EPERM));
  EXPECT_THAT(sys(SYS_fallocate, fd, 0, 0, 5), FailsWith(EPERM));
  EXPECT_THAT(sys(SYS_write, fd, "d", 1), Returns(1));
  EXPECT_THAT(sys(SYS_write, fd, "e", 1), FailsWith(EPERM));
}

TEST(Seals, WriteSealWaitsForSharedMappingsToGo) {
  const int fd = make_sealable("abc");
  char* view = map_pages(1, PROT_READ | PROT_WRITE, MAP_SHARED, fd);
  EXPECT_THAT(sys(SYS_fcntl, fd, F_ADD_SEALS, F_SEAL_WRITE), FailsWith(EBUSY));
  must(sys(SYS_munmap, view, kPage));
  EXPECT_THAT(sys(SYS_fcntl, fd, F_ADD_SEALS, F_SEAL_WRITE), Returns(0));
  EXPECT_THAT(sys(SYS_pwrite64, fd, "x", 1, 0), FailsWith(EPERM));
  EXPECT_THAT(sys(SYS_mmap, 0, kPage, PROT_WRITE, MAP_SHARED, fd, 0), FailsWith(EPERM));
  EXPECT_THAT(sys(SYS_mmap, 0, kPage, PROT_WRITE, MAP_PRIVATE, fd, 0), Succeeds());
}

TEST(Seals, FutureWriteSealSparesExistingMappings) {
  const int fd = make_sealable("abc");
  char* view = map_pages(1, PROT_READ | PROT_WRITE, MAP_SHARED, fd);
  EXPECT_THAT(sys(SYS_fcntl, fd, F_ADD_SEALS, F_SEAL_FUTURE_WRITE), Returns(0));
  EXPECT_THAT(sys(SYS_pwrite64, fd, "x", 1, 0), FailsWith(EPERM));
  *view = 'X';
  char* later = map_pages(1, PROT_READ, MAP_SHARED, fd);
  EXPECT_STREQ(later, "Xbc");
  EXPECT_THAT(sys(SYS_mprotect, later, kPage, PROT_WRITE), FailsWith(EACCES));
}

TEST(Open, CreationSucceedsWhileTheNameComesAndGoes) {
  const auto churn = [] {
    for (int round = 0; round < 300; ++round) {
      close(open_file("file", O_WRONLY | O_CREAT | O_TRUNC));
      sys(SYS_unlink, "file");
    }
  };
  const Thread first(churn);
  const Thread second(churn);
  churn();
}

}  // namespace
}  // namespace cordon::conformance
