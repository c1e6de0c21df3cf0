#include "sentry/vfs/resolve.h"

#include <fcntl.h>

#include <linux/openat2.h>

#include "sentry/kernel/task.h"
#include "sentry/vfs/fd_table.h"
#include "sentry/vfs/permissions.h"

namespace cordon::sentry {
namespace {

constexpr int kMaxLinks = 40;
// How often in a row O_CREAT may see a name missing and then find it taken. A file system may hide
// a name that it will not give out, so this cannot go on for ever.
constexpr int kMaxCreationRaces = 64;
// Both make the starting directory the root of the walk.
constexpr uint64_t kScoped = RESOLVE_BENEATH | RESOLVE_IN_ROOT;

bool is_directory(const Path& path) { return path.dentry->inode()->type() == FileType::kDirectory; }

std::string_view without_leading_slashes(std::string_view text) {
  while (text.starts_with('/')) text.remove_prefix(1);
  return text;
}

}  // namespace

ResolveOptions ResolveOptions::from_at_flags(uint32_t flags) {
  return {.follow = (flags & AT_SYMLINK_NOFOLLOW) == 0,
          .allow_empty = (flags & AT_EMPTY_PATH) != 0};
}

Result<Path> resolve(Task& task, Fd directory, std::string_view path,
                     const ResolveOptions& options) {
  if (path.empty() && options.allow_empty) return place_of(task, directory);
  Walk walk(task, path, options);
  TRY(walk.start(directory));
  return walk.finish();
}

Result<Path> place_of(const Task& task, Fd fd) {
  if (fd == kCurrentDirectory) return task.fs().cwd;
  return TRY(task.fds().get_even_if_path(fd))->path();
}

Walk::Walk(Task& task, std::string_view path, const ResolveOptions& options)
    : task_(task),
      options_(options),
      credentials_(options.credentials != nullptr ? *options.credentials : task.credentials()),
      rest_(path) {}

Result<void> Walk::start(Fd directory) {
  if (rest_.empty()) return Errno{ENOENT};
  TRY(go_to_start(directory));
  return go_to_last();
}

Result<Path> Walk::finish() {
  while (!TRY(advance(options_.follow || has_trailing_slash()))) TRY(go_to_last());
  return arrive();
}

Result<Path> Walk::finish_creating(
    FunctionRef<Result<Path>(const Path&, std::string_view)> create) {
  for (int races = 0;;) {
    if (last_ == Last::kName && has_trailing_slash()) return Errno{EISDIR};
    const Result<bool> moved = advance(options_.follow);
    if (moved.failed_with(ENOENT) && last_ == Last::kName) {
      Result<Path> created = create(here_, name_);
      if (!created.failed_with(EEXIST) || ++races == kMaxCreationRaces) return created;
    } else if (!moved.ok()) {
      return moved.error();
    } else if (*moved) {
      return arrive();
    } else {
      TRY(go_to_last());
    }
  }
}

bool Walk::restricted(uint64_t restrictions) const {
  return (options_.restrictions & restrictions) != 0;
}

Result<void> Walk::go_to_start(Fd directory) {
  const bool absolute = rest_.starts_with('/');
  if (absolute && restricted(RESOLVE_BENEATH)) return Errno{EXDEV};
  if (absolute && !restricted(RESOLVE_IN_ROOT)) {
    here_ = task_.fs().root;
  } else {
    here_ = TRY(place_of(task_, directory));
    if (!is_directory(here_)) return Errno{ENOTDIR};
  }
  root_ = restricted(kScoped) ? here_ : task_.fs().root;
  return {};
}

Result<void> Walk::go_to_root() {
  if (restricted(RESOLVE_BENEATH)) return Errno{EXDEV};
  if (restricted(RESOLVE_NO_XDEV) && here_.mount != root_.mount) return Errno{EXDEV};
  here_ = root_;
  return {};
}

Result<void> Walk::go_to_last() {
  for (;;) {
    take_component();
    if (last_ == Last::kRoot) return {};
    if (!is_directory(here_)) return Errno{ENOTDIR};
    Inode& inode = *here_.dentry->inode();
    if (last_ == Last::kName && !restricted(RESOLVE_CACHED))
      inode.prepare_walk(task_, name_, rest_);
    TRY(check_access(task_, credentials_, inode, kMayExecute));
    if (without_leading_slashes(rest_).empty()) return {};
    TRY(advance(true));
  }
}

void Walk::take_component() {
  rest_ = without_leading_slashes(rest_);
  name_ = rest_.substr(0, rest_.find('/'));
  rest_.remove_prefix(name_.size());
  if (name_.empty()) {
    last_ = Last::kRoot;
  } else if (name_ == ".") {
    last_ = Last::kDot;
  } else if (name_ == "..") {
    last_ = Last::kDotDot;
  } else {
    last_ = Last::kName;
  }
}

// Moves to the component in hand. False if that was a link, whose target now starts `rest_`.
Result<bool> Walk::advance(bool follow) {
  if (last_ == Last::kDotDot) TRY(ascend());
  if (last_ != Last::kName) return true;

  if (restricted(RESOLVE_CACHED) && !here_.dentry->knows(name_)) return Errno{EAGAIN};
  DentryRef child = TRY(here_.dentry->child(task_, name_));
  if (here_.mount->seals(child)) return Errno{ENOENT};
  if (!child->is_mount_point() && child->inode()->type() != FileType::kSymlink) {
    here_.dentry = std::move(child);
    return true;
  }

  Path next{here_.mount, std::move(child)};
  TRY(enter_mounts(next));
  if (follow && next.inode().type() == FileType::kSymlink) return follow_link(next);
  here_ = std::move(next);
  return true;
}

Result<void> Walk::ascend() {
  Path top = here_;
  while (top != root_ && top.dentry == top.mount->root()) {
    std::optional<Path> below = top.mount->mount_point();
    if (!below) break;
    top = std::move(*below);
  }

  if (top == root_ || top.dentry == top.mount->root() || top.dentry->parent() == nullptr) {
    if (restricted(RESOLVE_BENEATH)) return Errno{EXDEV};
  } else {
    if (restricted(RESOLVE_NO_XDEV) && top.mount != here_.mount) return Errno{EXDEV};
    Path parent{top.mount, top.dentry->parent()};
    // A rename may have taken this directory out of its bind, or out of the walk's scope.
    if (!parent.mount->shows(*parent.dentry)) return Errno{ENOENT};
    if (restricted(kScoped) && !parent.is_within(root_)) return Errno{EAGAIN};
    here_ = std::move(parent);
  }
  return enter_mounts(here_);
}

Result<Path> Walk::arrive() {
  if (has_trailing_slash() && !is_directory(here_)) return Errno{ENOTDIR};
  if (restricted(kScoped) && !here_.is_within(root_)) return Errno{EXDEV};
  return std::move(here_);
}

Result<void> Walk::enter_mounts(Path& path) const {
  if (Mount::enter(path) && restricted(RESOLVE_NO_XDEV)) return Errno{EXDEV};
  return {};
}

// True if the link led straight to a place. Otherwise its text goes in front of the rest of the
// path, so that links within links need no recursion.
Result<bool> Walk::follow_link(const Path& link) {
  if (++links_followed_ > kMaxLinks || restricted(RESOLVE_NO_SYMLINKS) ||
      link.mount->flags().no_symlinks)
    return Errno{ELOOP};

  if (std::optional<Path> place = TRY(link.inode().jump(task_))) {
    if (restricted(RESOLVE_NO_MAGICLINKS)) return Errno{ELOOP};
    if (restricted(kScoped)) return Errno{EXDEV};
    if (restricted(RESOLVE_NO_XDEV) && place->mount != here_.mount) return Errno{EXDEV};
    here_ = std::move(*place);
    return true;
  }

  std::string target = TRY(link.inode().read_link(task_));
  if (target.empty()) return Errno{ENOENT};
  if (target.starts_with('/')) TRY(go_to_root());
  target += rest_;
  expansion_ = std::move(target);
  name_ = {};
  rest_ = expansion_;
  return false;
}

}  // namespace cordon::sentry
