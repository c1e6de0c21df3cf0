#include "kvm/platform/kvm_platform.h"

namespace cordon::kvm {

Outcome<Backend> create_backend(UniqueFd /*device*/) {
  return Failure{"this build has no KVM platform"};
}

}  // namespace cordon::kvm
