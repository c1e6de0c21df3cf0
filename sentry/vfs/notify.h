// Telling those who watch a file what happens to it: the part that inotify and dnotify share.
#pragma once

#include <sys/inotify.h>

#include "sentry/vfs/dentry.h"

namespace cordon::sentry {

struct Notification {
  uint32_t events;           // IN_*.
  std::string_view name;     // Of the entry that it is about, for a directory's marks.
  uint32_t cookie = 0;       // The same for both halves of a rename.
  bool is_unlinked = false;  // The entry has been removed, and the file is still open.
};

// Watches one file, under whatever names it has.
class Mark {
 public:
  // It keeps the dentry, so that the name goes on standing for the same Inode.
  explicit Mark(DentryRef dentry);
  Mark(const Mark&) = delete;
  Mark& operator=(const Mark&) = delete;
  virtual ~Mark();

  [[nodiscard]] Inode& inode() const { return *dentry_->inode(); }

  // It may destroy itself, and no other mark.
  virtual void observe(const Notification& notification) = 0;

  std::shared_ptr<void> host_watch;  // From Inode::watch_host.

 private:
  friend void notify(Inode& inode, const Notification& notification);

  DentryRef dentry_;
  Mark* previous_ = nullptr;
  Mark* next_;
};

// Tells the marks of `inode`.
void notify(Inode& inode, const Notification& notification);
// For what happens to a file: tells the marks of its directory, and then its own.
void notify(const Dentry& file, uint32_t events);
// For what happens to a name: tells the marks of its directory.
void notify_entry(Inode& directory, std::string_view name, const Inode& file, uint32_t events,
                  uint32_t cookie = 0);
// `file` has lost a name. Once it has no other and is not open, its marks are told that it is gone.
void notify_unlinked(Task& task, Inode& file);
// For the end of an open file.
void notify_closed(const Dentry& file, bool was_writable);

uint32_t new_rename_cookie(Kernel& kernel);

}  // namespace cordon::sentry
