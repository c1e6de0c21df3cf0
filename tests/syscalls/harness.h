// What every conformance test is written with.
//
// A test runs in a process of its own, which leads a new session, has default signal dispositions,
// a umask of 022, no descriptors above 2, and an empty scratch directory as its current one. So a
// test may change any process state and cleans up nothing. Expectations also work in its threads
// and in the children that it forks.

#pragma once

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <linux/capability.h>

#include <atomic>
#include <climits>
#include <cstring>
#include <string>
#include <vector>

#define GTEST_DONT_DEFINE_TEST 1
#include <gtest/gtest.h>

#include "platform/base/function_ref.h"

// Like GoogleTest's TEST, but the body runs in its own process, under a watchdog.
#define TEST(suite, name)                                                                    \
  void suite##_##name();                                                                     \
  const TestCase suite##_##name##_case(#suite, #name, suite##_##name, {__FILE__, __LINE__}); \
  void suite##_##name()

// Code to run after an execve: see exec_program. It exits with 1 if an expectation fails.
#define PROGRAM(name)                                \
  void program_##name(const Strings& args);          \
  const Program name##_entry(#name, program_##name); \
  void program_##name([[maybe_unused]] const Strings& args)

// Google Mock's spelling, without the seconds that its matchers add to compiling each file.
#define EXPECT_THAT(actual, expected) EXPECT_PRED_FORMAT1(Matcher(#actual, expected), actual)
#define ASSERT_THAT(actual, expected) ASSERT_PRED_FORMAT1(Matcher(#actual, expected), actual)

namespace cordon::conformance {

using Strings = std::vector<std::string>;

constexpr long kPage = 4096;
constexpr uintptr_t kBadAddress = 0x1000;  // Below any mapping, yet not null.
constexpr int kBadFd = 999;
constexpr pid_t kNoSuchPid = 0x3fffffff;  // Above the largest pid_max.
constexpr uid_t kAlice = 61001;           // Two ids that serve as both users and groups.
constexpr uid_t kBob = 61002;
constexpr int64_t kMillisecond = 1'000'000;
constexpr int64_t kSecond = 1'000'000'000;

// As a default argument, the place of the call.
struct Where {
  Where(const char* file = __builtin_FILE(), int line = __builtin_LINE())
      : file(file), line(line) {}
  const char* file;
  int line;
};

struct TestCase {
  TestCase(const char* suite, const char* name, void (*body)(), Where where);
  const char* suite;
  const char* name;
  void (*body)();
  Where where;
};

struct Program {
  Program(const char* name, void (*body)(const Strings&));
  const char* name;
  void (*body)(const Strings&);
};

// Remembers how far the test got, for the report of a crash or a hang.
void note_progress(Where where);
// Tells the runner of a process to end when the test does.
void note_child(pid_t pid);
// The absolute path of this binary.
const std::string& own_path();

// Calls and their results.

struct Argument {
  Argument() = default;
  Argument(const std::string& text) : Argument(text.c_str()) {}
  Argument(std::nullptr_t) {}
  Argument(long number) : value(number) {}
  template <typename Number, typename = std::enable_if_t<std::is_convertible_v<Number, long>>>
  Argument(Number number) : value(static_cast<long>(number)) {}
  Argument(const volatile void* pointer) : value(reinterpret_cast<long>(pointer)) {}
  long value = 0;
};

// Makes a system call with no libc in between. A failure is the negated errno.
long sys(long number, Argument a = {}, Argument b = {}, Argument c = {}, Argument d = {},
         Argument e = {}, Argument f = {});

struct Expected {
  enum Kind { kSuccess, kResult, kWaitStatus } kind;
  long value;
};
inline Expected Succeeds() { return {Expected::kSuccess, 0}; }
inline Expected Returns(Argument result) { return {Expected::kResult, result.value}; }
inline Expected FailsWith(int error) { return {Expected::kResult, -error}; }
inline Expected ExitsWith(int code) { return {Expected::kWaitStatus, W_EXITCODE(code, 0)}; }
inline Expected DiesOf(int signal) { return {Expected::kWaitStatus, W_EXITCODE(0, signal)}; }
inline Expected StopsWith(int signal) { return {Expected::kWaitStatus, W_STOPCODE(signal)}; }
inline Expected Continues() { return {Expected::kWaitStatus, 0xffff}; }

class Matcher {
 public:
  // Takes the call's text as written, before SYS_x and the flags have become numbers.
  Matcher(const char* call, Expected expected) : call_(call), expected_(expected) {}
  testing::AssertionResult operator()(const char* expanded, long actual, Where where = {}) const;

 private:
  const char* call_;
  Expected expected_;
};

// Passes a call's result through, or fails the test and ends the process.
long must(long result, Where where = {});
// Skips the rest of the test unless the condition holds.
void need(bool condition, const char* what);

// Files.

struct Pipe {
  int reader;
  int writer;
};
Pipe make_pipe(int flags = 0, Where where = {});
int open_file(const std::string& path, int flags = O_RDONLY, Where where = {});
// Returns a descriptor for reading and writing, at offset 0.
int make_file(const std::string& path, const std::string& contents = "", Where where = {});
void write_file(const std::string& path, const std::string& contents = "", mode_t mode = 0644,
                Where where = {});
void make_directory(const std::string& path, mode_t mode = 0755, Where where = {});
std::string read_file(const std::string& path, Where where = {});
std::string read_link(const std::string& path, Where where = {});
// One read.
std::string read_some(int fd, size_t limit = 65536, Where where = {});
// Stops early only at the end of the file.
std::string read_exactly(int fd, size_t size, Where where = {});
void write_all(int fd, const std::string& bytes, Where where = {});
// Makes the descriptor non-blocking, writes until it is full, and returns how much it took.
long fill(int fd, Where where = {});
// What FIONREAD says.
int unread(int fd, Where where = {});
void set_nonblocking(int fd, bool on = true, Where where = {});
// Does not follow a symbolic link.
struct stat stat_of(const std::string& path, Where where = {});
struct stat stat_of(int fd, Where where = {});
bool exists(const std::string& path);
// Sorted, and without "." and "..".
Strings list_directory(const std::string& path, Where where = {});
std::string current_directory(Where where = {});
std::vector<int> open_descriptors();
bool closes_on_exec(int fd, Where where = {});
// Which of POLLIN, POLLOUT, POLLRDHUP, POLLERR and POLLHUP hold right now.
int readiness(int fd, Where where = {});
void await_events(int fd, short events = POLLIN, Where where = {});
// Bytes in which a misplaced page or block shows.
std::string pattern(size_t size);
Strings split(const std::string& text, char separator);

// Memory.

char* map_pages(size_t pages, int protection = PROT_READ | PROT_WRITE,
                int flags = MAP_PRIVATE | MAP_ANONYMOUS, int fd = -1, off_t offset = 0,
                Where where = {});
// The last `size` bytes before a page that cannot be accessed.
char* bytes_before_guard(size_t size, Where where = {});
// A zeroed object that forked children share.
template <typename T>
T& shared() {
  return *reinterpret_cast<T*>(map_pages(1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS));
}
// The signal that the action provokes; si_signo is 0 if there is none.
siginfo_t fault_of(FunctionRef<void()> action);
siginfo_t fault_reading(const void* address);
siginfo_t fault_writing(void* address);

// Processes and threads.

// The child exits with 0 when the body returns. If it outlives the test, it is killed.
pid_t spawn(FunctionRef<void()> body, Where where = {});
// A child that only waits for signals.
pid_t spawn_idle(Where where = {});
// Returns the wait status.
int wait_for(pid_t pid, int options = 0, Where where = {});
int status_of(FunctionRef<void()> body, Where where = {});
// Runs the body in a child and expects it to get to the end.
void in_child(FunctionRef<void()> body, Where where = {});
// Returns only if the execve fails.
long execute(const std::string& path, const Strings& args, const Strings& environment = {});
// Replaces this process with the named PROGRAM.
void exec_program(const std::string& name, const Strings& args = {},
                  const Strings& environment = {}, Where where = {});

// Joins when destroyed.
class Thread {
 public:
  template <typename Body>
  explicit Thread(Body body) {
    start(new Body(std::move(body)), [](void* erased) {
      (*static_cast<Body*>(erased))();
      delete static_cast<Body*>(erased);
    });
  }
  ~Thread() { join(); }

  [[nodiscard]] pid_t tid() const { return tid_; }
  void join();

 private:
  void start(void* body, void (*run)(void*));

  pthread_t handle_{};
  bool joined_ = false;
  std::atomic<pid_t> tid_ = 0;
};

// Lets one waiting thread or process through for each call of open.
class Gate {
 public:
  void open() const { write_all(pipe_.writer, "x"); }
  void wait() const;

 private:
  Pipe pipe_ = make_pipe();
};

// Privilege.

struct Capabilities {
  uint64_t effective;
  uint64_t permitted;
  uint64_t inheritable;
};
Capabilities capabilities();
long set_capabilities(Capabilities wanted);
void need_capability(int capability);
// Afterwards even root is subject to the checks that an ordinary user meets.
void drop_capabilities();
// Takes the id as every uid and gid, with no groups. Skips the test if that is not allowed.
void become(uid_t id, Where where = {});

// Signals.

constexpr uint64_t bit(int signal) { return uint64_t{1} << (signal - 1); }
using Handler = void (*)(int, siginfo_t*, void*);
void handle_signal(int signal, Handler handler, int flags = 0, uint64_t mask = 0);
// Installs a handler that only keeps the record read by times_caught and last_caught.
void catch_signal(int signal, int flags = 0);
int times_caught(int signal);
siginfo_t last_caught();
void block_signals(uint64_t set);
void unblock_signals(uint64_t set);
uint64_t blocked_signals();
uint64_t pending_signals();
// Waits for a blocked signal and dequeues it.
siginfo_t take_signal(int signal, Where where = {});
// Sends SIGALRM every few milliseconds, so that a call is interrupted however late it blocks.
void keep_interrupting(int flags = 0);
void stop_interrupting();

// Time.

int64_t nanoseconds(timespec time);
timespec to_timespec(int64_t nanoseconds);
int64_t now(clockid_t clock = CLOCK_MONOTONIC);
// Gives another task time to block. A test must hold even if it has not.
void settle();
// Uses this much CPU time in the calling thread.
void burn_cpu(int64_t nanoseconds);
// Polls until the condition holds. One that never does is left to the watchdog.
void eventually(FunctionRef<bool()> condition, Where where = {});

}  // namespace cordon::conformance
