#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "sentry/vfs/dentry.h"

namespace cordon::sentry {

struct MountFlags {
  bool read_only = false;
  bool no_setuid = false;
  bool no_devices = false;
  bool no_execute = false;

  // As /proc/mounts gives them: "rw,nosuid,nodev".
  [[nodiscard]] std::string text() const;
};

struct MountOptions {
  std::string source = "none";  // The first column of /proc/mounts.
  MountFlags flags;
};

// A tree of names, or a part of one, shown at some place. A mount keeps those on top of it alive.
class Mount : public std::enable_shared_from_this<Mount> {
 public:
  // `root` is null only for the mount of files that have no name.
  Mount(uint64_t id, DentryRef root, MountOptions options, Charge charge);
  Mount(const Mount&) = delete;
  Mount& operator=(const Mount&) = delete;
  ~Mount();

  [[nodiscard]] uint64_t id() const { return id_; }
  [[nodiscard]] const DentryRef& root() const { return root_; }
  [[nodiscard]] const std::string& source() const { return options_.source; }
  [[nodiscard]] const MountFlags& flags() const { return options_.flags; }
  void set_flags(MountFlags flags) { options_.flags = flags; }
  // EROFS if it is read-only.
  [[nodiscard]] Result<void> check_writable() const;

  // The place that this mount covers. Nothing for the first of a namespace.
  [[nodiscard]] std::optional<Path> mount_point() const;
  // Whether `dentry` can be reached from the root. A rename can take it out of a bind.
  [[nodiscard]] bool shows(const Dentry& dentry) const;
  // Moves `path` to the root of the topmost mount that covers it. False if none does.
  static bool enter(Path& path);

 private:
  friend class MountNamespace;

  void cover(const DentryRef& dentry, const std::shared_ptr<Mount>& child);

  uint64_t id_;
  DentryRef root_;
  MountOptions options_;
  Charge charge_;
  std::weak_ptr<Mount> parent_;
  DentryRef covered_;
  std::map<const Dentry*, std::shared_ptr<Mount>> children_;
};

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

class MountNamespace {
 public:
  static Result<std::shared_ptr<MountNamespace>> create(Kernel& kernel, InodeRef root,
                                                        MountOptions options);
  MountNamespace(Kernel& kernel, std::shared_ptr<Mount> first);
  MountNamespace(const MountNamespace&) = delete;
  MountNamespace& operator=(const MountNamespace&) = delete;
  ~MountNamespace();

  [[nodiscard]] uint64_t id() const { return id_; }
  // The root of whatever is topmost at "/".
  [[nodiscard]] Path root() const;

  // These cover `target`, and return the root of the new mount. A directory goes on a directory
  // and any other file on any other, or else ENOTDIR. They check no permission.
  //
  // Attaching an inode starts a tree of names of its own, so do that once, and show it again by
  // its name. A bind leaves out the mounts below `source`.
  Result<Path> attach(const Path& target, InodeRef root, MountOptions options);
  Result<Path> attach(Path target, DentryRef root, MountOptions options);
  Result<Path> bind(const Path& target, const Path& source, MountFlags flags);

  // In the order of their making.
  [[nodiscard]] const std::vector<std::shared_ptr<Mount>>& mounts() const { return mounts_; }
  // Those that a task with that `root` can see.
  [[nodiscard]] std::vector<MountDescription> describe(const Path& root) const;

 private:
  Kernel& kernel_;
  uint64_t id_;
  std::vector<std::shared_ptr<Mount>> mounts_;
};

}  // namespace cordon::sentry
