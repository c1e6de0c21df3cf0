#include "platform/jail/cgroup.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "platform/base/kernel_text.h"
#include "platform/jail/hierarchies.h"

namespace cordon::jail {

// A cgroup's directory.
struct Cgroup::Place {
  int version;
  std::string path;

  Result<void> write(std::string_view file, const auto& value) const {
    return host::write_text(fmt::format("{}/{}", path, file).c_str(), fmt::format("{}", value));
  }
};

namespace {

constexpr uint64_t kCpuPeriod = 100'000;  // In microseconds.

// In version 2 a cgroup with processes can give its children no controller, unless it is the root.
// So the sandbox's may have to go beside the caller's.
Outcome<std::string> choose_parent(const Hierarchy& hierarchy, std::string_view controller) {
  const std::string& own = *hierarchy.own;
  const auto read = [](const std::string& path) { return host::read_text(path).value_or(""); };
  const auto passes_on = [&](const std::string& path) {
    return lists(read(path + "/cgroup.subtree_control"), ' ', controller);
  };
  if (hierarchy.version() == 1 || passes_on(own)) return own;
  std::string parent = own.substr(0, own.rfind('/'));
  if (own == hierarchy.top || !passes_on(parent)) {
    return Failure{fmt::format("the {} controller is not delegated", controller)};
  }
  for (const char* file : {"/memory.max", "/memory.high", "/cpu.max"}) {
    const std::string limit = read(own + file);
    if (!limit.empty() && !limit.starts_with("max")) {
      return Failure{"a new cgroup would escape the limits of the caller's"};
    }
  }
  return parent;
}

[[noreturn]] void be_janitor(int lifeline, const std::vector<std::string>& directories) {
  constexpr int kTries = 6000;
  constexpr useconds_t kPause = 10'000;
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, nullptr);
  setsid();
  prctl(PR_SET_NAME, "cordon-janitor");
  dup2(lifeline, 0);
  close_range(1, ~0U, 0);
  for (char byte = 0; read(0, &byte, 1) > 0;) {
  }
  for (const std::string& directory : directories) {
    for (int tries = 0; rmdir(directory.c_str()) != 0 && errno == EBUSY && tries < kTries;
         ++tries) {
      usleep(kPause);
    }
  }
  _exit(0);
}

}  // namespace

std::unique_ptr<Cgroup> Cgroup::create(const Ceilings& ceilings) {
  std::unique_ptr<Cgroup> cgroup(new Cgroup);
  uint64_t nonce = 0;
  if (getrandom(&nonce, sizeof nonce, 0) < 0) nonce = static_cast<uint64_t>(getpid());
  const std::vector<Hierarchy> hierarchies = find_hierarchies();
  std::vector<std::string> directories;
  const auto place_for = [&](std::string_view controller, uint64_t ceiling) -> Outcome<Place> {
    if (ceiling == 0) return Failure{"no limit was asked for"};
    const Hierarchy* hierarchy = place_of(hierarchies, controller);
    if (hierarchy == nullptr || !hierarchy->own) {
      return Failure{fmt::format("no {} cgroup is mounted", controller)};
    }
    const std::string parent = TRY(choose_parent(*hierarchy, controller));
    if (access(parent.c_str(), W_OK) != 0 ||
        access((parent + "/cgroup.procs").c_str(), W_OK) != 0) {
      return failure("cannot make a cgroup in " + parent, Errno::last());
    }
    directories.push_back(fmt::format("{}/cordon-{:016x}", parent, nonce));
    return Place{hierarchy->version(), directories.back()};
  };
  const Outcome<Place> memory = place_for("memory", ceilings.memory);
  const Outcome<Place> cpu = place_for("cpu", ceilings.millicpus);
  const Outcome<Place> tasks = place_for("pids", ceilings.host_tasks);

  // It comes first, so that at no moment would a kill leave a directory behind.
  if (!directories.empty()) {
    if (auto started = cgroup->start_janitor(directories).context("cannot fork"); !started.ok()) {
      cgroup->memory_ = cgroup->cpu_ = started.error();
      return cgroup;
    }
  }
  const auto limit_memory = [](const Place& place, uint64_t bytes) -> Result<void> {
    TRY(place.write(place.version == 1 ? "memory.limit_in_bytes" : "memory.max", bytes));
    // A host that does not count swap has neither file.
    ignore(place.version == 1 ? place.write("memory.memsw.limit_in_bytes", bytes)
                              : place.write("memory.swap.max", 0));
    return {};
  };
  const auto limit_cpu = [](const Place& place, uint64_t millicpus) -> Result<void> {
    const uint64_t quota = millicpus * kCpuPeriod / 1000;
    if (place.version == 2) return place.write("cpu.max", fmt::format("{} {}", quota, kCpuPeriod));
    TRY(place.write("cpu.cfs_period_us", kCpuPeriod));
    return place.write("cpu.cfs_quota_us", quota);
  };
  const auto limit_tasks = [](const Place& place, uint64_t count) {
    return place.write("pids.max", count);
  };
  cgroup->memory_ = cgroup->set(memory, limit_memory, ceilings.memory);
  cgroup->cpu_ = cgroup->set(cpu, limit_cpu, ceilings.millicpus);
  // The sentry counts tasks itself. This is only in case it falls.
  ignore(cgroup->set(tasks, limit_tasks, ceilings.host_tasks));
  if (cgroup->memory_.ok()) {
    cgroup->memory_events_ =
        memory->path + (memory->version == 1 ? "/memory.oom_control" : "/memory.events");
  }
  return cgroup;
}

Outcome<int> Cgroup::set(const Outcome<Place>& place, Result<void> (*write)(const Place&, uint64_t),
                         uint64_t ceiling) {
  if (!place.ok()) return place.error();
  const std::string what = "cannot set up the cgroup " + place->path;
  const bool is_new = std::ranges::none_of(
      joined_, [&](const auto& joined) { return joined.first == place->path; });
  if (is_new) {
    if (mkdir(place->path.c_str(), 0755) != 0) return failure(what, Errno::last());
    UniqueFd entrance(open((place->path + "/cgroup.procs").c_str(), O_WRONLY | O_CLOEXEC));
    if (!entrance.valid()) return failure(what, Errno::last());
    joined_.emplace_back(place->path, std::move(entrance));
  }
  TRY(write(*place, ceiling).context(what));
  return place->version;
}

Result<void> Cgroup::start_janitor(const std::vector<std::string>& directories) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return Errno::last();
  const UniqueFd reader(ends[0]);
  lifeline_.reset(ends[1]);
  const pid_t pid = fork();
  if (pid < 0) return Errno::last();
  if (pid == 0) be_janitor(reader.get(), directories);
  janitor_ = pid;
  return {};
}

Cgroup::~Cgroup() {
  lifeline_.reset();
  if (janitor_ != 0) TEMP_FAILURE_RETRY(waitpid(janitor_, nullptr, 0));
}

std::vector<int> Cgroup::entrances() const {
  std::vector<int> fds;
  fds.reserve(joined_.size());
  for (const auto& [path, entrance] : joined_) fds.push_back(entrance.get());
  return fds;
}

bool Cgroup::has_killed() const {
  return host::number_of(host::read_text(memory_events_).value_or(""), "oom_kill ") != 0;
}

}  // namespace cordon::jail
