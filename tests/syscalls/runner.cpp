// Runs each test in a process of its own, and hands what happened there to GoogleTest.
//
//   TEST_TMPDIR    where scratch directories go; /tmp by default
//   TEST_TIMEOUT   seconds before a test is killed; 30 by default
//   TEST_NO_FORK   if set, the first selected test runs in this very process, for a debugger
//   TEST_ON_PVM    set in a VM whose host has no hardware support for it

#include <dirent.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "tests/syscalls/harness.h"

namespace cordon::conformance {
namespace {

constexpr std::string_view kProgramOption = "--program=";

// Shared by the runner and all processes of the current test. It is memory rather than a pipe,
// because tests close and count descriptors.
struct Report {
  static constexpr int kMaxEntries = 24;
  static constexpr int kMaxChildren = 256;
  struct Entry {
    bool skipped;
    int line;
    char file[256];
    char message[2048];
  };

  Where progress;
  bool finished = false;
  std::atomic<int> entry_count = 0;
  std::atomic<int> child_count = 0;
  Entry entries[kMaxEntries];
  pid_t children[kMaxChildren];
};

Report* report = nullptr;  // Null in a PROGRAM.

template <typename T>
std::vector<const T*>& all() {
  static std::vector<const T*> registered;
  return registered;
}

const char* setting(const char* name, const char* otherwise) {
  const char* value = getenv(name);
  return value != nullptr && *value != '\0' ? value : otherwise;
}

std::string absolute(const char* path) {
  char resolved[PATH_MAX];
  return realpath(path, resolved) != nullptr ? resolved : path;
}

class Recorder : public testing::EmptyTestEventListener {
  void OnTestPartResult(const testing::TestPartResult& result) override {
    if (result.passed()) return;
    const int index = report->entry_count++;
    if (index >= Report::kMaxEntries) return;
    Report::Entry& entry = report->entries[index];
    entry.skipped = result.skipped();
    entry.line = result.line_number();
    snprintf(entry.file, sizeof entry.file, "%s", result.file_name());
    // The runner's ADD_FAILURE_AT says this again.
    constexpr std::string_view kHeading = "Failed\n";
    const size_t skip =
        std::string_view(result.message()).starts_with(kHeading) ? kHeading.size() : 0;
    snprintf(entry.message, sizeof entry.message, "%s", result.message() + skip);
  }
};

void record_instead_of_printing() {
  auto& listeners = testing::UnitTest::GetInstance()->listeners();
  delete listeners.Release(listeners.default_result_printer());
  listeners.Append(new Recorder);
}

// Undoes whatever the caller's shell or test driver left behind.
void enter_clean_state(const std::string& directory) {
  must(sys(SYS_chdir, directory));
  umask(022);
  for (int number = 1; number < NSIG; ++number) signal(number, SIG_DFL);
  unblock_signals(~uint64_t{0});
  for (const int fd : open_descriptors()) {
    if (fd > STDERR_FILENO) close(fd);
  }
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
}

// Tests leave directories without permissions, which nftw cannot enter.
void remove_tree(int parent, const char* name) {
  if (unlinkat(parent, name, 0) == 0 || errno != EISDIR) return;
  fchmodat(parent, name, 0700, 0);
  if (DIR* directory = fdopendir(openat(parent, name, O_DIRECTORY | O_NOFOLLOW))) {
    while (const dirent* entry = readdir(directory)) {
      const std::string_view child = entry->d_name;
      if (child != "." && child != "..") remove_tree(dirfd(directory), entry->d_name);
    }
    closedir(directory);
  }
  unlinkat(parent, name, AT_REMOVEDIR);
}

// Leaves the process unreaped, so that its pid still names its group and no other.
bool ends_in_time(pid_t pid) {
  const int64_t deadline = now() + std::stol(setting("TEST_TIMEOUT", "30")) * kSecond;
  const uint64_t child_signal = bit(SIGCHLD);
  for (int64_t left = deadline - now(); left > 0; left = deadline - now()) {
    siginfo_t info{};
    must(sys(SYS_waitid, P_PID, pid, &info, WEXITED | WNOHANG | WNOWAIT));
    if (info.si_pid == pid) return true;
    const timespec timeout = to_timespec(left);
    sys(SYS_rt_sigtimedwait, &child_signal, nullptr, &timeout, sizeof child_signal);
  }
  return false;
}

// The runner is a subreaper, so survivors become its children, parents before their own children.
// It signals only a pid that it has just seen to be its child.
void end_survivors() {
  for (int i = 0; i < std::min(report->child_count.load(), Report::kMaxChildren); ++i) {
    const pid_t pid = report->children[i];
    if (pid <= 0 || waitpid(pid, nullptr, WNOHANG | __WALL) != 0) continue;
    kill(pid, SIGKILL);
    waitpid(pid, nullptr, __WALL);
  }
  while (waitpid(-1, nullptr, WNOHANG | __WALL) > 0) {
  }
}

// Returns whether the test's process reported anything.
bool replay_report() {
  const int count = std::min(report->entry_count.load(), Report::kMaxEntries);
  for (int i = 0; i < count; ++i) {
    const Report::Entry& entry = report->entries[i];
    if (entry.skipped) {
      [&] { GTEST_SKIP() << entry.message; }();
    } else {
      ADD_FAILURE_AT(entry.file, entry.line) << entry.message;
    }
  }
  return count > 0;
}

void supervise(const TestCase& test, const std::string& directory) {
  new (report) Report{.progress = test.where};
  fflush(nullptr);
  const pid_t pid = fork();
  ASSERT_GE(pid, 0) << "fork: " << strerror(errno);
  if (pid == 0) {
    record_instead_of_printing();
    must(sys(SYS_setsid));
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    enter_clean_state(directory);
    note_progress(test.where);
    test.body();
    report->finished = true;
    _exit(0);
  }

  const bool in_time = ends_in_time(pid);
  kill(pid, SIGKILL);
  kill(-pid, SIGKILL);
  int status = 0;
  waitpid(pid, &status, 0);
  end_survivors();

  const bool explained = replay_report();
  const Where last = report->progress;
  if (!in_time) {
    ADD_FAILURE_AT(last.file, last.line) << "The test hung after this line.";
  } else if (WIFSIGNALED(status)) {
    ADD_FAILURE_AT(last.file, last.line)
        << "The test died of SIG" << sigabbrev_np(WTERMSIG(status)) << " after this line.";
  } else if (!report->finished && !explained) {
    ADD_FAILURE_AT(last.file, last.line) << "The test exited early, after this line.";
  }
}

class IsolatedTest : public testing::Test {
 public:
  explicit IsolatedTest(const TestCase& test) : test_(test) {}

 private:
  void TestBody() override {
    // Tests may open up the inner directory; the outer one keeps other users out.
    std::string outer = std::string(setting("TEST_TMPDIR", "/tmp")) + "/syscall_tests.XXXXXX";
    ASSERT_NE(mkdtemp(outer.data()), nullptr) << outer << ": " << strerror(errno);
    outer = absolute(outer.c_str());
    const std::string scratch = outer + "/scratch";
    ASSERT_THAT(sys(SYS_mkdir, scratch, 0755), Succeeds());

    const bool forks = getenv("TEST_NO_FORK") == nullptr;
    if (forks) {
      supervise(test_, scratch);
    } else {
      setsid();
      enter_clean_state(scratch);
      test_.body();
    }
    remove_tree(AT_FDCWD, outer.c_str());
    if (!forks) exit(HasFailure() ? 1 : 0);
  }

  const TestCase& test_;
};

int run_tests(int argc, char** argv) {
  for (const TestCase* test : all<TestCase>()) {
    testing::RegisterTest(test->suite, test->name, nullptr, nullptr, test->where.file,
                          test->where.line, [test] { return new IsolatedTest(*test); });
  }
  testing::InitGoogleTest(&argc, argv);
  if (argc > 1) {
    fprintf(stderr, "syscall_tests: unknown argument %s; try --help\n", argv[1]);
    return 2;
  }
  report = reinterpret_cast<Report*>(
      map_pages(sizeof(Report) / kPage + 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS));
  signal(SIGCHLD, SIG_DFL);
  block_signals(bit(SIGCHLD));
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  return RUN_ALL_TESTS();
}

int run_program(std::string_view name, const Strings& args) {
  for (const Program* program : all<Program>()) {
    if (program->name != name) continue;
    program->body(args);
    return testing::UnitTest::GetInstance()->ad_hoc_test_result().Failed() ? 1 : 0;
  }
  fprintf(stderr, "syscall_tests: no such program\n");
  return 2;
}

}  // namespace

TestCase::TestCase(const char* suite, const char* name, void (*body)(), Where where)
    : suite(suite), name(name), body(body), where(where) {
  all<TestCase>().push_back(this);
}

Program::Program(const char* name, void (*body)(const Strings&)) : name(name), body(body) {
  all<Program>().push_back(this);
}

void note_progress(Where where) {
  if (report != nullptr && strstr(where.file, "_test.cpp") != nullptr) report->progress = where;
}

void note_child(pid_t pid) {
  if (report == nullptr) return;
  const int index = report->child_count++;
  if (index < Report::kMaxChildren) report->children[index] = pid;
}

const std::string& own_path() {
  static const std::string path = absolute(reinterpret_cast<const char*>(getauxval(AT_EXECFN)));
  return path;
}

void exec_program(const std::string& name, const Strings& args, const Strings& environment,
                  Where where) {
  Strings all_args = {"syscall_tests", std::string(kProgramOption) + name};
  all_args.insert(all_args.end(), args.begin(), args.end());
  must(execute(own_path(), all_args, environment), where);
}

}  // namespace cordon::conformance

int main(int argc, char** argv) {
  using namespace cordon::conformance;
  own_path();  // Resolved now, since it may be relative to a directory that the tests leave.
  if (argc > 1 && std::string_view(argv[1]).starts_with(kProgramOption)) {
    return run_program(argv[1] + kProgramOption.size(), Strings(argv + 2, argv + argc));
  }
  return run_tests(argc, argv);
}
