// Waiting for several descriptors: poll, select and epoll.

#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/select.h>

#include "tests/syscalls/harness.h"

namespace cordon::conformance {
namespace {

constexpr int kBriefMilliseconds = 10;
constexpr timespec kBrief{0, kBriefMilliseconds* kMillisecond};

Pipe readable_pipe() {
  const Pipe pipe = make_pipe();
  write_all(pipe.writer, "x");
  return pipe;
}

fd_set set_of(std::initializer_list<int> fds) {
  fd_set set{};
  for (const int fd : fds) FD_SET(fd, &set);
  return set;
}

std::vector<int> members(const fd_set& set) {
  std::vector<int> fds;
  for (int fd = 0; fd < FD_SETSIZE; ++fd) {
    if (FD_ISSET(fd, &set)) fds.push_back(fd);
  }
  return fds;
}

void expect_brief_timeout(FunctionRef<long()> wait) {
  const int64_t start = now();
  EXPECT_THAT(wait(), Returns(0));
  EXPECT_GE(now() - start, nanoseconds(kBrief));
}

// The wait is given an empty mask, with a blocked signal already pending.
void expect_mask_applies_only_while_waiting(FunctionRef<long(const uint64_t*)> wait) {
  catch_signal(SIGUSR1, SA_RESTART);
  block_signals(bit(SIGUSR1));
  raise(SIGUSR1);
  const int before = times_caught(SIGUSR1);
  const uint64_t none = 0;
  EXPECT_THAT(wait(&none), FailsWith(EINTR));
  EXPECT_EQ(times_caught(SIGUSR1), before + 1);
  EXPECT_EQ(blocked_signals(), bit(SIGUSR1));
}

void expect_wakes_on_write(int writer, FunctionRef<long()> wait) {
  const Thread thread([&] {
    settle();
    write_all(writer, "x");
  });
  EXPECT_THAT(wait(), Returns(1));
}

TEST(Poll, ReportsEachEntry) {
  const Pipe ready = readable_pipe(), hung = make_pipe();
  close(hung.writer);
  pollfd entries[] = {{ready.reader, POLLIN | POLLRDNORM | POLLOUT},
                      {ready.reader, POLLPRI, -1},
                      {ready.writer, POLLIN | POLLOUT},
                      {hung.reader, 0},
                      {-1, POLLIN, -1},
                      {kBadFd, 0}};
  EXPECT_THAT(sys(SYS_poll, entries, 6, -1), Returns(4));
  const short expected[] = {POLLIN | POLLRDNORM, 0, POLLOUT, POLLHUP, 0, POLLNVAL};
  for (int i = 0; i < 6; ++i) EXPECT_EQ(entries[i].revents, expected[i]) << "entry " << i;
}

TEST(Poll, FilesAndDirectoriesAreAlwaysReady) {
  EXPECT_EQ(readiness(make_file("file")), POLLIN | POLLOUT);
  EXPECT_EQ(readiness(open_file(".")), POLLIN | POLLOUT);
}

TEST(Poll, TimesOutOrWakes) {
  const Pipe pipe = make_pipe();
  pollfd entry{pipe.reader, POLLIN};
  expect_brief_timeout([&] { return sys(SYS_poll, &entry, 1, kBriefMilliseconds); });
  expect_wakes_on_write(pipe.writer, [&] { return sys(SYS_poll, &entry, 1, -5); });
}

TEST(Poll, Errors) {
  EXPECT_THAT(sys(SYS_poll, kBadAddress, 1, 0), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_poll, kBadAddress, 0, 0), Returns(0));
  EXPECT_THAT(sys(SYS_poll, map_pages(1, PROT_READ), 1, 0), FailsWith(EFAULT));
  const rlimit limit{16, 16};
  must(sys(SYS_setrlimit, RLIMIT_NOFILE, &limit));
  EXPECT_THAT(sys(SYS_poll, map_pages(1), 17, 0), FailsWith(EINVAL));
}

TEST(Ppoll, UpdatesItsTimeout) {
  timespec timeout = kBrief;
  expect_brief_timeout([&] { return sys(SYS_ppoll, nullptr, 0, &timeout, nullptr, 0); });
  EXPECT_EQ(nanoseconds(timeout), 0);
}

TEST(Ppoll, SwapsTheMask) {
  expect_mask_applies_only_while_waiting(
      [](const uint64_t* mask) { return sys(SYS_ppoll, nullptr, 0, nullptr, mask, 8); });
  raise(SIGUSR1);
  pollfd entry{readable_pipe().reader, POLLIN};
  const uint64_t none = 0;
  EXPECT_THAT(sys(SYS_ppoll, &entry, 1, nullptr, &none, 8), Returns(1));
  EXPECT_EQ(pending_signals(), bit(SIGUSR1)) << "a ready descriptor wins over the signal";
}

TEST(Ppoll, Errors) {
  timespec invalid{0, kSecond}, zero{};
  const uint64_t none = 0;
  EXPECT_THAT(sys(SYS_ppoll, nullptr, 0, &invalid, nullptr, 0), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_ppoll, nullptr, 0, &zero, &none, 4), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_ppoll, nullptr, 0, kBadAddress, nullptr, 0), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_ppoll, nullptr, 0, &zero, kBadAddress, 8), FailsWith(EFAULT));
}

TEST(Select, CountsBitsAndClearsTheRest) {
  const Pipe ready = readable_pipe(), idle = make_pipe(), hung = make_pipe();
  const int file = make_file("file");
  close(hung.writer);
  fd_set in = set_of({ready.reader, idle.reader, hung.reader, file});
  fd_set out = set_of({idle.writer, file});
  fd_set exceptional = set_of({ready.reader, file});
  EXPECT_THAT(sys(SYS_select, FD_SETSIZE, &in, &out, &exceptional, nullptr), Returns(5));
  EXPECT_EQ(members(in), (std::vector{ready.reader, hung.reader, file}));
  EXPECT_EQ(members(out), (std::vector{idle.writer, file}));
  EXPECT_TRUE(members(exceptional).empty());
}

TEST(Select, LooksOnlyBelowItsCount) {
  const int fd = readable_pipe().reader;
  auto* word = reinterpret_cast<uint64_t*>(bytes_before_guard(8));
  *word = 1UL << fd | 1UL << 40;
  EXPECT_THAT(sys(SYS_select, fd + 1, word, nullptr, nullptr, nullptr), Returns(1));
  EXPECT_EQ(*word, 1UL << fd);
}

TEST(Select, ReadsNoMoreOfASetThanTheDescriptorTableNeeds) {
  const int fd = readable_pipe().reader;
  char* set = bytes_before_guard(kPage);
  set[fd / 8] = static_cast<char>(1 << fd % 8);
  EXPECT_THAT(sys(SYS_select, INT_MAX, set, nullptr, nullptr, nullptr), Returns(1));
}

TEST(Select, TimesOutOrWakesAndUpdatesItsTimeout) {
  const Pipe pipe = make_pipe();
  fd_set in = set_of({pipe.reader});
  timeval timeout{0, kBriefMilliseconds * 1000};
  const auto wait = [&] { return sys(SYS_select, pipe.reader + 1, &in, 0, 0, &timeout); };
  expect_brief_timeout(wait);
  EXPECT_EQ(timeout.tv_usec, 0);
  EXPECT_TRUE(members(in).empty());
  in = set_of({pipe.reader});
  timeout = {1000, 0};
  expect_wakes_on_write(pipe.writer, wait);
  EXPECT_LT(timeout.tv_sec, 1000);
  EXPECT_GT(timeout.tv_sec, 900);
}

TEST(Select, Errors) {
  fd_set closed = set_of({40});
  timeval negative{-1, 0};
  EXPECT_THAT(sys(SYS_select, 41, &closed, nullptr, nullptr, nullptr), FailsWith(EBADF));
  EXPECT_THAT(sys(SYS_select, -1, nullptr, nullptr, nullptr, nullptr), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_select, 0, nullptr, nullptr, nullptr, &negative), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_select, 1, kBadAddress, nullptr, nullptr, nullptr), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_select, 0, nullptr, nullptr, nullptr, kBadAddress), FailsWith(EFAULT));
}

TEST(Pselect, TakesItsMaskIndirectly) {
  const auto wait = [](const uint64_t* mask, size_t size) {
    const struct {
      const uint64_t* mask;
      size_t size;
    } argument{mask, size};
    return sys(SYS_pselect6, 0, nullptr, nullptr, nullptr, nullptr, &argument);
  };
  expect_mask_applies_only_while_waiting([&](const uint64_t* mask) { return wait(mask, 8); });
  const uint64_t none = 0;
  EXPECT_THAT(wait(&none, 4), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_pselect6, 0, 0, 0, 0, nullptr, kBadAddress), FailsWith(EFAULT));
  timespec timeout = kBrief;
  expect_brief_timeout([&] { return sys(SYS_pselect6, 0, 0, 0, 0, &timeout, nullptr); });
}

class Epoll {
 public:
  // The data of each event is its descriptor.
  long control(int operation, int target, uint32_t events = EPOLLIN) const {
    const epoll_event event{events, {.fd = target}};
    return sys(SYS_epoll_ctl, fd, operation, target, &event);
  }
  void add(int target, uint32_t events = EPOLLIN, Where where = {}) const {
    must(control(EPOLL_CTL_ADD, target, events), where);
  }
  // Takes one event, if there is any.
  long wait(int timeout = 0) { return sys(SYS_epoll_wait, fd, &last, 1, timeout); }
  uint32_t next_events() { return must(wait()) == 1 ? last.events : 0; }

  const int fd = must(sys(SYS_epoll_create1, 0));
  epoll_event last{};
};

TEST(Epoll, Create) {
  EXPECT_FALSE(closes_on_exec(must(sys(SYS_epoll_create, 1))));
  EXPECT_TRUE(closes_on_exec(must(sys(SYS_epoll_create1, EPOLL_CLOEXEC))));
  EXPECT_THAT(sys(SYS_epoll_create, 0), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_epoll_create1, 1), FailsWith(EINVAL));
}

TEST(Epoll, LevelTriggeredRepeatsWhileReady) {
  Epoll epoll;
  const Pipe pipe = readable_pipe();
  const epoll_event event{EPOLLIN, {.u64 = 0x1122334455667788}};
  must(sys(SYS_epoll_ctl, epoll.fd, EPOLL_CTL_ADD, pipe.reader, &event));
  EXPECT_EQ(epoll.next_events(), EPOLLIN);
  EXPECT_EQ(epoll.next_events(), EPOLLIN);
  EXPECT_EQ(uint64_t{epoll.last.data.u64}, 0x1122334455667788);
  read_some(pipe.reader);
  EXPECT_EQ(epoll.next_events(), 0);
}

TEST(Epoll, EdgeTriggeredReportsEachWriteOnce) {
  Epoll epoll;
  const Pipe pipe = readable_pipe();
  epoll.add(pipe.reader, EPOLLIN | EPOLLET);
  EXPECT_EQ(epoll.next_events(), EPOLLIN);
  EXPECT_EQ(epoll.next_events(), 0);
  write_all(pipe.writer, "y");
  EXPECT_EQ(epoll.next_events(), EPOLLIN) << "even though the pipe was not empty";
  read_some(pipe.reader, 1);
  EXPECT_EQ(epoll.next_events(), 0);
  must(epoll.control(EPOLL_CTL_MOD, pipe.reader, EPOLLIN | EPOLLET));
  EXPECT_EQ(epoll.next_events(), EPOLLIN);
  write_all(pipe.writer, "z");
  read_some(pipe.reader);
  EXPECT_EQ(epoll.next_events(), 0) << "an edge that is no longer true is dropped";
}

TEST(Epoll, EdgeTriggeredReportsRoomToWrite) {
  Epoll epoll;
  const Pipe pipe = make_pipe();
  const long size = fill(pipe.writer);
  epoll.add(pipe.writer, EPOLLOUT | EPOLLET);
  EXPECT_EQ(epoll.next_events(), 0);
  read_exactly(pipe.reader, size);
  EXPECT_EQ(epoll.next_events(), EPOLLOUT);
}

TEST(Epoll, OneShotIsSilentUntilModified) {
  Epoll epoll;
  const Pipe pipe = readable_pipe();
  epoll.add(pipe.reader, EPOLLIN | EPOLLONESHOT);
  EXPECT_EQ(epoll.next_events(), EPOLLIN);
  close(pipe.writer);
  EXPECT_EQ(epoll.next_events(), 0);
  EXPECT_THAT(epoll.control(EPOLL_CTL_ADD, pipe.reader), FailsWith(EEXIST));
  must(epoll.control(EPOLL_CTL_MOD, pipe.reader, 0));
  EXPECT_EQ(epoll.next_events(), EPOLLHUP) << "a hang-up needs no asking";
}

TEST(Epoll, ReadyDescriptorsTakeTurns) {
  Epoll epoll;
  const int fds[] = {readable_pipe().reader, readable_pipe().reader, readable_pipe().reader};
  for (const int fd : fds) epoll.add(fd);
  for (int i = 0; i < 6; ++i) {
    must(epoll.wait());
    EXPECT_EQ(int{epoll.last.data.fd}, fds[i % 3]);
  }
  epoll_event events[8];
  EXPECT_THAT(sys(SYS_epoll_wait, epoll.fd, events, 8, 0), Returns(3));
}

TEST(Epoll, WatchesTheDescriptionUntilItsLastClose) {
  Epoll epoll;
  const int fd = readable_pipe().reader, copy = dup(fd);
  epoll.add(fd);
  epoll.add(copy);
  EXPECT_THAT(sys(SYS_epoll_ctl, epoll.fd, EPOLL_CTL_DEL, copy, nullptr), Returns(0));
  close(fd);
  EXPECT_EQ(epoll.next_events(), EPOLLIN);
  ASSERT_EQ(make_pipe().reader, fd);
  EXPECT_THAT(epoll.control(EPOLL_CTL_ADD, fd), Returns(0)) << "the same number, another file";
  close(copy);
  EXPECT_EQ(epoll.next_events(), 0);
}

TEST(Epoll, TimesOutOrWakes) {
  Epoll epoll;
  const Pipe pipe = make_pipe();
  epoll.add(pipe.reader);
  expect_brief_timeout([&] { return epoll.wait(kBriefMilliseconds); });
  expect_brief_timeout([&] { return sys(SYS_epoll_pwait2, epoll.fd, &epoll.last, 1, &kBrief); });
  expect_wakes_on_write(pipe.writer, [&] { return epoll.wait(-1); });
}

TEST(Epoll, AdditionByAnotherProcessWakesEveryWaiter) {
  Epoll epoll;
  const int fd = readable_pipe().reader;
  const auto wait = [&] { EXPECT_THAT(epoll.wait(-1), Returns(1)); };
  const pid_t first = spawn(wait), second = spawn(wait);
  settle();
  epoll.add(fd);
  EXPECT_THAT(wait_for(first), ExitsWith(0));
  EXPECT_THAT(wait_for(second), ExitsWith(0));
}

TEST(Epoll, EachEdgeReachesAWaiter) {
  const Epoll epoll;
  const Pipe first = make_pipe(), second = make_pipe();
  epoll.add(first.reader, EPOLLIN | EPOLLET);
  epoll.add(second.reader, EPOLLIN | EPOLLET);
  const auto wait = [&] {
    epoll_event event{};
    EXPECT_THAT(sys(SYS_epoll_wait, epoll.fd, &event, 1, -1), Returns(1));
  };
  const Thread one(wait), other(wait);
  settle();
  write_all(first.writer, "x");
  write_all(second.writer, "x");
}

TEST(Epoll, ExclusiveEventPassesOverThoseWhoAreNotWaiting) {
  Epoll idle, waiting, also_idle;
  const Pipe pipe = make_pipe();
  for (const Epoll* epoll : {&idle, &waiting, &also_idle}) {
    epoll->add(pipe.reader, EPOLLIN | EPOLLEXCLUSIVE);
  }
  expect_wakes_on_write(pipe.writer, [&] { return waiting.wait(-1); });
  close(pipe.writer);
  close(pipe.reader);
  EXPECT_EQ(idle.next_events(), 0);
}

TEST(Epoll, EventsThatMeetAFaultComeNextTime) {
  Epoll epoll;
  const int first = readable_pipe().reader, second = readable_pipe().reader;
  epoll.add(first, EPOLLIN | EPOLLONESHOT);
  epoll.add(second, EPOLLIN | EPOLLONESHOT);
  char* room_for_one = bytes_before_guard(sizeof(epoll_event) + 2);
  EXPECT_THAT(sys(SYS_epoll_wait, epoll.fd, room_for_one, 2, 0), Returns(1));
  EXPECT_EQ(epoll.next_events(), EPOLLIN);
  EXPECT_EQ(int{epoll.last.data.fd}, second);
  EXPECT_EQ(epoll.next_events(), 0);
}

TEST(Epoll, EachEdgeTravelsThroughAnInnerEpoll) {
  Epoll inner, outer;
  const Pipe pipe = make_pipe();
  inner.add(pipe.reader);
  outer.add(inner.fd, EPOLLIN | EPOLLET);
  for (int round = 0; round < 3; ++round) {
    write_all(pipe.writer, "x");
    EXPECT_EQ(outer.next_events(), EPOLLIN);
    EXPECT_EQ(outer.next_events(), 0);
  }
  write_all(pipe.writer, "x");
  close(inner.fd);
  EXPECT_EQ(outer.next_events(), 0);
}

TEST(Epoll, SwapsTheMask) {
  Epoll epoll;
  expect_mask_applies_only_while_waiting([&](const uint64_t* mask) {
    return sys(SYS_epoll_pwait, epoll.fd, &epoll.last, 1, -1, mask, 8);
  });
  expect_mask_applies_only_while_waiting([&](const uint64_t* mask) {
    return sys(SYS_epoll_pwait2, epoll.fd, &epoll.last, 1, nullptr, mask, 8);
  });
}

TEST(Epoll, CanItselfBeWatched) {
  Epoll inner, outer;
  const Pipe pipe = make_pipe();
  inner.add(pipe.reader);
  outer.add(inner.fd);
  EXPECT_EQ(readiness(outer.fd), 0);
  expect_wakes_on_write(pipe.writer, [&] { return outer.wait(-1); });
  EXPECT_EQ(readiness(outer.fd), POLLIN);
  read_some(pipe.reader);
  EXPECT_EQ(readiness(outer.fd), 0);
}

TEST(Epoll, RefusesLoopsAndDeepNesting) {
  const Epoll chain[8];
  EXPECT_THAT(chain[0].control(EPOLL_CTL_ADD, chain[0].fd), FailsWith(EINVAL));
  for (int i = 1; i < 4; ++i) chain[i].add(chain[i - 1].fd);
  EXPECT_THAT(chain[0].control(EPOLL_CTL_ADD, chain[3].fd), FailsWith(ELOOP));
  // The exact depth allowed differs between versions of Linux.
  long result = 0;
  for (int i = 4; i < 8 && result == 0; ++i)
    result = chain[i].control(EPOLL_CTL_ADD, chain[i - 1].fd);
  EXPECT_THAT(result, FailsWith(ELOOP));
}

TEST(Epoll, ControlErrors) {
  const Epoll epoll;
  const Pipe pipe = make_pipe();
  EXPECT_THAT(epoll.control(EPOLL_CTL_MOD, pipe.reader), FailsWith(ENOENT));
  EXPECT_THAT(epoll.control(EPOLL_CTL_DEL, pipe.reader), FailsWith(ENOENT));
  EXPECT_THAT(epoll.control(99, pipe.reader), FailsWith(EINVAL));
  EXPECT_THAT(epoll.control(EPOLL_CTL_ADD, kBadFd), FailsWith(EBADF));
  EXPECT_THAT(epoll.control(EPOLL_CTL_ADD, make_file("file")), FailsWith(EPERM));
  EXPECT_THAT(epoll.control(EPOLL_CTL_ADD, open_file(".")), FailsWith(EPERM));
  EXPECT_THAT(epoll.control(EPOLL_CTL_ADD, open_file("/dev/null")), FailsWith(EPERM));
  EXPECT_THAT(sys(SYS_epoll_ctl, epoll.fd, EPOLL_CTL_ADD, pipe.reader, 0), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_epoll_ctl, pipe.writer, EPOLL_CTL_DEL, pipe.reader, 0), FailsWith(EINVAL));
  EXPECT_THAT(epoll.control(EPOLL_CTL_ADD, pipe.reader, EPOLLEXCLUSIVE | EPOLLONESHOT),
              FailsWith(EINVAL));
  epoll.add(pipe.reader, EPOLLIN | EPOLLEXCLUSIVE);
  EXPECT_THAT(epoll.control(EPOLL_CTL_MOD, pipe.reader), FailsWith(EINVAL));
}

TEST(Epoll, WaitErrors) {
  Epoll epoll;
  const int fd = readable_pipe().reader;
  epoll.add(fd, EPOLLIN | EPOLLET);
  const timespec invalid{0, -1};
  EXPECT_THAT(sys(SYS_epoll_wait, epoll.fd, &epoll.last, 0, 0), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_epoll_wait, fd, &epoll.last, 1, 0), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_epoll_wait, kBadFd, &epoll.last, 1, 0), FailsWith(EBADF));
  EXPECT_THAT(sys(SYS_epoll_pwait, epoll.fd, &epoll.last, 1, 0, kBadAddress, 8), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_epoll_pwait2, epoll.fd, &epoll.last, 1, &invalid), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_epoll_pwait2, epoll.fd, &epoll.last, 1, kBadAddress), FailsWith(EFAULT));
  EXPECT_THAT(sys(SYS_epoll_wait, epoll.fd, kBadAddress, 1, 0), FailsWith(EFAULT));
  EXPECT_EQ(epoll.next_events(), EPOLLIN) << "an event that was not delivered is kept";
}

TEST(EpollOnProc, WatchesTheMountTable) {
  const long epoll = must(sys(SYS_epoll_create1, 0));
  epoll_event event{EPOLLIN | EPOLLOUT, {}};
  must(sys(SYS_epoll_ctl, epoll, EPOLL_CTL_ADD, open_file("/proc/self/mountinfo"), &event));
  EXPECT_THAT(sys(SYS_epoll_wait, epoll, &event, 1, 0), Returns(1));
  EXPECT_EQ(uint32_t{event.events}, uint32_t{EPOLLIN});
}

TEST(EpollExclusive, WatchesASignalfdInOneProcessAfterAnother) {
  const uint64_t signals = bit(SIGUSR1);
  block_signals(signals);
  const long fd = must(sys(SYS_signalfd4, -1, &signals, sizeof signals, 0));
  for (int round = 0; round < 8; ++round) {
    const long epoll = must(sys(SYS_epoll_create1, 0));  // It outlasts the child.
    in_child([&] {
      epoll_event event{EPOLLIN | EPOLLEXCLUSIVE, {}};
      must(sys(SYS_epoll_ctl, epoll, EPOLL_CTL_ADD, fd, &event));
      must(sys(SYS_kill, getpid(), SIGUSR1));
      EXPECT_THAT(sys(SYS_epoll_wait, epoll, &event, 1, 0), Returns(1));
    });
  }
}

}  // namespace
}  // namespace cordon::conformance
