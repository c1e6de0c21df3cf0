#include "tools/fuzz/common/scratch/confinement.h"

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>

#include "platform/base/log.h"
#include "platform/jail/capabilities.h"
#include "platform/jail/landlock.h"
#include "platform/jail/user_namespace.h"
#include "tools/fuzz/common/scratch/files.h"

extern "C" {
FILE* __real_fopen(const char* path, const char* mode);
void __sanitizer_symbolize_pc(void* pc, const char* format, char* text, size_t size);
}

namespace cordon::fuzz {
namespace {

using Job = FunctionRef<void()>;

// Where one thread waits for the other to give it a job, or the turn.
class Desk {
 public:
  Desk() { sem_init(&bell_, 0, 0); }

  void give(const Job* job) {
    job_ = job;
    sem_post(&bell_);
  }
  const Job* wait() {
    TEMP_FAILURE_RETRY(sem_wait(&bell_));
    return job_;
  }

 private:
  sem_t bell_{};
  const Job* job_ = nullptr;
};

Desk free_desk;
Desk confined_desk;
thread_local bool is_confined = false;

// Has the other thread do `job`, and meanwhile does any that it is given.
void delegate(Job job) {
  Desk& own = is_confined ? confined_desk : free_desk;
  Desk& other = is_confined ? free_desk : confined_desk;
  other.give(&job);
  while (const Job* favour = own.wait()) {
    (*favour)();
    other.give(nullptr);
  }
}

[[noreturn]] void give_up(const Failure& reason) {
  log_line(reason.message);
  _exit(2);
}

// Where the host forbids it, a process can be left in a user namespace with no ids. So a child
// tries first.
void gain_right_to_chroot() {
  const pid_t child = fork();
  if (child == 0) _exit(jail::enter_own_user_namespace().ok() && chroot("/") == 0 ? 0 : 1);
  int status = 1;
  if (child > 0 && waitpid(child, &status, 0) == child && status == 0)
    jail::enter_own_user_namespace().take();
}

// This is done before libFuzzer has started a thread.
const uid_t kUser = [] {
  const uid_t user = geteuid();
  if (user != 0) gain_right_to_chroot();
  return user;
}();

// A crash cannot remove its directory, so the next process does.
class Directory {
 public:
  Directory() {
    // The code under test syncs whole file systems, which costs nothing in memory.
    const std::string base = access("/dev/shm", W_OK) == 0 ? "/dev/shm/" : "/tmp/";
    const std::string prefix = "cordon-fuzz-" + std::to_string(kUser) + "-";
    const UniqueFd listed(open(base.c_str(), O_PATH | O_CLOEXEC));
    for (const std::string& name : list_directory(listed.get())) {
      if (name.starts_with(prefix) && claim(base + name)) remove();
    }
    constexpr int kSlots = 1024;
    for (int slot = 0; slot < kSlots; ++slot) {
      const std::string path = base + prefix + std::to_string(slot);
      if (mkdir(path.c_str(), S_IRWXU) == 0 && claim(path)) return;
    }
    give_up({"cannot make a scratch directory in " + base});
  }
  ~Directory() { remove(); }

  [[nodiscard]] int fd() const { return fd_.get(); }
  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  bool claim(const std::string& path) {
    path_ = path;
    fd_.reset(open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
    struct stat status {};
    return flock(fd(), LOCK_EX | LOCK_NB) == 0 && fstat(fd(), &status) == 0 &&
           status.st_uid == geteuid() && status.st_mode == (S_IFDIR | S_IRWXU) &&
           status.st_nlink != 0;
  }

  void remove() const {
    remove_contents(fd_.get());
    rmdir(path_.c_str());
  }

  std::string path_;
  UniqueFd fd_;
};

Result<void> confine_this_thread(Scratch& scratch, uint64_t capabilities) {
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0) return Errno::last();
  const bool has_own_root =
      unshare(CLONE_FS) == 0 && fchdir(scratch.directory) == 0 && chroot(".") == 0;
  if (has_own_root) scratch.path.clear();
  Result<jail::Ruleset> rules = jail::Ruleset::create(jail::Network::kNone);
  if (rules.ok() && rules->can_allow_moves()) {
    TRY(rules->allow(scratch.directory, jail::Access::kReadWrite));
    TRY(rules->allow(scratch.own_descriptors, jail::Access::kRead));
    TRY(rules->enforce());
  } else if (!has_own_root) {
    return rules.ok() ? Errno{EOPNOTSUPP} : rules.error();
  }
  return jail::drop_capabilities(capabilities);
}

void* serve(void* /*nothing*/) {
  is_confined = true;
  // libFuzzer's timer and the user's interrupt are for the free thread.
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGALRM, SIGINT, SIGTERM, SIGUSR1, SIGUSR2}) sigaddset(&signals, signal);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  for (;;) {
    (*confined_desk.wait())();
    free_desk.give(nullptr);
  }
}

Scratch start(uint64_t capabilities) {
  // This starts the symbolizer, which a report from the confined thread could not do.
  std::array<char, 256> name{};
  __sanitizer_symbolize_pc(__builtin_return_address(0), "%f", name.data(), name.size());

  static const Directory directory;
  Scratch scratch{directory.fd(), directory.path(), open("/proc/self/fd", O_PATH | O_CLOEXEC)};
  pthread_t thread{};
  CHECK(pthread_create(&thread, nullptr, serve, nullptr) == 0);
  Result<void> confined;
  delegate([&] { confined = confine_this_thread(scratch, capabilities); });
  if (!confined.ok()) {
    give_up(failure("to confine itself, this target needs chroot or the Landlock of Linux 5.19",
                    confined.error()));
  }
  return scratch;
}

}  // namespace

size_t Scratch::count_descriptors() const { return list_directory(own_descriptors).size(); }

void run_confined(uint64_t capabilities, FunctionRef<void(const Scratch&)> work) {
  static const Scratch scratch = start(capabilities);
  delegate([&] {
    remove_contents(scratch.directory);
    const size_t descriptors = scratch.count_descriptors();
    const mode_t usual = umask(0);
    work(scratch);
    umask(usual);
    CHECK(scratch.count_descriptors() == descriptors);
  });
}

}  // namespace cordon::fuzz

// libFuzzer saves a failing input from the thread that failed. Nothing of Cordon's calls fopen.
extern "C" FILE* __wrap_fopen(const char* path, const char* mode) {
  if (!cordon::fuzz::is_confined) return __real_fopen(path, mode);
  FILE* file = nullptr;
  cordon::fuzz::delegate([&] { file = __real_fopen(path, mode); });
  return file;
}
