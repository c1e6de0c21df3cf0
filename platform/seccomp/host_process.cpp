#include "platform/seccomp/host_process.h"

#include <sched.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <future>

#include "platform/stub/handoff.h"

namespace cordon::platform::seccomp {
namespace {

constexpr auto kByPidfd = static_cast<idtype_t>(3);
// The highest that Linux allows by default.
constexpr int kMaxHostDescriptors = 1 << 20;

bool send_signal(int pidfd, int number) {
  return syscall(SYS_pidfd_send_signal, pidfd, number, nullptr, 0) == 0;
}

std::optional<Duration> read_cpu_clock(pid_t pid, int kind) {
  timespec time{};
  if (clock_gettime(~pid * 8 + kind, &time) != 0) return std::nullopt;
  return Duration::seconds(time.tv_sec) + Duration::nanoseconds(time.tv_nsec);
}

// A false claim is only a bad place to start looking.
int find_pidfd(pid_t pid, int claimed) {
  if (claimed >= 0 && pidfd_owner(claimed) == pid) return claimed;
  siginfo_t info{};
  if (waitid(P_PID, static_cast<id_t>(pid), &info, WEXITED | WNOHANG | WNOWAIT | __WALL) != 0) {
    return -1;
  }
  for (int fd = 0; fd < kMaxHostDescriptors; ++fd) {
    if (pidfd_owner(fd) == pid) return fd;
  }
  return -1;
}

}  // namespace

pid_t pidfd_owner(int fd) {
  // PIDFD_GET_INFO, from Linux 6.13.
  struct Info {
    uint64_t mask;
    uint64_t cgroup;
    pid_t pid;
    std::array<uint32_t, 11> rest;
  } info{};
  if (!send_signal(fd, 0)) return 0;
  if (ioctl(fd, _IOWR(0xff, 11, Info), &info) == 0) return info.pid;
  return pidfd_owner_by_stopping(fd);
}

pid_t pidfd_owner_by_stopping(int fd) {
  // Two callers would take each other's SIGCHLD.
  static std::mutex one_at_a_time;
  const std::lock_guard lock(one_at_a_time);
  sigset_t news;
  sigemptyset(&news);
  sigaddset(&news, SIGCHLD);
  constexpr timespec kPatience{.tv_nsec = 10'000'000};
  constexpr int kAnyChange = WSTOPPED | WEXITED | WNOHANG | WNOWAIT | __WALL;
  siginfo_t info{};
  // The launcher's SIGCONT, when it rations CPU time, can undo the stop before it has been seen.
  while (send_signal(fd, SIGSTOP) &&
         waitid(kByPidfd, static_cast<id_t>(fd), &info, kAnyChange) == 0 && info.si_pid == 0) {
    sigtimedwait(&news, nullptr, &kPatience);
  }
  send_signal(fd, SIGCONT);
  return info.si_pid;
}

void HostProcess::signal(int number) {
  if (number == SIGKILL) killed_by_sentry_ = true;
  send_signal(pidfd_.get(), number);
}

std::optional<CpuTime> HostProcess::cpu_time() const {
  if (dead_) return std::nullopt;
  // The total is exact, but its split is sampled at timer ticks.
  const auto sampled_total = read_cpu_clock(pid_, 0);
  const auto sampled_user = read_cpu_clock(pid_, 1);
  const auto total = read_cpu_clock(pid_, 2);
  if (!sampled_total || !sampled_user || !total) return std::nullopt;
  const Duration system = std::clamp(*sampled_total - *sampled_user, Duration(), *total);
  return CpuTime{*total - system, system};
}

bool HostProcess::wait_for_baton(bool may_yield, uint64_t& lateness) {
  if (!stub::wait_awake(mailbox_->baton, stub::kSentry, may_yield, lateness)) {
    has_sleeper_ = true;
    while (!death_is_announced_ && !stub::wait_asleep(mailbox_->baton, stub::kSentry)) {
    }
    has_sleeper_ = false;
  }
  return !death_is_announced_;
}

void HostProcess::announce_death() {
  death_is_announced_ = true;
  // Other guest threads can write the futex, so one wake could be made to miss.
  while (has_sleeper_) {
    stub::futex(mailbox_->baton.holder, FUTEX_WAKE, INT32_MAX);
    sched_yield();
  }
}

Result<void> Reaper::start(const std::function<void()>& become_template, int& pidfd) {
  std::promise<int> cloned;
  auto error = cloned.get_future();
  thread_ = std::thread([&, cloned = std::move(cloned)]() mutable {
    // With no exit signal, which its descendants inherit along with their parent.
    const int64_t pid = syscall(SYS_clone, CLONE_FILES | CLONE_FS | CLONE_PIDFD, nullptr, &pidfd);
    if (pid == 0) become_template();
    cloned.set_value(pid < 0 ? errno : 0);
    reap_all();
  });
  if (const int code = error.get(); code != 0) return Errno{code};
  return {};
}

Reaper::~Reaper() {
  if (thread_.joinable()) thread_.join();
}

Result<void> Reaper::adopt(const std::shared_ptr<HostProcess>& process, int claimed_pidfd,
                           bool trusted) {
  const int pidfd = trusted ? claimed_pidfd : find_pidfd(process->pid(), claimed_pidfd);
  process->pidfd_.reset(pidfd);
  const std::lock_guard lock(mutex_);
  // Either it has been reaped already, or its reaping will find it in the table.
  if (!send_signal(pidfd, 0)) return Errno{ENOMEM};
  living_[process->pid()] = process;
  return {};
}

void Reaper::reap_all() {
  for (;;) {
    siginfo_t info{};
    if (waitid(P_ALL, 0, &info, WEXITED | __WALL) != 0) {
      if (errno == EINTR) continue;
      return;
    }
    record_death(info.si_pid, info.si_code == CLD_KILLED && info.si_status == SIGKILL);
  }
}

// A host that is out of memory kills every user of an address space, but waits only for one of
// them. If the guest went on before the last had freed the pages, the host would kill again. No
// other SIGKILL from outside can be told from that, so each ends the whole address space.
void Reaper::record_death(pid_t pid, bool by_sigkill) {
  std::unique_lock lock(mutex_);
  auto entry = living_.extract(pid);
  if (!entry) {
    ++stillborn_;
    return;
  }
  HostProcess& process = *entry.mapped();
  const auto is_sharer = [&](const auto& other) { return other.second->slots_ == process.slots_; };
  const bool is_forfeit =
      (by_sigkill && !process.killed_by_sentry_) || std::ranges::any_of(withheld_, is_sharer);
  process.dead_ = true;
  if (is_forfeit && kill_sharers_of(process)) {
    withheld_.insert(std::move(entry));
    return;
  }
  lock.unlock();
  process.announce_death();
  for (const auto& other : withheld_) {
    if (is_sharer(other)) other.second->announce_death();
  }
  std::erase_if(withheld_, is_sharer);
}

bool Reaper::kill_sharers_of(const HostProcess& victim) {
  bool found = false;
  for (const auto& [pid, process] : living_) {
    if (process->slots_ != victim.slots_) continue;
    if (!process->killed_by_sentry_) process->signal(SIGKILL);
    found = true;
  }
  return found;
}

}  // namespace cordon::platform::seccomp
