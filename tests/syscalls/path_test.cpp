// How paths resolve, and the directories that they start from.

#include "tests/syscalls/harness.h"

namespace cordon::conformance {
namespace {

// Makes every call that takes a directory and a path, and expects one error of them all.
void expect_at_calls_fail(int fd, Argument path, int error) {
  char out[256] = {};
  const char how[24] = {};
  const Expected fails = FailsWith(error);
  EXPECT_THAT(sys(SYS_openat, fd, path, O_RDONLY), fails);
  EXPECT_THAT(sys(SYS_openat, fd, path, O_CREAT, 0644), fails);
  EXPECT_THAT(sys(SYS_openat2, fd, path, how, sizeof how), fails);
  EXPECT_THAT(sys(SYS_newfstatat, fd, path, out, 0), fails);
  EXPECT_THAT(sys(SYS_statx, fd, path, 0, 0, out), fails);
  EXPECT_THAT(sys(SYS_faccessat, fd, path, F_OK), fails);
  EXPECT_THAT(sys(SYS_faccessat2, fd, path, F_OK, 0), fails);
  EXPECT_THAT(sys(SYS_mkdirat, fd, path, 0755), fails);
  EXPECT_THAT(sys(SYS_mknodat, fd, path, S_IFIFO | 0644, 0), fails);
  EXPECT_THAT(sys(SYS_unlinkat, fd, path, 0), fails);
  EXPECT_THAT(sys(SYS_symlinkat, "target", fd, path), fails);
  EXPECT_THAT(sys(SYS_readlinkat, fd, path, out, sizeof out), fails);
  EXPECT_THAT(sys(SYS_linkat, fd, path, AT_FDCWD, "new", 0), fails);
  EXPECT_THAT(sys(SYS_linkat, AT_FDCWD, "file", fd, path, 0), fails);
  EXPECT_THAT(sys(SYS_renameat, fd, path, AT_FDCWD, "new"), fails);
  EXPECT_THAT(sys(SYS_renameat2, AT_FDCWD, "file", fd, path, 0), fails);
  EXPECT_THAT(sys(SYS_fchmodat, fd, path, 0644), fails);
  EXPECT_THAT(sys(SYS_fchownat, fd, path, -1, -1, 0), fails);
  EXPECT_THAT(sys(SYS_futimesat, fd, path, nullptr), fails);
  EXPECT_THAT(sys(SYS_utimensat, fd, path, nullptr, 0), fails);
}

// The same for every call that takes a path at all.
void expect_all_calls_fail(Argument path, int error) {
  char out[256] = {};
  const Expected fails = FailsWith(error);
  expect_at_calls_fail(AT_FDCWD, path, error);
  EXPECT_THAT(sys(SYS_open, path, O_RDONLY), fails);
  EXPECT_THAT(sys(SYS_creat, path, 0644), fails);
  EXPECT_THAT(sys(SYS_stat, path, out), fails);
  EXPECT_THAT(sys(SYS_lstat, path, out), fails);
  EXPECT_THAT(sys(SYS_statfs, path, out), fails);
  EXPECT_THAT(sys(SYS_access, path, F_OK), fails);
  EXPECT_THAT(sys(SYS_truncate, path, 0), fails);
  EXPECT_THAT(sys(SYS_chdir, path), fails);
  EXPECT_THAT(sys(SYS_chroot, path), fails);
  EXPECT_THAT(sys(SYS_mkdir, path, 0755), fails);
  EXPECT_THAT(sys(SYS_rmdir, path), fails);
  EXPECT_THAT(sys(SYS_mknod, path, S_IFIFO | 0644, 0), fails);
  EXPECT_THAT(sys(SYS_unlink, path), fails);
  EXPECT_THAT(sys(SYS_symlink, "target", path), fails);
  EXPECT_THAT(sys(SYS_readlink, path, out, sizeof out), fails);
  EXPECT_THAT(sys(SYS_link, path, "new"), fails);
  EXPECT_THAT(sys(SYS_link, "file", path), fails);
  EXPECT_THAT(sys(SYS_rename, path, "new"), fails);
  EXPECT_THAT(sys(SYS_rename, "file", path), fails);
  EXPECT_THAT(sys(SYS_chmod, path, 0644), fails);
  EXPECT_THAT(sys(SYS_chown, path, -1, -1), fails);
  EXPECT_THAT(sys(SYS_lchown, path, -1, -1), fails);
  EXPECT_THAT(sys(SYS_utime, path, nullptr), fails);
  EXPECT_THAT(sys(SYS_utimes, path, nullptr), fails);
}

// The inode at the end of the path, or the error.
long resolve(const std::string& path) {
  struct stat status {};
  const long result = sys(SYS_stat, path, &status);
  return result < 0 ? result : status.st_ino;
}

TEST(EveryPathCall, BadAddress) {
  write_file("file");
  expect_all_calls_fail(kBadAddress, EFAULT);
  char* unterminated = bytes_before_guard(3);
  memset(unterminated, 'x', 3);
  expect_all_calls_fail(unterminated, EFAULT);
}

TEST(EveryPathCall, EmptyPath) {
  write_file("file");
  expect_all_calls_fail("", ENOENT);
}

TEST(EveryPathCall, MissingParent) {
  write_file("file");
  expect_all_calls_fail("missing/name", ENOENT);
}

TEST(EveryPathCall, ParentIsAFile) {
  write_file("file");
  expect_all_calls_fail("file/name", ENOTDIR);
}

TEST(EveryPathCall, ParentIsALoop) {
  write_file("file");
  must(sys(SYS_symlink, "loop", "loop"));
  expect_all_calls_fail("loop/name", ELOOP);
}

TEST(EveryPathCall, ParentCannotBeSearched) {
  write_file("file");
  make_directory("closed", 0600);
  drop_capabilities();
  expect_all_calls_fail("closed/name", EACCES);
}

TEST(EveryPathCall, NameOrPathTooLong) {
  write_file("file");
  expect_all_calls_fail(std::string(NAME_MAX + 1, 'n'), ENAMETOOLONG);
  expect_all_calls_fail("." + std::string(PATH_MAX - 2, '/') + "n", ENAMETOOLONG);
}

TEST(EveryPathCall, BadDirectoryDescriptor) {
  const int fd = make_file("file");
  expect_at_calls_fail(kBadFd, "name", EBADF);
  expect_at_calls_fail(fd, "name", ENOTDIR);
}

TEST(Path, LongestNameAndPathWork) {
  const std::string name(NAME_MAX, 'n');
  const long inode = stat_of(make_file(name)).st_ino;
  EXPECT_THAT(resolve("." + std::string(PATH_MAX - 2 - NAME_MAX, '/') + name), Returns(inode));
}

TEST(Path, MayEndRightBeforeAnUnmappedPage) {
  char* path = bytes_before_guard(2);
  *path = '.';
  EXPECT_THAT(sys(SYS_access, path, F_OK), Returns(0));
}

TEST(Path, NamesAreArbitraryBytes) {
  const Strings names = {"\x01\n", " ", "...", ".wh.name", "A", "\\", "a", "\xff\xfe"};
  for (const std::string& name : names) write_file(name, name);
  for (const std::string& name : names) EXPECT_EQ(read_file(name), name);
  EXPECT_EQ(list_directory("."), names);
}

TEST(Path, DotsAreResolvedOnTheTreeAndNotInTheText) {
  make_directory("a");
  make_directory("a/b");
  write_file("file");
  must(sys(SYS_symlink, "a/b", "link"));
  EXPECT_THAT(resolve(".//a/./b///../.."), Returns(resolve(".")));
  EXPECT_THAT(resolve("link/.."), Returns(resolve("a")));
  EXPECT_THAT(resolve("/../../"), Returns(resolve("/")));
  EXPECT_THAT(resolve("/proc/.."), Returns(resolve("/")));
  EXPECT_THAT(resolve("missing/.."), FailsWith(ENOENT));
  EXPECT_THAT(resolve("file/.."), FailsWith(ENOTDIR));
  EXPECT_THAT(resolve("file/."), FailsWith(ENOTDIR));
}

TEST(Path, TrailingSlashDemandsADirectory) {
  write_file("file");
  EXPECT_THAT(resolve("file/"), FailsWith(ENOTDIR));
  EXPECT_THAT(sys(SYS_unlink, "file/"), FailsWith(ENOTDIR));
  EXPECT_THAT(sys(SYS_rename, "file/", "new"), FailsWith(ENOTDIR));
  EXPECT_THAT(sys(SYS_rename, "file", "new/"), FailsWith(ENOTDIR));
  EXPECT_THAT(sys(SYS_open, "new/", O_CREAT | O_WRONLY, 0644), FailsWith(EISDIR));
  EXPECT_THAT(sys(SYS_link, "file", "new/"), FailsWith(ENOENT));
  EXPECT_THAT(sys(SYS_symlink, "file", "new/"), FailsWith(ENOENT));
  EXPECT_THAT(sys(SYS_mknod, "new/", S_IFIFO | 0644, 0), FailsWith(ENOENT));
  EXPECT_THAT(sys(SYS_mkdir, "new//", 0755), Returns(0));
  EXPECT_THAT(sys(SYS_rename, "new/", "newer/"), Returns(0));
  EXPECT_THAT(sys(SYS_rmdir, "newer/"), Returns(0));
}

TEST(Path, TrailingSlashFollowsALinkExceptToRemoveIt) {
  make_directory("directory");
  write_file("file");
  must(sys(SYS_symlink, "directory", "link"));
  must(sys(SYS_symlink, "file/", "slashed"));
  EXPECT_TRUE(S_ISDIR(stat_of("link/").st_mode));
  EXPECT_THAT(sys(SYS_open, "link/", O_NOFOLLOW), Succeeds());
  EXPECT_THAT(sys(SYS_rmdir, "link/"), FailsWith(ENOTDIR));
  EXPECT_THAT(sys(SYS_unlink, "link/"), FailsWith(ENOTDIR));
  EXPECT_THAT(resolve("slashed"), FailsWith(ENOTDIR));
}

TEST(Path, LinkIsRelativeToItsOwnDirectory) {
  make_directory("a");
  write_file("a/file", "inner");
  write_file("file", "outer");
  must(sys(SYS_symlink, "file", "a/relative"));
  must(sys(SYS_symlink, current_directory() + "/file", "a/absolute"));
  EXPECT_EQ(read_file("a/relative"), "inner");
  EXPECT_EQ(read_file("a/absolute"), "outer");
}

// Linux may count links twice when it retries a walk, so the chain that must work is half the
// limit.
TEST(Path, AtMostFortyLinksAreFollowed) {
  write_file("0");
  for (int i = 1; i <= 41; ++i) must(sys(SYS_symlink, std::to_string(i - 1), std::to_string(i)));
  EXPECT_THAT(resolve("20"), Returns(resolve("0")));
  EXPECT_THAT(resolve("41"), FailsWith(ELOOP));
  must(sys(SYS_symlink, ".", "s"));
  std::string side_by_side;
  for (int i = 0; i < 41; ++i) side_by_side += "s/";
  EXPECT_THAT(resolve(side_by_side), FailsWith(ELOOP));
}

TEST(Cwd, FollowsChdirAndRenames) {
  const std::string top = current_directory();
  const int top_fd = open_file(".", O_PATH);
  make_directory("a");
  make_directory("a/b");
  must(sys(SYS_symlink, "a/b", "link"));
  EXPECT_THAT(sys(SYS_chdir, "link"), Returns(0));
  EXPECT_EQ(current_directory(), top + "/a/b");
  must(sys(SYS_renameat, top_fd, "a", top_fd, "z"));
  EXPECT_EQ(current_directory(), top + "/z/b");
  must(sys(SYS_renameat, top_fd, "z/b", top_fd, "b"));
  EXPECT_THAT(resolve(".."), Returns(resolve(top)));
  EXPECT_THAT(sys(SYS_fchdir, top_fd), Returns(0));
  EXPECT_EQ(current_directory(), top);
}

TEST(Cwd, GetcwdCountsTheTerminator) {
  const size_t size = current_directory().size() + 1;
  char path[PATH_MAX];
  EXPECT_THAT(sys(SYS_getcwd, path, size), Returns(size));
  EXPECT_THAT(sys(SYS_getcwd, path, size - 1), FailsWith(ERANGE));
  EXPECT_THAT(sys(SYS_getcwd, kBadAddress, size), FailsWith(EFAULT));
}

TEST(Cwd, CanBeRemoved) {
  const long top = resolve(".");
  make_directory("gone");
  must(sys(SYS_chdir, "gone"));
  EXPECT_THAT(sys(SYS_rmdir, "../gone"), Returns(0));
  char path[PATH_MAX];
  EXPECT_THAT(sys(SYS_getcwd, path, sizeof path), FailsWith(ENOENT));
  EXPECT_THAT(sys(SYS_creat, "file", 0644), FailsWith(ENOENT));
  EXPECT_THAT(sys(SYS_mkdir, "directory", 0755), FailsWith(ENOENT));
  EXPECT_THAT(resolve(".."), Returns(top));
}

TEST(Cwd, CanBeDeeperThanAnyPath) {
  const std::string name(200, 'd');
  for (int i = 0; i < 25; ++i) {
    make_directory(name);
    must(sys(SYS_chdir, name));
  }
  write_file("file", "deep");
  EXPECT_EQ(read_file("file"), "deep");
  char path[2 * PATH_MAX];
  EXPECT_THAT(sys(SYS_getcwd, path, sizeof path), FailsWith(ENAMETOOLONG));
}

TEST(Cwd, Errors) {
  const int fd = make_file("file");
  make_directory("closed", 0600);
  drop_capabilities();
  EXPECT_THAT(sys(SYS_chdir, "file"), FailsWith(ENOTDIR));
  EXPECT_THAT(sys(SYS_fchdir, fd), FailsWith(ENOTDIR));
  EXPECT_THAT(sys(SYS_fchdir, kBadFd), FailsWith(EBADF));
  EXPECT_THAT(sys(SYS_chdir, "closed"), FailsWith(EACCES));
  EXPECT_THAT(sys(SYS_fchdir, open_file("closed")), FailsWith(EACCES));
  EXPECT_THAT(sys(SYS_chroot, "file"), FailsWith(ENOTDIR));
  EXPECT_THAT(sys(SYS_chroot, "."), FailsWith(EPERM));
}

TEST(Chroot, BoundsAbsolutePathsAndDotDot) {
  need_capability(CAP_SYS_CHROOT);
  make_directory("root");
  write_file("root/file", "inside");
  must(sys(SYS_symlink, "/file", "root/link"));
  ASSERT_THAT(sys(SYS_chroot, "root"), Returns(0));
  EXPECT_TRUE(current_directory().starts_with("(unreachable)/"));
  must(sys(SYS_chdir, "/"));
  EXPECT_EQ(current_directory(), "/");
  EXPECT_EQ(read_file("../../file"), "inside");
  in_child([] { EXPECT_EQ(read_file("/link"), "inside"); });
}

TEST(DeepDirectory, HasNoNameToGive) {
  const std::string name(255, 'd');
  for (int depth = 0; depth < 17; ++depth) {
    make_directory(name);
    must(sys(SYS_chdir, name.c_str()));
  }
  std::string text(4 * kPage, '?');
  EXPECT_THAT(sys(SYS_getcwd, text.data(), text.size()), FailsWith(ENAMETOOLONG));
  EXPECT_THAT(sys(SYS_readlink, "/proc/self/cwd", text.data(), text.size()),
              FailsWith(ENAMETOOLONG));
  for (int depth = 0; depth < 17; ++depth) {
    must(sys(SYS_chdir, ".."));
    must(sys(SYS_rmdir, name.c_str()));
  }
}

}  // namespace
}  // namespace cordon::conformance
