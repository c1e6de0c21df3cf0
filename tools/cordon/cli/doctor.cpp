// cordon doctor: what this host offers, and how to fix what it lacks.
#include <cpuid.h>
#include <sys/auxv.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <sys/utsname.h>

#include <asm/hwcap2.h>

#include <csignal>

#include <fmt/core.h>

#include "platform/base/ascii.h"
#include "platform/base/log.h"
#include "platform/jail/cgroup.h"
#include "platform/jail/landlock.h"
#include "platform/jail/probe.h"
#include "tools/cordon/cli/commands.h"
#include "tools/cordon/cli/host_view.h"
#include "tools/cordon/cli/trial.h"
#include "tools/cordon/text/text.h"

namespace cordon::cli {
namespace {

using sandbox::Isolation;

// A sentry holds a descriptor for each guest thread, and for each host file that is open or mapped.
constexpr rlim_t kAmpleDescriptors = 16384;

class Report {
 public:
  // `finding` is what there is, or else what is wrong and the cure.
  void require(std::string_view topic, const Outcome<std::string>& finding) {
    add(finding.ok() ? "ok" : "FAIL", topic, finding);
    usable_ = usable_ && finding.ok();
  }
  void recommend(std::string_view topic, const Outcome<std::string>& finding) {
    add(finding.ok() ? "ok" : "warn", topic, finding);
  }

  // For one of several ways to the same end.
  void require_unless(bool has_another_way, std::string_view topic,
                      const Outcome<std::string>& finding) {
    has_another_way ? recommend(topic, finding) : require(topic, finding);
  }

  [[nodiscard]] bool usable() const { return usable_; }
  [[nodiscard]] std::string text() const {
    return text_ + (usable_ ? "\nCordon can run here.\n" : "\nCordon cannot run here.\n");
  }

 private:
  void add(std::string_view grade, std::string_view topic, const Outcome<std::string>& finding) {
    text_ += fmt::format("{:5} {:18} {}\n", grade, topic,
                         printable(finding.ok() ? *finding : finding.error().message));
  }

  std::string text_;
  bool usable_ = true;
};

Outcome<std::string> passed(const Outcome<void>& probe, std::string finding) {
  TRY(probe);
  return finding;
}

Outcome<std::string> check_kernel() {
  utsname names{};
  uname(&names);
  const std::string release = names.release;
  const auto parts =
      split(std::string_view(release).substr(0, release.find_first_not_of("0123456789.")), '.');
  const std::pair version(parse_number(parts[0]).value_or(0),
                          parts.size() > 1 ? parse_number(parts[1]).value_or(0) : 0);
  if (version >= std::pair(5U, 15U)) return "Linux " + release;
  return Failure{fmt::format("Linux {} is too old; upgrade to 5.15 or later", release)};
}

Outcome<std::string> check_landlock() {
  const auto abi = jail::landlock_abi();
  if (abi.ok()) return fmt::format("version {}", *abi);
  if (abi.failed_with(EOPNOTSUPP)) {
    return Failure{"switched off; add landlock to lsm= on the kernel's command line"};
  }
  return Failure{
      abi.error().text() +
      "; use a kernel with CONFIG_SECURITY_LANDLOCK, and let a container make its calls"};
}

Outcome<std::string> check_yama() {
  const std::string scope = RealHost().text_of("/proc/sys/kernel/yama/ptrace_scope");
  return passed(jail::probe_child_memory_access(),
                fmt::format("{}; the sentry can reach its guests' memory",
                            scope.empty() ? "absent" : "scope " + std::string(trim(scope))));
}

Outcome<std::string> check_xsave() {
  std::array<unsigned, 4> words{};
  auto& [eax, ebx, ecx, edx] = words;
  if (__get_cpuid(1, &eax, &ebx, &ecx, &edx) != 0 && (ecx & bit_OSXSAVE) != 0) return "enabled";
  return Failure{
      "missing; remove noxsave from the kernel's command line, or give the VM the host's CPU"};
}

Outcome<std::string> check_fsgsbase() {
  if ((getauxval(AT_HWCAP2) & HWCAP2_FSGSBASE) != 0) return "enabled";
  return Failure{
      "missing; remove nofsgsbase from the kernel's command line, or give the VM the host's CPU"};
}

Outcome<std::string> check_descriptors() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  if (limit.rlim_max >= kAmpleDescriptors) return fmt::format("up to {}", limit.rlim_max);
  return Failure{
      fmt::format("only {}, which a large build can use up; raise the hard limit (nofile in "
                  "/etc/security/limits.conf, or LimitNOFILE= for a service) to {} or more",
                  limit.rlim_max, kAmpleDescriptors)};
}

Outcome<std::string> check_scratch() {
  const std::string path = scratch_directory();
  struct statvfs usage {};
  if (path.empty() || statvfs(path.c_str(), &usage) != 0) {
    return Failure{
        "none, so large files stay in memory; set TMPDIR to a writable directory on a disk"};
  }
  const uint64_t free = usage.f_bavail * usage.f_frsize;
  if (free >= kGiB) return fmt::format("{}, with {} GiB free", path, free / kGiB);
  return Failure{fmt::format("{} has under 1 GiB free; make room, or set TMPDIR", path)};
}

void check_limits(Report& report) {
  const auto cgroup = jail::Cgroup::create({.memory = kGiB, .millicpus = 1000});
  const auto finding = [](const Outcome<int>& version, std::string_view with,
                          std::string_view without) -> Outcome<std::string> {
    if (version.ok()) return fmt::format("cgroup v{}: {}", *version, with);
    return Failure{fmt::format("no cgroup, so {} ({})", without, version.error().message)};
  };
  report.recommend("--memory", finding(cgroup->memory(),
                                       "use is sampled every 5 to 250 ms, and never passes the "
                                       "limit by more than an eighth and 64 MiB",
                                       "use is only sampled, every 5 to 250 ms, and may pass the "
                                       "limit by what is filled meanwhile"));
  report.recommend("--cpus", finding(cgroup->cpu(), "exact over each 100 ms",
                                     "the sandbox is stopped while it is over its share, which "
                                     "holds on average over about a second"));
  report.recommend("other limits", "--pids-limit and --disk are counted exactly, in the sentry");
}

Outcome<std::string> check_isolation(Isolation isolation) {
  TRY(try_isolation(isolation));
  if (isolation == Isolation::kSeccomp) return "a sandbox ran; this is the default";
  if (!RealHost().examine("/sys/module/kvm_pvm").ok()) return "a sandbox ran";
  return "a sandbox ran, but this host's KVM is kvm_pvm, where exits from the VM are slow, and so "
         "are syscalls and page faults";
}

}  // namespace

Outcome<int> run(const DoctorCommand& /*command*/) {
  std::signal(SIGCHLD, SIG_DFL);  // If it were ignored, the roles could not be waited for.
  const auto seccomp = check_isolation(Isolation::kSeccomp);
  const auto kvm = check_isolation(Isolation::kKvm);
  const auto microvm = check_isolation(Isolation::kMicrovm);
  const bool has_vm = kvm.ok() || microvm.ok();

  Report report;
  report.require("kernel", check_kernel());
  report.require("seccomp", passed(jail::probe_seccomp(), "filters work"));

  // Either of these confines the sandbox's processes.
  const auto namespaces = passed(jail::probe_namespaces(), "available");
  const auto landlock = check_landlock();
  report.require_unless(landlock.ok(), "user namespaces", namespaces);
  report.require_unless(namespaces.ok(), "Landlock", landlock);

  report.require_unless(has_vm, "Yama", check_yama());
  report.require("XSAVE", check_xsave());
  report.require("FSGSBASE", check_fsgsbase());
  report.recommend("descriptors", check_descriptors());
  report.recommend("scratch directory", check_scratch());
  check_limits(report);

  report.require_unless(has_vm, "isolation seccomp", seccomp);
  report.recommend("isolation kvm", kvm);
  report.recommend("isolation microvm", microvm);
  TRY(run(PrintCommand{report.text()}));
  return report.usable() ? 0 : 1;
}

}  // namespace cordon::cli
