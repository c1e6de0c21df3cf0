// Each operation checks in Linux's order, charges for the dentry that it will need, has the file
// system make the change, and only then changes the tree of names, which can no longer fail.
#include "sentry/vfs/operations.h"

#include <sys/stat.h>

#include <linux/magic.h>

#include "sentry/kernel/task.h"
#include "sentry/security/landlock.h"
#include "sentry/vfs/mount_namespace.h"
#include "sentry/vfs/notify.h"
#include "sentry/vfs/permissions.h"

namespace cordon::sentry {
namespace {

using Guard = SleepingMutex::Guard;
using Last = Walk::Last;

bool is_directory(const Dentry& dentry) { return dentry.inode()->type() == FileType::kDirectory; }

// Null if there is no such name. The caller holds the directory's mutex.
Result<DentryRef> child_if_any(Task& task, const Path& directory, std::string_view name) {
  Result<DentryRef> child = directory.dentry->child_locked(task, name);
  if (child.failed_with(ENOENT)) return DentryRef();
  return child;
}

// Gives the attributes of a directory to which the task may add a name.
Result<Attributes> check_addition(Task& task, const Path& directory) {
  // In Linux's /proc the lookup of a missing name fails outright, before any other check.
  if (directory.inode().file_system().magic() == PROC_SUPER_MAGIC) return Errno{ENOENT};
  const Attributes attributes = TRY(directory.inode().attributes(task));
  if (!permits(task.credentials(), FileType::kDirectory, attributes, kMayWrite | kMayExecute)) {
    return Errno{EACCES};
  }
  return attributes;
}

Result<void> check_deletion(Task& task, const Path& directory, const Dentry& victim,
                            bool as_directory) {
  TRY(landlock::check(task.credentials(), directory,
                      landlock::right_to_remove(victim.inode()->type())));
  const Attributes parent = TRY(directory.inode().attributes(task));
  TRY(check_removal(task.credentials(), parent, TRY(victim.inode()->attributes(task))));
  if (is_directory(victim) != as_directory) return Errno{as_directory ? ENOTDIR : EISDIR};
  return {};
}

// Completes `node` for a place in `directory`, if the task may make it there.
Result<void> prepare_node(Task& task, const Path& directory, NewNode& node) {
  assign_ownership(task.credentials(), TRY(check_addition(task, directory)), node);
  if (node.type != FileType::kSymlink) node.permissions &= ~task.fs().umask;

  // Anyone may make the character device 0:0, which opens nothing.
  const bool device = node.type == FileType::kBlockDevice ||
                      (node.type == FileType::kCharacterDevice && node.represented_device != 0);
  if (device && !task.credentials().has(CAP_MKNOD)) return Errno{EPERM};
  return {};
}

// Every new name comes through here. `make` has the file system add it.
Result<Path> add_name(Task& task, const Path& directory, std::string_view name,
                      FunctionRef<Result<InodeRef>()> make) {
  const Guard guard(task, directory.inode().vfs.mutex, LockRank::kDirectory);
  if (TRY(child_if_any(task, directory, name)) != nullptr) return Errno{EEXIST};
  if (directory.dentry->is_deleted()) return Errno{ENOENT};
  TRY(directory.mount->check_writable());

  DentryRef dentry = TRY(Dentry::create(directory.dentry, name));
  dentry->insert(TRY(make()));
  notify_entry(directory.inode(), name, *dentry->inode(), IN_CREATE);
  return Path{directory.mount, std::move(dentry)};
}

// Walks up to a name that is to be made. Only that of a directory may end in a slash.
Result<void> walk_to_new_name(Task& task, Walk& walk, Fd directory, bool for_directory) {
  TRY(walk.start(directory));
  if (walk.last() != Last::kName) return Errno{EEXIST};
  if (for_directory || !walk.has_trailing_slash()) return {};
  TRY(walk.directory().dentry->child(task, walk.name()));
  return Errno{EEXIST};
}

Result<Path> create_at(Task& task, Fd directory, std::string_view path, NewNode node) {
  Walk walk(task, path);
  TRY(walk_to_new_name(task, walk, directory, node.type == FileType::kDirectory));
  return create_in(task, walk.directory(), walk.name(), std::move(node));
}

// A mount in another namespace does not keep a name. It goes out of sight with it.
bool is_busy(const Task& task, const Path& directory, const DentryRef& entry) {
  return directory.mount->hides(entry) || task.namespaces().mounts->covers(*entry);
}

// Every removed name but the target of a rename comes through here.
Result<void> remove_name(Task& task, const Path& directory, Dentry& victim) {
  if (is_busy(task, directory, victim.shared_from_this())) return Errno{EBUSY};
  TRY(directory.inode().remove(task, victim.name(), *victim.inode()));
  victim.remove();
  notify_unlinked(task, *victim.inode());
  notify_entry(directory.inode(), victim.name(), *victim.inode(), IN_DELETE);
  return {};
}

// One rename, from the point at which both directories are locked.
class Rename {
 public:
  Rename(Task& task, const Walk& from, const Walk& to, RenameMode mode)
      : task_(task), from_(from), to_(to), mode_(mode) {}

  Result<void> run() {
    source_ = TRY(from_.directory().dentry->child_locked(task_, from_.name()));
    target_ = TRY(child_if_any(task_, to_.directory(), to_.name()));
    TRY(check_names());
    TRY(check_ancestry());
    if (target_ != nullptr && target_->inode() == source_->inode()) return {};
    TRY(check_permissions());
    TRY(check_rules());
    for (const DentryRef& end : {source_, target_}) {
      if (end && (is_busy(task_, from_.directory(), end) || could_uncover(*end)))
        return Errno{EBUSY};
    }
    return exchanges() ? exchange() : move();
  }

 private:
  [[nodiscard]] bool exchanges() const { return mode_ == RenameMode::kExchange; }
  // The file that the new name is checked against.
  [[nodiscard]] const Dentry& at_new_name() const { return exchanges() ? *target_ : *source_; }

  // Its new place may be in a bind, which would show it without the locked mounts in it.
  [[nodiscard]] bool could_uncover(const Dentry& end) const {
    return from_.directory() != to_.directory() && from_.directory().mount->has_lock_within(end);
  }

  Result<void> check_names() const {
    if (target_ == nullptr && (exchanges() || to_.directory().dentry->is_deleted())) {
      return Errno{ENOENT};
    }
    if (target_ != nullptr && mode_ == RenameMode::kNoReplace) return Errno{EEXIST};
    if (from_.has_trailing_slash() && !is_directory(*source_)) return Errno{ENOTDIR};
    if (to_.has_trailing_slash() && !is_directory(at_new_name())) return Errno{ENOTDIR};
    return {};
  }

  // Nothing else moves a dentry while kRename is held, so the answer stays true. Inodes are
  // compared as well, because the host can make one directory appear under two dentries.
  Result<void> check_ancestry() const {
    if (to_.directory().dentry->is_within(*source_)) return Errno{EINVAL};
    if (target_ == nullptr) return {};
    const Inode* target = target_->inode().get();
    if (from_.directory().dentry->is_within(*target_) || target == &from_.directory().inode() ||
        target == &to_.directory().inode()) {
      return Errno{exchanges() ? EINVAL : ENOTEMPTY};
    }
    return {};
  }

  Result<void> check_permissions() const {
    TRY(check_deletion(task_, from_.directory(), *source_, is_directory(*source_)));
    if (target_ == nullptr) {
      TRY(check_addition(task_, to_.directory()));
    } else {
      TRY(check_deletion(task_, to_.directory(), *target_, is_directory(at_new_name())));
    }
    if (from_.directory() == to_.directory()) return {};

    // A directory that changes its parent has its ".." rewritten.
    if (is_directory(*source_)) TRY(check_access(task_, *source_->inode(), kMayWrite));
    if (exchanges() && is_directory(*target_))
      TRY(check_access(task_, *target_->inode(), kMayWrite));
    return {};
  }

  Result<void> check_rules() const {
    const Credentials& who = task_.credentials();
    const Path& from = from_.directory();
    const Path& to = to_.directory();
    TRY(landlock::check(who, to, landlock::right_to_make(source_->inode()->type())));
    if (exchanges()) {
      TRY(landlock::check(who, from, landlock::right_to_make(target_->inode()->type())));
      TRY(landlock::check_move(who, {to.mount, target_}, to, from));
    }
    return landlock::check_move(who, {from.mount, source_}, from, to);
  }

  void announce(const Walk& from, const Walk& to, Inode& moved) const {
    const uint32_t cookie = new_rename_cookie(task_.kernel());
    notify_entry(from.directory().inode(), from.name(), moved, IN_MOVED_FROM, cookie);
    notify_entry(to.directory().inode(), to.name(), moved, IN_MOVED_TO, cookie);
    notify(moved, {IN_MOVE_SELF});
  }

  Result<void> apply() const {
    return from_.directory().inode().rename(task_, from_.name(), to_.directory().inode(),
                                            to_.name(), mode_);
  }

  Result<void> exchange() const {
    TRY(apply());
    source_->exchange_with(*target_);
    announce(from_, to_, *source_->inode());
    announce(to_, from_, *target_->inode());
    return {};
  }

  Result<void> move() const {
    // A directory that is replaced must stay empty until it is gone.
    std::optional<Guard> contents;
    if (target_ != nullptr && is_directory(*target_)) {
      contents.emplace(task_, target_->inode()->vfs.mutex, LockRank::kFileData);
    }
    const DentryRef vacancy = TRY(Dentry::create(to_.directory().dentry, to_.name()));
    TRY(apply());
    source_->move_to(*vacancy);
    announce(from_, to_, *source_->inode());
    if (target_ != nullptr) notify_unlinked(task_, *target_->inode());
    return {};
  }

  Task& task_;
  const Walk& from_;
  const Walk& to_;
  RenameMode mode_;
  DentryRef source_;
  DentryRef target_;  // Null if the new name is free.
};

Result<void> check_entering(Task& task, const Path& path) {
  if (!is_directory(*path.dentry)) return Errno{ENOTDIR};
  return check_access(task, path.inode(), kMayExecute);
}

}  // namespace

Result<Path> create_in(Task& task, const Path& directory, std::string_view name, NewNode node) {
  return add_name(task, directory, name, [&]() -> Result<InodeRef> {
    TRY(landlock::check(task.credentials(), directory, landlock::right_to_make(node.type)));
    TRY(prepare_node(task, directory, node));
    return directory.inode().create(task, name, node);
  });
}

Result<Path> create_unnamed_in(Task& task, const Path& directory, uint32_t permissions) {
  TRY(directory.mount->check_writable());
  NewNode node{.permissions = permissions};
  TRY(prepare_node(task, directory, node));
  InodeRef inode = TRY(directory.inode().create_unnamed(task, node));

  const uint64_t number = TRY(inode->attributes(task)).number;
  DentryRef dentry = TRY(Dentry::create(directory.dentry, '#' + std::to_string(number)));
  dentry->leave_unlisted(std::move(inode));
  return Path{directory.mount, std::move(dentry)};
}

Result<Path> make_directory(Task& task, Fd directory, std::string_view path, uint32_t permissions) {
  return create_at(
      task, directory, path,
      {.type = FileType::kDirectory, .permissions = permissions & (ACCESSPERMS | S_ISVTX)});
}

Result<Path> make_node(Task& task, Fd directory, std::string_view path, FileType type,
                       uint32_t permissions, uint64_t represented_device) {
  const bool device = type == FileType::kCharacterDevice || type == FileType::kBlockDevice;
  return create_at(task, directory, path,
                   {.type = type,
                    .permissions = permissions & ALLPERMS,
                    .represented_device = device ? represented_device : 0});
}

Result<Path> make_symlink(Task& task, Fd directory, std::string_view path, std::string target) {
  if (target.empty()) return Errno{ENOENT};
  return create_at(
      task, directory, path,
      {.type = FileType::kSymlink, .permissions = ACCESSPERMS, .link_target = std::move(target)});
}

Result<void> make_link(Task& task, Fd directory, std::string_view path, const Path& existing) {
  Walk walk(task, path);
  TRY(walk_to_new_name(task, walk, directory, false));
  const Path& parent = walk.directory();
  Inode& file = existing.inode();

  TRY(add_name(task, parent, walk.name(), [&]() -> Result<InodeRef> {
    if (existing.mount != parent.mount) return Errno{EXDEV};
    const Attributes attributes = TRY(file.attributes(task));
    if (!may_link(task.credentials(), file.type(), attributes)) return Errno{EPERM};
    TRY(check_addition(task, parent));
    TRY(landlock::check(task.credentials(), parent, landlock::right_to_make(file.type())));
    if (const DentryRef& home = existing.dentry->parent()) {
      TRY(landlock::check_move(task.credentials(), existing, {existing.mount, home}, parent));
    }
    if (&file.file_system() != &parent.inode().file_system()) return Errno{EXDEV};
    if (file.type() == FileType::kDirectory) return Errno{EPERM};
    if (attributes.links == 0 && !file.vfs.linkable) return Errno{ENOENT};
    TRY(parent.inode().link(task, walk.name(), file));
    file.vfs.linkable = false;
    notify(file, {IN_ATTRIB});
    return existing.dentry->inode();
  }));
  return {};
}

Result<void> remove_file(Task& task, Fd directory, std::string_view path) {
  Walk walk(task, path);
  TRY(walk.start(directory));
  if (walk.last() != Last::kName) return Errno{EISDIR};
  if (!walk.has_trailing_slash()) return remove_from(task, walk.directory(), walk.name());
  TRY(walk.directory().mount->check_writable());
  return Errno{is_directory(*TRY(walk.directory().dentry->child(task, walk.name()))) ? EISDIR
                                                                                     : ENOTDIR};
}

Result<void> remove_from(Task& task, const Path& directory, std::string_view name) {
  TRY(directory.mount->check_writable());
  const Guard guard(task, directory.inode().vfs.mutex, LockRank::kDirectory);
  const DentryRef victim = TRY(directory.dentry->child_locked(task, name));
  TRY(check_deletion(task, directory, *victim, false));
  return remove_name(task, directory, *victim);
}

Result<void> remove_directory(Task& task, Fd directory, std::string_view path) {
  Walk walk(task, path);
  TRY(walk.start(directory));
  switch (walk.last()) {
    case Last::kDot: return Errno{EINVAL};
    case Last::kDotDot: return Errno{ENOTEMPTY};
    case Last::kRoot: return Errno{EBUSY};
    case Last::kName: break;
  }
  const Path& parent = walk.directory();
  TRY(parent.mount->check_writable());

  const Guard tree(task, parent.inode().file_system().rename_mutex, LockRank::kRename);
  const Guard guard(task, parent.inode().vfs.mutex, LockRank::kDirectory);
  const DentryRef victim = TRY(parent.dentry->child_locked(task, walk.name()));
  TRY(check_deletion(task, parent, *victim, true));
  // The host can mount a directory on one of its own children.
  if (victim->inode() == parent.dentry->inode()) return Errno{EBUSY};
  const Guard contents(task, victim->inode()->vfs.mutex, LockRank::kSecondDirectory);
  return remove_name(task, parent, *victim);
}

Result<void> rename_file(Task& task, Fd old_directory, std::string_view old_path, Fd new_directory,
                         std::string_view new_path, RenameMode mode) {
  Walk from(task, old_path);
  Walk to(task, new_path);
  TRY(from.start(old_directory));
  TRY(to.start(new_directory));
  Inode& old_parent = from.directory().inode();
  Inode& new_parent = to.directory().inode();
  if (from.directory().mount != to.directory().mount ||
      &old_parent.file_system() != &new_parent.file_system()) {
    return Errno{EXDEV};
  }
  if (from.last() != Last::kName) return Errno{EBUSY};
  if (to.last() != Last::kName) return Errno{mode == RenameMode::kNoReplace ? EEXIST : EBUSY};
  TRY(from.directory().mount->check_writable());

  const Guard tree(task, old_parent.file_system().rename_mutex, LockRank::kRename);
  const Guard first(task, old_parent.vfs.mutex, LockRank::kDirectory);
  std::optional<Guard> second;
  if (&new_parent != &old_parent) {
    second.emplace(task, new_parent.vfs.mutex, LockRank::kSecondDirectory);
  }
  return Rename(task, from, to, mode).run();
}

Result<void> change_directory(Task& task, const Path& path) {
  TRY(check_entering(task, path));
  task.fs().cwd = path;
  return {};
}

Result<void> change_root(Task& task, const Path& path) {
  TRY(check_entering(task, path));
  if (!task.credentials().has_own(CAP_SYS_CHROOT)) return Errno{EPERM};
  task.fs().root = path;
  return {};
}

}  // namespace cordon::sentry
