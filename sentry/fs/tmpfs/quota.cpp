#include "sentry/fs/tmpfs/quota.h"

#include <algorithm>

#include "sentry/control/notice.h"
#include "sentry/kernel/kernel.h"

namespace cordon::sentry::tmpfs {

std::shared_ptr<Quota> Quota::of(Kernel& kernel) {
  auto& quota = kernel.subsystem<std::shared_ptr<Quota>>();
  if (!quota) quota = std::make_shared<Quota>(kernel);
  return quota;
}

Quota::Quota(Kernel& kernel)
    : heap_(kernel.heap()), descriptors_(UINT64_MAX, Errno{ENOSPC}, [&kernel] {
        kernel.notify({control::Notice::Kind::kOutOfFiles});
      }) {}

uint64_t Quota::room() const {
  return ceiling() - std::min(ceiling(), heap_.used() + listings_.used());
}

Result<void> Quota::require(uint64_t amount) const {
  if (amount <= room()) return {};
  heap_.refuse();
  return Errno{ENOSPC};
}

Result<void> Quota::grow(Charge& charge, uint64_t amount) const {
  TRY(require(amount));
  return charge.resize(charge.amount() + amount);
}

Result<Charge> Quota::set_aside(uint64_t amount) {
  TRY(require(amount));
  return Charge::of(listings_, amount);
}

// Mappings have a margin, so that a private program still runs when no more can be stored. The rest
// is for stubs and host files.
Result<Charge> Quota::take_descriptor(Purpose purpose) {
  const uint64_t margin = purpose == Purpose::kMapping ? descriptor_limit_ / 8 : 0;
  if (descriptors_.used() >= descriptor_limit_ / 2 + margin) return descriptors_.refuse();
  return Charge::of(descriptors_, 1);
}

}  // namespace cordon::sentry::tmpfs
