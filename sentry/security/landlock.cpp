#include "sentry/security/landlock.h"

#include "sentry/vfs/dentry.h"
#include "sentry/vfs/mount.h"

namespace cordon::sentry::landlock {
namespace {

constexpr size_t kMaxDomains = 16;
constexpr uint64_t kRuleCost = 96;

bool lies_within(const Domain* inner, const Domain* outer) {
  while (inner != nullptr && inner != outer) inner = inner->outer.get();
  return inner == outer;
}

// One step towards the top of the namespace, whatever the task's root is.
bool ascend(Path& path) {
  while (path.dentry == path.mount->root()) {
    std::optional<Path> below = path.mount->mount_point();
    if (!below) return false;
    path = std::move(*below);
  }
  path.dentry = path.dentry->parent();
  return path.dentry != nullptr;
}

}  // namespace

Rights right_to_make(FileType type) {
  switch (type) {
    case FileType::kCharacterDevice: return 1 << 6;
    case FileType::kDirectory: return 1 << 7;
    case FileType::kSocket: return 1 << 9;
    case FileType::kFifo: return 1 << 10;
    case FileType::kBlockDevice: return 1 << 11;
    case FileType::kSymlink: return 1 << 12;
    default: return 1 << 8;
  }
}

Rights right_to_remove(FileType type) {
  return type == FileType::kDirectory ? kRemoveDirectory : kRemoveFile;
}

Result<Ruleset> Ruleset::create(Budget& heap, const LandlockRuleset& handled) {
  return Ruleset(handled, TRY(Charge::of(heap, 2 * sizeof(Domain))));
}

Result<Ruleset> Ruleset::copy(Budget& heap) const {
  Ruleset other(handled_, TRY(Charge::of(heap, charge_.amount())));
  other.files_ = files_;
  other.ports_ = ports_;
  return other;
}

Result<void> Ruleset::allow(const std::shared_ptr<Dentry>& beneath, Rights rights) {
  const Inode* inode = beneath->inode().get();
  if (!files_.contains(inode)) TRY(charge_.resize(charge_.amount() + kRuleCost));
  Rule& rule = files_[inode];
  rule = {beneath, rule.rights | rights};
  return {};
}

Result<void> Ruleset::allow(uint16_t port, Rights rights) {
  if (!ports_.contains(port)) TRY(charge_.resize(charge_.amount() + kRuleCost));
  ports_[port] |= rights;
  return {};
}

Rights Ruleset::rights_at(const Path& path) const {
  if (handled_.files == 0 || path.mount->is_internal()) return kAllFileSystemRights;
  // The first version had no such right and forbade every move, so this one is always handled.
  Rights rights = kAllFileSystemRights & ~(handled_.files | kRefer);
  Path place = path;
  do {
    const auto rule = files_.find(&place.inode());
    if (rule != files_.end()) rights |= rule->second.rights;
  } while (ascend(place));
  return rights;
}

Rights Ruleset::rights_at(uint16_t port) const {
  const auto rule = ports_.find(port);
  return ~handled_.ports | (rule != ports_.end() ? rule->second : 0);
}

Result<std::shared_ptr<const Domain>> Domain::create(std::shared_ptr<const Domain> outer,
                                                     Ruleset rules) {
  size_t count = 0;
  for (const Domain* domain = outer.get(); domain != nullptr; domain = domain->outer.get()) ++count;
  if (count == kMaxDomains) return Errno{E2BIG};
  return std::make_shared<const Domain>(std::move(outer), std::move(rules));
}

Rights rights_at(const Credentials& who, const Path& path) {
  Rights rights = kAllFileSystemRights;
  for (const Domain* domain = who.domain.get(); domain != nullptr; domain = domain->outer.get()) {
    rights &= domain->rules.rights_at(path);
  }
  return rights;
}

Result<void> check(const Credentials& who, const Path& path, Rights wanted) {
  if ((wanted & ~rights_at(who, path)) != 0) return Errno{EACCES};
  return {};
}

Result<void> check_port(const Credentials& who, uint16_t port, Rights wanted) {
  for (const Domain* domain = who.domain.get(); domain != nullptr; domain = domain->outer.get()) {
    if ((wanted & ~domain->rules.rights_at(port)) != 0) return Errno{EACCES};
  }
  return {};
}

Result<void> check_move(const Credentials& who, const Path& file, const Path& from,
                        const Path& to) {
  if (from == to) return {};
  const Rights relevant =
      file.inode().type() == FileType::kDirectory ? kAllFileSystemRights : kFileRights;
  for (const Domain* domain = who.domain.get(); domain != nullptr; domain = domain->outer.get()) {
    const Ruleset& rules = domain->rules;
    const Rights there = rules.rights_at(to);
    if ((rules.rights_at(from) & there & kRefer) == 0 ||
        (there & relevant & ~rules.rights_at(file)) != 0) {
      return Errno{EXDEV};
    }
  }
  return {};
}

Result<void> check_mounting(const Credentials& who) {
  for (const Domain* domain = who.domain.get(); domain != nullptr; domain = domain->outer.get()) {
    if (domain->rules.handled().files != 0) return Errno{EPERM};
  }
  return {};
}

bool may_reach(const Credentials& ours, const Credentials& theirs) {
  return lies_within(theirs.domain.get(), ours.domain.get());
}

bool may_reach(const Credentials& ours, const Domain* theirs, Rights scope) {
  const Domain* domain = ours.domain.get();
  while (domain != nullptr && (domain->rules.handled().scopes & scope) == 0)
    domain = domain->outer.get();
  return lies_within(theirs, domain);
}

}  // namespace cordon::sentry::landlock
