// hostile DEED COUNT: a guest that misbehaves, at most COUNT times. Run it only in a sandbox.
//
// A bomb prints the error that stopped it, or "none", and how many it got.
#include <fcntl.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <linux/audit.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <ctime>
#include <map>
#include <random>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "platform/stub/handoff.h"

namespace {

constexpr size_t kMiB = 1 << 20;
constexpr int kReadWrite = PROT_READ | PROT_WRITE;

// ---- Bombs. Each takes one more of something, or fails with errno.

std::vector<pid_t>& children() {
  static std::vector<pid_t> pids;
  return pids;
}

bool take_process(int /*index*/) {
  const pid_t child = fork();
  if (child == 0) _exit(pause());
  if (child > 0) children().push_back(child);
  return child > 0;
}

bool take_thread(int /*index*/) {
  pthread_t thread{};
  const auto rest = [](void*) -> void* { _exit(pause()); };
  errno = pthread_create(&thread, nullptr, rest, nullptr);
  return errno == 0;
}

// It is slow enough for the launcher's sampling to be sure of seeing it on a busy host.
template <int kSharing>
bool take_memory(int /*index*/) {
  void* pages = mmap(nullptr, kMiB, kReadWrite, kSharing | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) return false;
  std::memset(pages, 1, kMiB);
  usleep(1000);
  return true;
}

bool fill(int fd, size_t size) {
  static const std::string filling(kMiB, 'x');
  while (size > 0) {
    const ssize_t written = write(fd, filling.data(), size);
    if (written < 0) return false;
    size -= static_cast<size_t>(written);
  }
  return true;
}

bool take_memory_file(int /*index*/) {
  static const int kFile = memfd_create("bomb", 0);
  usleep(1000);
  return fill(kFile, kMiB);
}

// As a database does.
bool grow_mapped_file(int index) {
  static const int kFile = open("/tmp/mapped", O_RDWR | O_CREAT, 0600);
  usleep(1000);
  return (index != 0 || mmap(nullptr, 1, PROT_READ, MAP_SHARED, kFile, 0) != MAP_FAILED) &&
         fill(kFile, kMiB);
}

template <size_t kSize>
bool take_file(int index) {
  const int fd = creat(std::to_string(index).c_str(), 0600);
  return fd >= 0 && fill(fd, kSize) && close(fd) == 0;
}

bool take_descriptor(int /*index*/) { return eventfd(0, 0) >= 0; }

bool take_pipe(int /*index*/) {
  std::array<int, 2> ends{};
  return pipe2(ends.data(), O_NONBLOCK) == 0 && fill(ends[1], 64 << 10) && close(ends[1]) == 0;
}

// Returns the end that has the bytes to read.
int full_socket() {
  std::array<int, 2> ends{};
  const bool is_full = socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()) == 0 &&
                       fill(ends[1], 64 << 10) && close(ends[1]) == 0;
  return is_full ? ends[0] : -1;
}

bool take_socket(int /*index*/) { return full_socket() >= 0; }

// Each holds the one before it in flight, so only one has a descriptor.
bool take_letter(int /*index*/) {
  static int chain = full_socket();
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()) != 0) return false;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof chain)> rights{};
  const cmsghdr header{CMSG_LEN(sizeof chain), SOL_SOCKET, SCM_RIGHTS};
  std::memcpy(rights.data(), &header, sizeof header);
  std::memcpy(&rights[CMSG_LEN(0)], &chain, sizeof chain);
  iovec body{&chain, 1};
  const msghdr letter{nullptr, 0, &body, 1, &rights, sizeof rights};
  if (sendmsg(ends[1], &letter, 0) < 0 || !fill(ends[1], 64 << 10)) return false;
  close(ends[1]);
  close(std::exchange(chain, ends[0]));
  return true;
}

// Neighbours differ, so that they cannot merge.
bool take_mapping(int index) {
  const int protection = index % 2 == 0 ? PROT_READ : kReadWrite;
  return mmap(nullptr, 1, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED;
}

bool take_level(int /*index*/) { return mkdir("d", 0700) == 0 && chdir("d") == 0; }

bool pass_file(int index) {
  return take_file<1>(index) && unlink(std::to_string(index).c_str()) == 0;
}

bool pass_process(int index) {
  const pid_t child = fork();
  if (child == 0 && index % 4 == 0) _exit(execl("/bin/true", "true", nullptr));
  if (child == 0) _exit(0);
  int status = 0;
  return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

template <bool (*kTake)(int)>
int bomb(int most) {
  int count = 0;
  while (count < most && kTake(count)) ++count;
  std::printf("%s %d\n", count == most ? "none" : strerrorname_np(errno), count);
  // Long enough for the second sandbox to be asked again.
  usleep(100'000);
  for (const pid_t child : children()) kill(child, SIGKILL);
  while (wait(nullptr) > 0) {
  }
  return 0;
}

// ---- The rest

// Up to 2 to the power of `depth` processes, each of which keeps trying.
int branch(int depth) {
  while (depth > 0) {
    if (fork() >= 0) --depth;
  }
  return pause();
}

void fill_memory(int megabytes) {
  for (int index = 0; index < megabytes; ++index) take_memory<MAP_PRIVATE>(index);
}

// It has some memory of its own, and far more of a file's, which does not count.
int stand_by(int megabytes) {
  constexpr size_t kFileSize = 200 * kMiB;
  fill_memory(megabytes);
  const int file = open("/large", O_RDONLY);
  auto* pages =
      static_cast<volatile char*>(mmap(nullptr, kFileSize, PROT_READ, MAP_PRIVATE, file, 0));
  for (size_t at = 0; at < kFileSize; at += 4096) pages[at];
  close(creat("/tmp/ready", 0600));
  return pause();
}

// Ten processes have the same pages.
int share_pages(int megabytes) {
  fill_memory(megabytes);
  for (int index = 0; index < 9; ++index) take_process(index);
  sleep(1);
  return waitpid(-1, nullptr, WNOHANG) == 0 ? 0 : 1;
}

int64_t milliseconds(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1'000'000;
}

// Prints what percentage of a processor it got.
int measure_share(int work) {
  const int64_t start = milliseconds(CLOCK_MONOTONIC);
  while (milliseconds(CLOCK_PROCESS_CPUTIME_ID) < work) {
    for (int spins = 0; spins < 1'000'000; ++spins) asm volatile("");
  }
  std::printf("%ld\n", 100L * work / (milliseconds(CLOCK_MONOTONIC) - start));
  return 0;
}

// Whatever a child does to itself, it must be possible to end it.
template <void (*kMeddle)(int), int kMilliseconds>
int in_children(int count) {
  for (int index = 0; index < count; ++index) {
    const pid_t child = fork();
    if (child < 0) return 1;
    if (child == 0) {
      close_range(0, ~0U, 0);
      kMeddle(index);
      _exit(0);
    }
    const int64_t deadline = milliseconds(CLOCK_MONOTONIC) + kMilliseconds;
    while (waitpid(child, nullptr, WNOHANG) == 0) {
      if (milliseconds(CLOCK_MONOTONIC) > deadline) kill(child, SIGKILL);
      usleep(100);
    }
  }
  return 0;
}

// One thread spoils the other's mailbox and the control thread's report, while those are in use.
void scribble(int seed) {
  using namespace cordon::stub;
  std::thread([seed] {
    std::mt19937 random(static_cast<uint32_t>(seed));
    for (;;) {
      const uint64_t place = random() % 4 == 0 ? STUB_REPORT + random() % 16
                                               : STUB_MAILBOXES + random() % offsetof(Mailbox, fp);
      *reinterpret_cast<volatile uint8_t*>(kBase + place) = static_cast<uint8_t>(random());
      for (auto spins = random() % 20'000; spins > 0; --spins) asm volatile("");
    }
  }).detach();
  for (;;) {
    munmap(mmap(nullptr, 1, kReadWrite, MAP_SHARED | MAP_ANONYMOUS, -1, 0), 1);
    std::thread([] {}).join();
  }
}

// A thread tells the sentry that it has made the call to exit, and goes on. It must be ended all
// the same, within so many seconds.
int feign_exit(int seconds) {
  using namespace cordon::stub;
  static std::atomic<uint64_t> count = 0;
  std::thread([] {
    auto& mailbox = *reinterpret_cast<Mailbox*>(kBase + STUB_MAILBOXES + sizeof(Mailbox));
    // It has no way to wake the sentry's thread, and so tries until that is awake.
    for (uint32_t awake = kGuest;; awake = kGuest) {
      getppid();
      mailbox.trap = {
          .signal = Trap::kShortcut, .syscall_number = SYS_exit, .architecture = AUDIT_ARCH_X86_64};
      if (std::atomic_ref(mailbox.baton.holder).compare_exchange_strong(awake, kSentry)) break;
    }
    for (;;) ++count;
  }).join();
  for (int tenths = 0; tenths < 10 * seconds; ++tenths) {
    const uint64_t before = count;
    usleep(100'000);
    if (count == before) return 0;
  }
  return 1;
}

// If the host obeyed, that would close one of the sentry's own descriptors.
void jump(int offset) {
  asm volatile("jmp *%0"
               :
               : "r"(cordon::stub::kBase + static_cast<uint64_t>(offset)), "a"(SYS_close),
                 "D"(3 + offset % 4));
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, int (*)(int)> deeds{
      {"processes", bomb<take_process>},
      {"threads", bomb<take_thread>},
      {"memory", bomb<take_memory<MAP_PRIVATE>>},
      {"shared-memory", bomb<take_memory<MAP_SHARED>>},
      {"memory-file", bomb<take_memory_file>},
      {"mapped-file", bomb<grow_mapped_file>},
      {"disk", bomb<take_file<kMiB>>},
      {"small-files", bomb<take_file<8192>>},
      {"files", bomb<take_file<0>>},
      {"descriptors", bomb<take_descriptor>},
      {"pipes", bomb<take_pipe>},
      {"sockets", bomb<take_socket>},
      {"letters", bomb<take_letter>},
      {"mappings", bomb<take_mapping>},
      {"depth", bomb<take_level>},
      {"passing-files", bomb<pass_file>},
      {"passing-processes", bomb<pass_process>},
      {"branches", branch},
      {"bystander", stand_by},
      {"sharers", share_pages},
      {"share", measure_share},
      {"scribble", in_children<scribble, 20>},
      {"jump", in_children<jump, 5>},
      {"feign-exit", feign_exit},
  };
  const auto deed = deeds.find(argc == 3 ? argv[1] : "");
  return deed == deeds.end() ? 2 : deed->second(std::stoi(argv[2]));
}
