#include "sentry/vfs/notify.h"

#include "sentry/kernel/kernel.h"

namespace cordon::sentry {
namespace {

uint32_t kind_of(const Inode& file) { return file.type() == FileType::kDirectory ? IN_ISDIR : 0; }

}  // namespace

Mark::Mark(DentryRef dentry)
    : dentry_(std::move(dentry)), next_(std::exchange(inode().vfs.marks, this)) {
  if (next_ != nullptr) next_->previous_ = this;
}

Mark::~Mark() {
  (previous_ != nullptr ? previous_->next_ : inode().vfs.marks) = next_;
  if (next_ != nullptr) next_->previous_ = previous_;
}

void notify(Inode& inode, const Notification& notification) {
  if (inode.vfs.marks == nullptr) return;
  const InodeRef held = inode.shared_from_this();
  for (Mark* mark = inode.vfs.marks; mark != nullptr;) {
    std::exchange(mark, mark->next_)->observe(notification);
  }
}

void notify(const Dentry& file, uint32_t events) {
  Inode& inode = *file.inode();
  events |= kind_of(inode);
  if (file.parent()) notify(*file.parent()->inode(), {events, file.name(), 0, file.is_removed()});
  notify(inode, {.events = events, .is_unlinked = file.is_removed()});
}

void notify_entry(Inode& directory, std::string_view name, const Inode& file, uint32_t events,
                  uint32_t cookie) {
  notify(directory, {events | kind_of(file), name, cookie});
}

void notify_unlinked(Task& task, Inode& file) {
  if (file.vfs.marks == nullptr) return;
  if (file.type() != FileType::kDirectory) {
    notify(file, {IN_ATTRIB});
    if (file.attributes(task).value_or({.links = 0}).links != 0) return;
  }
  file.vfs.is_lost = true;
  if (file.vfs.open_files == 0) notify(file, {IN_DELETE_SELF});
}

void notify_closed(const Dentry& file, bool was_writable) {
  notify(file, was_writable ? IN_CLOSE_WRITE : IN_CLOSE_NOWRITE);
  Inode& inode = *file.inode();
  if (inode.vfs.is_lost && inode.vfs.open_files == 0) notify(inode, {IN_DELETE_SELF});
}

// The host's cookies are small, and pass through as they are.
uint32_t new_rename_cookie(Kernel& kernel) {
  return static_cast<uint32_t>(kernel.unique_id()) | 1U << 31;
}

}  // namespace cordon::sentry
