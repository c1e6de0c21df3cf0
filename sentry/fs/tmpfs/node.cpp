#include "sentry/fs/tmpfs/node.h"

#include <linux/magic.h>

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
