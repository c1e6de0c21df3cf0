#include "sentry/vfs/mount_namespace.h"

#include <algorithm>

#include "sentry/kernel/kernel.h"

namespace cordon::sentry {
namespace {

Result<std::shared_ptr<Mount>> make_mount(Kernel& kernel, DentryRef root, MountOptions options) {
  constexpr uint64_t kCost =
      sizeof(Mount) + 1024;  // With its places in two tables, and a file system.
  Charge charge = TRY(Charge::of(kernel.heap(), kCost + options.source.size()));
  return std::make_shared<Mount>(kernel.unique_id(), std::move(root), std::move(options),
                                 std::move(charge));
}

bool is_directory(const Dentry& dentry) { return dentry.inode()->type() == FileType::kDirectory; }

Path root_of(const std::shared_ptr<Mount>& mount) { return {mount, mount->root()}; }

}  // namespace

Result<std::shared_ptr<MountNamespace>> MountNamespace::create(Kernel& kernel, InodeRef root,
                                                               MountOptions options) {
  if (root->type() != FileType::kDirectory) return Errno{ENOTDIR};
  DentryRef top = TRY(Dentry::create_root(std::move(root)));
  auto space = std::make_shared<MountNamespace>(kernel, Origin::outside(kernel));
  space->first_ = TRY(make_mount(kernel, std::move(top), std::move(options)));
  space->adopt({space->first_});
  return space;
}

MountNamespace::~MountNamespace() {
  for (const auto& mount : mounts_) mount->unmount();
}

void MountNamespace::adopt(const Mounts& mounts) {
  for (const auto& mount : mounts) mounts_.emplace_back(mount)->space_ = this;
}

Result<MountNamespace::Mounts> MountNamespace::replicate(const Mounts& originals,
                                                         const DentryRef& root) const {
  Mounts copies;
  std::map<const Mount*, Mount*> copy_of;
  for (const auto& original : originals) {
    const auto copy =
        TRY(make_mount(kernel_, copies.empty() ? root : original->root(), original->options_));
    copy->is_locked_ = original->is_locked_;
    copy->locked_flags_ = original->locked_flags_;
    copy_of[original.get()] = copies.emplace_back(copy).get();
  }
  for (size_t index = 1; index < copies.size(); ++index) {
    const Mount& original = *originals[index];
    copy_of.at(original.parent_.lock().get())->cover(original.covered_, copies[index]);
  }
  return copies;
}

Result<std::shared_ptr<MountNamespace>> MountNamespace::copy(Origin origin,
                                                             FsContext& places) const {
  auto space = std::make_shared<MountNamespace>(kernel_, std::move(origin));
  // Also those whose mount points a rename has taken out of sight.
  Mounts originals = mounts_;
  std::stable_partition(originals.begin(), originals.end(),
                        [&](const auto& mount) { return mount == first_; });
  const Mounts copies = TRY(replicate(originals, first_->root()));
  space->first_ = copies.front();
  space->adopt(copies);
  for (size_t index = 0; index < copies.size(); ++index) {
    if (space->owner != owner) copies[index]->lock();
    for (Path* place : {&places.root, &places.cwd}) {
      if (place->mount == originals[index]) place->mount = copies[index];
    }
  }
  return space;
}

Path MountNamespace::root() const {
  Path root = root_of(first_);
  Mount::enter(root);
  return root;
}

bool MountNamespace::covers(const Dentry& dentry) const {
  const auto is_there = [&](const auto& mount) { return mount->covered_.get() == &dentry; };
  return dentry.is_mount_point() && std::ranges::any_of(mounts_, is_there);
}

MountNamespace::Mounts MountNamespace::subtree(const Path& top) const {
  const bool is_whole = top.dentry == top.mount->root();
  Mounts found{top.mount};
  for (size_t index = 0; index < found.size(); ++index) {
    const auto known = static_cast<ptrdiff_t>(found.size());
    for (const auto& [dentry, child] : found[index]->children_) {
      if (index != 0 || is_whole || dentry->is_within(*top.dentry))
        found.push_back(child->shared_from_this());
    }
    // Not in the order of their addresses, which the guest could then see.
    std::sort(found.begin() + known, found.end(),
              [](const auto& a, const auto& b) { return a->id() < b->id(); });
  }
  return found;
}

std::vector<MountDescription> MountNamespace::describe(const Path& root) const {
  std::vector<MountDescription> descriptions;
  for (const auto& mount : mounts_) {
    std::optional<std::string> where = root_of(mount).text_from(root);
    if (!where) continue;
    const std::optional<Path> below = mount->mount_point();
    const FileSystem& file_system = mount->root()->inode()->file_system();
    descriptions.push_back({.id = mount->id(),
                            .parent_id = below ? below->mount->id() : mount->id(),
                            .device = file_system.device(),
                            .root = mount->root_text(),
                            .mount_point = std::move(*where),
                            .flags = mount->flags(),
                            .type = file_system.type(),
                            .source = mount->source()});
  }
  return descriptions;
}

// Also moves `target` to the top of whatever covers it already.
Result<void> MountNamespace::check_target(Path& target, const Dentry& root) const {
  if (!holds(*target.mount)) return Errno{EINVAL};
  Mount::enter(target);
  if (target.dentry->is_removed()) return Errno{ENOENT};
  if (is_directory(root) != is_directory(*target.dentry)) return Errno{ENOTDIR};
  return {};
}

Result<Path> MountNamespace::attach(const Path& target, InodeRef root, MountOptions options) {
  DentryRef top = TRY(Dentry::create_root(std::move(root)));
  return attach(target, std::move(top), std::move(options));
}

Result<Path> MountNamespace::attach(Path target, DentryRef root, MountOptions options) {
  TRY(check_target(target, *root));
  if (mounts_.size() >= kMaxMounts) return Errno{ENOSPC};
  const auto mount = TRY(make_mount(kernel_, std::move(root), std::move(options)));
  target.mount->cover(target.dentry, mount);
  adopt({mount});
  return root_of(mount);
}

Result<Path> MountNamespace::bind(const Path& target, const Path& source, Submounts submounts) {
  if (!holds(*source.mount)) return Errno{EINVAL};
  Mounts originals = subtree(source);
  if (submounts == Submounts::kLeftOut) {
    const auto hides = [&](const auto& mount) {
      return mount->is_locked_ && mount->parent_.lock() == source.mount;
    };
    if (std::ranges::any_of(originals, hides)) return Errno{EINVAL};
    originals.resize(1);
  }
  Path place = target;
  TRY(check_target(place, *source.dentry));
  if (mounts_.size() + originals.size() > kMaxMounts) return Errno{ENOSPC};

  const Mounts copies = TRY(replicate(originals, source.dentry));
  copies.front()->is_locked_ = false;
  place.mount->cover(place.dentry, copies.front());
  adopt(copies);
  return root_of(copies.front());
}

Result<void> MountNamespace::check_movable(const Path& top) const {
  if (!holds(*top.mount) || top.dentry != top.mount->root() || top.mount == first_ ||
      top.mount->is_locked_) {
    return Errno{EINVAL};
  }
  return {};
}

Result<void> MountNamespace::move(const Path& top, Path target) {
  TRY(check_movable(top));
  const Result<void> fits = check_target(target, *top.dentry);
  TRY(fits.failed_with(ENOTDIR) ? Errno{EINVAL} : fits);
  if (std::ranges::count(subtree(top), target.mount) != 0) return Errno{ELOOP};
  top.mount->leave_parent();
  target.mount->cover(target.dentry, top.mount);
  return {};
}

Result<void> MountNamespace::detach(const Path& top, bool is_lazy) {
  TRY(check_movable(top));
  // One reference is the namespace's, and one the caller's.
  if (!is_lazy && (!top.mount->children_.empty() || top.mount.use_count() > 2)) return Errno{EBUSY};
  for (const auto& mount : subtree(top)) mount->unmount();
  std::erase_if(mounts_, [&](const auto& mount) { return !holds(*mount); });
  return {};
}

Result<void> MountNamespace::pivot(const Path& root, const Path& new_root, Path put_old) {
  if (!holds(*root.mount) || !holds(*new_root.mount) || new_root.mount->is_locked_)
    return Errno{EINVAL};
  TRY(check_target(put_old, *root.dentry));
  if (new_root.mount == root.mount || put_old.mount == root.mount) return Errno{EBUSY};
  TRY(check_movable(new_root));
  if (root.dentry != root.mount->root() || !put_old.is_within(new_root) ||
      !new_root.is_within(root)) {
    return Errno{EINVAL};
  }

  const std::optional<Path> place = root.mount->mount_point();
  new_root.mount->leave_parent();
  root.mount->leave_parent();
  if (place) {
    place->mount->cover(place->dentry, new_root.mount);
  } else {
    first_ = new_root.mount;
  }
  put_old.mount->cover(put_old.dentry, root.mount);
  // What the old root was locked over is now the new one's to hide.
  new_root.mount->is_locked_ = std::exchange(root.mount->is_locked_, false);
  return {};
}

}  // namespace cordon::sentry
