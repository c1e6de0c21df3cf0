#include "tools/cordon/sandbox/isolation.h"

#include <algorithm>

namespace cordon::sandbox {
namespace {

// One for each of up to 256 vCPUs, and a few for the VM and its memory.
constexpr uint64_t kDescriptorsOfVm = 256 + 16;

}  // namespace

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
  if (isolation == Isolation::kSeccomp) return limit;
  // Threads can share fewer vCPUs, so under a low limit files come first.
  return limit - std::min(kDescriptorsOfVm, limit / 3);
}

}  // namespace cordon::sandbox
