// Hearing of changes to files: inotify, F_NOTIFY and leases.

#include <sys/inotify.h>

#include "tests/syscalls/harness.h"

namespace cordon::conformance {
namespace {

class Inotify {
 public:
  long watch(const std::string& path, uint32_t mask) const {
    return sys(SYS_inotify_add_watch, fd, path, mask);
  }

  // Each is a word, and the name if it has one.
  Strings events() {
    constexpr std::pair<uint32_t, const char*> kWords[] = {
        {IN_ACCESS, "access"},        {IN_MODIFY, "modify"},
        {IN_ATTRIB, "attrib"},        {IN_CLOSE_WRITE, "written"},
        {IN_CLOSE_NOWRITE, "closed"}, {IN_OPEN, "open"},
        {IN_MOVED_FROM, "from"},      {IN_MOVED_TO, "to"},
        {IN_CREATE, "create"},        {IN_DELETE, "delete"},
        {IN_DELETE_SELF, "gone"},     {IN_MOVE_SELF, "moved"},
        {IN_IGNORED, "ignored"},      {IN_ISDIR, "/"}};
    Strings found;
    const std::string bytes = unread(fd) != 0 ? read_some(fd) : "";
    for (size_t at = 0; at < bytes.size();) {
      inotify_event event;
      memcpy(&event, &bytes[at], sizeof event);
      std::string text;
      for (const auto& [flag, word] : kWords) text += (event.mask & flag) != 0 ? word : "";
      found.push_back(event.len != 0 ? text + " " + &bytes[at + sizeof event] : text);
      if (event.cookie != 0) cookies.push_back(event.cookie);
      at += sizeof event + event.len;
    }
    return found;
  }

  const int fd = must(sys(SYS_inotify_init1, IN_NONBLOCK));
  std::vector<uint32_t> cookies;
};

TEST(Inotify, ADirectoryHearsOfItsEntries) {
  Inotify inotify;
  must(inotify.watch(".", IN_CREATE | IN_DELETE | IN_MOVE | IN_ATTRIB));
  EXPECT_EQ(readiness(inotify.fd), 0);
  make_file("a");
  EXPECT_EQ(readiness(inotify.fd), POLLIN);
  make_directory("directory");
  must(sys(SYS_chmod, "a", 0600));
  must(sys(SYS_rename, "a", "b"));
  must(sys(SYS_unlink, "b"));
  EXPECT_EQ(inotify.events(),
            (Strings{"create a", "create/ directory", "attrib a", "from a", "to b", "delete b"}));
  ASSERT_EQ(inotify.cookies.size(), 2);
  EXPECT_EQ(inotify.cookies[0], inotify.cookies[1]);
}

TEST(Inotify, AFileHearsOfItsUseAndLikeEventsMerge) {
  write_file("file", "text");
  Inotify inotify;
  must(inotify.watch("file", IN_OPEN | IN_ACCESS | IN_CLOSE_NOWRITE));
  const int fd = open_file("file");
  read_some(fd, 1);
  read_some(fd, 1);
  close(fd);
  EXPECT_EQ(inotify.events(), (Strings{"open", "access", "closed"}));

  must(inotify.watch("file", IN_MODIFY | IN_CLOSE_WRITE));
  const int writer = open_file("file", O_WRONLY);
  write_all(writer, "x");
  close(writer);
  // On a mount that Cordon shares with the host, a write and its close may be reported again.
  Strings events;
  for (const std::string& event : inotify.events()) {
    if (std::count(events.begin(), events.end(), event) == 0) events.push_back(event);
  }
  EXPECT_EQ(events, (Strings{"modify", "written"}));
}

TEST(Inotify, AWatchEndsWithItsFile) {
  const int fd = make_file("file");
  Inotify inotify;
  const long watch = must(inotify.watch("file", IN_MOVE_SELF | IN_DELETE_SELF));
  must(sys(SYS_rename, "file", "other"));
  must(sys(SYS_unlink, "other"));
  EXPECT_EQ(inotify.events(), Strings{"moved"});
  close(fd);
  EXPECT_EQ(inotify.events(), (Strings{"gone", "ignored"}));
  EXPECT_THAT(sys(SYS_inotify_rm_watch, inotify.fd, watch), FailsWith(EINVAL));
}

TEST(Inotify, WatchesAreOneForEachFile) {
  Inotify inotify;
  const long watch = must(inotify.watch(".", IN_DELETE));
  EXPECT_THAT(inotify.watch("./", IN_CREATE | IN_MASK_CREATE), FailsWith(EEXIST));
  EXPECT_THAT(inotify.watch("./", IN_CREATE | IN_MASK_ADD), Returns(watch));
  make_directory("a");
  must(sys(SYS_rmdir, "a"));
  EXPECT_THAT(sys(SYS_inotify_rm_watch, inotify.fd, watch), Returns(0));
  char small[sizeof(inotify_event)];
  EXPECT_THAT(sys(SYS_read, inotify.fd, small, sizeof small), FailsWith(EINVAL));
  EXPECT_EQ(inotify.events(), (Strings{"create/ a", "delete/ a", "ignored"}));

  must(inotify.watch(".", IN_CREATE | IN_ONESHOT));
  write_file("b");
  write_file("c");
  EXPECT_EQ(inotify.events(), (Strings{"create b", "ignored"}));
  EXPECT_THAT(inotify.watch("b", IN_CREATE | IN_ONLYDIR), FailsWith(ENOTDIR));
  EXPECT_THAT(inotify.watch("b", 0), FailsWith(EINVAL));
  EXPECT_FALSE(closes_on_exec(must(sys(SYS_inotify_init))));
}

TEST(DirectoryNotice, SignalsOnceUnlessAskedToRepeat) {
  block_signals(bit(SIGRTMIN));
  const int directory = open_file(".");
  must(sys(SYS_fcntl, directory, F_SETSIG, SIGRTMIN));
  need(sys(SYS_fcntl, directory, F_NOTIFY, DN_CREATE) != -EINVAL, "dnotify");
  write_file("a");
  write_file("b");
  EXPECT_EQ(take_signal(SIGRTMIN).si_fd, directory);
  EXPECT_EQ(pending_signals(), 0);
  EXPECT_THAT(sys(SYS_fcntl, open_file("a"), F_NOTIFY, DN_CREATE), FailsWith(ENOTDIR));
}

TEST(Lease, IsBrokenByAnOpenThatWaitsForIt) {
  block_signals(bit(SIGIO));
  const int writer = make_file("file");
  const int fd = open_file("file");
  EXPECT_THAT(sys(SYS_fcntl, fd, F_SETLEASE, F_RDLCK), FailsWith(EAGAIN));
  close(writer);
  ASSERT_THAT(sys(SYS_fcntl, fd, F_SETLEASE, F_RDLCK), Returns(0));
  open_file("file");
  EXPECT_THAT(sys(SYS_fcntl, fd, F_GETLEASE), Returns(F_RDLCK));

  const Gate closing;
  const pid_t child = spawn([&] {
    open_file("file", O_WRONLY);
    closing.wait();
  });
  take_signal(SIGIO);
  EXPECT_THAT(sys(SYS_fcntl, fd, F_GETLEASE), Returns(F_UNLCK));
  EXPECT_THAT(sys(SYS_open, "file", O_WRONLY | O_NONBLOCK), FailsWith(EAGAIN));
  must(sys(SYS_fcntl, fd, F_SETLEASE, F_UNLCK));
  EXPECT_THAT(sys(SYS_fcntl, fd, F_SETLEASE, F_RDLCK), FailsWith(EAGAIN));
  closing.open();
  EXPECT_THAT(wait_for(child), ExitsWith(0));
}

}  // namespace
}  // namespace cordon::conformance
