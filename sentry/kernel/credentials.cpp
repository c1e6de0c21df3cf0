#include "sentry/kernel/credentials.h"

#include <linux/securebits.h>

#include <algorithm>

namespace cordon::sentry {
namespace {

// These follow the file-system user id.
constexpr CapabilitySet kFileCapabilities = 1ULL << CAP_CHOWN | 1ULL << CAP_DAC_OVERRIDE |
                                            1ULL << CAP_DAC_READ_SEARCH | 1ULL << CAP_FOWNER |
                                            1ULL << CAP_FSETID | 1ULL << CAP_LINUX_IMMUTABLE |
                                            1ULL << CAP_MKNOD | 1ULL << CAP_MAC_OVERRIDE;

}  // namespace

GroupList::GroupList(std::vector<Gid> ids, std::optional<Charge> charge) {
  std::sort(ids.begin(), ids.end());
  shared_ = std::make_shared<decltype(shared_)::element_type>(std::move(ids), std::move(charge));
}

bool Credentials::in_group(Gid group) const {
  return group == gid.filesystem ||
         std::binary_search(groups.ids().begin(), groups.ids().end(), group);
}

void Credentials::follow_uid_change(const Ids& old) {
  if ((secure_bits & SECBIT_NO_SETUID_FIXUP) != 0) return;
  if (old.includes(0) && !uid.includes(0)) {
    if ((secure_bits & SECBIT_KEEP_CAPS) == 0) permitted = effective = 0;
    ambient = 0;
  }
  if ((old.effective == 0) != (uid.effective == 0)) {
    effective = uid.effective == 0 ? permitted : 0;
  } else if ((old.filesystem == 0) != (uid.filesystem == 0)) {
    effective &= ~kFileCapabilities;
    if (uid.filesystem == 0) effective |= permitted & kFileCapabilities;
  }
}

Credentials Credentials::after_exec() const {
  Credentials next = *this;
  next.uid.saved = next.uid.filesystem = uid.effective;
  next.gid.saved = next.gid.filesystem = gid.effective;
  next.secure_bits &= ~uint32_t{SECBIT_KEEP_CAPS};

  const bool root_counts = (secure_bits & SECBIT_NOROOT) == 0;
  next.permitted =
      root_counts && (uid.real == 0 || uid.effective == 0) ? bounding | inheritable : 0;
  if (no_new_privileges) next.permitted &= permitted;
  next.permitted |= ambient;
  next.effective = root_counts && uid.effective == 0 ? next.permitted : ambient;
  return next;
}

}  // namespace cordon::sentry
