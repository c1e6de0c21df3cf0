#include "tools/bench/processes.h"

#include <dirent.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <linux/kcmp.h>

#include <algorithm>
#include <array>
#include <csignal>

#include <fmt/core.h>

#include "platform/base/arithmetic.h"
#include "platform/base/defer.h"
#include "platform/base/host_io.h"

namespace cordon::bench {
namespace {

// The number after `label` in one of a process's files in /proc.
Result<uint64_t> read_field(pid_t pid, std::string_view file_name, std::string_view label) {
  const UniqueFd file(open(fmt::format("/proc/{}/{}", pid, file_name).c_str(), O_RDONLY));
  if (!file.valid()) return Errno::last();
  std::string text(kPageSize, '\0');
  TRY(host::read(file.get(), std::as_writable_bytes(std::span(text))));
  const size_t at = text.find(fmt::format("\n{}:", label));
  if (at == std::string::npos) return Errno{ESRCH};
  return std::strtoull(&text[at + label.size() + 2], nullptr, 10);
}

// The entries of a directory in /proc that are numbers.
Result<std::vector<pid_t>> ids_in(const std::string& path) {
  DIR* directory = opendir(path.c_str());
  if (directory == nullptr) return Errno::last();
  const Defer close([&] { closedir(directory); });
  std::vector<pid_t> ids;
  while (const dirent* entry = readdir(directory)) {
    const auto id = static_cast<pid_t>(std::strtol(entry->d_name, nullptr, 10));
    if (id > 0) ids.push_back(id);
  }
  return ids;
}

Result<uint64_t> switches_of(pid_t thread) {
  const uint64_t voluntary = TRY(read_field(thread, "status", "voluntary_ctxt_switches"));
  return voluntary + TRY(read_field(thread, "status", "nonvoluntary_ctxt_switches"));
}

Outcome<std::vector<pid_t>> descendants() {
  std::multimap<pid_t, pid_t> children;
  for (const pid_t pid : TRY(ids_in("/proc").context("/proc"))) {
    const auto parent = read_field(pid, "status", "PPid");
    if (parent.ok()) children.emplace(*parent, pid);
  }
  std::vector<pid_t> found{getpid()};
  for (size_t index = 0; index < found.size(); ++index) {
    const auto [first, last] = children.equal_range(found[index]);
    for (auto child = first; child != last; ++child) found.push_back(child->second);
  }
  found.erase(found.begin());
  return found;
}

}  // namespace

Command operator+(Command first, const Command& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

int count_cores() { return static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN)); }

Outcome<Child::Pipe> Child::Pipe::create() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return failure("pipe", Errno::last());
  return Pipe{UniqueFd(ends[0]), UniqueFd(ends[1])};
}

Outcome<Child> Child::start(const Command& command, Input input) {
  Pipe in;
  if (input == Input::kPipe) in = TRY(Pipe::create());
  Pipe out = TRY(Pipe::create());

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  const Defer destroy([&] { posix_spawn_file_actions_destroy(&actions); });
  if (input == Input::kPipe) {
    posix_spawn_file_actions_adddup2(&actions, in.reader.get(), STDIN_FILENO);
  } else {
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  }
  posix_spawn_file_actions_adddup2(&actions, out.writer.get(), STDOUT_FILENO);

  Command words = command;
  std::vector<char*> arguments;
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  pid_t pid = 0;
  const int error = posix_spawnp(&pid, arguments[0], &actions, nullptr, arguments.data(), environ);
  if (error != 0) return failure(command[0], Errno{error});
  return Child(command[0], pid, std::move(in), std::move(out.reader));
}

Child::Child(Child&& other) noexcept
    : name_(std::move(other.name_)),
      pid_(std::exchange(other.pid_, 0)),
      input_(std::move(other.input_)),
      output_(std::move(other.output_)) {}

Child::~Child() {
  if (pid_ == 0) return;
  end_input();
  kill(pid_, SIGTERM);
  waitpid(pid_, nullptr, 0);
}

Outcome<void> Child::write_line(const std::string& line) {
  const std::string text = line + '\n';
  TRY(host::write(input_.writer.get(), std::as_bytes(std::span(text))).context(name_));
  return {};
}

std::string Child::read_line() {
  std::string line;
  char letter = 0;
  while (host::read(output_.get(), mutable_bytes_of(letter)).value_or(0) == 1 && letter != '\n') {
    line += letter;
  }
  return line;
}

Outcome<void> Child::wait() {
  int status = 0;
  if (waitpid(std::exchange(pid_, 0), &status, 0) < 0) return failure(name_, Errno::last());
  if (status == 0) return {};
  const int code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  return Failure{fmt::format("{} ended with status {}", name_, code)};
}

bool Child::has_ended() const {
  siginfo_t end{};
  return waitid(P_PID, static_cast<id_t>(pid_), &end, WEXITED | WNOHANG | WNOWAIT) != 0 ||
         end.si_pid != 0;
}

Outcome<std::string> run(const Command& command) {
  Child child = TRY(Child::start(command));
  std::string line = child.read_line();
  TRY(child.wait());
  return line;
}

void kill_descendants() {
  for (const pid_t pid : descendants().value_or({})) kill(pid, SIGKILL);
}

void reap_descendants() {
  while (wait(nullptr) > 0) continue;
}

// Cordon and gVisor both run guest threads as processes that share memory, and each of those
// reports all of it.
Outcome<uint64_t> memory_of_descendants() {
  uint64_t total = 0;
  std::vector<pid_t> counted;
  for (const pid_t pid : TRY(descendants())) {
    const auto shares_memory = [&](pid_t other) {
      return syscall(SYS_kcmp, pid, other, KCMP_VM, 0, 0) == 0;
    };
    if (std::any_of(counted.begin(), counted.end(), shares_memory)) continue;
    const auto size = read_field(pid, "smaps_rollup", "Pss");
    if (size.failed_with(ESRCH) || size.failed_with(ENOENT)) continue;  // It has exited.
    if (!size.ok())
      return failure("reading a confined process's memory use needs root", size.error());
    total += *size * kKiB;
    counted.push_back(pid);
  }
  return total;
}

Outcome<Switches> switches_of_descendants() {
  Switches switches;
  for (const pid_t pid : TRY(descendants())) {
    for (const pid_t thread : ids_in(fmt::format("/proc/{}/task", pid)).value_or({})) {
      const auto count = switches_of(thread);
      if (count.ok()) switches[thread] = *count;  // Otherwise it has exited.
    }
  }
  if (switches.empty()) return Failure{"/proc shows no context switches"};
  return switches;
}

uint64_t switches_between(const Switches& before, const Switches& after) {
  uint64_t total = 0;
  for (const auto& [thread, count] : after) {
    total += count - (before.contains(thread) ? before.at(thread) : 0);
  }
  for (const auto& [thread, count] : before) total += after.contains(thread) ? 0 : 1;
  return total;
}

}  // namespace cordon::bench
