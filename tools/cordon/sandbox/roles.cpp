// The main functions of the processes that the launcher starts.
#include "tools/cordon/sandbox/roles.h"

#include <malloc.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "gofer/server/role.h"
#include "netstack/gateway/server/role.h"
#include "platform/base/log.h"
#include "platform/jail/cell.h"
#include "platform/jail/role.h"
#include "platform/native/native_host.h"
#include "platform/seccomp/seccomp_platform.h"
#include "sentry/control/server.h"
#include "sentry/fs/tmpfs/quota.h"
#include "sentry/kernel/event_loop.h"
#include "tools/cordon/sandbox/filters.h"
#include "tools/cordon/sandbox/sandbox.h"

namespace cordon::sandbox {
namespace {

template <class T>
Result<T> receive(Channel& channel) {
  return wire::decode<T>(TRY(channel.receive()).bytes);
}

void tune_malloc() {
  // With further arenas glibc would read /proc and /sys. Most allocation is under one lock anyway.
  mallopt(M_ARENA_MAX, 1);
  // Transfer buffers come and go all day, and should not cost a host call each time.
  mallopt(M_MMAP_THRESHOLD, kMiB);
  mallopt(M_TRIM_THRESHOLD, 2 * kMiB);
}

// Leaves by _exit, whatever happens. Taking a kernel apart is slow, the filter may forbid it, and
// the host does it anyway.
template <class T>
T or_leave(Outcome<T> outcome, const Channel& channel) {
  if (outcome.ok()) return outcome.take();
  sentry::send_last_words(channel, outcome.error());
  _exit(1);
}

[[noreturn]] void run_sentry(Channel channel) {
  tune_malloc();
  const auto vdso = platform::seccomp::HostVdso::locate();
  or_leave(or_leave(jail::Cell::enter(), channel).lock(), channel);
  const auto platform = or_leave(platform::seccomp::create_platform(vdso), channel);

  // Only now, so that no stub ever had a copy.
  auto configuration = or_leave(
      receive<control::Configuration>(channel).context("cannot configure the sentry"), channel);
  const auto host = platform::create_native_host();
  const uint64_t descriptor_limit = configuration.descriptor_limit;
  sentry::Kernel kernel(*platform, *host,
                        sentry::kernel_options(std::move(configuration), channel));
  std::unique_lock lock(kernel.lock());
  sentry::tmpfs::Quota::of(kernel)->set_descriptor_limit(descriptor_limit);
  const auto server = or_leave(sentry::ControlServer::create(kernel, channel, descriptor_limit)
                                   .context("cannot watch the control channel"),
                               channel);
  lock.unlock();

  // The event loop has its descriptors, so the filter need not allow making them. No request has
  // been read, and no guest exists.
  or_leave(kSentryFilter.install(), channel);
  kernel.event_loop().run();
  _exit(0);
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

}  // namespace

void run_role_if_asked(int argc, char** argv) {
  const std::string_view name = argc == 1 ? argv[0] : "";
  if (name != kSentryRole && name != kGoferRole && name != kGatewayRole) return;
  prctl(PR_SET_NAME, argv[0]);  // Otherwise "exe".
  Channel channel{UniqueFd(jail::kFirstHandle)};
  if (name == kSentryRole) run_sentry(std::move(channel));
  if (name == kGoferRole) run_server("gofer", gofer::run_gofer, std::move(channel));
  run_server("gateway", gateway::run_gateway, std::move(channel));
}

}  // namespace cordon::sandbox
