#include "sentry/control/mounts.h"

#include <fcntl.h>

#include <map>

#include <fmt/core.h>

#include "sentry/control/settings.h"
#include "sentry/fs/dev/dev.h"
#include "sentry/fs/devpts/devpts.h"
#include "sentry/fs/host/gofer.h"
#include "sentry/fs/overlay/overlay.h"
#include "sentry/fs/proc/proc.h"
#include "sentry/fs/sys/sys.h"
#include "sentry/fs/tmpfs/tmpfs.h"
#include "sentry/kernel/task.h"
#include "sentry/vfs/mount_namespace.h"
#include "sentry/vfs/open.h"
#include "sentry/vfs/operations.h"

namespace cordon::sentry {
namespace {

// How many missing directories and dangling links one path may have.
constexpr int kMaxMissingSteps = 128;

struct Tree {
  InodeRef root;
  MountOptions options;
};

// What precedes the last component, with its slash.
std::string parent_of(std::string_view path) {
  path = path.substr(0, path.find_last_not_of('/') + 1);
  return std::string(path.substr(0, path.rfind('/') + 1));
}

class Builder {
 public:
  Builder(Task& task, Gofer& gofer, const ScratchFiles& scratch_files, SharedTrees& shared)
      : task_(task), gofer_(gofer), scratch_files_(scratch_files), shared_(shared) {}

  Result<void> add(const control::Mount& mount) {
    if (!mount.path.starts_with('/')) return Errno{EINVAL};
    return std::visit([&](const auto& source) { return this->add(mount, source); }, mount.source);
  }

  Result<std::vector<PrivateTree>> finish() && {
    for (const auto& [mount, flags] : final_flags_) {
      mount->set_flags(flags);
      // They are the user's policy, which no capability in the sandbox undoes.
      mount->lock();
    }
    for (const auto& [top, size] : used_) Gofer::charge(*top, size);
    for (const auto& [root, index] : guarded_) guard_overlay(*root, guard_for(index));
    for (PrivateTree& tree : private_trees_) {
      TRY(list_overlay_changes(task_, *tree.root, [&](const OverlayChange& change) {
        tree.prepared.insert(change.path);
        return true;
      }));
    }
    return std::move(private_trees_);
  }

 private:
  Result<void> add(const control::Mount& mount, const control::HostTree& source) {
    if (source.sharing == control::Sharing::kCopyOnWrite) {
      InodeRef lower = TRY(gofer_.root(source.export_index, CachePolicy::kExclusive, source.owner));
      InodeRef root =
          TRY(mount.store ? stored_overlay(std::move(lower), *mount.store)
                          : make_overlay(task_, std::move(lower), TRY(private_layer({}))));
      if (!mount.store) private_trees_.push_back({mount.path, root});
      if (gofer_.client().roots()[source.export_index].has_protected_paths) {
        guarded_.emplace_back(root, source.export_index);
      }
      return attach(mount, {std::move(root), {"overlay", {.no_devices = true}}});
    }
    // Read-only until the list is done, so that nothing in the list can be made on the host.
    const Tree tree{TRY(gofer_.root(source.export_index, CachePolicy::kShared)),
                    {"host", {.read_only = true, .no_devices = true}}};
    return attach(mount, tree, source.sharing == control::Sharing::kReadWrite);
  }

  Result<void> add(const control::Mount& mount, const control::Tmpfs& source) {
    InodeRef root = TRY(mount.store ? stored_overlay(nullptr, *mount.store)
                                    : private_layer(source.root, source.size));
    if (source.copies_up) {
      TRY(require_root());
      InodeRef covered = TRY(provide(mount.path, FileType::kDirectory)).dentry->inode();
      root = TRY(make_overlay(task_, std::move(covered), std::move(root)));
    } else if (!mount.store) {
      return attach(mount, {root, {"tmpfs", {.no_devices = true}}});
    }
    TRY(root->set_attributes(task_, {source.root.permissions, source.root.uid, source.root.gid}));
    return attach(mount, {root, {"overlay", {.no_devices = true}}});
  }

  Result<void> add(const control::Mount& mount, control::KernelTree source) {
    constexpr MountFlags kInert{.no_setuid = true, .no_devices = true, .no_execute = true};
    Kernel& kernel = task_.kernel();
    switch (source) {
      case control::KernelTree::kDev:
        return attach(mount, {TRY(create_dev(task_)), {"tmpfs", {.no_setuid = true}}});
      case control::KernelTree::kDevpts:
        return attach(mount,
                      {create_devpts(kernel), {"devpts", {.no_setuid = true, .no_execute = true}}});
      case control::KernelTree::kProc:
        return attach(mount, {create_proc(kernel, task_.namespaces().pids), {"proc", kInert}});
      case control::KernelTree::kSys: return attach(mount, {create_sys(kernel), {"sysfs", kInert}});
      case control::KernelTree::kCgroup:
        return attach(mount, {create_cgroup(kernel), {"cgroup2", kInert}}, /*writable=*/false);
    }
    return Errno{EINVAL};
  }

  Result<void> add(const control::Mount& mount, const control::Directory& source) {
    TRY(require_root());
    const Result<Path> found = resolve(task_, kCurrentDirectory, mount.path);
    if (found.failed_with(ENOENT)) {
      return own(TRY(provide(mount.path, FileType::kDirectory)), source.ownership);
    }
    if (!found.ok()) return found.error();
    if (found->inode().type() != FileType::kDirectory) return Errno{ENOTDIR};
    return {};
  }

  Result<void> add(const control::Mount& mount, const control::TextFile& source) {
    TRY(vacate(mount.path));
    const FileRef file =
        TRY(open_file(task_, kCurrentDirectory, mount.path, O_WRONLY | O_CREAT | O_EXCL));
    for (Source text(text_bytes(source.text)); text.remaining() != 0;) {
      if (TRY(file->write(task_, text)) == 0) return Errno{EIO};
    }
    return own(file->path(), source.ownership);
  }

  Result<void> add(const control::Mount& mount, const control::Symlink& source) {
    TRY(vacate(mount.path));
    TRY(make_symlink(task_, kCurrentDirectory, mount.path, source.target));
    return {};
  }

  Result<void> add(const control::Mount& mount, const control::Bind& source) {
    TRY(require_root());
    const Path found = TRY(resolve(task_, kCurrentDirectory, source.source));
    const Path target =
        TRY(provide(mount.path, found.inode().type() == FileType::kDirectory ? FileType::kDirectory
                                                                             : FileType::kRegular));
    TRY(show_again(target, found));
    return {};
  }

  Result<void> add(const control::Mount& mount, control::Cover cover) {
    TRY(require_root());
    const Result<Path> found = resolve(task_, kCurrentDirectory, mount.path);
    if (found.failed_with(ENOENT) || found.failed_with(ENOTDIR)) return {};
    if (!found.ok()) return found.error();
    if (cover == control::Cover::kReadOnly) return make_read_only(*found);
    if (found->inode().type() != FileType::kDirectory)
      return add(mount, control::Bind{"/dev/null"});
    return attach(mount, {TRY(private_layer({})), {"tmpfs", {.no_devices = true}}},
                  /*writable=*/false);
  }

  Result<void> add(const control::Mount& mount, const control::Setting& setting) {
    TRY(require_root());
    return write_setting(task_, mount.path, setting.text);
  }

  // As a recursive bind would, this leaves the mounts below it in sight, and as they are.
  Result<void> make_read_only(const Path& path) {
    MountNamespace& mounts = *task_.namespaces().mounts;
    if (path.dentry == path.mount->root()) {
      final_flags_[path.mount].read_only = true;
      return {};
    }
    const std::vector<std::shared_ptr<Mount>> earlier = mounts.mounts();
    const Path top = TRY(show_again(path, path));
    final_flags_[top.mount].read_only = true;
    std::map<std::shared_ptr<Mount>, std::shared_ptr<Mount>> copies{{path.mount, top.mount}};
    for (const auto& below : earlier) {
      const std::optional<Path> point = below->mount_point();
      if (!point || !copies.contains(point->mount) || !point->is_within(path)) continue;
      copies[below] =
          TRY(show_again({copies[point->mount], point->dentry}, {below, below->root()})).mount;
    }
    return {};
  }

  Result<Path> show_again(const Path& target, const Path& source) {
    Path top =
        TRY(task_.namespaces().mounts->bind(target, source, MountNamespace::Submounts::kLeftOut));
    final_flags_[top.mount] = final_flags_.at(source.mount);
    return top;
  }

  Result<InodeRef> private_layer(const control::Ownership& root, uint64_t size = 0) {
    return make_tmpfs(task_.kernel(), {root.permissions, root.uid, root.gid, scratch_files_, size});
  }

  Result<InodeRef> stored_overlay(InodeRef lower, const control::Store& store) {
    InodeRef& top = stores_[store.export_index];
    if (!top) {
      top = TRY(gofer_.root(store.export_index, CachePolicy::kExclusive));
      used_.emplace_back(top, store.export_used);
    }
    Result<InodeRef> upper = top->lookup(task_, store.name);
    if (upper.failed_with(ENOENT)) {
      const Attributes owner = TRY(top->attributes(task_));
      upper = top->create(task_, store.name, {FileType::kDirectory, 0700, owner.uid, owner.gid});
    }
    return make_overlay(task_, std::move(lower), TRY(upper), UpperAttributes::kOrdinary);
  }

  // The host is safe from a private layer. This is so that the guest, and the user, hear at once of
  // a change that could never be kept.
  [[nodiscard]] OverlayGuard guard_for(uint32_t export_index) const {
    return [gofer = gofer_.shared_from_this(), export_index](Task& task,
                                                             gofer::Intent intent) -> Result<void> {
      const gofer::Consult request{export_index, std::move(intent)};
      TRY(unlocked(task, [&] { return gofer->client().call(request); }));
      return {};
    };
  }

  Result<void> attach(const control::Mount& mount, const Tree& tree, bool writable = true) {
    auto& mounts = task_.resources.namespaces.mounts;
    Path top;
    if (mounts) {
      const Path target = TRY(provide(mount.path, tree.root->type()));
      top = TRY(mounts->attach(target, TRY(top_of(mount, tree)), tree.options));
    } else {
      if (mount.path != "/") return Errno{EINVAL};
      if (tree.root->type() != FileType::kDirectory) return Errno{ENOTDIR};
      mounts = TRY(MountNamespace::create(task_.kernel(), tree.root, tree.options));
      top = mounts->root();
    }
    // The new mount may cover the root.
    task_.resources.fs = std::make_shared<FsContext>(FsContext{mounts->root(), mounts->root(), 0});

    MountFlags flags = tree.options.flags;
    flags.read_only = mount.read_only || !writable;
    flags.no_setuid |= mount.no_setuid;
    flags.no_execute |= mount.no_execute;
    final_flags_[top.mount] = flags;
    return {};
  }

  Result<DentryRef> top_of(const control::Mount& mount, const Tree& tree) {
    if (mount.shared_as.empty()) return Dentry::create_root(tree.root);
    if (DentryRef root = shared_[mount.shared_as].lock()) return root;
    DentryRef root = TRY(Dentry::create_root(tree.root));
    shared_[mount.shared_as] = root;
    return root;
  }

  [[nodiscard]] Result<void> require_root() const {
    if (!task_.namespaces().mounts) return Errno{EINVAL};
    return {};
  }

  // What is at `path`. If nothing is, an empty directory or file is made, wherever links lead.
  Result<Path> provide(const std::string& path, FileType type) {
    int steps = kMaxMissingSteps;
    return provide(path, type, steps);
  }

  Result<Path> provide(const std::string& path, FileType type, int& steps) {
    Result<Path> found = resolve(task_, kCurrentDirectory, path);
    if (!found.failed_with(ENOENT)) return found;
    if (--steps < 0) return Errno{ELOOP};

    const std::string parent = parent_of(path);
    TRY(provide(parent, FileType::kDirectory, steps));
    // A trailing slash would have a link followed.
    const std::string name = path.substr(0, path.find_last_not_of('/') + 1);
    found = resolve(task_, kCurrentDirectory, name, {.follow = false});
    if (found.failed_with(ENOENT)) {
      if (type == FileType::kDirectory) return make_directory(task_, kCurrentDirectory, name, 0755);
      return make_node(task_, kCurrentDirectory, name, type, 0644);
    }
    if (!found.ok() || found->inode().type() != FileType::kSymlink) return found;
    const std::string target = TRY(found->inode().read_link(task_));
    return provide(target.starts_with('/') ? target : parent + target, type, steps);
  }

  // Leaves the name free, in a directory that exists.
  Result<void> vacate(const std::string& path) {
    TRY(require_root());
    TRY(provide(parent_of(path), FileType::kDirectory));
    const Result<void> removed = remove_file(task_, kCurrentDirectory, path);
    return removed.failed_with(ENOENT) ? Result<void>() : removed;
  }

  Result<void> own(const Path& path, const control::Ownership& ownership) {
    return path.inode().set_attributes(task_,
                                       {ownership.permissions, ownership.uid, ownership.gid});
  }

  Task& task_;
  Gofer& gofer_;
  const ScratchFiles& scratch_files_;
  SharedTrees& shared_;
  std::map<std::shared_ptr<Mount>, MountFlags> final_flags_;
  std::vector<PrivateTree> private_trees_;
  std::map<uint32_t, InodeRef> stores_;
  std::vector<std::pair<InodeRef, uint64_t>> used_;
  std::vector<std::pair<InodeRef, uint32_t>> guarded_;  // Overlays, and their lower exports.
};

// `mount` is one of `mounts`.
Failure explain(const std::vector<control::Mount>& mounts, const control::Mount& mount,
                Errno error) {
  if (std::holds_alternative<control::Setting>(mount.source))
    return explain_setting(mount.path, error);
  const std::string what = fmt::format("cannot set up {} in the sandbox", mount.path);
  if (error != EROFS) return failure(what, error);
  std::string place = "a host directory";
  for (const control::Mount& earlier : mounts) {
    if (&earlier == &mount) break;
    const auto* tree = std::get_if<control::HostTree>(&earlier.source);
    if (tree != nullptr && tree->sharing != control::Sharing::kCopyOnWrite &&
        mount.path.starts_with(earlier.path + "/")) {
      place = "the host directory mounted at " + earlier.path;
    }
  }
  return {
      fmt::format("{}: it would have to be made in {}; make it there first, or mount that "
                  "directory elsewhere or as cow",
                  what, place)};
}

control::Change::Kind translate(OverlayChange::Kind kind) {
  if (kind == OverlayChange::Kind::kAdded) return control::Change::Kind::kAdded;
  if (kind == OverlayChange::Kind::kRemoved) return control::Change::Kind::kRemoved;
  return control::Change::Kind::kModified;
}

}  // namespace

Outcome<std::vector<PrivateTree>> build_mounts(Task& task, Gofer& gofer,
                                               const ScratchFiles& scratch_files,
                                               SharedTrees& shared,
                                               const std::vector<control::Mount>& mounts) {
  if (mounts.empty()) return Failure{"the sandbox has no root directory"};
  Builder builder(task, gofer, scratch_files, shared);
  for (const control::Mount& mount : mounts) {
    if (const Result<void> added = builder.add(mount); !added.ok()) {
      return explain(mounts, mount, added.error());
    }
  }
  return std::move(builder).finish().context("cannot set up the sandbox's files");
}

control::TreeChanges PrivateTree::changes(Task& task, uint32_t count_limit,
                                          uint32_t list_limit) const {
  control::TreeChanges found;
  const Result<void> walked = list_overlay_changes(task, *root, [&](const OverlayChange& change) {
    if (found.count == count_limit) return false;
    if (change.kind != OverlayChange::Kind::kRemoved && prepared.contains(change.path)) return true;
    if (found.count++ < list_limit) found.listed.push_back({translate(change.kind), change.path});
    return true;
  });
  if (!walked.ok()) found.error = walked.error().code;
  return found;
}

}  // namespace cordon::sentry
