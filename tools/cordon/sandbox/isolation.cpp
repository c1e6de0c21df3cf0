#include "tools/cordon/sandbox/isolation.h"

#include <algorithm>

#include "kvm/microvm/protocol/calls.h"
#include "kvm/platform/kvm_platform.h"

namespace cordon::sandbox {

std::string_view name_of(Isolation isolation) {
  if (isolation == Isolation::kSeccomp) return "seccomp";
  return isolation == Isolation::kKvm ? "kvm" : "microvm";
}

Outcome<Isolation> parse_isolation(std::string_view word) {
  for (const Isolation isolation : kIsolations) {
    if (word == name_of(isolation)) return isolation;
  }
  return Failure{"expected seccomp, kvm or microvm"};
}

Failure cannot_start(Isolation isolation, const Failure& reason) {
  return {"--isolation " + std::string(name_of(isolation)) + " cannot start: " + reason.message};
}

std::string_view holder_of_sentry(Isolation isolation) {
  return isolation == Isolation::kMicrovm ? "monitor" : "sentry";
}

uint64_t descriptors_for_sentry(Isolation isolation, uint64_t limit) {
  if (isolation == Isolation::kSeccomp) return limit;
  if (isolation == Isolation::kMicrovm) limit = std::min(limit, uint64_t{microvm::kMaxHandles});
  return limit - kvm::descriptors_taken(limit);
}

}  // namespace cordon::sandbox
