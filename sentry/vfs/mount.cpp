#include "sentry/vfs/mount.h"

#include <algorithm>
#include <climits>

#include "sentry/kernel/kernel.h"

namespace cordon::sentry {
namespace {

// Goes up from `start` to `root`, across mounts, and shows `visit` each name on the way for as long
// as it returns true. False if that, or the top, comes before `root`.
bool climb(const Path& start, const Path& root, FunctionRef<bool(std::string_view)> visit) {
  const Mount* mount = start.mount.get();
  const Dentry* dentry = start.dentry.get();
  while (mount != root.mount.get() || dentry != root.dentry.get()) {
    if (dentry == mount->root().get()) {
      const std::optional<Path> below = mount->mount_point();
      if (!below) return false;
      mount = below->mount.get();
      dentry = below->dentry.get();
    } else {
      if (dentry->parent() == nullptr || !visit(dentry->name())) return false;
      dentry = dentry->parent().get();
    }
  }
  return true;
}

// Gathers a path from its last name backwards. A tree may be of any depth, so a path of PATH_MAX
// bytes or more has "..." for its start. It stays too long for the calls that refuse such a path.
class PathText {
 public:
  // Whether there is room for more.
  bool prepend(std::string_view name) {
    names_.push_back(name);
    size_ += 1 + name.size();
    return size_ < PATH_MAX;
  }

  [[nodiscard]] std::string join() const {
    std::string text = size_ < PATH_MAX ? "" : "...";
    for (auto name = names_.rbegin(); name != names_.rend(); ++name) text.append("/").append(*name);
    return text.empty() ? "/" : text;
  }

 private:
  std::vector<std::string_view> names_;
  size_t size_ = 0;
};

// Starts at `root`, or else at the top of the namespace.
std::string absolute_text(const Path& path, const Path& root) {
  PathText text;
  climb(path, root, [&](std::string_view name) { return text.prepend(name); });
  return text.join();
}

}  // namespace

Inode& Path::inode() const { return *dentry->inode(); }

std::string Path::describe(const Path& root) const {
  if (mount->root() == nullptr) return dentry->name();
  return absolute_text(*this, root) + (dentry->is_removed() ? " (deleted)" : "");
}

std::optional<std::string> Path::text_from(const Path& root) const {
  if (!is_within(root)) return std::nullopt;
  return absolute_text(*this, root);
}

bool Path::is_within(const Path& root) const {
  return climb(*this, root, [](std::string_view /*name*/) { return true; });
}

std::string MountFlags::text() const {
  std::string text = read_only ? "ro" : "rw";
  if (no_setuid) text += ",nosuid";
  if (no_devices) text += ",nodev";
  if (no_execute) text += ",noexec";
  if (no_symlinks) text += ",nosymfollow";
  return text;
}

bool MountFlags::includes(const MountFlags& other) const {
  return read_only >= other.read_only && no_setuid >= other.no_setuid &&
         no_devices >= other.no_devices && no_execute >= other.no_execute &&
         no_symlinks >= other.no_symlinks;
}

Mount::Mount(uint64_t id, DentryRef root, MountOptions options, Charge charge)
    : id_(id), root_(std::move(root)), options_(std::move(options)), charge_(std::move(charge)) {
  if (root_) ++root_->inode()->file_system().mount_count;
}

// Cached names would keep the file system alive, with all that it holds.
Mount::~Mount() {
  if (!root_ || is_internal()) return;
  FileSystem& file_system = root_->inode()->file_system();
  if (--file_system.mount_count == 0)
    file_system.kernel().subsystem<DentryCache>().forget(file_system);
}

std::string Mount::root_text() const {
  PathText text;
  const Dentry* at = root_.get();
  while (at->parent() != nullptr && text.prepend(at->name())) at = at->parent().get();
  return text.join();
}

void Mount::lock() {
  is_locked_ = true;
  locked_flags_ = flags();
}

Result<void> Mount::check_writable() const {
  if (flags().read_only) return Errno{EROFS};
  return {};
}

std::optional<Path> Mount::mount_point() const {
  auto parent = parent_.lock();
  if (parent == nullptr) return std::nullopt;
  return Path{std::move(parent), covered_};
}

bool Mount::shows(const Dentry& dentry) const {
  return root_ != nullptr && (root_->parent() == nullptr || dentry.is_within(*root_));
}

bool Mount::has_lock_within(const Dentry& directory) const {
  const auto is_below = [&](const auto& dentry) { return dentry->is_within(directory); };
  const auto is_lock = [&](const auto& entry) {
    return entry.second->is_locked_ && is_below(entry.first);
  };
  return std::ranges::any_of(sealed_, is_below) ||
         (directory.mounts_within_ != 0 && std::ranges::any_of(children_, is_lock));
}

bool Mount::enter(Path& path) {
  bool entered = false;
  while (path.dentry->is_mount_point()) {
    const auto found = path.mount->children_.find(path.dentry.get());
    if (found == path.mount->children_.end()) break;
    path = Path{found->second->shared_from_this(), found->second->root_};
    entered = true;
  }
  return entered;
}

void Mount::cover(const DentryRef& dentry, const std::shared_ptr<Mount>& child) {
  children_.emplace(dentry.get(), child.get());
  child->parent_ = weak_from_this();
  child->covered_ = dentry;
  ++dentry->mounts_here_;
  dentry->count_mounts_within(1);
}

void Mount::leave_parent() {
  if (const auto parent = std::exchange(parent_, {}).lock())
    parent->children_.erase(covered_.get());
  if (const DentryRef covered = std::move(covered_)) {
    --covered->mounts_here_;
    covered->count_mounts_within(-1);
  }
}

void Mount::unmount() {
  const auto parent = parent_.lock();
  if (parent && is_locked_) parent->sealed_.insert(covered_);
  leave_parent();
  space_ = nullptr;
}

}  // namespace cordon::sentry
