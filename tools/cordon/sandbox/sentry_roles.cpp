#include "tools/cordon/sandbox/sentry_roles.h"

#include <fcntl.h>
#include <malloc.h>
#include <unistd.h>

#include "kvm/microvm/client/client.h"
#include "kvm/microvm/monitor/monitor.h"
#include "kvm/microvm/shim/image.h"
#include "kvm/platform/kvm_platform.h"
#include "platform/base/function_ref.h"
#include "platform/base/host_io.h"
#include "platform/jail/cell.h"
#include "platform/native/native_host.h"
#include "platform/seccomp/seccomp_platform.h"
#include "sentry/control/server.h"
#include "sentry/fs/tmpfs/quota.h"
#include "sentry/kernel/event_loop.h"
#include "sentry/syscalls/dispatch.h"
#include "sentry/trace/tracer.h"
#include "tools/cordon/sandbox/filters.h"
#include "tools/cordon/sandbox/isolation.h"
#include "tools/cordon/sandbox/roles.h"

namespace cordon::sandbox {
namespace {

void tune_malloc() {
  // With further arenas glibc would read /proc and /sys. Most allocation is under one lock anyway.
  mallopt(M_ARENA_MAX, 1);
  // Transfer buffers come and go all day, and should not cost a host call each time.
  mallopt(M_MMAP_THRESHOLD, kMiB);
  mallopt(M_TRIM_THRESHOLD, 2 * kMiB);
}

// Once the table is shared, each doubling of it would stall the caller for some milliseconds.
void grow_descriptor_table(const Channel& channel) {
  for (int last = 4095; last >= 255; last /= 2) {
    if (UniqueFd(fcntl(channel.fd(), F_DUPFD_CLOEXEC, last)).valid()) return;
  }
}

// Leaves by _exit, whatever happens. Taking a kernel apart is slow, the filter may forbid it, and
// the host does it anyway.
template <class T>
T or_leave(Outcome<T>&& outcome, const Channel& channel) {
  if (outcome.ok()) return outcome.take();
  sentry::send_last_words(channel, outcome.error());
  _exit(1);
}

Outcome<void> enter_cell() { return TRY(jail::Cell::enter()).lock(); }

template <class T>
Outcome<T> on_tier(Isolation isolation, Outcome<T> outcome) {
  if (!outcome.ok()) return cannot_start(isolation, outcome.error());
  return outcome;
}

// The VM gets a copy of `channel`, and this binary as it is on disk.
Outcome<std::unique_ptr<microvm::Monitor>> load_sentry(const Channel& channel) {
  UniqueFd binary(open("/proc/self/exe", O_RDONLY | O_CLOEXEC));
  if (!binary.valid()) {
    Failure reason = failure("cannot read /proc/self/exe, to load it into the VM", Errno::last());
    reason.message += "; make cordon's own file readable";
    return reason;
  }
  microvm::Monitor::Payload payload{std::move(binary), kMicrovmSentryRole, microvm::shim_image()};
  if (!payload.files.emplace_back(fcntl(channel.fd(), F_DUPFD_CLOEXEC, 0)).valid()) {
    return failure("cannot pass on the channel", Errno::last());
  }
  return microvm::Monitor::create_jailed(UniqueFd(kDeviceHandle), std::move(payload));
}

// Stubs inherit the highest `score`, so that a host that is out of memory kills a guest before it
// kills the sentry or anything else. Where that cannot be set, it picks the largest process.
Outcome<std::unique_ptr<platform::Platform>> create_expendable_stubs(
    const platform::seccomp::HostVdso& vdso, const UniqueFd& score) {
  std::array<std::byte, 16> own{};
  const size_t size = host::read(score.get(), own).value_or(0);
  if (size != 0) ignore(host::write(score.get(), text_bytes("1000")));
  auto platform = platform::seccomp::create_platform(vdso);
  if (size != 0) ignore(host::write(score.get(), Bytes(own).first(size)));
  return platform;
}

Result<control::Configuration> receive_configuration(Channel& channel) {
  return wire::decode<control::Configuration>(TRY(channel.receive()).bytes);
}

void start_tracing(sentry::Kernel& kernel, const describe::Catalog& catalog,
                   const control::Tracing& tracing, const Channel& channel) {
  const auto write = [&channel, is_json = tracing.is_json](const trace::Record& record) {
    control::LogLine line{is_json ? to_json(record) : to_text(record), true};
    // If the launcher has gone, the server will hear of it.
    ignore(channel.send(wire::encode(control::Report(std::move(line)))));
  };
  kernel.subsystem<sentry::Dispatcher>().start_tracing(std::make_shared<sentry::Tracer>(
      kernel, catalog,
      sentry::Tracer::Options{.only = tracing.only, .skipped = tracing.skipped, .write = write}));
}

[[noreturn]] void run_kernel(platform::Platform& platform, platform::Host& host, Channel& channel,
                             FunctionRef<Outcome<void>()> install_filter) {
  // Only once there is a platform, so that no stub ever had a copy.
  auto configuration =
      or_leave(receive_configuration(channel).context("cannot configure the sentry"), channel);
  const uint64_t descriptor_limit = configuration.descriptor_limit;
  const std::optional<control::Tracing> tracing = configuration.tracing;
  sentry::Kernel kernel(platform, host, sentry::kernel_options(std::move(configuration), channel));
  std::unique_lock lock(kernel.lock());
  std::optional<describe::Catalog> catalog;
  if (tracing) start_tracing(kernel, catalog.emplace(), *tracing, channel);
  sentry::tmpfs::Quota::of(kernel)->set_descriptor_limit(descriptor_limit);
  const auto server = or_leave(sentry::ControlServer::create(kernel, channel, descriptor_limit)
                                   .context("cannot watch the control channel"),
                               channel);
  lock.unlock();

  // The event loop has its descriptors, so the filter need not allow making them. No request has
  // been read, and no guest exists.
  or_leave(install_filter(), channel);
  kernel.event_loop().run();
  _exit(0);
}

}  // namespace

void run_seccomp_sentry(Channel channel) {
  tune_malloc();
  grow_descriptor_table(channel);
  const auto vdso = platform::seccomp::HostVdso::locate();
  UniqueFd score(open("/proc/self/oom_score_adj", O_RDWR | O_CLOEXEC));
  or_leave(enter_cell(), channel);
  const auto platform = or_leave(create_expendable_stubs(vdso, score), channel);
  score = {};
  const auto host = platform::create_native_host();
  run_kernel(*platform, *host, channel, [] { return kSentryFilter.install(); });
}

void run_kvm_sentry(Channel channel) {
  tune_malloc();
  grow_descriptor_table(channel);
  or_leave(enter_cell(), channel);
  const kvm::Backend backend =
      or_leave(on_tier(Isolation::kKvm, kvm::create_backend(UniqueFd(kDeviceHandle))), channel);
  run_kernel(*backend.platform, *backend.host, channel,
             [] { return kKvmSentryFilter.install({static_cast<uint32_t>(getpid())}); });
}

void run_monitor(Channel channel) {
  grow_descriptor_table(channel);
  const auto monitor = or_leave(on_tier(Isolation::kMicrovm, load_sentry(channel)), channel);
  // The sentry has the last word from now on.
  channel = Channel(UniqueFd());
  monitor->run();
  _exit(1);
}

void run_microvm_sentry(Channel channel) {
  tune_malloc();
  const auto platform = or_leave(microvm::create_client_platform(), channel);
  const auto host = microvm::create_client_host();
  // It has no host to be kept from: the monitor answers every call.
  run_kernel(*platform, *host, channel, [] { return Outcome<void>(); });
}

}  // namespace cordon::sandbox
