#include "tools/cordon/oci/config/mount_points.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <linux/openat2.h>

#include <climits>
#include <deque>

#include "tools/cordon/text/text.h"

namespace cordon::oci {
namespace {

constexpr int kMaxLinks = 40;
constexpr mode_t kPlainDirectory = S_IFDIR | 0755;

// The mounts so far. The image and the volumes may be hostile, and may change meanwhile, so the
// host is never left to follow a link.
class Tree {
 public:
  struct Spot {
    std::string path;            // With no links in it.
    std::optional<mode_t> mode;  // If it is a file of the host's.
  };

  explicit Tree(bool passes_on_owners) : passes_on_owners_(passes_on_owners) {}

  // `host` is empty if the tree is the sentry's own.
  void add(std::string path, std::string host, bool may_change) {
    mounts_.push_back({std::move(path), std::move(host), may_change});
  }

  // Finds `path`, and makes it with `mode` if it is missing.
  Result<Spot> provide(const std::string& path, mode_t mode) {
    std::deque<std::string> names;
    prepend(names, path);
    Spot spot{"/"};
    for (int links = 0; !names.empty();) {
      const std::string next = normal_path(join_path(spot.path, names.front()));
      names.pop_front();
      const auto [found, target] = TRY(step(next, names.empty() ? mode : kPlainDirectory));
      if (target.empty()) {
        spot = {next, found};
        continue;
      }
      if (++links > kMaxLinks) return Errno{ELOOP};
      prepend(names, target);
      if (target.starts_with('/')) spot = {"/"};
    }
    return spot;
  }

 private:
  struct Mount {
    std::string path;
    std::string host;
    bool may_change;
  };
  struct Entry {
    std::optional<mode_t> mode;
    std::string link_target;
  };

  static void prepend(std::deque<std::string>& names, std::string_view path) {
    std::vector<std::string_view> parts = split(path, '/');
    std::erase(parts, "");
    for (auto part = parts.rbegin(); part != parts.rend(); ++part) names.emplace_front(*part);
  }

  static Result<UniqueFd> open_parent(const Mount& mount, const std::string& path) {
    const UniqueFd top(open(mount.host.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
    if (!top.valid()) return Errno::last();
    const std::string rest = "./" + relative_path(parent_path(path), mount.path);
    open_how how{.flags = O_PATH | O_DIRECTORY | O_CLOEXEC,
                 .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS};
    UniqueFd parent(
        static_cast<int>(syscall(SYS_openat2, top.get(), rest.c_str(), &how, sizeof how)));
    if (!parent.valid()) return Errno::last();
    return parent;
  }

  [[nodiscard]] Result<Entry> step(const std::string& path, mode_t mode) const {
    const Mount& mount = *std::find_if(mounts_.rbegin(), mounts_.rend(), [&](const Mount& each) {
      return is_within(path, each.path);
    });
    if (mount.host.empty() || mount.path == path) return Entry{};
    const UniqueFd parent = TRY(open_parent(mount, path));
    const std::string name = path.substr(path.rfind('/') + 1);
    struct stat status {};
    if (fstatat(parent.get(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) {
      if (errno != ENOENT) return Errno::last();
      if (!mount.may_change) return Errno{EROFS};
      // A volume may be where other users can reach it.
      TRY(make(parent.get(), name, &mount == mounts_.data() ? mode : mode & ~mode_t{01022}));
      return Entry{mode};
    }
    if (!S_ISLNK(status.st_mode)) return Entry{status.st_mode};
    std::array<char, PATH_MAX> target{};
    const ssize_t size = readlinkat(parent.get(), name.c_str(), target.data(), target.size());
    if (size <= 0) return Errno{size < 0 ? errno : ENOENT};
    return Entry{std::nullopt, std::string(target.data(), static_cast<size_t>(size))};
  }

  [[nodiscard]] Result<void> make(int parent, const std::string& name, mode_t mode) const {
    const mode_t mask = umask(0);
    const int made = S_ISDIR(mode) ? mkdirat(parent, name.c_str(), mode & 01777)
                                   : mknodat(parent, name.c_str(), mode, 0);
    const Errno error = Errno::last();
    umask(mask);
    // Another container of the same root may have been quicker.
    if (made != 0) return error == EEXIST ? Result<void>() : error;
    struct stat owner {};
    if (passes_on_owners_ &&
        (fstat(parent, &owner) != 0 ||
         fchownat(parent, name.c_str(), owner.st_uid, owner.st_gid, AT_SYMLINK_NOFOLLOW) != 0)) {
      return Errno::last();
    }
    return {};
  }

  bool passes_on_owners_;  // The caller has no id in the container's user namespace.
  std::vector<Mount> mounts_;
};

// What a mount needs to go on, or 0 if it is no mount.
mode_t point_for(const control::Mount& mount, const std::string& host, bool inherits_mode) {
  struct stat status {};
  if (std::holds_alternative<control::Bind>(mount.source) ||
      (!host.empty() && stat(host.c_str(), &status) == 0 && !S_ISDIR(status.st_mode))) {
    return S_IFREG | 0644;
  }
  // So the tmpfs has the same mode the next time.
  if (inherits_mode) return S_IFDIR | 01777;
  const bool is_tree = !host.empty() || std::holds_alternative<control::Tmpfs>(mount.source) ||
                       std::holds_alternative<control::KernelTree>(mount.source);
  return is_tree ? kPlainDirectory : 0;
}

}  // namespace

Outcome<sandbox::Container> make_mount_points(Files files, const std::string& directory) {
  sandbox::Container& container = files.container;
  std::vector<control::Mount>& mounts = container.mounts;
  Tree tree(container.user_namespace.has_value());
  tree.add("/", container.exports[0].path, /*may_change=*/true);
  size_t trees = 1;
  for (size_t index = 1; index < mounts.size(); ++index) {
    control::Mount& mount = mounts[index];
    const auto* bound = std::get_if<control::HostTree>(&mount.source);
    const std::string host = bound != nullptr ? container.exports[bound->export_index].path : "";
    const bool inherits_mode = files.inherit_mode.contains(index);
    const mode_t mode = point_for(mount, host, inherits_mode);
    if (mode == 0) continue;
    const Tree::Spot spot =
        TRY(tree.provide(mount.path, mode).context("cannot make a place to mount " + mount.path));
    if (spot.path == "/") return Failure{"cannot mount " + mount.path + ": it leads to the root"};
    if (inherits_mode && spot.mode)
      std::get<control::Tmpfs>(mount.source).root.permissions = *spot.mode & 07777;
    tree.add(spot.path, host, !mount.read_only);
    trees = index + 1;
  }
  // If it cannot be made, entering it will say so.
  const Result<Tree::Spot> start = tree.provide(directory, kPlainDirectory);
  if (start.ok() && !start->mode && !is_kernel_tree(start->path)) {
    mounts.insert(mounts.begin() + static_cast<ptrdiff_t>(trees),
                  {start->path, control::Directory{}});
  }
  return std::move(container);
}

}  // namespace cordon::oci
