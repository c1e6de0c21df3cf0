#include "platform/jail/probe.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <linux/seccomp.h>

#include <array>

#include "platform/base/function_ref.h"
#include "platform/base/host_io.h"
#include "platform/jail/capabilities.h"
#include "platform/jail/cell.h"
#include "platform/jail/seccomp.h"

namespace cordon::jail {
namespace {

// Like fork, but with `namespaces`, and with no SIGCHLD that the caller might be ignoring.
Result<pid_t> fork_with(int namespaces) {
  const int64_t pid = syscall(SYS_clone, namespaces, nullptr, nullptr, nullptr, nullptr);
  if (pid < 0) return Errno::last();
  return static_cast<pid_t>(pid);
}

bool exits_cleanly(pid_t pid) {
  int status = 0;
  return TEMP_FAILURE_RETRY(waitpid(pid, &status, __WALL)) == pid && status == 0;
}

Outcome<void> in_child(int namespaces, FunctionRef<Outcome<void>()> attempt) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return failure("pipe", Errno::last());
  const UniqueFd reader(ends[0]);
  UniqueFd writer(ends[1]);
  const pid_t pid = TRY(fork_with(namespaces).context("clone"));
  if (pid == 0) {
    const Outcome<void> outcome = attempt();
    // The exit status tells of the failure even if its text is lost.
    if (!outcome.ok()) ignore(host::write(writer.get(), text_bytes(outcome.error().message)));
    _exit(outcome.ok() ? 0 : 1);
  }
  writer.reset();
  if (exits_cleanly(pid)) return {};
  std::array<std::byte, 512> text{};
  const size_t size = host::read(reader.get(), text).value_or(0);
  if (size == 0) return Failure{"the process that tried it was killed"};
  return Failure{std::string(as_text(Bytes(text).first(size)))};
}

// The first character of a sysctl's value, or 0 if there is no such sysctl.
char setting(const std::string& name) {
  const UniqueFd file(open(("/proc/sys/" + name).c_str(), O_RDONLY | O_CLOEXEC));
  char first = 0;
  return host::read(file.get(), mutable_bytes_of(first)).ok() ? first : '\0';
}

std::string_view cure_for_namespaces() {
  if (setting("kernel/apparmor_restrict_unprivileged_userns") == '1') {
    return "give cordon an AppArmor profile with the `userns` permission, or set the sysctl "
           "kernel.apparmor_restrict_unprivileged_userns to 0";
  }
  if (setting("kernel/unprivileged_userns_clone") == '0') {
    return "set the sysctl kernel.unprivileged_userns_clone to 1";
  }
  if (setting("user/max_user_namespaces") == '0') {
    return "raise the sysctl user.max_user_namespaces";
  }
  return "in a container, its seccomp and AppArmor profiles must allow namespaces and mounts";
}

Outcome<void> with_cure(const Outcome<void>& outcome, std::string_view cure) {
  if (outcome.ok()) return {};
  return Failure{outcome.error().message + "; " + std::string(cure)};
}

Outcome<void> read_a_child() {
  TRY(drop_capabilities(0).context("cannot drop capabilities"));
  const pid_t pid = TRY(fork_with(0).context("clone"));
  if (pid == 0) {
    while (true) pause();
  }
  char byte = 0;
  const iovec both{&byte, 1};
  const bool copied = process_vm_readv(pid, &both, 1, &both, 1, 0) == 1;
  const Errno error = Errno::last();
  kill(pid, SIGKILL);
  waitpid(pid, nullptr, __WALL);
  if (!copied) return failure("process_vm_readv", error);
  return {};
}

}  // namespace

Outcome<void> probe_namespaces() {
  const auto attempt = []() -> Outcome<void> {
    TRY(unshare_namespaces());
    return enter_empty_root();
  };
  if (geteuid() == 0 && in_child(CLONE_NEWPID, attempt).ok()) return {};
  return with_cure(in_child(CLONE_NEWUSER | CLONE_NEWPID, attempt), cure_for_namespaces());
}

Outcome<void> probe_seccomp() {
  static constexpr std::array<sock_filter, 1> kAllowAll{
      {BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)}};
  return with_cure(in_child(0,
                            [] {
                              return Program{"probe", kAllowAll}.install();
                            }),
                   "the host's kernel needs CONFIG_SECCOMP_FILTER");
}

Outcome<void> probe_child_memory_access() {
  return with_cure(in_child(0, [] { return read_a_child(); }),
                   setting("kernel/yama/ptrace_scope") >= '2'
                       ? "set the sysctl kernel.yama.ptrace_scope to 1"
                       : "in a container, its seccomp profile must allow that call");
}

}  // namespace cordon::jail
