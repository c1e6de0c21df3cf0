// Picks the main function of a process that the launcher has started.
#include "tools/cordon/sandbox/roles.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <new>

#include "gofer/server/role.h"
#include "kvm/microvm/protocol/boot.h"
#include "netstack/gateway/server/role.h"
#include "platform/base/host_io.h"
#include "platform/base/log.h"
#include "tools/cordon/sandbox/sandbox.h"
#include "tools/cordon/sandbox/sentry_roles.h"

namespace cordon::sandbox {
namespace {

template <class T>
Result<T> receive(Channel& channel) {
  return wire::decode<T>(TRY(channel.receive()).bytes);
}

template <class Config>
[[noreturn]] void run_server(std::string_view name, int (*serve)(const Config&, Channel),
                             Channel channel) {
  const Result<Config> config = receive<Config>(channel);
  if (!config.ok()) {
    log_line(failure("cannot configure the " + std::string(name), config.error()).message);
    _exit(1);
  }
  _exit(serve(*config, std::move(channel)));
}

// An exception would end in abort, which the filters forbid, and so look like an attempt to escape.
[[noreturn]] void leave_for_lack_of_memory() {
  // There is nowhere to report a failure to report.
  ignore(
      host::write(STDERR_FILENO, text_bytes("cordon: out of memory (see ulimit -Hd and -Hv)\n")));
  _exit(1);
}

// Gives the process the name that ps shows, which would be "exe", and returns its first handle.
Channel begin_as(const char* name, int first_handle = jail::kFirstHandle) {
  prctl(PR_SET_NAME, name);
  std::set_new_handler(leave_for_lack_of_memory);
  return Channel(UniqueFd(first_handle));
}

}  // namespace

void run_role_if_asked(int argc, char** argv) {
  const std::string_view name = argc == 1 ? argv[0] : "";
  if (name == kSentryRole) run_seccomp_sentry(begin_as(kSentryRole));
  if (name == kKvmSentryRole) run_kvm_sentry(begin_as(kSentryRole));
  if (name == kMonitorRole) run_monitor(begin_as(kMonitorRole));
  if (name == kMicrovmSentryRole) run_microvm_sentry(begin_as(kSentryRole, microvm::kFirstFile));
  if (name == kGoferRole) run_server("gofer", gofer::run_gofer, begin_as(kGoferRole));
  if (name == kGatewayRole) run_server("gateway", gateway::run_gateway, begin_as(kGatewayRole));
}

}  // namespace cordon::sandbox
