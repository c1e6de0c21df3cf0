// The order in which the monitor's process gives up its rights.
#include <malloc.h>
#include <unistd.h>

#include "kvm/microvm/monitor/monitor.h"
#include "kvm/platform/kvm_platform.h"
#include "platform/jail/cell.h"

namespace cordon::microvm {
namespace {

class JailedMonitor final : public Monitor {
 public:
  JailedMonitor(kvm::Backend backend, std::unique_ptr<Monitor> monitor)
      : backend_(std::move(backend)), monitor_(std::move(monitor)) {}

  void run() override { monitor_->run(); }

 private:
  kvm::Backend backend_;  // Declared first, to outlive `monitor_`.
  std::unique_ptr<Monitor> monitor_;
};

void tune_malloc() {
  mallopt(M_ARENA_MAX, 1);
  // Buffers come and go all day, and should not cost a host call each time.
  mallopt(M_MMAP_THRESHOLD, kMaxTransfer);
  mallopt(M_TRIM_THRESHOLD, 2 * kMaxTransfer);
}

}  // namespace

Outcome<std::unique_ptr<Monitor>> Monitor::create_jailed(UniqueFd device, Payload payload,
                                                         Limits limits) {
  tune_malloc();
  TRY(TRY(jail::Cell::enter()).lock());
  kvm::Backend backend = TRY(kvm::create_backend(std::move(device)));
  auto space =
      TRY(backend.platform->create_kernel_space().context("cannot make the sentry's memory"));
  auto monitor =
      TRY(create(*backend.platform, *backend.host, std::move(space), std::move(payload), limits));
  // Nothing in the VM has run, and the monitor reads no message itself.
  TRY(kMonitorFilter.install({static_cast<uint32_t>(getpid())}));
  return std::make_unique<JailedMonitor>(std::move(backend), std::move(monitor));
}

}  // namespace cordon::microvm
