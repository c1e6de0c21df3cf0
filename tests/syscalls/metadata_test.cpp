// Modes, owners and times: reading them, changing them, and the permissions that they give.

#include <sys/statfs.h>
#include <sys/sysmacros.h>
#include <sys/time.h>
#include <sys/xattr.h>
#include <utime.h>

#include "tests/syscalls/harness.h"

namespace cordon::conformance {
namespace {

constexpr time_t kLongAgo = 1'000'000;

mode_t mode_of(const std::string& path) { return stat_of(path).st_mode & 07777; }

void backdate(const std::string& path) {
  const timespec times[] = {{kLongAgo, 0}, {kLongAgo, 0}};
  must(sys(SYS_utimensat, AT_FDCWD, path, times, 0));
}

bool was_modified(const std::string& path) { return stat_of(path).st_mtime != kLongAgo; }

// Some file systems, and a sandbox's view of a host directory, cannot give a file away.
void give(const std::string& path, uid_t user, gid_t group) {
  need_capability(CAP_CHOWN);
  const long result = sys(SYS_lchown, path, user, group);
  need(result != -EPERM, "a file system with more than one owner");
  must(result);
}

// Lets the children of the test become other users and still work here.
void admit_other_users() {
  need_capability(CAP_SETUID);
  give(".", kBob, kBob);
  must(sys(SYS_chmod, ".", 0777));
}

TEST(Stat, DescribesAFile) {
  const int64_t before = now(CLOCK_REALTIME_COARSE) / kSecond;
  write_file("file", "abcde", 0640);
  struct stat status {};
  ASSERT_THAT(sys(SYS_stat, "file", &status), Returns(0));
  EXPECT_EQ(status.st_mode, S_IFREG | 0640);
  EXPECT_EQ(status.st_size, 5);
  EXPECT_EQ(status.st_nlink, 1);
  EXPECT_EQ(status.st_uid, geteuid());
  EXPECT_EQ(status.st_gid, getegid());
  EXPECT_GE(status.st_blksize, 512);
  EXPECT_NE(status.st_ino, stat_of(".").st_ino);
  for (const time_t time : {status.st_atime, status.st_mtime, status.st_ctime}) {
    EXPECT_GE(time, before);
    EXPECT_LE(time, now(CLOCK_REALTIME) / kSecond);
  }
}

TEST(Stat, EveryWayOfAskingAgrees) {
  const int fd = make_file("file", "abc");
  must(sys(SYS_symlink, "file", "link"));
  struct stat answers[5] = {};
  must(sys(SYS_fstat, fd, &answers[0]));
  must(sys(SYS_stat, "link", &answers[1]));
  must(sys(SYS_lstat, "file", &answers[2]));
  must(sys(SYS_newfstatat, open_file("."), "link", &answers[3], AT_NO_AUTOMOUNT));
  must(sys(SYS_newfstatat, fd, "", &answers[4], AT_EMPTY_PATH));
  for (int i = 1; i < 5; ++i) EXPECT_EQ(memcmp(answers, answers + i, sizeof *answers), 0) << i;
  must(sys(SYS_newfstatat, AT_FDCWD, "link", answers, AT_SYMLINK_NOFOLLOW));
  EXPECT_TRUE(S_ISLNK(answers->st_mode));
  must(sys(SYS_newfstatat, AT_FDCWD, "", answers, AT_EMPTY_PATH));
  EXPECT_EQ(answers->st_ino, stat_of(".").st_ino);
}

// find takes 1 to mean that a file system keeps no count, and trusts any other number.
TEST(Stat, DirectoryLinksCountSubdirectories) {
  for (const char* name : {"a", "a/one", "a/two", "a/three"}) make_directory(name);
  must(sys(SYS_rename, "a/three", "three"));
  const nlink_t links = stat_of("a").st_nlink;
  EXPECT_TRUE(links == 4 || links == 1) << links;
}

TEST(Stat, Errors) {
  struct stat status {};
  EXPECT_THAT(sys(SYS_stat, ".", kBadAddress), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_lstat, ".", kBadAddress), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_fstat, open_file("."), kBadAddress), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_newfstatat, AT_FDCWD, ".", kBadAddress, 0), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_newfstatat, AT_FDCWD, ".", &status, 1), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_fstat, kBadFd, &status), FailsWith(EBADF));
  EXPECT_THAT(sys(SYS_fstat, AT_FDCWD, &status), FailsWith(EBADF));
}

TEST(Statx, AgreesWithStat) {
  const int fd = make_file("file", "abc");
  const struct stat status = stat_of(fd);
  struct statx extended {};
  ASSERT_THAT(sys(SYS_statx, fd, "", AT_EMPTY_PATH, STATX_BASIC_STATS, &extended), Returns(0));
  EXPECT_EQ(extended.stx_mask & STATX_BASIC_STATS, STATX_BASIC_STATS);
  EXPECT_EQ(extended.stx_mode, status.st_mode);
  EXPECT_EQ(extended.stx_ino, status.st_ino);
  EXPECT_EQ(extended.stx_size, 3);
  EXPECT_EQ(extended.stx_uid, status.st_uid);
  EXPECT_EQ(extended.stx_mtime.tv_sec, status.st_mtim.tv_sec);
  EXPECT_EQ(extended.stx_mtime.tv_nsec, status.st_mtim.tv_nsec);
  EXPECT_EQ(makedev(extended.stx_dev_major, extended.stx_dev_minor), status.st_dev);
  must(sys(SYS_symlink, "file", "link"));
  must(sys(SYS_statx, AT_FDCWD, "link", AT_SYMLINK_NOFOLLOW, STATX_TYPE, &extended));
  EXPECT_TRUE(S_ISLNK(extended.stx_mode));
}

TEST(Statx, Errors) {
  struct statx out {};
  EXPECT_THAT(sys(SYS_statx, AT_FDCWD, ".", 1, 0, &out), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_statx, AT_FDCWD, ".", AT_STATX_SYNC_TYPE, 0, &out), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_statx, AT_FDCWD, ".", 0, STATX__RESERVED, &out), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_statx, AT_FDCWD, ".", 0, 0, kBadAddress), FailsWith(EFAULT));
  // Rust's standard library makes this call to learn whether statx exists.
  EXPECT_THAT(sys(SYS_statx, 0, nullptr, 0, STATX_ALL, nullptr), FailsWith(EFAULT));
}

TEST(Statfs, DescribesTheFileSystem) {
  struct statfs by_path {
  }, by_fd{};
  ASSERT_THAT(sys(SYS_statfs, ".", &by_path), Returns(0));
  ASSERT_THAT(sys(SYS_fstatfs, make_file("file"), &by_fd), Returns(0));
  EXPECT_EQ(by_path.f_type, by_fd.f_type);
  EXPECT_EQ(by_path.f_namelen, NAME_MAX);
  EXPECT_GE(by_path.f_bsize, 512);
  EXPECT_LE(by_path.f_bavail, by_path.f_bfree);
  EXPECT_LE(by_path.f_bfree, by_path.f_blocks);
  EXPECT_THAT(sys(SYS_fstatfs, make_pipe().reader, &by_fd), Returns(0));
  EXPECT_THAT(sys(SYS_statfs, ".", kBadAddress), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_fstatfs, open_file("."), kBadAddress), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_fstatfs, kBadFd, &by_fd), FailsWith(EBADF));
}

TEST(Chmod, ChangesOnlyPermissionsAndFollowsLinks) {
  const int fd = make_file("file");
  must(sys(SYS_symlink, "file", "link"));
  EXPECT_THAT(sys(SYS_chmod, "link", S_IFDIR | 0777), Returns(0));
  EXPECT_EQ(stat_of("file").st_mode, S_IFREG | 0777);
  EXPECT_THAT(sys(SYS_fchmod, fd, 0), Returns(0));
  EXPECT_EQ(mode_of("file"), 0);
  EXPECT_THAT(sys(SYS_fchmodat, open_file("."), "file", 0451), Returns(0));
  EXPECT_EQ(mode_of("file"), 0451);
  EXPECT_THAT(sys(SYS_fchmod, kBadFd, 0), FailsWith(EBADF));
}

TEST(Chmod, Fchmodat2TakesFlags) {
  constexpr long SYS_fchmodat2 = 452;
  const int fd = make_file("file");
  must(sys(SYS_symlink, "file", "link"));
  const long result = sys(SYS_fchmodat2, fd, "", 0640, AT_EMPTY_PATH);
  need(result != -ENOSYS, "Linux 6.6");
  EXPECT_THAT(result, Returns(0));
  EXPECT_EQ(mode_of("file"), 0640);
  EXPECT_THAT(sys(SYS_fchmodat2, AT_FDCWD, "link", 0600, AT_SYMLINK_NOFOLLOW),
              FailsWith(EOPNOTSUPP));
  EXPECT_THAT(sys(SYS_fchmodat2, AT_FDCWD, "file", 0600, 1), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_fchmodat2, AT_FDCWD, nullptr, 0600, 0), FailsWith(EFAULT));
}

TEST(Umask, ReturnsTheOldMaskAndShapesNewFiles) {
  EXPECT_THAT(sys(SYS_umask, 0177077), Returns(022));
  write_file("closed", "", 0777);
  EXPECT_EQ(mode_of("closed"), 0700);
  EXPECT_THAT(sys(SYS_umask, 0), Returns(077));
  write_file("open", "", 0666);
  EXPECT_EQ(mode_of("open"), 0666);
}

TEST(Chown, WithoutPrivilegeChangesNothing) {
  const int fd = make_file("file");
  drop_capabilities();
  EXPECT_THAT(sys(SYS_chown, "file", geteuid(), getegid()), Returns(0));
  EXPECT_THAT(sys(SYS_fchown, fd, -1, -1), Returns(0));
  EXPECT_THAT(sys(SYS_chown, "file", kAlice, -1), FailsWith(EPERM));
  EXPECT_THAT(sys(SYS_fchown, fd, -1, kAlice), FailsWith(EPERM));
  EXPECT_THAT(sys(SYS_fchown, kBadFd, -1, -1), FailsWith(EBADF));
  EXPECT_THAT(sys(SYS_fchownat, AT_FDCWD, "file", -1, -1, 1), FailsWith(EINVAL));
}

TEST(Chown, ActsOnALinkOrItsTarget) {
  const int fd = make_file("file");
  must(sys(SYS_symlink, "file", "link"));
  give("link", kAlice, kAlice);
  EXPECT_THAT(sys(SYS_chown, "link", kBob, -1), Returns(0));
  EXPECT_THAT(sys(SYS_fchownat, AT_FDCWD, "link", -1, kBob, AT_SYMLINK_NOFOLLOW), Returns(0));
  EXPECT_THAT(sys(SYS_fchownat, fd, "", -1, kAlice, AT_EMPTY_PATH), Returns(0));
  EXPECT_EQ(stat_of("link").st_uid, kAlice);
  EXPECT_EQ(stat_of("link").st_gid, kBob);
  EXPECT_EQ(stat_of("file").st_uid, kBob);
  EXPECT_EQ(stat_of("file").st_gid, kAlice);
}

TEST(SetId, IsClearedByChownAndByUnprivilegedWrites) {
  const int fd = make_file("file");
  must(sys(SYS_fchmod, fd, 06755));
  must(sys(SYS_fchown, fd, geteuid(), -1));
  EXPECT_EQ(mode_of("file"), 0755);
  must(sys(SYS_fchmod, fd, 06755));
  drop_capabilities();
  write_all(fd, "x");
  EXPECT_EQ(mode_of("file"), 0755);
}

TEST(SetId, DirectoryPassesOnItsGroup) {
  make_directory("team");
  give("team", geteuid(), kAlice);
  must(sys(SYS_chmod, "team", 02755));
  write_file("team/file");
  make_directory("team/inner");
  EXPECT_EQ(stat_of("team/file").st_gid, kAlice);
  EXPECT_EQ(mode_of("team/inner"), 02755);
}

TEST(Utimes, EachCallHasItsOwnPrecision) {
  write_file("file");
  const utimbuf seconds{100, 200};
  EXPECT_THAT(sys(SYS_utime, "file", &seconds), Returns(0));
  EXPECT_EQ(nanoseconds(stat_of("file").st_atim), 100 * kSecond);
  EXPECT_EQ(nanoseconds(stat_of("file").st_mtim), 200 * kSecond);
  const timeval micro[] = {{1, 2}, {3, 4}, {5, 6}};
  EXPECT_THAT(sys(SYS_utimes, "file", micro), Returns(0));
  EXPECT_EQ(nanoseconds(stat_of("file").st_mtim), 3 * kSecond + 4000);
  EXPECT_THAT(sys(SYS_futimesat, open_file("."), "file", micro + 1), Returns(0));
  EXPECT_EQ(nanoseconds(stat_of("file").st_mtim), 5 * kSecond + 6000);
  const timespec nano[] = {{-7, 8}, {9, 10}};
  EXPECT_THAT(sys(SYS_utimensat, open_file("file"), nullptr, nano, 0), Returns(0));
  EXPECT_EQ(nanoseconds(stat_of("file").st_atim), -7 * kSecond + 8);
  EXPECT_EQ(nanoseconds(stat_of("file").st_mtim), 9 * kSecond + 10);
}

TEST(Utimes, NowOmitAndLinks) {
  write_file("file");
  backdate("file");
  const timespec touch_atime[] = {{0, UTIME_NOW}, {0, UTIME_OMIT}};
  EXPECT_THAT(sys(SYS_utimensat, AT_FDCWD, "file", touch_atime, 0), Returns(0));
  EXPECT_GT(stat_of("file").st_atime, kLongAgo);
  must(sys(SYS_symlink, "file", "link"));
  const timespec times[] = {{1, 0}, {2, 0}};
  EXPECT_THAT(sys(SYS_utimensat, AT_FDCWD, "link", times, AT_SYMLINK_NOFOLLOW), Returns(0));
  EXPECT_EQ(stat_of("link").st_mtime, 2);
  EXPECT_FALSE(was_modified("file"));
  EXPECT_THAT(sys(SYS_utimes, "link", nullptr), Returns(0));
  EXPECT_TRUE(was_modified("file"));
}

TEST(Utimes, Errors) {
  const timespec bad_nano[] = {{0, kSecond}, {}};
  const timeval bad_micro[] = {{0, 1'000'000}, {}};
  EXPECT_THAT(sys(SYS_utimensat, AT_FDCWD, ".", bad_nano, 0), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_utimes, ".", bad_micro), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_utimensat, AT_FDCWD, ".", nullptr, 1), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_utimensat, kBadFd, nullptr, nullptr, 0), FailsWith(EBADF));
  EXPECT_THAT(sys(SYS_utimensat, AT_FDCWD, nullptr, nullptr, 0), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_utimensat, AT_FDCWD, ".", kBadAddress, 0), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_futimesat, AT_FDCWD, ".", kBadAddress), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_utimes, ".", kBadAddress), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_utime, ".", kBadAddress), FailsWith(EFAULT));
}

// Whether the action gives the path a new modification time.
bool modifies(const char* path, FunctionRef<long()> action) {
  backdate(path);
  must(action());
  return was_modified(path);
}

TEST(ModificationTime, OfAFileFollowsItsContents) {
  const int fd = make_file("file", "abc");
  EXPECT_TRUE(modifies("file", [&] { return sys(SYS_write, fd, "x", 1); }));
  EXPECT_TRUE(modifies("file", [&] { return sys(SYS_ftruncate, fd, 0); }));
  EXPECT_TRUE(modifies("file", [&] { return sys(SYS_open, "file", O_WRONLY | O_TRUNC); }));
  EXPECT_FALSE(modifies("file", [&] { return sys(SYS_open, "file", O_WRONLY | O_CREAT, 0); }));
  EXPECT_FALSE(modifies("file", [&] { return sys(SYS_write, fd, "", 0); }));
  EXPECT_FALSE(modifies("file", [&] { return sys(SYS_fchmod, fd, 0600); }));
  EXPECT_FALSE(modifies("file", [&] { return sys(SYS_link, "file", "alias"); }));
}

TEST(ModificationTime, OfADirectoryFollowsItsNames) {
  EXPECT_TRUE(modifies(".", [] { return sys(SYS_creat, "a", 0644); }));
  EXPECT_FALSE(modifies(".", [] { return sys(SYS_truncate, "a", 1); }));
  EXPECT_TRUE(modifies(".", [] { return sys(SYS_rename, "a", "b"); }));
  EXPECT_TRUE(modifies(".", [] { return sys(SYS_unlink, "b"); }));
  EXPECT_TRUE(modifies(".", [] { return sys(SYS_mkdir, "c", 0755); }));
}

TEST(ChangeTime, FollowsTheMode) {
  write_file("file");
  const int64_t before = nanoseconds(stat_of("file").st_ctim);
  eventually([&] { return now(CLOCK_REALTIME_COARSE) > before; });
  must(sys(SYS_chmod, "file", 0600));
  EXPECT_GT(nanoseconds(stat_of("file").st_ctim), before);
}

TEST(Access, ChecksEachBit) {
  write_file("file", "", 0400);
  must(sys(SYS_symlink, "nowhere", "dangling"));
  EXPECT_THAT(sys(SYS_access, "file", X_OK), FailsWith(EACCES)) << "even for root";
  drop_capabilities();
  EXPECT_THAT(sys(SYS_access, "file", R_OK), Returns(0));
  EXPECT_THAT(sys(SYS_faccessat, open_file("."), "file", R_OK | W_OK), FailsWith(EACCES));
  EXPECT_THAT(sys(SYS_faccessat2, open_file("file"), "", R_OK, AT_EMPTY_PATH), Returns(0));
  EXPECT_THAT(sys(SYS_access, "dangling", F_OK), FailsWith(ENOENT));
  EXPECT_THAT(sys(SYS_faccessat2, AT_FDCWD, "dangling", F_OK, AT_SYMLINK_NOFOLLOW), Returns(0));
  EXPECT_THAT(sys(SYS_access, "file", 8), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_faccessat2, AT_FDCWD, "file", F_OK, 1), FailsWith(EINVAL));
}

TEST(Access, UsesTheRealUserUnlessAsked) {
  need_capability(CAP_SETUID);
  write_file("file", "", 0600);
  must(sys(SYS_setresuid, kAlice, -1, -1));
  EXPECT_THAT(sys(SYS_access, "file", R_OK), FailsWith(EACCES));
  EXPECT_THAT(sys(SYS_faccessat2, AT_FDCWD, "file", R_OK, AT_EACCESS), Returns(0));
}

TEST(Permission, OwnerIsHeldToTheOwnerBits) {
  write_file("file", "abc");
  must(sys(SYS_chmod, "file", 0466));
  drop_capabilities();
  EXPECT_THAT(sys(SYS_open, "file", O_WRONLY), FailsWith(EACCES));
  EXPECT_THAT(sys(SYS_open, "file", O_RDONLY | O_TRUNC), FailsWith(EACCES));
  EXPECT_THAT(sys(SYS_truncate, "file", 0), FailsWith(EACCES));
  must(sys(SYS_chmod, "file", 0266));
  EXPECT_THAT(sys(SYS_open, "file", O_RDONLY), FailsWith(EACCES));
  EXPECT_THAT(sys(SYS_open, "file", O_PATH), Succeeds());
  EXPECT_THAT(sys(SYS_unlink, "file"), Returns(0));
}

// git writes its objects this way.
TEST(Permission, IsCheckedOnlyWhenOpeningAnExistingFile) {
  drop_capabilities();
  const int fd = must(sys(SYS_open, "file", O_CREAT | O_EXCL | O_RDWR, 0));
  EXPECT_THAT(sys(SYS_write, fd, "abc", 3), Returns(3));
  EXPECT_THAT(sys(SYS_ftruncate, fd, 2), Returns(0));
  EXPECT_STREQ(map_pages(1, PROT_READ | PROT_WRITE, MAP_SHARED, fd), "ab");
}

TEST(Permission, ChangingNamesNeedsAWritableDirectory) {
  make_directory("d");
  write_file("d/file");
  make_directory("other");
  must(sys(SYS_chmod, "d", 0100));
  drop_capabilities();
  EXPECT_THAT(sys(SYS_open, "d", O_RDONLY), FailsWith(EACCES));
  EXPECT_THAT(sys(SYS_open, "d/file", O_RDWR | O_CREAT, 0644), Succeeds());
  EXPECT_THAT(sys(SYS_creat, "d/new", 0644), FailsWith(EACCES));
  EXPECT_THAT(sys(SYS_mkdir, "d/new", 0755), FailsWith(EACCES));
  EXPECT_THAT(sys(SYS_mkdir, "d/file", 0755), FailsWith(EEXIST));
  EXPECT_THAT(sys(SYS_unlink, "d/file"), FailsWith(EACCES));
  EXPECT_THAT(sys(SYS_unlink, "d/missing"), FailsWith(ENOENT));
  EXPECT_THAT(sys(SYS_rename, "d/file", "new"), FailsWith(EACCES));
  EXPECT_THAT(sys(SYS_rename, "d", "other/d"), FailsWith(EACCES)) << "its .. would change";
  EXPECT_THAT(sys(SYS_rename, "d", "e"), Returns(0));
}

TEST(Permission, CapabilityOverridesTheMode) {
  need_capability(CAP_DAC_OVERRIDE);
  make_directory("closed", 0);
  write_file("closed/file", "abc", 0);
  EXPECT_EQ(read_some(open_file("closed/file", O_RDWR)), "abc");
}

TEST(Permission, SupplementaryGroupsCount) {
  admit_other_users();
  write_file("file", "", 0640);
  give("file", kBob, kBob);
  in_child([] {
    become(kAlice);
    EXPECT_THAT(sys(SYS_open, "file", O_RDONLY), FailsWith(EACCES));
  });
  must(sys(SYS_setgroups, 1, &kBob));
  must(sys(SYS_setuid, kAlice));
  EXPECT_THAT(sys(SYS_open, "file", O_RDONLY), Succeeds());
  EXPECT_THAT(sys(SYS_open, "file", O_WRONLY), FailsWith(EACCES));
  const int own = make_file("own");
  EXPECT_EQ(stat_of(own).st_uid, kAlice);
  EXPECT_THAT(sys(SYS_fchown, own, -1, kBob), Returns(0));
}

TEST(Permission, OnlyTheOwnerChangesMetadata) {
  admit_other_users();
  umask(0);
  write_file("writable", "", 0666);
  write_file("readable", "", 0644);
  become(kAlice);
  const timespec times[2] = {};
  EXPECT_THAT(sys(SYS_chmod, "writable", 0600), FailsWith(EPERM));
  EXPECT_THAT(sys(SYS_chown, "writable", kAlice, -1), FailsWith(EPERM));
  EXPECT_THAT(sys(SYS_open, "writable", O_NOATIME), FailsWith(EPERM));
  EXPECT_THAT(sys(SYS_utimensat, AT_FDCWD, "writable", times, 0), FailsWith(EPERM));
  EXPECT_THAT(sys(SYS_utimensat, AT_FDCWD, "writable", nullptr, 0), Returns(0));
  EXPECT_THAT(sys(SYS_utimensat, AT_FDCWD, "readable", nullptr, 0), FailsWith(EACCES));
}

TEST(Permission, StickyDirectoryProtectsNames) {
  admit_other_users();
  must(sys(SYS_chmod, ".", 01777));
  write_file("theirs");
  make_directory("directory");
  in_child([] {
    become(kAlice);
    write_file("mine");
    EXPECT_THAT(sys(SYS_unlink, "theirs"), FailsWith(EPERM));
    EXPECT_THAT(sys(SYS_rmdir, "directory"), FailsWith(EPERM));
    EXPECT_THAT(sys(SYS_rename, "theirs", "new"), FailsWith(EPERM));
    EXPECT_THAT(sys(SYS_rename, "mine", "theirs"), FailsWith(EPERM));
    EXPECT_THAT(sys(SYS_unlink, "mine"), Returns(0));
  });
  become(kBob);
  EXPECT_THAT(sys(SYS_unlink, "theirs"), Returns(0)) << "the directory's owner may";
}

// Whether the file system has extended attributes or not.
TEST(Xattr, AFreshFileHasNone) {
  const int fd = make_file("file");
  const auto is_absent = [](long result) { return result == -ENODATA || result == -EOPNOTSUPP; };
  EXPECT_PRED1(is_absent, sys(SYS_getxattr, "file", "user.a", nullptr, 0));
  EXPECT_PRED1(is_absent, sys(SYS_lgetxattr, "file", "user.a", nullptr, 0));
  EXPECT_PRED1(is_absent, sys(SYS_fgetxattr, fd, "user.a", nullptr, 0));
  EXPECT_PRED1(is_absent, sys(SYS_removexattr, "file", "user.a"));
  EXPECT_PRED1(is_absent, sys(SYS_lremovexattr, "file", "user.a"));
  EXPECT_PRED1(is_absent, sys(SYS_fremovexattr, fd, "user.a"));
  EXPECT_PRED1(is_absent, sys(SYS_setxattr, "file", "user.a", "x", 1, XATTR_REPLACE));
  EXPECT_PRED1(is_absent, sys(SYS_lsetxattr, "file", "user.a", "x", 1, XATTR_REPLACE));
  EXPECT_PRED1(is_absent, sys(SYS_fsetxattr, fd, "user.a", "x", 1, XATTR_REPLACE));
  EXPECT_THAT(sys(SYS_flistxattr, fd, nullptr, 0), Succeeds());
}

TEST(Xattr, Errors) {
  write_file("file");
  must(sys(SYS_symlink, "missing", "link"));
  EXPECT_THAT(sys(SYS_llistxattr, "link", nullptr, 0), Succeeds());
  EXPECT_THAT(sys(SYS_listxattr, "link", nullptr, 0), FailsWith(ENOENT));
  EXPECT_THAT(sys(SYS_listxattr, kBadAddress, nullptr, 0), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_flistxattr, kBadFd, nullptr, 0), FailsWith(EBADF));
  EXPECT_THAT(sys(SYS_getxattr, "file", "", nullptr, 0), FailsWith(ERANGE));
  EXPECT_THAT(sys(SYS_removexattr, "file", std::string(256, 'a')), FailsWith(ERANGE));
  EXPECT_THAT(sys(SYS_getxattr, "file", kBadAddress, nullptr, 0), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_setxattr, "file", "user.a", kBadAddress, 1, 0), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_setxattr, "file", "user.a", "x", 1 << 20, 0), FailsWith(E2BIG));
  EXPECT_THAT(sys(SYS_setxattr, "file", "user.a", "x", 1, 4), FailsWith(EINVAL));
}

}  // namespace
}  // namespace cordon::conformance
