#pragma once

#include "platform/base/result.h"
#include "platform/base/unique_fd.h"

namespace cordon::sandbox {

// Opens /dev/kvm, and checks that it is KVM's. A failure names the cause and the cure.
Outcome<UniqueFd> open_kvm_device();

}  // namespace cordon::sandbox
