#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "sentry/vfs/dentry.h"

namespace cordon::sentry {

class MountNamespace;

struct MountFlags {
  bool read_only = false;
  bool no_setuid = false;
  bool no_devices = false;
  bool no_execute = false;
  bool no_symlinks = false;

  // Whether this has every restriction that `other` has.
  [[nodiscard]] bool includes(const MountFlags& other) const;
  // As /proc/mounts gives them: "rw,nosuid,nodev".
  [[nodiscard]] std::string text() const;
};

struct MountOptions {
  std::string source = "none";  // The first column of /proc/mounts.
  MountFlags flags;
  bool is_internal = false;  // The kernel's own, which no namespace shows.
};

// A tree of names, or a part of one, shown at some place.
class Mount : public std::enable_shared_from_this<Mount> {
 public:
  // `root` is null only for the mount of files that have no name.
  Mount(uint64_t id, DentryRef root, MountOptions options, Charge charge);
  Mount(const Mount&) = delete;
  Mount& operator=(const Mount&) = delete;
  ~Mount();

  [[nodiscard]] uint64_t id() const { return id_; }
  [[nodiscard]] const DentryRef& root() const { return root_; }
  // Where that lies in its file system.
  [[nodiscard]] std::string root_text() const;
  [[nodiscard]] const std::string& source() const { return options_.source; }
  [[nodiscard]] const MountFlags& flags() const { return options_.flags; }
  void set_flags(MountFlags flags) { options_.flags = flags; }
  [[nodiscard]] bool is_internal() const { return options_.is_internal; }
  // From now on it cannot lose its present flags, nor be taken off what it covers.
  void lock();
  [[nodiscard]] const MountFlags& locked_flags() const { return locked_flags_; }
  // EROFS if it is read-only.
  [[nodiscard]] Result<void> check_writable() const;

  // The place that this mount covers. Nothing for the first of a namespace.
  [[nodiscard]] std::optional<Path> mount_point() const;
  // Whether `dentry` can be reached from the root. A rename can take it out of a bind.
  [[nodiscard]] bool shows(const Dentry& dentry) const;
  // Whether a locked mount covered `dentry` until both were unmounted. It stays out of reach of
  // whoever is still inside this one.
  [[nodiscard]] bool seals(const DentryRef& dentry) const { return sealed_.contains(dentry); }
  // Whether a mount on this one covers `dentry`, or did so and left it sealed.
  [[nodiscard]] bool hides(const DentryRef& dentry) const {
    return children_.contains(dentry.get()) || seals(dentry);
  }
  // Whether it hides anything below `directory` for good.
  [[nodiscard]] bool has_lock_within(const Dentry& directory) const;
  // Moves `path` to the root of the topmost mount that covers it. False if none does.
  static bool enter(Path& path);

 private:
  friend class MountNamespace;

  void cover(const DentryRef& dentry, const std::shared_ptr<Mount>& child);
  void leave_parent();
  void unmount();

  uint64_t id_;
  DentryRef root_;
  MountOptions options_;
  Charge charge_;
  const MountNamespace* space_ = nullptr;  // Null once it has been unmounted.
  bool is_locked_ = false;
  MountFlags locked_flags_;
  std::weak_ptr<Mount> parent_;
  DentryRef covered_;
  std::map<const Dentry*, Mount*> children_;  // Their namespace keeps them alive.
  std::set<DentryRef> sealed_;
};

}  // namespace cordon::sentry
