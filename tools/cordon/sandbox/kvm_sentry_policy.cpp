// What the sentry of the KVM platform may ask of the host. Anything else kills it.
//
// It has no stubs, so nothing here reaches another process.
#include "kvm/platform/policy_rules.h"
#include "platform/jail/common_rules.h"

namespace cordon::jail {

Policy policy() {
  return {"KVM sentry", Otherwise::kKillProcess,
          joined({kvm::policy_rules(), waiting_rules(), descriptor_rules(), runtime_rules()})};
}

}  // namespace cordon::jail
