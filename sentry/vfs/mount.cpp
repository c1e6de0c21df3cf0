#include "sentry/vfs/mount.h"

#include <climits>

#include "sentry/kernel/kernel.h"

namespace cordon::sentry {
namespace {

Result<std::shared_ptr<Mount>> make_mount(Kernel& kernel, DentryRef root, MountOptions options) {
  Charge charge = TRY(Charge::of(kernel.heap(), sizeof(Mount) + options.source.size()));
  return std::make_shared<Mount>(kernel.unique_id(), std::move(root), std::move(options),
                                 std::move(charge));
}

bool is_directory(const Dentry& dentry) { return dentry.inode()->type() == FileType::kDirectory; }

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

std::string text_within_tree(const Dentry& start) {
  PathText text;
  const Dentry* at = &start;
  while (at->parent() != nullptr && text.prepend(at->name())) at = at->parent().get();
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
  return text;
}

Mount::Mount(uint64_t id, DentryRef root, MountOptions options, Charge charge)
    : id_(id), root_(std::move(root)), options_(std::move(options)), charge_(std::move(charge)) {}

Mount::~Mount() {
  if (covered_ == nullptr) return;
  --covered_->mounts_here_;
  covered_->count_mounts_within(-1);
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

bool Mount::enter(Path& path) {
  bool entered = false;
  while (path.dentry->is_mount_point()) {
    const auto found = path.mount->children_.find(path.dentry.get());
    if (found == path.mount->children_.end()) break;
    path = Path{found->second, found->second->root_};
    entered = true;
  }
  return entered;
}

void Mount::cover(const DentryRef& dentry, const std::shared_ptr<Mount>& child) {
  children_.emplace(dentry.get(), child);
  child->parent_ = weak_from_this();
  child->covered_ = dentry;
  ++dentry->mounts_here_;
  dentry->count_mounts_within(1);
}

Result<std::shared_ptr<MountNamespace>> MountNamespace::create(Kernel& kernel, InodeRef root,
                                                               MountOptions options) {
  if (root->type() != FileType::kDirectory) return Errno{ENOTDIR};
  DentryRef top = TRY(Dentry::create_root(std::move(root)));
  auto first = TRY(make_mount(kernel, std::move(top), std::move(options)));
  return std::make_shared<MountNamespace>(kernel, std::move(first));
}

MountNamespace::MountNamespace(Kernel& kernel, std::shared_ptr<Mount> first)
    : kernel_(kernel), id_(kernel.unique_id()), mounts_{std::move(first)} {}

// Cached names would keep the file systems alive, perhaps beyond the subsystems that they use.
MountNamespace::~MountNamespace() { kernel_.subsystem<DentryCache>().clear(); }

Path MountNamespace::root() const {
  Path root{mounts_.front(), mounts_.front()->root()};
  Mount::enter(root);
  return root;
}

Result<Path> MountNamespace::attach(const Path& target, InodeRef root, MountOptions options) {
  DentryRef top = TRY(Dentry::create_root(std::move(root)));
  return attach(target, std::move(top), std::move(options));
}

Result<Path> MountNamespace::bind(const Path& target, const Path& source, MountFlags flags) {
  if (source.mount->root() == nullptr) return Errno{EINVAL};
  return attach(target, source.dentry, {source.mount->source(), flags});
}

Result<Path> MountNamespace::attach(Path target, DentryRef root, MountOptions options) {
  if (target.mount->root() == nullptr) return Errno{EINVAL};
  Mount::enter(target);
  if (target.dentry->is_removed()) return Errno{ENOENT};
  if (is_directory(*root) != is_directory(*target.dentry)) return Errno{ENOTDIR};

  const auto mount = TRY(make_mount(kernel_, std::move(root), std::move(options)));
  target.mount->cover(target.dentry, mount);
  mounts_.push_back(mount);
  return Path{mount, mount->root()};
}

std::vector<MountDescription> MountNamespace::describe(const Path& root) const {
  std::vector<MountDescription> descriptions;
  for (const auto& mount : mounts_) {
    std::optional<std::string> where = Path{mount, mount->root()}.text_from(root);
    if (!where) continue;
    const std::optional<Path> below = mount->mount_point();
    const FileSystem& file_system = mount->root()->inode()->file_system();
    descriptions.push_back({.id = mount->id(),
                            .parent_id = below ? below->mount->id() : mount->id(),
                            .device = file_system.device(),
                            .root = text_within_tree(*mount->root()),
                            .mount_point = std::move(*where),
                            .flags = mount->flags(),
                            .type = file_system.type(),
                            .source = mount->source()});
  }
  return descriptions;
}

}  // namespace cordon::sentry
