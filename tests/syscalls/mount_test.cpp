// Mounts, each in a namespace of the test's own.

#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/statvfs.h>

#include "tests/syscalls/harness.h"
#include "tests/syscalls/namespaces.h"

namespace cordon::conformance {
namespace {

long mount_tmpfs(const std::string& path, long flags = 0, const char* options = nullptr) {
  make_directory(path);
  return sys(SYS_mount, "scratch", path, "tmpfs", flags, options);
}

long bind(const std::string& source, const std::string& target, long flags = 0) {
  return sys(SYS_mount, source, target, nullptr, MS_BIND | flags, nullptr);
}

TEST(Mount, ATmpfsCoversADirectoryUntilItIsUnmounted) {
  enter_namespaces(CLONE_NEWNS);
  ASSERT_THAT(mount_tmpfs("top", MS_NOEXEC, "mode=0710,size=1m"), Returns(0));
  EXPECT_EQ(stat_of("top").st_mode, S_IFDIR | 0710);
  EXPECT_NE(read_file("/proc/self/mounts")
                .find("scratch " + current_directory() + "/top tmpfs rw,noexec"),
            std::string::npos);
  const int fd = make_file("top/file", "kept");
  EXPECT_THAT(sys(SYS_rmdir, "top"), FailsWith(EBUSY));
  EXPECT_THAT(sys(SYS_umount2, "top", 0), FailsWith(EBUSY));
  EXPECT_THAT(sys(SYS_umount2, "top/file", 0), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_umount2, "top", MNT_DETACH), Returns(0));
  EXPECT_FALSE(exists("top/file"));
  EXPECT_EQ(read_some(fd), "kept");
  EXPECT_THAT(sys(SYS_rmdir, "top"), Returns(0));
}

TEST(Mount, Errors) {
  enter_namespaces(CLONE_NEWNS);
  write_file("file");
  EXPECT_THAT(sys(SYS_mount, "none", ".", "no-such-type", 0, nullptr), FailsWith(ENODEV));
  EXPECT_THAT(sys(SYS_mount, "none", "missing", "tmpfs", 0, nullptr), FailsWith(ENOENT));
  EXPECT_THAT(sys(SYS_mount, "none", "file", "tmpfs", 0, nullptr), FailsWith(ENOTDIR));
  EXPECT_THAT(mount_tmpfs("top", 0, "no-such-option"), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_mount, nullptr, "top", nullptr, MS_REMOUNT | MS_BIND, nullptr),
              FailsWith(EINVAL));
  drop_capabilities();
  EXPECT_THAT(sys(SYS_mount, "none", "top", "tmpfs", 0, nullptr), FailsWith(EPERM));
}

TEST(Mount, ABindCanBeReadOnlyAndBringsSubmountsOnlyIfAsked) {
  enter_namespaces(CLONE_NEWNS);
  must(mount_tmpfs("source"));
  must(mount_tmpfs("source/inner"));
  write_file("source/inner/file");
  make_directory("plain");
  make_directory("whole");
  ASSERT_THAT(bind("source", "plain"), Returns(0));
  ASSERT_THAT(bind("source", "whole", MS_REC), Returns(0));
  EXPECT_FALSE(exists("plain/inner/file"));
  EXPECT_TRUE(exists("whole/inner/file"));
  EXPECT_THAT(sys(SYS_mount, nullptr, "plain", nullptr, MS_REMOUNT | MS_BIND | MS_RDONLY, nullptr),
              Returns(0));
  EXPECT_THAT(sys(SYS_mkdir, "plain/new", 0755), FailsWith(EROFS));
  EXPECT_THAT(sys(SYS_mkdir, "source/new", 0755), Returns(0));
  EXPECT_TRUE(exists("plain/new"));

  const uint64_t read_only[4] = {MOUNT_ATTR_RDONLY};
  EXPECT_THAT(sys(SYS_mount_setattr, AT_FDCWD, "whole", AT_RECURSIVE, read_only, sizeof read_only),
              Returns(0));
  EXPECT_THAT(sys(SYS_unlink, "whole/inner/file"), FailsWith(EROFS));
}

TEST(Mount, MovesButNotIntoItself) {
  enter_namespaces(CLONE_NEWNS);
  must(mount_tmpfs("old"));
  make_directory("old/inner");
  make_directory("new");
  EXPECT_THAT(sys(SYS_mount, "old", "old/inner", nullptr, MS_MOVE, nullptr), FailsWith(ELOOP));
  EXPECT_THAT(sys(SYS_mount, "old", "new", nullptr, MS_MOVE, nullptr), Returns(0));
  EXPECT_TRUE(exists("new/inner"));
  EXPECT_FALSE(exists("old/inner"));
}

TEST(MountNamespace, ACopyGoesItsOwnWay) {
  enter_namespaces(CLONE_NEWNS);
  must(mount_tmpfs("top"));
  write_file("top/file");
  in_child([] {
    must(sys(SYS_unshare, CLONE_NEWNS));
    EXPECT_TRUE(exists("top/file"));
    EXPECT_THAT(sys(SYS_umount2, "top", 0), Returns(0));
    EXPECT_FALSE(exists("top/file"));
  });
  EXPECT_TRUE(exists("top/file"));
}

TEST(MountNamespace, ALessPrivilegedCopyCannotUncoverOrLoosen) {
  enter_namespaces(CLONE_NEWNS);
  must(mount_tmpfs("outer"));
  make_directory("outer/cover");
  write_file("outer/cover/secret");
  must(sys(SYS_mount, "none", "outer/cover", "tmpfs", MS_RDONLY, nullptr));
  make_directory("copy");
  enter_namespaces(CLONE_NEWNS);
  EXPECT_THAT(sys(SYS_umount2, "outer/cover", MNT_DETACH), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_mount, "outer/cover", "copy", nullptr, MS_MOVE, nullptr), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_mount, nullptr, "outer/cover", nullptr, MS_REMOUNT | MS_BIND, nullptr),
              FailsWith(EPERM));
  EXPECT_THAT(bind("outer", "copy"), FailsWith(EINVAL));

  ASSERT_THAT(bind("outer", "copy", MS_REC), Returns(0));
  const int inside = open_file("copy", O_PATH);
  ASSERT_THAT(sys(SYS_umount2, "copy", MNT_DETACH), Returns(0));
  EXPECT_THAT(sys(SYS_openat, inside, "cover/secret", O_RDONLY), FailsWith(ENOENT));
}

TEST(PivotRoot, SwapsTheRoot) {
  enter_namespaces(CLONE_NEWNS);
  const std::string here = current_directory();
  must(mount_tmpfs("new"));
  make_directory("new/old");
  make_directory("plain");
  // The root came from a namespace with more privilege, and so is locked in place.
  EXPECT_THAT(sys(SYS_pivot_root, "/", "new/old"), FailsWith(EINVAL));
  EXPECT_LT(sys(SYS_pivot_root, "new", "plain"), 0);
  must(sys(SYS_chdir, "/"));
  ASSERT_THAT(sys(SYS_pivot_root, here + "/new", here + "/new/old"), Returns(0));
  EXPECT_EQ(list_directory("."), Strings{"old"});
  EXPECT_TRUE(exists("/old" + here + "/plain"));
  EXPECT_THAT(sys(SYS_umount2, "/old", MNT_DETACH), Returns(0));
  EXPECT_EQ(list_directory("/old"), Strings{});
}

TEST(PivotRoot, CanStackTheOldRootOnTheNew) {
  enter_namespaces(CLONE_NEWNS);
  must(mount_tmpfs("new"));
  write_file("new/marker");
  must(sys(SYS_chdir, "new"));
  ASSERT_THAT(sys(SYS_pivot_root, ".", "."), Returns(0));
  ASSERT_THAT(sys(SYS_umount2, ".", MNT_DETACH), Returns(0));
  EXPECT_EQ(list_directory("/.."), Strings{"marker"});
}

TEST(SetId, AProgramRunsAsItsOwnerUnlessThatIsForbidden) {
  need_capability(CAP_CHOWN);
  struct statvfs place {};
  must(statvfs(".", &place));
  need((place.f_flag & (ST_NOSUID | ST_NOEXEC)) == 0 &&
           sys(SYS_prctl, PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 0,
       "set-id programs");
  write_file("id", read_file("/usr/bin/id"), 0755);
  need(sys(SYS_chown, "id", kAlice, kAlice) == 0, "a second user");
  must(sys(SYS_chmod, "id", 04755));
  must(sys(SYS_chmod, ".", 0755));
  const auto effective_user = [](FunctionRef<void()> prepare) {
    const Pipe output = make_pipe();
    in_child([&] {
      become(kBob);
      prepare();
      must(sys(SYS_dup2, output.writer, STDOUT_FILENO));
      must(execute("./id", {"id", "-u"}));
    });
    return std::stoul(read_some(output.reader));
  };
  EXPECT_EQ(effective_user([] {}), kAlice);
  EXPECT_EQ(effective_user([] { must(sys(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)); }), kBob);
}

TEST(MountNamespace, DoesNotKeepOthersFromRemovingAMountPoint) {
  enter_namespaces(CLONE_NEWNS);
  write_file("file");
  const Gate mounted;
  spawn([&] {
    must(sys(SYS_unshare, CLONE_NEWNS));
    must(bind("/dev/null", "file"));
    must(mount_tmpfs("directory"));
    EXPECT_THAT(sys(SYS_unlink, "file"), FailsWith(EBUSY));
    mounted.open();
    pause();
  });
  mounted.wait();
  EXPECT_THAT(sys(SYS_unlink, "file"), Returns(0));
  EXPECT_THAT(sys(SYS_rmdir, "directory"), Returns(0));
}

}  // namespace
}  // namespace cordon::conformance
