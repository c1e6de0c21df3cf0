#include "platform/jail/role.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include <fmt/core.h>

#include "platform/base/arithmetic.h"
#include "platform/base/defer.h"
#include "platform/base/host_io.h"
#include "platform/base/kernel_text.h"
#include "platform/jail/capabilities.h"
#include "platform/jail/landlock.h"

namespace cordon::jail {
namespace {

// What the child is to do, and how far it got. It runs in the caller's memory while the caller
// waits, which saves copying the address space, so it allocates nothing.
struct Launch {
  const char* name;
  bool maps_identity;
  std::string uid_map;
  std::string gid_map;
  std::span<const int> cgroups;
  std::vector<int> descriptors;  // By the numbers that they are to have.
  int namespaces = 0;
  int user_namespace = -1;

  const char* step = nullptr;
  Result<void> result;
};

constexpr const char* kUsingNamespaces = "use its namespaces";

Result<void> checked(int64_t status) {
  if (status < 0) return Errno::last();
  return {};
}

Result<void> settle_in_user_namespace(const Launch& launch) {
  // Ubuntu's AppArmor lets anyone make a user namespace, but then denies every capability in it.
  TRY(checked(unshare(CLONE_NEWUTS)));
  if (launch.maps_identity) {
    TRY(host::write_text("/proc/self/setgroups", "deny"));
    TRY(host::write_text("/proc/self/uid_map", launch.uid_map));
    TRY(host::write_text("/proc/self/gid_map", launch.gid_map));
  }
  return keep_capabilities_across_exec();
}

// glibc's wrappers would change the ids of the caller's threads.
Result<void> become_root_of(int user_namespace) {
  TRY(checked(setns(user_namespace, CLONE_NEWUSER)));
  // Below a namespace that denies it, the groups are those of a user who could not shed them
  // either.
  if (syscall(SYS_setgroups, 0, nullptr) != 0 && errno != EPERM) return Errno::last();
  TRY(checked(syscall(SYS_setresgid, 0, 0, 0)));
  return checked(syscall(SYS_setresuid, 0, 0, 0));
}

Result<void> set_limits() {
  // A role serves many guests, and the sentry holds each of them to its own soft limits.
  for (const auto resource : {RLIMIT_NOFILE, RLIMIT_FSIZE, RLIMIT_AS, RLIMIT_DATA, RLIMIT_CPU}) {
    rlimit limit{};
    TRY(checked(getrlimit(resource, &limit)));
    if (resource == RLIMIT_NOFILE) limit.rlim_max = std::min(limit.rlim_max, kMaxDescriptors);
    limit.rlim_cur = limit.rlim_max;
    TRY(checked(setrlimit(resource, &limit)));
  }
  // A limit of 0 does not stop a dump to a pipe. A limit of 1 stops that, and dumps to files too.
  rlimit core{};
  TRY(checked(getrlimit(RLIMIT_CORE, &core)));
  core.rlim_cur = core.rlim_max = std::min<rlim_t>(core.rlim_max, 1);
  return checked(setrlimit(RLIMIT_CORE, &core));
}

Result<void> arrange_descriptors(std::span<int> descriptors) {
  const int count = static_cast<int>(descriptors.size());
  // First out of the way, since one may have the number that another is to get.
  for (int& fd : descriptors) TRY(checked(fd = fcntl(fd, F_DUPFD, count)));
  for (int number = 0; const int fd : descriptors) TRY(checked(dup2(fd, number++)));
  return checked(close_range(static_cast<unsigned>(count), ~0U, 0));
}

Result<void> become_role(Launch& launch) {
  launch.step = kUsingNamespaces;
  if ((launch.namespaces & CLONE_NEWUSER) != 0) TRY(settle_in_user_namespace(launch));

  launch.step = "join its cgroup";
  for (const int entrance : launch.cgroups) TRY(host::write(entrance, text_bytes("0")));
  launch.step = "leave the caller's session";
  TRY(checked(setsid()));
  // Ignored signals stay so across exec, and with SIGCHLD among them nothing could be waited for.
  for (int number = 1; number < NSIG; ++number) signal(number, SIG_DFL);
  launch.step = "set its limits";
  TRY(set_limits());
  launch.step = "become root of the container's user namespace";
  if (launch.user_namespace >= 0) TRY(become_root_of(launch.user_namespace));
  launch.step = "take its descriptors";
  TRY(arrange_descriptors(launch.descriptors));

  launch.step = "execute /proc/self/exe";
  const std::array<char*, 2> arguments{const_cast<char*>(launch.name), nullptr};
  return checked(execve("/proc/self/exe", arguments.data(), &arguments.back()));
}

// Returns once the child has executed the binary or has failed.
Result<pid_t> clone_child(Launch& launch, int& pidfd) {
  const auto body = [](void* context) -> int {
    auto& plan = *static_cast<Launch*>(context);
    plan.result = become_role(plan);
    _exit(1);
  };
  alignas(16) std::array<std::byte, 16 * kKiB> stack __attribute__((uninitialized));
  // No handler of the caller's may run in the child.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, &before);
  const pid_t pid =
      clone(body, stack.data() + stack.size(),
            launch.namespaces | CLONE_VM | CLONE_VFORK | CLONE_PIDFD | SIGCHLD, &launch, &pidfd);
  const Errno error = Errno::last();
  sigprocmask(SIG_SETMASK, &before, nullptr);
  if (pid < 0) return error;
  return pid;
}

// Best first.
std::vector<int> namespace_choices(bool keeps_identity) {
  constexpr int kBoth = CLONE_NEWUSER | CLONE_NEWPID;
  if (geteuid() != 0) return {kBoth, 0};
  if (!keeps_identity) return {kBoth, CLONE_NEWPID, 0};
  // Root that cannot make namespaces by itself keeps its powers over files if Landlock will do.
  if (landlock_abi().ok()) return {CLONE_NEWPID, 0};
  return {CLONE_NEWPID, kBoth, 0};
}

bool cpu_time_is_limited() {
  rlimit limit{};
  return getrlimit(RLIMIT_CPU, &limit) == 0 && limit.rlim_max != RLIM_INFINITY;
}

std::string describe(const siginfo_t& end) {
  if (end.si_code == CLD_EXITED) return fmt::format("exited with status {}", end.si_status);
  if (end.si_status == SIGSYS) return "was killed for a host call that its filter forbids";
  if (end.si_status == SIGKILL && cpu_time_is_limited()) {
    return "was killed by SIGKILL, perhaps for its CPU time (see ulimit -Ht)";
  }
  const char* name = sigabbrev_np(end.si_status);
  if (name == nullptr) return fmt::format("was killed by signal {}", end.si_status);
  return fmt::format("was killed by SIG{}", name);
}

}  // namespace

Outcome<Role> Role::start(const RoleOptions& options) {
  // Without a pid namespace a role's descendants outlive it for a moment. This lets `reap` wait for
  // them.
  TRY(checked(prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)).context("cannot become a subreaper"));
  Launch launch{options.name, options.keeps_identity, fmt::format("0 {} 1", geteuid()),
                fmt::format("0 {} 1", getegid()), options.surroundings.cgroups};
  launch.user_namespace = options.user_namespace;
  // A change of ids in the child marks the memory that it shares with this process.
  const Defer restore([dumpable = prctl(PR_GET_DUMPABLE)] { prctl(PR_SET_DUMPABLE, dumpable); });
  for (const int namespaces : options.user_namespace >= 0
                                  ? std::vector{CLONE_NEWPID}
                                  : namespace_choices(options.keeps_identity)) {
    launch.namespaces = namespaces;
    launch.descriptors.assign(kFirstHandle, options.surroundings.diagnostics);
    launch.descriptors.insert(launch.descriptors.end(), options.handles.begin(),
                              options.handles.end());
    launch.step = "be made";
    launch.result = {};

    int pidfd = -1;
    const Result<pid_t> pid = clone_child(launch, pidfd);
    if (!pid.ok()) {
      launch.result = pid.error();
      // A passing shortage is no reason to settle for less.
      if (pid.failed_with(EAGAIN) || pid.failed_with(ENOMEM)) break;
      continue;
    }
    Role role(*pid, UniqueFd(pidfd));
    if (launch.result.ok()) return role;
    if (std::string_view(launch.step) != kUsingNamespaces) break;
  }
  return failure(fmt::format("the process {} cannot {}", options.name, launch.step),
                 launch.result.error());
}

Role::~Role() {
  if (pid_ != 0) reap();
}

void Role::kill() const {
  // Until it is reaped, no other process or group can have its number.
  if (pid_ != 0) killpg(pid_, SIGKILL);
}

Role::Ending Role::reap_after(int milliseconds) {
  pollfd exit{.fd = pidfd(), .events = POLLIN};
  poll(&exit, 1, milliseconds);
  return reap();
}

Role::Ending Role::reap() {
  CHECK(pid_ != 0);
  kill();
  const auto id = static_cast<id_t>(std::exchange(pid_, 0));
  const auto wait = [id](idtype_t type, siginfo_t& end) {
    return TEMP_FAILURE_RETRY(waitid(type, id, &end, WEXITED | __WALL)) == 0;
  };
  siginfo_t end{};
  // The host leaves no status if the caller ignores SIGCHLD.
  const bool has_status = wait(P_PID, end);
  siginfo_t orphan{};
  while (wait(P_PGID, orphan)) {
  }
  if (!has_status) return {false, "has ended"};
  return {end.si_code != CLD_EXITED, describe(end)};
}

}  // namespace cordon::jail
