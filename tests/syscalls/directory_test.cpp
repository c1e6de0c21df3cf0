// Making, listing, linking, renaming and removing names.

#include <dirent.h>

#include "tests/syscalls/harness.h"

namespace cordon::conformance {
namespace {

// The record of the old getdents, which keeps its type in its last byte.
struct OldEntry {
  uint64_t inode;
  uint64_t offset;
  uint16_t size;
  char name[NAME_MAX + 1];
};

// One getdents64 call.
std::vector<dirent64> read_entries(int fd, size_t capacity = 4096) {
  std::string buffer(capacity, '\0');
  const long size = must(sys(SYS_getdents64, fd, buffer.data(), capacity));
  std::vector<dirent64> entries;
  for (long at = 0; at < size; at += entries.back().d_reclen) {
    memcpy(&entries.emplace_back(), &buffer[at], std::min<size_t>(sizeof(dirent64), size - at));
  }
  return entries;
}

void make_files(int count) {
  for (int i = 0; i < count; ++i) write_file("file" + std::to_string(i));
}

long rename_with(const char* from, const char* to, int flags) {
  return sys(SYS_renameat2, AT_FDCWD, from, AT_FDCWD, to, flags);
}

TEST(Mkdir, AppliesTheUmaskAndKeepsTheStickyBit) {
  EXPECT_THAT(sys(SYS_mkdir, "a", 07777), Returns(0));
  EXPECT_EQ(stat_of("a").st_mode, S_IFDIR | 01755);
  EXPECT_THAT(sys(SYS_mkdirat, open_file("a"), "b", 0700), Returns(0));
  EXPECT_EQ(stat_of("a/b").st_mode, S_IFDIR | 0700);
}

TEST(Mkdir, RefusesAnyExistingName) {
  write_file("file");
  must(sys(SYS_symlink, "nowhere", "dangling"));
  for (const char* name : {"file", "dangling", "dangling/", ".", "..", "/"}) {
    EXPECT_THAT(sys(SYS_mkdir, name, 0755), FailsWith(EEXIST)) << name;
  }
}

TEST(Rmdir, RemovesOnlyEmptyDirectories) {
  make_directory("a");
  make_directory("a/b");
  write_file("file");
  EXPECT_THAT(sys(SYS_rmdir, "a"), FailsWith(ENOTEMPTY));
  EXPECT_THAT(sys(SYS_rmdir, "a/b/."), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_rmdir, "a/b/.."), FailsWith(ENOTEMPTY));
  EXPECT_THAT(sys(SYS_rmdir, "file"), FailsWith(ENOTDIR));
  EXPECT_THAT(sys(SYS_rmdir, "missing"), FailsWith(ENOENT));
  EXPECT_THAT(sys(SYS_unlinkat, open_file("a"), "b", AT_REMOVEDIR), Returns(0));
  EXPECT_THAT(sys(SYS_rmdir, "a"), Returns(0));
  EXPECT_EQ(list_directory("."), Strings{"file"});
}

TEST(Rmdir, OpenDescriptorDoesNotFollowTheName) {
  make_directory("a");
  const int fd = open_file("a");
  must(sys(SYS_rmdir, "a"));
  make_directory("a");
  write_file("a/file");
  char buffer[256];
  EXPECT_THAT(sys(SYS_getdents64, fd, buffer, sizeof buffer), FailsWith(ENOENT));
  EXPECT_THAT(sys(SYS_openat, fd, "file", O_RDONLY), FailsWith(ENOENT));
}

TEST(Unlink, OpenFileLivesOn) {
  const int fd = make_file("file", "old");
  EXPECT_THAT(sys(SYS_unlink, "file"), Returns(0));
  EXPECT_FALSE(exists("file"));
  EXPECT_EQ(stat_of(fd).st_nlink, 0);
  write_file("file", "new");
  EXPECT_THAT(sys(SYS_pwrite64, fd, "er", 2, 3), Returns(2));
  EXPECT_THAT(sys(SYS_fchmod, fd, 0600), Returns(0));
  EXPECT_EQ(read_some(fd), "older");
  EXPECT_EQ(read_file("file"), "new");
  EXPECT_EQ(stat_of("file").st_mode, S_IFREG | 0644);
}

TEST(Unlink, RemovesALinkAndNotItsTarget) {
  make_directory("directory");
  must(sys(SYS_symlink, "directory", "link"));
  EXPECT_THAT(sys(SYS_unlinkat, AT_FDCWD, "link", 1), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_unlinkat, AT_FDCWD, "link", 0), Returns(0));
  EXPECT_THAT(sys(SYS_unlink, "link"), FailsWith(ENOENT));
  EXPECT_THAT(sys(SYS_unlink, "directory"), FailsWith(EISDIR));
  EXPECT_THAT(sys(SYS_unlink, "."), FailsWith(EISDIR));
}

TEST(Link, NamesShareOneInode) {
  const int fd = make_file("first");
  EXPECT_THAT(sys(SYS_link, "first", "second"), Returns(0));
  EXPECT_EQ(stat_of("second").st_ino, stat_of("first").st_ino);
  EXPECT_EQ(stat_of(fd).st_nlink, 2);
  write_all(fd, "abc");
  must(sys(SYS_fchmod, fd, 0600));
  EXPECT_EQ(stat_of("second").st_size, 3);
  must(sys(SYS_unlink, "first"));
  EXPECT_EQ(stat_of("second").st_nlink, 1);
  EXPECT_EQ(stat_of("second").st_mode, S_IFREG | 0600);
}

TEST(Link, FollowsASymbolicLinkOnlyIfAsked) {
  write_file("file");
  must(sys(SYS_symlink, "file", "link"));
  EXPECT_THAT(sys(SYS_link, "link", "same"), Returns(0));
  EXPECT_THAT(sys(SYS_linkat, AT_FDCWD, "link", AT_FDCWD, "target", AT_SYMLINK_FOLLOW), Returns(0));
  EXPECT_TRUE(S_ISLNK(stat_of("same").st_mode));
  EXPECT_TRUE(S_ISREG(stat_of("target").st_mode));
}

TEST(Link, ByDescriptor) {
  need_capability(CAP_DAC_READ_SEARCH);
  const int fd = make_file("file", "abc");
  EXPECT_THAT(sys(SYS_linkat, fd, "", AT_FDCWD, "alias", AT_EMPTY_PATH), Returns(0));
  EXPECT_EQ(read_file("alias"), "abc");
  unlink("file");
  unlink("alias");
  EXPECT_THAT(sys(SYS_linkat, fd, "", AT_FDCWD, "revived", AT_EMPTY_PATH), FailsWith(ENOENT));
}

TEST(Link, Errors) {
  write_file("file");
  make_directory("directory");
  EXPECT_THAT(sys(SYS_link, "file", "directory"), FailsWith(EEXIST));
  EXPECT_THAT(sys(SYS_link, "directory", "new"), FailsWith(EPERM));
  EXPECT_THAT(sys(SYS_link, "/proc/version", "new"), FailsWith(EXDEV));
  EXPECT_THAT(sys(SYS_linkat, AT_FDCWD, "file", AT_FDCWD, "new", AT_SYMLINK_NOFOLLOW),
              FailsWith(EINVAL));
}

TEST(Symlink, StoresItsTextAsGiven) {
  const std::string target = "../a//b/./";
  EXPECT_THAT(sys(SYS_symlinkat, target, open_file("."), "link"), Returns(0));
  EXPECT_EQ(read_link("link"), target);
  EXPECT_EQ(stat_of("link").st_mode, S_IFLNK | 0777);
  EXPECT_EQ(stat_of("link").st_size, target.size());
  EXPECT_THAT(sys(SYS_symlink, pattern(1000), "long"), Returns(0));
  EXPECT_EQ(read_link("long"), pattern(1000));
}

TEST(Symlink, IsReadWithoutATerminatorAndCutSilently) {
  must(sys(SYS_symlink, "abc", "link"));
  char buffer[] = "?????";
  EXPECT_THAT(sys(SYS_readlink, "link", buffer, 2), Returns(2));
  EXPECT_STREQ(buffer, "ab???");
  EXPECT_THAT(sys(SYS_readlinkat, open_file("link", O_PATH | O_NOFOLLOW), "", buffer, 5),
              Returns(3));
  EXPECT_STREQ(buffer, "abc??");
}

TEST(Symlink, Errors) {
  must(sys(SYS_symlink, "abc", "link"));
  char buffer[8];
  EXPECT_THAT(sys(SYS_symlink, "other", "link"), FailsWith(EEXIST));
  EXPECT_THAT(sys(SYS_symlink, "", "new"), FailsWith(ENOENT));
  EXPECT_THAT(sys(SYS_symlink, pattern(PATH_MAX), "new"), FailsWith(ENAMETOOLONG));
  EXPECT_THAT(sys(SYS_symlink, kBadAddress, "new"), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_readlink, ".", buffer, 8), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_readlink, "link", buffer, 0), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_readlink, "link", kBadAddress, 8), FailsWith(EFAULT));
}

TEST(Mknod, MakesFilesFifosAndSockets) {
  for (const mode_t type : {0, S_IFREG, S_IFIFO, S_IFSOCK}) {
    const std::string name = std::to_string(type);
    EXPECT_THAT(sys(SYS_mknodat, AT_FDCWD, name, type | 0666, 0), Returns(0));
    EXPECT_EQ(stat_of(name).st_mode, (type == 0 ? S_IFREG : type) | 0644);
    EXPECT_THAT(sys(SYS_mknod, name, S_IFIFO, 0), FailsWith(EEXIST));
  }
  EXPECT_THAT(sys(SYS_open, std::to_string(S_IFSOCK), O_RDONLY), FailsWith(ENXIO));
}

TEST(Mknod, Errors) {
  drop_capabilities();
  EXPECT_THAT(sys(SYS_mknod, "new", S_IFCHR | 0644, stat_of("/dev/null").st_rdev),
              FailsWith(EPERM));
  EXPECT_THAT(sys(SYS_mknod, "new", S_IFDIR | 0644, 0), FailsWith(EPERM));
  EXPECT_THAT(sys(SYS_mknod, "new", S_IFLNK | 0644, 0), FailsWith(EINVAL));
}

TEST(Rename, ReplacesTheTargetWhileDescriptorsKeepTheirFiles) {
  const int moved = make_file("from", "new"), replaced = make_file("to", "old");
  const ino_t inode = stat_of(moved).st_ino;
  EXPECT_THAT(sys(SYS_rename, "from", "to"), Returns(0));
  EXPECT_EQ(list_directory("."), Strings{"to"});
  EXPECT_EQ(stat_of("to").st_ino, inode);
  EXPECT_EQ(stat_of(replaced).st_nlink, 0);
  EXPECT_EQ(read_some(replaced), "old");
  write_all(moved, "N");
  EXPECT_EQ(read_file("to"), "New");
}

TEST(Rename, TargetIsNeverMissing) {
  write_file("target", "data");
  std::atomic<bool> done = false;
  const Thread reader([&] {
    while (!done) ASSERT_EQ(read_file("target"), "data");
  });
  for (int i = 0; i < 30; ++i) {
    write_file("next", "data");
    must(sys(SYS_rename, "next", "target"));
  }
  done = true;
}

TEST(Rename, MovesATreeOverAnEmptyDirectory) {
  for (const char* name : {"a", "a/tree", "b", "b/empty"}) make_directory(name);
  write_file("a/tree/file", "abc");
  EXPECT_THAT(sys(SYS_renameat, open_file("a"), "tree", open_file("b"), "empty"), Returns(0));
  EXPECT_EQ(read_file("b/empty/file"), "abc");
  EXPECT_FALSE(exists("a/tree/file"));
  EXPECT_EQ(stat_of("b/empty/..").st_ino, stat_of("b").st_ino);
}

TEST(Rename, BetweenNamesOfOneFileDoesNothing) {
  write_file("a");
  must(sys(SYS_link, "a", "b"));
  EXPECT_THAT(sys(SYS_rename, "a", "a"), Returns(0));
  EXPECT_THAT(sys(SYS_rename, "a", "b"), Returns(0));
  EXPECT_EQ(list_directory("."), (Strings{"a", "b"}));
}

TEST(Rename, Errors) {
  for (const char* name : {"empty", "full", "full/inner"}) make_directory(name);
  write_file("file");
  EXPECT_THAT(sys(SYS_rename, "missing", "file"), FailsWith(ENOENT));
  EXPECT_THAT(sys(SYS_rename, "file", "empty"), FailsWith(EISDIR));
  EXPECT_THAT(sys(SYS_rename, "empty", "file"), FailsWith(ENOTDIR));
  EXPECT_THAT(sys(SYS_rename, "empty", "full"), FailsWith(ENOTEMPTY));
  EXPECT_THAT(sys(SYS_rename, "full", "full/inner/new"), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_rename, "full/inner", "full"), FailsWith(ENOTEMPTY));
  EXPECT_THAT(sys(SYS_rename, "empty/.", "new"), FailsWith(EBUSY));
  EXPECT_THAT(sys(SYS_rename, "empty", "full/inner/.."), FailsWith(EBUSY));
  EXPECT_THAT(sys(SYS_rename, "file", "/proc/file"), FailsWith(EXDEV));
}

TEST(Rename, CanRefuseToReplace) {
  write_file("a");
  must(sys(SYS_symlink, "nowhere", "dangling"));
  EXPECT_THAT(rename_with("a", "dangling", RENAME_NOREPLACE), FailsWith(EEXIST));
  EXPECT_THAT(rename_with("a", "b", RENAME_NOREPLACE | RENAME_EXCHANGE), FailsWith(EINVAL));
  EXPECT_THAT(rename_with("a", "b", 0x100), FailsWith(EINVAL));
  EXPECT_THAT(rename_with("a", "b", RENAME_NOREPLACE), Returns(0));
}

TEST(Rename, CanExchangeUnlikeThings) {
  write_file("a", "outer");
  make_directory("b");
  write_file("b/file", "inner");
  EXPECT_THAT(rename_with("a", "missing", RENAME_EXCHANGE), FailsWith(ENOENT));
  EXPECT_THAT(rename_with("b/file", "b", RENAME_EXCHANGE), FailsWith(EINVAL));
  EXPECT_THAT(rename_with("a", "b", RENAME_EXCHANGE), Returns(0));
  EXPECT_EQ(read_file("a/file"), "inner");
  EXPECT_EQ(read_file("b"), "outer");
}

TEST(Getdents, GivesNamesTypesAndInodes) {
  write_file("file");
  make_directory("directory");
  must(sys(SYS_symlink, "file", "link"));
  must(sys(SYS_mknod, "fifo", S_IFIFO | 0644, 0));
  const int fd = open_file(".");
  const std::vector<dirent64> entries = read_entries(fd);
  EXPECT_EQ(entries.size(), 6);
  for (const dirent64& entry : entries) {
    EXPECT_EQ(entry.d_reclen % 8, 0);
    EXPECT_EQ(entry.d_type, IFTODT(stat_of(entry.d_name).st_mode)) << entry.d_name;
    EXPECT_EQ(entry.d_ino, stat_of(entry.d_name).st_ino) << entry.d_name;
  }
  EXPECT_TRUE(read_entries(fd).empty());
}

TEST(Getdents, OldLayoutPutsTheTypeLast) {
  write_file("file");
  const int fd = open_file(".");
  int count = 0;
  // Each of these three names takes 24 bytes.
  for (OldEntry entry{}; must(sys(SYS_getdents, fd, &entry, 24)) > 0; ++count) {
    ASSERT_EQ(entry.size, 24);
    EXPECT_EQ(reinterpret_cast<char*>(&entry)[23], IFTODT(stat_of(entry.name).st_mode));
  }
  EXPECT_EQ(count, 3);
}

TEST(Getdents, ResumesFromAnOffset) {
  make_files(20);
  const int fd = open_file(".");
  const std::vector<dirent64> all = read_entries(fd);
  ASSERT_EQ(all.size(), 22);
  must(sys(SYS_lseek, fd, all[9].d_off, SEEK_SET));
  const std::vector<dirent64> rest = read_entries(fd);
  ASSERT_EQ(rest.size(), 12);
  EXPECT_STREQ(rest[0].d_name, all[10].d_name);
}

TEST(Getdents, RewindingShowsNewNames) {
  const int fd = open_file(".");
  EXPECT_EQ(read_entries(fd).size(), 2);
  write_file("file");
  must(sys(SYS_lseek, fd, 0, SEEK_SET));
  EXPECT_EQ(read_entries(fd).size(), 3);
}

TEST(Getdents, RemovingWhileListingSkipsNothing) {
  make_files(200);
  const int fd = open_file(".");
  for (auto batch = read_entries(fd, 256); !batch.empty(); batch = read_entries(fd, 256)) {
    for (const dirent64& entry : batch) {
      if (entry.d_type == DT_REG) must(sys(SYS_unlink, entry.d_name));
    }
  }
  EXPECT_EQ(list_directory("."), Strings{});
}

TEST(Getdents, Errors) {
  const int file = make_file("file");
  char buffer[256];
  for (const long call : {SYS_getdents, SYS_getdents64}) {
    const int fd = open_file(".");
    EXPECT_THAT(sys(call, fd, buffer, 8), FailsWith(EINVAL));
    EXPECT_THAT(sys(call, fd, kBadAddress, 256), FailsWith(EFAULT));
    EXPECT_THAT(sys(call, fd, buffer, 256), Returns(3 * 24)) << "a failure consumes nothing";
    EXPECT_THAT(sys(call, file, buffer, 256), FailsWith(ENOTDIR));
    EXPECT_THAT(sys(call, kBadFd, buffer, 256), FailsWith(EBADF));
  }
}

TEST(Rename, TwoDirectoriesNeverEndUpInsideEachOther) {
  make_directory("a");
  make_directory("b");
  const auto shuttle = [](const std::string& own, const std::string& other) {
    const int top = open_file(".");
    const int into = open_file(other, O_PATH);
    return [=] {
      for (int round = 0; round < 300; ++round) {
        const long moved = sys(SYS_renameat, top, own, into, own);
        if (moved == -EINVAL) continue;
        ASSERT_THAT(moved, Succeeds());
        ASSERT_THAT(sys(SYS_renameat, into, own, top, own), Succeeds());
      }
    };
  };
  const auto move_a = shuttle("a", "b");
  const auto move_b = shuttle("b", "a");
  {
    const Thread other(move_a);
    move_b();
  }
  EXPECT_EQ(list_directory("."), (Strings{"a", "b"}));
}

}  // namespace
}  // namespace cordon::conformance
