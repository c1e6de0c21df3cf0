#include "sentry/kernel/credentials.h"

#include <linux/securebits.h>

#include <algorithm>

#include "sentry/kernel/user_namespace.h"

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

bool Credentials::has(int capability) const {
  return has_own(capability) && (!user_namespace || user_namespace->is_first());
}

bool Credentials::has_in(const UserNamespace& space, int capability) const {
  for (const UserNamespace* level = &space; level != nullptr; level = level->owner.get()) {
    if (level == user_namespace.get()) return has_own(capability);
    // Whoever made a namespace has every capability in it, from outside.
    if (level->owner == user_namespace && level->creator == uid.effective) return true;
  }
  return false;
}

bool Credentials::has_over(Uid owner, Gid group, int capability) const {
  return has(capability) || (has_own(capability) && user_namespace->uids.name_of(owner) &&
                             user_namespace->gids.name_of(group));
}

void Credentials::follow_uid_change(const Ids& old) {
  if ((secure_bits & SECBIT_NO_SETUID_FIXUP) != 0) return;
  const Uid root = user_namespace->root();
  if (old.includes(root) && !uid.includes(root)) {
    if ((secure_bits & SECBIT_KEEP_CAPS) == 0) permitted = effective = 0;
    ambient = 0;
  }
  if ((old.effective == root) != (uid.effective == root)) {
    effective = uid.effective == root ? permitted : 0;
  } else if ((old.filesystem == root) != (uid.filesystem == root)) {
    effective &= ~kFileCapabilities;
    if (uid.filesystem == root) effective |= permitted & kFileCapabilities;
  }
}

Credentials Credentials::after_exec(std::optional<Uid> user, std::optional<Gid> group) const {
  Credentials next = *this;
  next.uid.saved = next.uid.filesystem = next.uid.effective = user.value_or(uid.effective);
  next.gid.saved = next.gid.filesystem = next.gid.effective = group.value_or(gid.effective);
  next.secure_bits &= ~uint32_t{SECBIT_KEEP_CAPS};
  if (next.uid.effective != uid.effective || next.gid.effective != gid.effective) next.ambient = 0;

  const Uid root = (secure_bits & SECBIT_NOROOT) == 0 ? user_namespace->root() : kNoId;
  next.permitted = uid.real == root || next.uid.effective == root ? bounding | inheritable : 0;
  if (no_new_privileges) next.permitted &= permitted;
  next.permitted |= next.ambient;
  next.effective = next.uid.effective == root ? next.permitted : next.ambient;
  return next;
}

Credentials Credentials::inside(std::shared_ptr<UserNamespace> space) const {
  Credentials next = *this;
  next.user_namespace = std::move(space);
  next.effective = next.permitted = next.bounding = kAllCapabilities;
  next.inheritable = next.ambient = 0;
  next.secure_bits = 0;
  return next;
}

}  // namespace cordon::sentry
