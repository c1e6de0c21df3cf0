#include "tools/cordon/sandbox/host_calls.h"

#include <set>

#include "gofer/server/role.h"
#include "kvm/microvm/monitor/monitor.h"
#include "netstack/gateway/server/role.h"
#include "platform/seccomp/filters.h"
#include "tools/cordon/sandbox/filters.h"

namespace cordon::sandbox {
namespace {

std::vector<std::string_view> allowed_by(std::initializer_list<const jail::Program*> filters) {
  std::set<std::string_view> calls;
  for (const jail::Program* filter : filters) {
    for (const jail::Program::Entry& entry : filter->entries()) {
      if (entry.outcome == "allow") calls.insert(entry.syscall);
    }
  }
  return {calls.begin(), calls.end()};
}

}  // namespace

std::vector<RoleCalls> host_calls() {
  using platform::seccomp::kControlThreadFilter;
  return {
      {"sentry", "on seccomp, with the control threads that obey it",
       allowed_by({&kSentryFilter, &kControlThreadFilter})},
      {"control", "those control threads alone", allowed_by({&kControlThreadFilter})},
      {"guest", "guest threads on seccomp", allowed_by({&platform::seccomp::kGuestThreadFilter})},
      {"kvm_sentry", "the sentry on kvm", allowed_by({&kKvmSentryFilter})},
      {"monitor", "of a microVM", allowed_by({&microvm::kMonitorFilter})},
      {"gofer", "opens host files", allowed_by({&gofer::kFilter})},
      {"gateway", "holds host sockets", allowed_by({&gateway::kFilter})},
  };
}

}  // namespace cordon::sandbox
