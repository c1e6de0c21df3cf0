// File locks: POSIX record locks, open file description locks, and flock.

#include <sys/file.h>

#include "tests/syscalls/harness.h"

namespace cordon::conformance {
namespace {

long lock(int fd, int command, short type, off_t start = 0, off_t length = 0) {
  const struct flock request { .l_type = type, .l_start = start, .l_len = length };
  return sys(SYS_fcntl, fd, command, &request);
}

// A new description conflicts with every lock, those of this process included.
struct flock first_obstacle(off_t start = 0, off_t length = 0) {
  struct flock query {
    .l_type = F_WRLCK, .l_start = start, .l_len = length
  };
  must(sys(SYS_fcntl, open_file("file"), F_OFD_GETLK, &query));
  return query;
}

// One letter for each of the first ten bytes: locked for Reading, for Writing, or not at all.
std::string lock_map() {
  std::string map;
  for (int offset = 0; offset < 10; ++offset) map += "RW."[first_obstacle(offset, 1).l_type];
  return map;
}

TEST(PosixLock, ConflictsOnlyWithOtherProcesses) {
  const int fd = make_file("file");
  EXPECT_THAT(lock(fd, F_SETLK, F_RDLCK, 0, 5), Returns(0));
  EXPECT_THAT(lock(fd, F_SETLK, F_WRLCK, 5, 5), Returns(0));
  Thread([] {
    EXPECT_THAT(lock(open_file("file", O_RDWR), F_SETLK, F_WRLCK, 5, 5), Returns(0));
  }).join();
  in_child([&] {
    EXPECT_THAT(lock(fd, F_SETLK, F_RDLCK, 0, 5), Returns(0));
    EXPECT_THAT(lock(fd, F_SETLK, F_WRLCK, 4, 1), FailsWith(EAGAIN));
    EXPECT_THAT(lock(fd, F_SETLK, F_RDLCK, 9, 1), FailsWith(EAGAIN));
    EXPECT_THAT(lock(fd, F_SETLK, F_WRLCK, 10, 0), Returns(0));
    EXPECT_THAT(sys(SYS_write, fd, "advisory", 8), Returns(8));
  });
  EXPECT_EQ(lock_map(), "RRRRRWWWWW");
  EXPECT_EQ(first_obstacle(10).l_type, F_UNLCK);
}

TEST(PosixLock, QueryDescribesTheHolder) {
  const int fd = make_file("file");
  must(lock(fd, F_SETLK, F_RDLCK, 3, 0));
  struct flock query {
    .l_type = F_WRLCK
  };
  in_child([&] {
    EXPECT_THAT(sys(SYS_fcntl, fd, F_GETLK, &query), Returns(0));
    EXPECT_EQ(query.l_type, F_RDLCK);
    EXPECT_EQ(query.l_start, 3);
    EXPECT_EQ(query.l_len, 0);
    EXPECT_EQ(query.l_pid, getppid());
  });
  EXPECT_THAT(sys(SYS_fcntl, fd, F_GETLK, &query), Returns(0));
  EXPECT_EQ(query.l_type, F_UNLCK);
}

TEST(PosixLock, RangesSplitConvertAndMerge) {
  const int fd = make_file("file");
  must(lock(fd, F_SETLK, F_WRLCK, 1, 8));
  must(lock(fd, F_SETLK, F_UNLCK, 3, 1));
  must(lock(fd, F_SETLK, F_RDLCK, 5, 2));
  EXPECT_EQ(lock_map(), ".WW.WRRWW.");
  must(lock(fd, F_SETLK, F_WRLCK, 3, 4));
  EXPECT_EQ(first_obstacle().l_start, 1);
  EXPECT_EQ(first_obstacle().l_len, 8);
}

TEST(PosixLock, RangesCanBeRelativeOrBackwards) {
  const int fd = make_file("file", "0123456789");
  read_some(fd, 4);
  const struct flock behind { F_WRLCK, SEEK_CUR, -1, -2 }, tail{F_RDLCK, SEEK_END, -2, 1};
  must(sys(SYS_fcntl, fd, F_SETLK, &behind));
  must(sys(SYS_fcntl, fd, F_SETLK, &tail));
  EXPECT_EQ(lock_map(), ".WW.....R.");
}

TEST(PosixLock, ClosingAnyDescriptorOfTheFileReleasesIt) {
  must(lock(make_file("file"), F_SETLK, F_WRLCK));
  close(open_file("file", O_PATH));
  EXPECT_EQ(first_obstacle().l_type, F_WRLCK);
  close(open_file("file"));
  EXPECT_EQ(first_obstacle().l_type, F_UNLCK);
}

PROGRAM(CheckLocked) { EXPECT_EQ(first_obstacle().l_pid, getpid()); }

TEST(PosixLock, SurvivesExec) {
  in_child([] {
    must(lock(make_file("file"), F_SETLK, F_WRLCK));
    exec_program("CheckLocked");
  });
}

TEST(PosixLock, WaiterGetsItWhenTheHolderDies) {
  const int fd = make_file("file");
  const Gate held;
  const pid_t holder = spawn([&] {
    must(lock(fd, F_SETLK, F_WRLCK));
    held.open();
    pause();
  });
  held.wait();
  keep_interrupting();
  EXPECT_THAT(lock(fd, F_SETLKW, F_WRLCK), FailsWith(EINTR));
  stop_interrupting();
  const Thread waiter([&] { EXPECT_THAT(lock(fd, F_SETLKW, F_WRLCK), Returns(0)); });
  settle();
  kill(holder, SIGKILL);
}

TEST(PosixLock, OneSideOfADeadlockIsRefused) {
  const int fd = make_file("file");
  auto& holding = shared<std::atomic<int>>();
  const auto contend = [&](int own) {
    return spawn([&] {
      must(lock(fd, F_SETLK, F_WRLCK, own, 1));
      ++holding;
      eventually([&] { return holding == 2; });
      _exit(-lock(fd, F_SETLKW, F_WRLCK, 1 - own, 1));
    });
  };
  const pid_t first = contend(0), second = contend(1);
  EXPECT_THAT(wait_for(first) + wait_for(second), ExitsWith(EDEADLK));
}

TEST(PosixLock, Errors) {
  const int fd = make_file("file");
  EXPECT_THAT(lock(open_file("file"), F_SETLK, F_WRLCK), FailsWith(EBADF));
  EXPECT_THAT(lock(open_file("file", O_WRONLY), F_SETLK, F_RDLCK), FailsWith(EBADF));
  EXPECT_THAT(lock(fd, F_SETLK, 7), FailsWith(EINVAL));
  EXPECT_THAT(lock(fd, F_GETLK, F_UNLCK), FailsWith(EINVAL));
  EXPECT_THAT(lock(fd, F_SETLK, F_WRLCK, -1, 1), FailsWith(EINVAL));
  EXPECT_THAT(lock(fd, F_SETLK, F_WRLCK, 1, -2), FailsWith(EINVAL));
  EXPECT_THAT(lock(fd, F_SETLK, F_WRLCK, LONG_MAX, 2), FailsWith(EOVERFLOW));
  EXPECT_THAT(sys(SYS_fcntl, fd, F_SETLK, kBadAddress), FailsWith(EFAULT));
  const struct flock with_pid { .l_type = F_WRLCK, .l_pid = 1 };
  EXPECT_THAT(sys(SYS_fcntl, fd, F_OFD_SETLK, &with_pid), FailsWith(EINVAL));
}

TEST(OfdLock, BelongsToTheDescription) {
  const int fd = make_file("file"), other = open_file("file", O_RDWR);
  EXPECT_THAT(lock(fd, F_OFD_SETLK, F_WRLCK), Returns(0));
  EXPECT_THAT(lock(other, F_OFD_SETLK, F_RDLCK), FailsWith(EAGAIN));
  EXPECT_THAT(lock(fd, F_SETLK, F_RDLCK), FailsWith(EAGAIN));
  in_child([&] { EXPECT_THAT(lock(fd, F_OFD_SETLK, F_WRLCK), Returns(0)); });
  const int copy = dup(fd);
  close(fd);
  EXPECT_EQ(first_obstacle().l_pid, -1);
  const Thread waiter([&] { EXPECT_THAT(lock(other, F_OFD_SETLKW, F_WRLCK), Returns(0)); });
  settle();
  close(copy);
}

TEST(Flock, IsSharedOrExclusive) {
  const int first = make_file("file"), second = open_file("file");
  EXPECT_THAT(sys(SYS_flock, first, LOCK_SH), Returns(0));
  EXPECT_THAT(sys(SYS_flock, second, LOCK_SH), Returns(0));
  EXPECT_THAT(sys(SYS_flock, second, LOCK_EX | LOCK_NB), FailsWith(EWOULDBLOCK));
  EXPECT_THAT(sys(SYS_flock, first, LOCK_UN), Returns(0));
  EXPECT_THAT(sys(SYS_flock, second, LOCK_EX | LOCK_NB), Returns(0));
  EXPECT_THAT(sys(SYS_flock, first, LOCK_SH | LOCK_NB), FailsWith(EWOULDBLOCK));
  EXPECT_THAT(lock(first, F_SETLK, F_WRLCK), Returns(0)) << "record locks are separate";
}

TEST(Flock, LastsUntilTheLastCopyCloses) {
  const int fd = make_file("file"), other = open_file("file");
  in_child([&] { must(sys(SYS_flock, fd, LOCK_EX)); });
  keep_interrupting();
  EXPECT_THAT(sys(SYS_flock, other, LOCK_EX), FailsWith(EINTR));
  stop_interrupting();
  const Thread waiter([&] { EXPECT_THAT(sys(SYS_flock, other, LOCK_EX), Returns(0)); });
  settle();
  close(fd);
}

TEST(Flock, CoversDirectoriesAndEveryNameOfAFile) {
  must(sys(SYS_flock, open_file("."), LOCK_EX));
  EXPECT_THAT(sys(SYS_flock, open_file("."), LOCK_EX | LOCK_NB), FailsWith(EWOULDBLOCK));
  must(sys(SYS_flock, make_file("file"), LOCK_EX));
  must(sys(SYS_link, "file", "alias"));
  EXPECT_THAT(sys(SYS_flock, open_file("alias"), LOCK_EX | LOCK_NB), FailsWith(EWOULDBLOCK));
}

TEST(Flock, Errors) {
  const int fd = make_file("file");
  EXPECT_THAT(sys(SYS_flock, fd, 0), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_flock, fd, LOCK_SH | LOCK_EX), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_flock, kBadFd, LOCK_SH), FailsWith(EBADF));
}

}  // namespace
}  // namespace cordon::conformance
