#include "tools/cordon/sandbox/meter.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <memory>
#include <mutex>

#include <fmt/core.h>

#include "platform/base/arithmetic.h"
#include "platform/base/ascii.h"
#include "platform/base/function_ref.h"
#include "platform/base/host_io.h"
#include "platform/base/kernel_text.h"

namespace cordon::sandbox {
namespace {

using host::number_of;

// Empty if the process has gone.
std::string read_about(pid_t pid, std::string_view file) {
  return host::read_text(fmt::format("/proc/{}/{}", pid, file)).value_or("");
}

Duration read_clock(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return Duration::seconds(time.tv_sec) + Duration::nanoseconds(time.tv_nsec);
}

Duration cpu_time_of(pid_t pid) {
  constexpr int kSchedulersCount = 2;
  return read_clock(~pid * 8 + kSchedulersCount);
}

Duration cpu_time_of(const std::vector<pid_t>& pids) {
  Duration total;
  for (const pid_t pid : pids) total += cpu_time_of(pid);
  return total;
}

template <class T>
T parsed(std::string_view digits) {
  T number = 0;
  std::from_chars(digits.begin(), digits.end(), number);
  return number;
}

// Visits the entries whose names are numbers.
void list_numbers(const std::string& path,
                  FunctionRef<void(int directory, const char* name)> visit) {
  const std::unique_ptr<DIR, int (*)(DIR*)> directory(opendir(path.c_str()), closedir);
  while (const dirent* entry = directory ? readdir(directory.get()) : nullptr) {
    const char* name = std::data(entry->d_name);
    if (*name >= '0' && *name <= '9') visit(dirfd(directory.get()), name);
  }
}

uint64_t rough_size(std::string_view status) {
  return (number_of(status, "RssAnon:") + number_of(status, "VmSwap:") +
          number_of(status, "VmPTE:")) *
         kKiB;
}

// How much of a process's rough size is other processes' share of its pages.
uint64_t overcount(pid_t pid) {
  const std::string sums = read_about(pid, "smaps_rollup");
  const uint64_t whole = number_of(sums, "Anonymous:") + number_of(sums, "Swap:");
  const uint64_t share = number_of(sums, "Pss_Anon:") + number_of(sums, "SwapPss:");
  // Nothing is left of one that has gone.
  return sums.empty() ? UINT64_MAX : (whole - std::min(whole, share)) * kKiB;
}

struct Census {
  Duration began;
  std::vector<pid_t> members;
};

// Of a process group, without its leader. A server's sandboxes share one look at the host's
// processes, which takes at most a fifth of one processor's time.
Census census_of(pid_t group) {
  static std::mutex mutex;
  static std::map<pid_t, std::vector<pid_t>> groups;
  static Duration began;
  static Duration due;
  const std::lock_guard lock(mutex);
  if (const Duration start = monotonic_now(); start >= due) {
    began = start;
    groups.clear();
    list_numbers("/proc", [](int /*directory*/, const char* name) {
      const auto pid = parsed<pid_t>(name);
      if (const pid_t leader = getpgid(pid); leader != pid) groups[leader].push_back(pid);
    });
    const Duration end = monotonic_now();
    due = end + (end - start) * 4;
  }
  return {began, groups[group]};
}

}  // namespace

Duration monotonic_now() { return read_clock(CLOCK_MONOTONIC); }

bool Meter::Activity::is_current() const { return cpu_time_of(pids) == cpu_time; }

Meter::Meter(pid_t sentry)
    : sentry_(sentry), own_filters_(number_of(read_about(getpid(), "status"), "Seccomp_filters:")) {
  if (const auto file = host::create_memory_file(0); file.ok()) {
    memory_device_ = host::status(file->get()).value_or({}).st_dev;
  }
}

void Meter::take_census() {
  Census census = census_of(sentry_);
  std::map<pid_t, Kind> found;
  for (const pid_t pid : census.members) {
    const auto known = stubs_.find(pid);
    found.emplace_hint(found.end(), pid, known != stubs_.end() ? known->second : Kind::kUnknown);
  }
  stubs_ = std::move(found);

  Activity activity{std::move(census.members)};
  activity.pids.push_back(sentry_);
  activity.cpu_time = cpu_time_of(activity.pids);
  if (activity != activity_) active_at_ = monotonic_now();
  activity_ = std::move(activity);
  stillness_ = census.began - active_at_;
}

// Each address space has one control thread, and its guest threads have one filter more. But a new
// guest thread has not installed that yet. Until it has, it neither sleeps nor runs for long.
Meter::Kind Meter::classify(pid_t pid, std::string_view status) const {
  constexpr Duration kLongerThanStarting = Duration::milliseconds(10);
  if (number_of(status, "Seccomp_filters:") > own_filters_ + 1) return Kind::kGuestThread;
  if (!host::field_of(status, "State:").value_or("").starts_with('S') &&
      cpu_time_of(pid) < kLongerThanStarting) {
    return Kind::kUnknown;
  }
  // It may have done so between the lines of the first reading.
  const uint64_t filters = number_of(read_about(pid, "status"), "Seccomp_filters:");
  return filters > own_filters_ + 1 ? Kind::kGuestThread : Kind::kControlThread;
}

// Shared memory is in files of the sentry's, whether or not anything maps it.
void Meter::measure_memory_files() {
  const Duration start = monotonic_now();
  if (start < files_due_) return;
  memory_files_ = 0;
  list_numbers(fmt::format("/proc/{}/fd", sentry_), [&](int directory, const char* name) {
    struct statx file {};
    if (statx(directory, name, AT_STATX_DONT_SYNC, STATX_BLOCKS, &file) == 0 &&
        makedev(file.stx_dev_major, file.stx_dev_minor) == memory_device_) {
      memory_files_ += file.stx_blocks * 512;
    }
  });
  const Duration end = monotonic_now();
  files_due_ = end + (end - start) * 4;
}

Meter::Memory Meter::rough_memory() {
  measure_memory_files();
  Memory memory{memory_files_ + rough_size(read_about(sentry_, "status"))};
  for (auto& [pid, kind] : stubs_) {
    if (kind == Kind::kGuestThread) continue;
    const std::string status = read_about(pid, "status");
    if (kind == Kind::kUnknown) kind = classify(pid, status);
    if (kind != Kind::kControlThread) continue;
    const std::string_view ids = host::field_of(status, "NSpid:").value_or("");
    const int32_t inner_pid = ids.empty() ? pid : parsed<int32_t>(split(ids, '\t').back());
    memory.total += memory.holders.emplace_back(Holder{pid, inner_pid, rough_size(status)}).size;
  }
  return memory;
}

Meter::Memory Meter::exact_memory(const Memory& rough) const {
  Memory memory = rough;
  for (Holder& holder : memory.holders) {
    const uint64_t shared = std::min(holder.size, overcount(holder.pid));
    holder.size -= shared;
    memory.total -= shared;
  }
  return memory;
}

// A stub that is reaped in the meantime is missed once, and never counted twice.
Duration Meter::cpu_time() {
  constexpr size_t kChildrensUserTime = 13;  // Counted from the field after the name.
  const std::string stat = read_about(sentry_, "stat");
  const auto fields = split(trim(std::string_view(stat).substr(stat.rfind(')') + 1)), ' ');
  Duration total = cpu_time_of(sentry_);
  if (fields.size() > kChildrensUserTime + 1) {
    total += Duration::nanoseconds(1'000'000'000 / sysconf(_SC_CLK_TCK)) *
             (parsed<int64_t>(fields[kChildrensUserTime]) +
              parsed<int64_t>(fields[kChildrensUserTime + 1]));
  }
  for (const auto& [pid, kind] : stubs_) total += cpu_time_of(pid);
  return cpu_time_ = std::max(cpu_time_, total);
}

}  // namespace cordon::sandbox
