#pragma once

#include <vector>

#include "sentry/kernel/namespace.h"
#include "sentry/vfs/mount.h"

namespace cordon::sentry {

// One line of /proc/PID/mountinfo or /proc/PID/mounts. The text is not escaped.
struct MountDescription {
  uint64_t id;
  uint64_t parent_id;
  uint64_t device;
  std::string root;  // Within its file system.
  std::string mount_point;
  MountFlags flags;
  std::string type;
  std::string source;
};

// A tree of mounts. A change to it never propagates to another. Nothing here checks a capability or
// gives up the kernel lock, and a place that is in another namespace gives EINVAL.
class MountNamespace : public Namespace {
 public:
  static constexpr size_t kMaxMounts = 4096;

  static Result<std::shared_ptr<MountNamespace>> create(Kernel& kernel, InodeRef root,
                                                        MountOptions options);
  MountNamespace(Kernel& kernel, Origin origin)
      : Namespace(Kind::kMounts, std::move(origin)), kernel_(kernel) {}
  MountNamespace(const MountNamespace&) = delete;
  MountNamespace& operator=(const MountNamespace&) = delete;
  ~MountNamespace() override;
  // Moves `places` into the copy. For another owner its mounts are locked.
  Result<std::shared_ptr<MountNamespace>> copy(Origin origin, FsContext& places) const;

  // The root of whatever is topmost at "/".
  [[nodiscard]] Path root() const;
  [[nodiscard]] bool holds(const Mount& mount) const { return mount.space_ == this; }
  [[nodiscard]] bool covers(const Dentry& dentry) const;
  // In the order of their making.
  [[nodiscard]] const std::vector<std::shared_ptr<Mount>>& mounts() const { return mounts_; }
  // The mount of `top`, and then those that lie below it, each after its parent.
  [[nodiscard]] std::vector<std::shared_ptr<Mount>> subtree(const Path& top) const;
  // Those that a task with that `root` can see.
  [[nodiscard]] std::vector<MountDescription> describe(const Path& root) const;

  // These cover `target`, and return the root of the new mount. A directory goes on a directory
  // and any other file on any other, or else ENOTDIR.
  //
  // Attaching an inode starts a tree of names of its own, so do that once, and show it again by
  // its name.
  Result<Path> attach(const Path& target, InodeRef root, MountOptions options);
  Result<Path> attach(Path target, DentryRef root, MountOptions options);
  // Leaving out the mounts below `source` is EINVAL if that would show what a locked one covers.
  enum class Submounts { kLeftOut, kKept };
  Result<Path> bind(const Path& target, const Path& source, Submounts submounts);

  // `top` must be the root of a mount that is not locked, or else EINVAL.
  Result<void> move(const Path& top, Path target);
  // Unless `is_lazy`, EBUSY if anything but `top` itself refers to the mount.
  Result<void> detach(const Path& top, bool is_lazy);
  // As pivot_root, for a task with that `root`. The caller moves the tasks.
  Result<void> pivot(const Path& root, const Path& new_root, Path put_old);

 private:
  using Mounts = std::vector<std::shared_ptr<Mount>>;

  [[nodiscard]] Result<void> check_target(Path& target, const Dentry& root) const;
  [[nodiscard]] Result<void> check_movable(const Path& top) const;
  // Copies of `originals`, of which the first gets `root`, joined up as those are.
  [[nodiscard]] Result<Mounts> replicate(const Mounts& originals, const DentryRef& root) const;
  void adopt(const Mounts& mounts);

  Kernel& kernel_;
  std::shared_ptr<Mount> first_;
  Mounts mounts_;
};

}  // namespace cordon::sentry
