#include "sentry/fs/tmpfs/node.h"

#include <linux/limits.h>
#include <linux/magic.h>

#include <algorithm>

#include "sentry/kernel/kernel.h"
#include "sentry/vfs/attribute_change.h"

namespace cordon::sentry::tmpfs {

Volume::Volume(Kernel& kernel, ScratchFiles scratch_files, uint64_t size)
    : FileSystem(kernel, "tmpfs", TMPFS_MAGIC),
      scratch_files_(std::move(scratch_files)),
      quota_(Quota::of(kernel)),
      own_disk_(size, Errno{ENOSPC}) {}

Budget& Volume::disk() { return own_disk_.limit() != 0 ? own_disk_ : kernel().disk(); }

Timespec Volume::now() const { return Timespec::from(kernel().realtime()); }

Result<Charge> Volume::charge(uint64_t amount) {
  Charge charge(kernel().heap());
  TRY(quota_->grow(charge, amount));
  return charge;
}

Result<FileSystemUsage> Volume::usage(Task& /*task*/) {
  constexpr uint64_t kFileCost = kInodeCost + 2 * kNameCost;  // A name is also listed.
  return FileSystemUsage{.total_bytes = disk().limit(),
                         .free_bytes = disk().left(),
                         .total_files = quota_->ceiling() / kFileCost,
                         .free_files = quota_->room() / kFileCost};
}

Node::Node(const std::shared_ptr<Volume>& volume, const NewNode& node, Charge charge)
    : Inode(volume, node.type),
      attributes_{.device = volume->device(),
                  .number = volume->next_inode_number(),
                  .permissions = node.permissions,
                  .links = 0,
                  .uid = node.uid,
                  .gid = node.gid,
                  .represented_device = node.represented_device},
      charge_(std::move(charge)) {
  note_modification();
  attributes_.accessed = attributes_.modified;
}

Result<Attributes> Node::attributes(Task& /*task*/) { return attributes_; }

Result<void> Node::set_attributes(Task& /*task*/, const AttributeChange& change) {
  apply_change(change, volume().now(), attributes_);
  return {};
}

Result<std::string> Node::get_xattr(Task& /*task*/, const std::string& name) {
  const auto found = std::ranges::find(xattrs_, name, &Xattr::name);
  if (found == xattrs_.end()) return Errno{ENODATA};
  return found->value;
}

Result<std::vector<std::string>> Node::list_xattrs(Task& /*task*/) {
  std::vector<std::string> names;
  for (const Xattr& xattr : xattrs_) names.push_back(xattr.name);
  return names;
}

Result<void> Node::change_xattr(Task& /*task*/, const XattrChange& change) {
  const auto old = std::ranges::find(xattrs_, change.name, &Xattr::name);
  const bool exists = old != xattrs_.end();
  if (exists && (change.conditions & XattrChange::kMustBeNew) != 0) return Errno{EEXIST};
  if (!exists && (!change.value || (change.conditions & XattrChange::kMustExist) != 0))
    return Errno{ENODATA};
  if (change.value) {
    // No more than can be listed, which also keeps the searches short.
    size_t listed = change.name.size() + 1;
    for (const Xattr& xattr : xattrs_) listed += xattr.name.size() + 1;
    if (!exists && listed > XATTR_LIST_MAX) return Errno{ENOSPC};
    Charge charge =
        TRY(volume().charge(2 * sizeof(Xattr) + change.name.size() + change.value->size()));
    xattrs_.push_front({change.name, *change.value, std::move(charge)});
  }
  if (exists)
    xattrs_.remove_if([&, doomed = &*old](const Xattr& xattr) { return &xattr == doomed; });
  note_change();
  return {};
}

void Node::gain_name() { ++attributes_.links; }

void Node::lose_name() {
  --attributes_.links;
  note_change();
}

// By Linux's default rule, relatime.
void Node::note_access() {
  constexpr int64_t kDay = 24 * 60 * 60;
  const Timespec now = volume().now();
  Timespec& accessed = attributes_.accessed;
  if (accessed <= attributes_.modified || accessed <= attributes_.changed ||
      accessed.seconds <= now.seconds - kDay) {
    accessed = now;
  }
}

}  // namespace cordon::sentry::tmpfs
