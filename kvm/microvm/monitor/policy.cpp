// What the monitor may ask of the host. Anything else kills it.
//
// It does for the sentry what the sentry does for itself on the other tiers, so it has the same
// rules for descriptors. It has none for reaching, signalling or waiting for another process.
#include "kvm/platform/policy_rules.h"
#include "platform/jail/common_rules.h"

namespace cordon::jail {

Policy policy() {
  return {"monitor", Otherwise::kKillProcess,
          joined({kvm::policy_rules(), waiting_rules(), descriptor_rules(), runtime_rules()})};
}

}  // namespace cordon::jail
