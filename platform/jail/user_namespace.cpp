#include "platform/jail/user_namespace.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fmt/core.h>

#include "platform/base/defer.h"
#include "platform/base/kernel_text.h"

namespace cordon::jail {
namespace {

Outcome<UniqueFd> open_namespace(const std::string& path) {
  UniqueFd fd(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
  if (!fd.valid()) return failure("cannot open the user namespace " + path, Errno::last());
  return fd;
}

}  // namespace

// Only a process can make one, and only one that is outside can give it more than one id.
Outcome<UniqueFd> open_user_namespace(const UserNamespace& description) {
  if (!description.path.empty()) return open_namespace(description.path);
  const auto pid = static_cast<pid_t>(syscall(SYS_clone, CLONE_NEWUSER | SIGCHLD, 0, 0, 0, 0));
  if (pid < 0) return failure("cannot make a user namespace", Errno::last());
  if (pid == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
    close_range(0, ~0U, 0);
    for (;;) pause();
  }
  const Defer dismiss([pid] {
    kill(pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(pid, nullptr, 0));
  });
  const std::string directory = fmt::format("/proc/{}/", pid);
  TRY(host::write_text((directory + "uid_map").c_str(), description.uid_map)
          .context("cannot apply linux.uidMappings"));
  TRY(host::write_text((directory + "gid_map").c_str(), description.gid_map)
          .context("cannot apply linux.gidMappings"));
  return open_namespace(directory + "ns/user");
}

Outcome<void> enter_own_user_namespace() {
  const std::string uid_map = fmt::format("0 {} 1", geteuid());
  const std::string gid_map = fmt::format("0 {} 1", getegid());
  const auto enter = [&]() -> Result<void> {
    if (unshare(CLONE_NEWUSER) != 0) return Errno::last();
    TRY(host::write_text("/proc/self/setgroups", "deny"));
    TRY(host::write_text("/proc/self/uid_map", uid_map));
    return host::write_text("/proc/self/gid_map", gid_map);
  };
  return enter().context("a container needs root or a user namespace, and this host refuses one");
}

}  // namespace cordon::jail
