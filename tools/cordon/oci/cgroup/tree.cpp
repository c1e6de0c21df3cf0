#include "tools/cordon/oci/cgroup/tree.h"

#include <dirent.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <memory>
#include <thread>

#include <fmt/core.h>

#include "platform/base/ascii.h"
#include "platform/base/kernel_text.h"
#include "platform/base/processes.h"
#include "platform/base/unique_fd.h"
#include "platform/jail/hierarchies.h"
#include "tools/cordon/oci/cgroup/paths.h"

namespace cordon::oci {
namespace {

bool exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }
bool is_writable(const std::string& path) { return access(path.c_str(), W_OK) == 0; }
bool is_cgroup(const std::string& path) { return exists(path + "/cgroup.procs"); }

std::vector<std::string> children_of(const std::string& directory) {
  std::vector<std::string> children;
  const std::unique_ptr<DIR, int (*)(DIR*)> stream(opendir(directory.c_str()), closedir);
  while (const dirent* entry = stream ? readdir(stream.get()) : nullptr) {
    const std::string_view name = entry->d_name;
    if (entry->d_type == DT_DIR && name != "." && name != "..") {
      children.push_back(fmt::format("{}/{}", directory, name));
    }
  }
  return children;
}

// Sorted. Those of other pid namespaces are left out.
std::vector<pid_t> processes_in(const std::string& directory) {
  std::vector<pid_t> pids;
  const std::string text = read_cgroup_file(directory, "cgroup.procs");
  for (const std::string_view line : split(text, '\n')) {
    if (const uint64_t pid = host::number_of(line, "")) pids.push_back(static_cast<pid_t>(pid));
  }
  std::ranges::sort(pids);
  return pids;
}

Result<void> make_with_ancestors(const std::string& path) {
  if (mkdir(path.c_str(), 0755) == 0 || errno == EEXIST) return {};
  if (errno != ENOENT || path.empty()) return Errno::last();
  TRY(make_with_ancestors(parent_of(path)));
  if (mkdir(path.c_str(), 0755) == 0 || errno == EEXIST) return {};
  return Errno::last();
}

// A new cpuset of version 1 has no processors and no memory, and admits nobody until it has both.
Result<std::string> inherit(const std::string& directory, std::string_view file) {
  std::string text = TRY(host::read_text(fmt::format("{}/{}", directory, file)));
  if (!trim(text).empty()) return text;
  text = TRY(inherit(parent_of(directory), file));
  TRY(write_cgroup_file(directory, file, text));
  return text;
}

// A pid may be reused between the reading and the kill. One that is still listed after its
// descriptor was opened has not been, or else the descriptor's process is gone.
void kill_listed(const std::string& directory) {
  std::vector<std::pair<pid_t, UniqueFd>> victims;
  constexpr size_t kBatch = 256;  // Well within any limit on descriptors. The rest wait a round.
  for (const pid_t pid : processes_in(directory)) {
    if (victims.size() == kBatch) break;
    UniqueFd handle = host::open_process(pid);
    if (handle.valid()) victims.emplace_back(pid, std::move(handle));
  }
  const std::vector<pid_t> remaining = processes_in(directory);
  for (const auto& [pid, handle] : victims) {
    if (std::ranges::binary_search(remaining, pid)) {
      ignore(host::signal_process(handle, SIGKILL));  // It may have ended by itself.
    }
  }
}

// To the nearest ancestor that will have it.
Result<void> move_out(const Cgroup::Directory& directory) {
  for (std::string path = parent_of(directory.path); is_cgroup(path); path = parent_of(path)) {
    if (write_cgroup_file(path, "cgroup.procs", "0").ok()) return {};
  }
  return Errno{EDEADLK};
}

// One round. Fails with EBUSY while there are processes that have yet to die.
Result<void> try_to_destroy(const std::string& directory) {
  const auto remove = [&]() -> Result<void> {
    if (rmdir(directory.c_str()) == 0 || errno == ENOENT) return {};
    return Errno::last();
  };
  if (auto removed = remove(); !removed.failed_with(EBUSY)) return removed;
  if (!write_cgroup_file(directory, "cgroup.kill", "1").ok()) kill_listed(directory);
  // What version 1's freezer holds cannot die. Other hierarchies have no such file.
  ignore(write_cgroup_file(directory, "freezer.state", "THAWED"));
  for (const std::string& child : children_of(directory)) {
    if (auto gone = try_to_destroy(child); !gone.ok() && gone.error() != EBUSY) return gone;
  }
  return remove();
}

}  // namespace

std::string read_cgroup_file(const std::string& directory, std::string_view file) {
  return std::string(trim(host::read_text(fmt::format("{}/{}", directory, file)).value_or("")));
}

Result<void> write_cgroup_file(const std::string& directory, std::string_view file,
                               std::string_view text) {
  return host::write_text(fmt::format("{}/{}", directory, file).c_str(), text);
}

Outcome<void> check_vacant(const std::string& directory) {
  const auto taken = [&](std::string_view why) {
    return Failure{fmt::format("linux.cgroupsPath: {} {}", directory, why)};
  };
  if (!exists(directory)) {
    if (errno == ENOENT || errno == EACCES) return {};
    return failure("linux.cgroupsPath: " + directory, Errno::last());
  }
  const auto processes = host::read_text(directory + "/cgroup.procs");
  if (!processes.ok()) return taken("is not a cgroup that can hold a container");
  if (!processes->empty()) return taken("already has processes in it");
  if (!children_of(directory).empty()) return taken("already has other cgroups in it");
  return {};
}

bool may_enter(const Cgroup::Directory& directory, const std::string& own) {
  std::string nearest = parent_of(directory.path);
  while (!nearest.empty() && !exists(nearest)) nearest = parent_of(nearest);
  if (!is_writable(nearest)) return false;
  if (exists(directory.path) && !is_writable(directory.path + "/cgroup.procs")) return false;
  if (!directory.controllers.empty()) return true;
  // Version 2 also asks for a right to the cgroup that is above both ends of a move.
  while (!(own + "/").starts_with(nearest + "/")) nearest = parent_of(nearest);
  return is_writable(nearest + "/cgroup.procs");
}

Outcome<void> make_directory(const Cgroup::Directory& directory) {
  const std::string what = "cannot make the cgroup " + directory.path;
  TRY(make_with_ancestors(directory.path).context(what));
  if (jail::lists(directory.controllers, ',', "cpuset")) {
    TRY(inherit(directory.path, "cpuset.cpus").context(what));
    TRY(inherit(directory.path, "cpuset.mems").context(what));
  }
  return {};
}

void enable_controllers(const std::string& directory, std::string_view wanted) {
  const std::string parent = parent_of(directory);
  if (!is_cgroup(parent)) return;
  enable_controllers(parent, wanted);
  // With processes of its own, any but the root would become the top of a threaded tree, whose
  // children admit no process.
  if (exists(parent + "/cgroup.type") && !read_cgroup_file(parent, "cgroup.procs").empty()) return;
  const std::string available = read_cgroup_file(parent, "cgroup.controllers");
  const std::string enabled = read_cgroup_file(parent, "cgroup.subtree_control");
  for (const std::string_view controller : split(available, ' ')) {
    if (!jail::lists(wanted, ' ', controller) || jail::lists(enabled, ' ', controller)) continue;
    // If a limit needs it, setting that will fail.
    ignore(write_cgroup_file(parent, "cgroup.subtree_control", fmt::format("+{}", controller)));
  }
}

Result<void> move_into(const Cgroup::Directory& directory) {
  // Since Linux 6.0 a thread that moves only itself takes no global lock, which costs milliseconds.
  return write_cgroup_file(directory.path, directory.controllers.empty() ? "cgroup.procs" : "tasks",
                           "0");
}

bool holds_caller(const std::string& directory) {
  return std::ranges::binary_search(processes_in(directory), getpid());
}

Outcome<void> destroy_directories(const std::vector<Cgroup::Directory>& directories) {
  const auto cannot = [](const std::string& path, Errno error) {
    return failure("cannot remove the cgroup " + path, error);
  };
  std::vector<std::string> left;
  for (const Cgroup::Directory& directory : directories) {
    if (rmdir(directory.path.c_str()) == 0 || errno == ENOENT) continue;
    if (holds_caller(directory.path)) {
      if (auto moved = move_out(directory); !moved.ok()) {
        return cannot(directory.path, moved.error());
      }
    }
    left.push_back(directory.path);
  }
  Outcome<void> outcome;
  const bool is_done = wait_until([&] {
    std::erase_if(left, [&](const std::string& path) {
      const Result<void> gone = try_to_destroy(path);
      if (gone.failed_with(EBUSY)) return false;
      if (!gone.ok()) outcome = cannot(path, gone.error());
      return true;
    });
    return left.empty();
  });
  if (!is_done) return cannot(left.front(), Errno{EBUSY});
  return outcome;
}

bool wait_until(FunctionRef<bool()> is_done) {
  using std::chrono::microseconds;
  constexpr microseconds kLongestPause{10'000};
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  for (microseconds pause{100}; !is_done(); pause = std::min(pause + pause / 4, kLongestPause)) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(pause);
  }
  return true;
}

}  // namespace cordon::oci
