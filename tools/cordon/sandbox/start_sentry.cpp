#include "tools/cordon/sandbox/start_sentry.h"

#include "tools/cordon/sandbox/kvm_device.h"
#include "tools/cordon/sandbox/roles.h"

namespace cordon::sandbox {

Outcome<jail::Role> start_sentry(Isolation isolation, int channel,
                                 const jail::Surroundings& surroundings) {
  if (isolation == Isolation::kSeccomp) {
    return jail::Role::start({kSentryRole, surroundings, std::array{channel}});
  }
  const Outcome<UniqueFd> device = open_kvm_device();
  if (!device.ok()) return cannot_start(isolation, device.error());
  const char* role = isolation == Isolation::kKvm ? kKvmSentryRole : kMonitorRole;
  return jail::Role::start({role, surroundings, std::array{channel, device->get()}});
}

}  // namespace cordon::sandbox
