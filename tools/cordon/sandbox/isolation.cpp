#include "tools/cordon/sandbox/isolation.h"

#include "kvm/platform/kvm_platform.h"

namespace cordon::sandbox {

std::string_view name_of(Isolation isolation) {
  if (isolation == Isolation::kSeccomp) return "seccomp";
  return isolation == Isolation::kKvm ? "kvm" : "microvm";
}

Failure cannot_start(Isolation isolation, const Failure& reason) {
  return {"--isolation " + std::string(name_of(isolation)) + " cannot start: " + reason.message};
}

std::string_view holder_of_sentry(Isolation isolation) {
  return isolation == Isolation::kMicrovm ? "monitor" : "sentry";
}

uint64_t descriptors_for_sentry(Isolation isolation, uint64_t limit) {
  return isolation == Isolation::kSeccomp ? limit : limit - kvm::descriptors_taken(limit);
}

}  // namespace cordon::sandbox
