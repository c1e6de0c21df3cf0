#include "tools/cordon/sandbox/start_sentry.h"

#include <fcntl.h>

#include "tools/cordon/sandbox/kvm_device.h"
#include "tools/cordon/sandbox/roles.h"

namespace cordon::sandbox {

Outcome<jail::Role> start_sentry(Isolation isolation, int channel, int diagnostics) {
  if (isolation == Isolation::kSeccomp) {
    return jail::Role::start({kSentryRole, diagnostics, std::array{channel}});
  }
  const Outcome<UniqueFd> device = open_kvm_device();
  if (!device.ok()) return cannot_start(isolation, device.error());
  if (isolation == Isolation::kKvm) {
    return jail::Role::start({kKvmSentryRole, diagnostics, std::array{channel, device->get()}});
  }
  const UniqueFd binary(open("/proc/self/exe", O_RDONLY | O_CLOEXEC));
  if (!binary.valid()) {
    Failure reason = failure("cannot read /proc/self/exe, to load it into the VM", Errno::last());
    reason.message += "; make cordon's own file readable";
    return cannot_start(isolation, reason);
  }
  return jail::Role::start(
      {kMonitorRole, diagnostics, std::array{channel, device->get(), binary.get()}});
}

}  // namespace cordon::sandbox
