// The tree of names, and the cache that keeps its recently used parts.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>

#include "platform/base/budget.h"
#include "sentry/vfs/inode.h"

namespace cordon::sentry {

class DentryCache;
using DentryRef = std::shared_ptr<Dentry>;

// A name in a directory, and the file that it stands for. A dentry keeps its parent alive, and
// never changes its inode. Only a miss has none, and a Path never holds a miss.
class Dentry : public std::enable_shared_from_this<Dentry> {
 public:
  // The top of a tree.
  static Result<DentryRef> create_root(InodeRef inode, std::string name = {});
  // A child that `parent` does not know of until it is inserted.
  static Result<DentryRef> create(const DentryRef& parent, std::string_view name);

  Dentry(DentryCache& cache, DentryRef parent, std::string name, Charge charge);
  Dentry(const Dentry&) = delete;
  Dentry& operator=(const Dentry&) = delete;
  ~Dentry();

  [[nodiscard]] const InodeRef& inode() const { return inode_; }
  [[nodiscard]] const std::string& name() const { return name_; }
  // Null at the top of a tree.
  [[nodiscard]] const DentryRef& parent() const { return parent_; }
  // Whether the name has stopped standing for this file.
  [[nodiscard]] bool is_removed() const { return parent_ != nullptr && !listed_; }
  // Whether the guest removed it. Otherwise the host may only have moved it, and it goes on
  // working.
  [[nodiscard]] bool is_deleted() const { return deleted_; }
  [[nodiscard]] bool is_mount_point() const { return mounts_here_ != 0; }
  // Whether this is `ancestor` or lies below it.
  [[nodiscard]] bool is_within(const Dentry& ancestor) const;

  // The file called `name` in this directory, or ENOENT. May take kDirectory.
  Result<DentryRef> child(Task& task, std::string_view name);
  // Whether `child` can answer without asking the file system.
  [[nodiscard]] bool knows(std::string_view name) const { return trusted_child(name) != nullptr; }

  // The rest is for the holder of the mutex of each directory involved.
  Result<DentryRef> child_locked(Task& task, std::string_view name);
  // Completes a dentry from `create`, in place of any other of its name. Null records a miss.
  void insert(InodeRef inode);
  // Completes a dentry from `create` for a file that has no name in its parent.
  void leave_unlisted(InodeRef inode) { inode_ = std::move(inode); }
  void remove();
  // Takes the place of `vacancy`, which is from `create`. These two need kRename, and must not
  // put a dentry below itself.
  void move_to(Dentry& vacancy);
  void exchange_with(Dentry& other);

 private:
  friend class DentryCache;
  friend class Mount;

  [[nodiscard]] Dentry* known_child(std::string_view name) const;
  [[nodiscard]] Dentry* trusted_child(std::string_view name) const;
  Result<DentryRef> use();
  void forget();
  void enlist();
  void delist();
  void swap_places(Dentry& other);
  void count_mounts_within(int64_t change);

  DentryCache& cache_;
  DentryRef parent_;
  std::string name_;
  InodeRef inode_;
  // The keys are the children's own names.
  std::unordered_map<std::string_view, Dentry*> children_;
  Charge charge_;
  bool listed_ = false;
  bool deleted_ = false;
  uint32_t mounts_here_ = 0;
  int64_t mounts_within_ = 0;  // Here and below.

  // Set while the cache keeps this dentry.
  DentryRef cached_;
  Dentry* newer_ = nullptr;
  Dentry* older_ = nullptr;
};

// Keeps the most recently used names and misses alive. This is the whole policy: a dentry that it
// has let go of lasts only as long as something else refers to it.
class DentryCache {
 public:
  explicit DentryCache(Kernel& kernel);
  DentryCache(const DentryCache&) = delete;
  DentryCache& operator=(const DentryCache&) = delete;
  ~DentryCache() { clear(); }

  [[nodiscard]] size_t size() const { return size_; }
  [[nodiscard]] size_t capacity() const { return capacity_; }

  void touch(Dentry& dentry);
  // May destroy `dentry`.
  void drop(Dentry& dentry);
  void clear();
  void forget(const FileSystem& file_system);
  // Charges the heap for a dentry, at the expense of cached ones if need be.
  Result<Charge> charge(std::string_view name);

 private:
  void unlink(Dentry& dentry);

  Budget& heap_;
  size_t capacity_;
  size_t size_ = 0;
  Dentry* newest_ = nullptr;
  Dentry* oldest_ = nullptr;
};

}  // namespace cordon::sentry
