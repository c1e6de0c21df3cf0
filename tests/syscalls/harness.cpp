#include "tests/syscalls/harness.h"

#include <dirent.h>
#include <setjmp.h>
#include <sys/ioctl.h>
#include <sys/time.h>

#include <algorithm>

namespace cordon::conformance {
namespace {

std::atomic<int> caught_counts[NSIG];
siginfo_t caught_info;
thread_local sigjmp_buf fault_return;
thread_local siginfo_t fault_info;

bool is_error(long result) { return result < 0 && result >= -4095; }

std::string describe_result(long result) {
  if (!is_error(result)) return "returns " + std::to_string(result);
  const char* name = strerrorname_np(-result);
  return "fails with " + (name != nullptr ? name : std::to_string(-result));
}

std::string describe_status(int status) {
  if (WIFCONTINUED(status)) return "continues";
  if (WIFEXITED(status)) return "exits with " + std::to_string(WEXITSTATUS(status));
  if (WIFSTOPPED(status)) return std::string("stops: ") + strsignal(WSTOPSIG(status));
  return std::string("dies: ") + strsignal(WTERMSIG(status));
}

[[noreturn]] void leave(int code) {
  fflush(stdout);
  _exit(code);
}

std::vector<const char*> null_terminated(const Strings& strings) {
  std::vector<const char*> pointers;
  for (const std::string& text : strings) pointers.push_back(text.c_str());
  pointers.push_back(nullptr);
  return pointers;
}

void sleep_for(int64_t duration) {
  timespec left = to_timespec(duration);
  while (sys(SYS_nanosleep, &left, &left) == -EINTR) {
  }
}

}  // namespace

long sys(long number, Argument a, Argument b, Argument c, Argument d, Argument e, Argument f) {
  register long r10 asm("r10") = d.value;
  register long r8 asm("r8") = e.value;
  register long r9 asm("r9") = f.value;
  asm volatile("syscall"
               : "+a"(number)
               : "D"(a.value), "S"(b.value), "d"(c.value), "r"(r10), "r"(r8), "r"(r9)
               : "rcx", "r11", "memory");
  return number;
}

testing::AssertionResult Matcher::operator()(const char* /*expanded*/, long actual,
                                             Where where) const {
  note_progress(where);
  std::string wanted;
  std::string got;
  if (expected_.kind == Expected::kWaitStatus) {
    // Whether a core is dumped is the host's choice.
    if (WIFSIGNALED(actual)) actual &= ~WCOREFLAG;
    if (actual == expected_.value) return testing::AssertionSuccess();
    wanted = describe_status(expected_.value);
    got = describe_status(actual);
  } else {
    const bool any = expected_.kind == Expected::kSuccess;
    if (any ? !is_error(actual) : actual == expected_.value) return testing::AssertionSuccess();
    wanted = any ? "succeeds" : describe_result(expected_.value);
    got = describe_result(actual);
  }
  return testing::AssertionFailure()
         << call_ << "\n  Expected: " << wanted << "\n    Actual: " << got;
}

long must(long result, Where where) {
  note_progress(where);
  if (!is_error(result)) return result;
  ADD_FAILURE_AT(where.file, where.line)
      << "A call that the test depends on " << describe_result(result);
  leave(1);
}

void need(bool condition, const char* what) {
  if (condition) return;
  [&] { GTEST_SKIP() << "Needs " << what << "."; }();
  leave(0);
}

Pipe make_pipe(int flags, Where where) {
  int fds[2] = {};
  must(sys(SYS_pipe2, fds, flags), where);
  return {fds[0], fds[1]};
}

int open_file(const std::string& path, int flags, Where where) {
  return must(sys(SYS_openat, AT_FDCWD, path, flags, 0644), where);
}

int make_file(const std::string& path, const std::string& contents, Where where) {
  write_file(path, contents, 0644, where);
  return open_file(path, O_RDWR, where);
}

void write_file(const std::string& path, const std::string& contents, mode_t mode, Where where) {
  const int fd = must(sys(SYS_openat, AT_FDCWD, path, O_WRONLY | O_CREAT | O_TRUNC, mode), where);
  write_all(fd, contents, where);
  close(fd);
}

void make_directory(const std::string& path, mode_t mode, Where where) {
  must(sys(SYS_mkdir, path, mode), where);
}

std::string read_file(const std::string& path, Where where) {
  const int fd = open_file(path, O_RDONLY, where);
  std::string contents = read_exactly(fd, SIZE_MAX, where);
  close(fd);
  return contents;
}

std::string read_link(const std::string& path, Where where) {
  char target[PATH_MAX];
  const size_t size = must(sys(SYS_readlink, path, target, sizeof target), where);
  return {target, size};
}

std::string read_some(int fd, size_t limit, Where where) {
  note_progress(where);
  std::string bytes(limit, '\0');
  bytes.resize(must(sys(SYS_read, fd, bytes.data(), limit), where));
  return bytes;
}

std::string read_exactly(int fd, size_t size, Where where) {
  std::string bytes;
  while (bytes.size() < size) {
    const std::string more = read_some(fd, std::min<size_t>(size - bytes.size(), 65536), where);
    if (more.empty()) break;
    bytes += more;
  }
  return bytes;
}

void write_all(int fd, const std::string& bytes, Where where) {
  for (size_t done = 0; done < bytes.size();) {
    done += must(sys(SYS_write, fd, &bytes[done], bytes.size() - done), where);
  }
}

long fill(int fd, Where where) {
  set_nonblocking(fd, true, where);
  const std::string page(kPage, 'f');
  for (long total = 0;;) {
    const long written = sys(SYS_write, fd, page, kPage);
    if (written == -EAGAIN) return total;
    total += must(written, where);
  }
}

int unread(int fd, Where where) {
  int count = -1;
  must(sys(SYS_ioctl, fd, FIONREAD, &count), where);
  return count;
}

void set_nonblocking(int fd, bool on, Where where) {
  const long flags = must(sys(SYS_fcntl, fd, F_GETFL), where);
  must(sys(SYS_fcntl, fd, F_SETFL, on ? flags | O_NONBLOCK : flags & ~O_NONBLOCK), where);
}

struct stat stat_of(const std::string& path, Where where) {
  struct stat status {};
  must(sys(SYS_lstat, path, &status), where);
  return status;
}

struct stat stat_of(int fd, Where where) {
  struct stat status {};
  must(sys(SYS_fstat, fd, &status), where);
  return status;
}

bool exists(const std::string& path) {
  struct stat status {};
  return sys(SYS_lstat, path, &status) == 0;
}

Strings list_directory(const std::string& path, Where where) {
  DIR* directory = fdopendir(open_file(path, O_DIRECTORY, where));
  Strings names;
  while (const dirent* entry = readdir(directory)) {
    const std::string name = entry->d_name;
    if (name != "." && name != "..") names.push_back(name);
  }
  closedir(directory);
  std::sort(names.begin(), names.end());
  return names;
}

std::string current_directory(Where where) {
  char path[PATH_MAX];
  must(sys(SYS_getcwd, path, sizeof path), where);
  return path;
}

std::vector<int> open_descriptors() {
  std::vector<int> fds;
  for (int fd = 0; fd < 64; ++fd) {
    if (sys(SYS_fcntl, fd, F_GETFD) >= 0) fds.push_back(fd);
  }
  return fds;
}

bool closes_on_exec(int fd, Where where) {
  return must(sys(SYS_fcntl, fd, F_GETFD), where) == FD_CLOEXEC;
}

int readiness(int fd, Where where) {
  pollfd entry{fd, POLLIN | POLLOUT | POLLRDHUP};
  must(sys(SYS_poll, &entry, 1, 0), where);
  return entry.revents;
}

void await_events(int fd, short events, Where where) {
  note_progress(where);
  pollfd entry{fd, events};
  must(sys(SYS_poll, &entry, 1, -1), where);
}

std::string pattern(size_t size) {
  std::string bytes(size, '\0');
  char* data = bytes.data();
  for (size_t i = 0; i < size; ++i) data[i] = static_cast<char>('a' + (i + i / 251) % 26);
  return bytes;
}

Strings split(const std::string& text, char separator) {
  Strings parts;
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find(separator, start), text.size());
    if (end > start) parts.push_back(text.substr(start, end - start));
    start = end + 1;
  }
  return parts;
}

char* map_pages(size_t pages, int protection, int flags, int fd, off_t offset, Where where) {
  return reinterpret_cast<char*>(
      must(sys(SYS_mmap, nullptr, pages * kPage, protection, flags, fd, offset), where));
}

char* bytes_before_guard(size_t size, Where where) {
  const size_t pages = size / kPage + 1;
  char* guard = map_pages(pages + 1) + pages * kPage;
  must(sys(SYS_mprotect, guard, kPage, PROT_NONE), where);
  return guard - size;
}

siginfo_t fault_of(FunctionRef<void()> action) {
  constexpr int kFaults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP};
  for (const int number : kFaults) {
    handle_signal(
        number,
        [](int, siginfo_t* info, void*) {
          fault_info = *info;
          siglongjmp(fault_return, 1);
        },
        SA_ONSTACK);
  }
  fault_info = {};
  if (sigsetjmp(fault_return, 1) == 0) action();
  for (const int number : kFaults) signal(number, SIG_DFL);
  return fault_info;
}

siginfo_t fault_reading(const void* address) {
  return fault_of([&] { (void)*static_cast<const volatile char*>(address); });
}

siginfo_t fault_writing(void* address) {
  return fault_of([&] { *static_cast<volatile char*>(address) = 'w'; });
}

pid_t spawn(FunctionRef<void()> body, Where where) {
  const pid_t pid = fork();
  must(pid < 0 ? -errno : pid, where);
  if (pid == 0) {
    body();
    leave(0);
  }
  note_child(pid);
  return pid;
}

pid_t spawn_idle(Where where) {
  return spawn(
      [] {
        for (;;) pause();
      },
      where);
}

int wait_for(pid_t pid, int options, Where where) {
  note_progress(where);
  int status = 0;
  long result = 0;
  do {
    result = sys(SYS_wait4, pid, &status, options, nullptr);
  } while (result == -EINTR);
  must(result, where);
  return status;
}

int status_of(FunctionRef<void()> body, Where where) {
  return wait_for(spawn(body, where), 0, where);
}

void in_child(FunctionRef<void()> body, Where where) {
  const int status = status_of(body, where);
  if (status == 0) return;
  ADD_FAILURE_AT(where.file, where.line) << "The child " << describe_status(status);
}

long execute(const std::string& path, const Strings& args, const Strings& environment) {
  return sys(SYS_execve, path, null_terminated(args).data(), null_terminated(environment).data());
}

void Thread::start(void* body, void (*run)(void*)) {
  struct Start {
    void* body;
    void (*run)(void*);
    std::atomic<pid_t>* tid;
  } start{body, run, &tid_};
  const auto entry = [](void* erased) -> void* {
    const Start copy = *static_cast<Start*>(erased);
    *copy.tid = gettid();
    copy.run(copy.body);
    return nullptr;
  };
  must(-pthread_create(&handle_, nullptr, entry, &start));
  while (tid_ == 0) sleep_for(kMillisecond / 10);
}

void Thread::join() {
  if (!std::exchange(joined_, true)) must(-pthread_join(handle_, nullptr));
}

void Gate::wait() const {
  char token = 0;
  while (sys(SYS_read, pipe_.reader, &token, 1) == -EINTR) {
  }
}

Capabilities capabilities() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  __user_cap_data_struct data[2] = {};
  must(sys(SYS_capget, &header, data));
  const auto join = [](uint64_t low, uint64_t high) { return low | high << 32; };
  return {join(data[0].effective, data[1].effective), join(data[0].permitted, data[1].permitted),
          join(data[0].inheritable, data[1].inheritable)};
}

long set_capabilities(Capabilities wanted) {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  __user_cap_data_struct data[2] = {};
  for (int half = 0; half < 2; ++half) {
    data[half].effective = wanted.effective >> (32 * half);
    data[half].permitted = wanted.permitted >> (32 * half);
    data[half].inheritable = wanted.inheritable >> (32 * half);
  }
  return sys(SYS_capset, &header, data);
}

void need_capability(int capability) {
  need((capabilities().effective >> capability & 1) != 0,
       ("capability " + std::to_string(capability)).c_str());
}

void drop_capabilities() { must(set_capabilities({})); }

void become(uid_t id, Where where) {
  need_capability(CAP_SETUID);
  need_capability(CAP_SETGID);
  must(sys(SYS_setgroups, 0, nullptr), where);
  must(sys(SYS_setresgid, id, id, id), where);
  must(sys(SYS_setresuid, id, id, id), where);
  drop_capabilities();
}

void handle_signal(int signal, Handler handler, int flags, uint64_t mask) {
  struct sigaction action {};
  action.sa_sigaction = handler;
  action.sa_flags = flags | SA_SIGINFO;
  memcpy(&action.sa_mask, &mask, sizeof mask);
  must(sigaction(signal, &action, nullptr) == 0 ? 0 : -errno);
}

void catch_signal(int signal, int flags) {
  const auto record = [](int number, siginfo_t* info, void*) {
    caught_info = *info;
    ++caught_counts[number];
  };
  handle_signal(signal, record, flags);
}

int times_caught(int signal) { return caught_counts[signal]; }

siginfo_t last_caught() { return caught_info; }

void block_signals(uint64_t set) { must(sys(SYS_rt_sigprocmask, SIG_BLOCK, &set, nullptr, 8)); }

void unblock_signals(uint64_t set) { must(sys(SYS_rt_sigprocmask, SIG_UNBLOCK, &set, nullptr, 8)); }

uint64_t blocked_signals() {
  uint64_t set = 0;
  must(sys(SYS_rt_sigprocmask, SIG_BLOCK, nullptr, &set, 8));
  return set;
}

uint64_t pending_signals() {
  uint64_t set = 0;
  must(sys(SYS_rt_sigpending, &set, 8));
  return set;
}

siginfo_t take_signal(int signal, Where where) {
  note_progress(where);
  const uint64_t set = bit(signal);
  siginfo_t info{};
  long result = 0;
  do {
    result = sys(SYS_rt_sigtimedwait, &set, &info, nullptr, 8);
  } while (result == -EINTR);
  must(result, where);
  return info;
}

void keep_interrupting(int flags) {
  catch_signal(SIGALRM, flags);
  const itimerval timer{{0, 5000}, {0, 5000}};
  must(sys(SYS_setitimer, ITIMER_REAL, &timer, nullptr));
}

void stop_interrupting() {
  const itimerval off{};
  must(sys(SYS_setitimer, ITIMER_REAL, &off, nullptr));
}

int64_t nanoseconds(timespec time) { return time.tv_sec * kSecond + time.tv_nsec; }

timespec to_timespec(int64_t nanoseconds) { return {nanoseconds / kSecond, nanoseconds % kSecond}; }

int64_t now(clockid_t clock) {
  timespec time{};
  must(sys(SYS_clock_gettime, clock, &time));
  return nanoseconds(time);
}

void settle() { sleep_for(10 * kMillisecond); }

void burn_cpu(int64_t nanoseconds) {
  const int64_t end = now(CLOCK_THREAD_CPUTIME_ID) + nanoseconds;
  while (now(CLOCK_THREAD_CPUTIME_ID) < end) {
    for (int i = 0; i < 200'000; ++i) asm volatile("");
  }
}

void eventually(FunctionRef<bool()> condition, Where where) {
  note_progress(where);
  while (!condition()) sleep_for(kMillisecond);
}

}  // namespace cordon::conformance
