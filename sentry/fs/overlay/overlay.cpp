#include "sentry/fs/overlay/overlay.h"

#include <algorithm>

#include "sentry/fs/overlay/directory.h"

namespace cordon::sentry {
namespace overlay {
namespace {

// A directory around a lower layer that is a single file, whose copy needs a name in the upper.
class Envelope : public Inode {
 public:
  static constexpr std::string_view kName = "file";

  Envelope(const std::shared_ptr<FileSystem>& file_system, InodeRef file)
      : Inode(file_system, FileType::kDirectory), file_(std::move(file)) {}

  Result<Attributes> attributes(Task& /*task*/) override { return Attributes{.permissions = 0700}; }
  Result<InodeRef> lookup(Task& /*task*/, std::string_view name) override {
    if (name != kName) return Errno{ENOENT};
    return file_;
  }

 private:
  InodeRef file_;
};

// Walks the guest's tree beside the lower one, going only where they can differ. The tree may be
// deeper than the stack.
class Comparison {
 public:
  using Visitor = FunctionRef<bool(const OverlayChange&)>;

  Comparison(Task& task, Visitor visit) : task_(task), visit_(visit) {}

  Result<void> run(const NodeRef& root) {
    TRY(compare(root, root->volume().lower_root(), true));
    while (!levels_.empty() && !stopped_) {
      Level& level = levels_.back();
      if (level.names.empty()) {
        levels_.pop_back();
        continue;
      }
      const std::string name = std::move(level.names.back());
      level.names.pop_back();
      change_.path.resize(level.path_size);
      change_.path += change_.path.empty() ? name : '/' + name;
      const InodeRef ours = TRY(lookup_if_present(task_, *level.ours, name));
      const InodeRef base = level.base ? TRY(lookup_if_present(task_, *level.base, name)) : nullptr;
      TRY(compare(std::static_pointer_cast<Node>(ours), base, false));
    }
    return {};
  }

 private:
  struct Level {
    InodeRef ours;
    InodeRef base;                   // The lower directory at the same path, if there is one.
    std::vector<std::string> names;  // Still to be compared, last first.
    size_t path_size;
  };

  void report(OverlayChange::Kind kind) {
    change_.kind = kind;
    stopped_ = !visit_(change_);
  }

  Result<void> compare(const NodeRef& ours, const InodeRef& base, bool is_root) {
    if (!ours) {
      if (base) report(OverlayChange::Kind::kRemoved);
      return {};
    }
    if (!ours->has_upper() && ours->lower() == base) return {};
    const bool is_directory = ours->type() == FileType::kDirectory;
    const bool both_directories = is_directory && base && base->type() == FileType::kDirectory;
    if (!base) {
      if (!is_root) report(OverlayChange::Kind::kAdded);
    } else if (!both_directories || TRY(access_differs(*ours, *base))) {
      report(OverlayChange::Kind::kModified);
    }
    if (!is_directory || stopped_) return {};
    return descend(std::static_pointer_cast<Directory>(ours), both_directories ? base : nullptr);
  }

  Result<bool> access_differs(Inode& ours, Inode& base) {
    const Attributes now = TRY(ours.attributes(task_));
    const Attributes then = TRY(base.attributes(task_));
    return now.permissions != then.permissions || now.uid != then.uid || now.gid != then.gid;
  }

  Result<void> descend(const std::shared_ptr<Directory>& ours, const InodeRef& base) {
    std::vector<std::string> names;
    if (ours->lower() == base) {
      names = TRY(ours->upper_names(task_));
    } else {
      TRY(add_names(*ours, names));
      if (base) TRY(add_names(*base, names));
    }
    std::sort(names.begin(), names.end(), std::greater<>());
    names.erase(std::unique(names.begin(), names.end()), names.end());
    levels_.push_back({ours, base, std::move(names), change_.path.size()});
    return {};
  }

  Result<void> add_names(Inode& directory, std::vector<std::string>& names) {
    auto entries = TRY(directory.list(task_));
    for (DirectoryEntry& entry : entries) names.push_back(std::move(entry.name));
    return {};
  }

  Task& task_;
  Visitor visit_;
  std::vector<Level> levels_;
  OverlayChange change_{};
  bool stopped_ = false;
};

}  // namespace
}  // namespace overlay

Result<InodeRef> make_overlay(Task& task, InodeRef lower, InodeRef upper,
                              UpperAttributes attributes) {
  using overlay::Envelope;
  if (upper->type() != FileType::kDirectory) return Errno{ENOTDIR};
  Kernel& kernel = upper->file_system().kernel();
  const bool single_file = lower && lower->type() != FileType::kDirectory;
  if (single_file) {
    lower = std::make_shared<Envelope>(std::make_shared<FileSystem>(kernel, "overlay", 0), lower);
  }
  const auto volume = std::make_shared<overlay::Volume>(
      kernel, lower, overlay::UpperLayer(std::move(upper), attributes));
  TRY(volume->upper().open(task));

  overlay::NodeRef root = TRY(overlay::Node::make(*volume, FileType::kDirectory, lower));
  overlay::Stored stored = TRY(volume->upper().root(task));
  if (stored.record || !lower) root->attach(std::move(stored));
  if (single_file) return root->lookup(task, Envelope::kName);
  return root;
}

void guard_overlay(Inode& root, OverlayGuard guard) {
  static_cast<overlay::Node&>(root).volume().set_guard(root.type(), std::move(guard));
}

Result<void> list_overlay_changes(Task& task, Inode& root,
                                  FunctionRef<bool(const OverlayChange&)> visit) {
  const auto node = std::static_pointer_cast<overlay::Node>(root.shared_from_this());
  if (root.type() == FileType::kDirectory) return overlay::Comparison(task, visit).run(node);
  if (node->has_upper()) visit({OverlayChange::Kind::kModified, ""});
  return {};
}

Result<uint64_t> count_overlay_changes(Task& task, Inode& root, uint64_t limit) {
  uint64_t count = 0;
  if (limit == 0) return count;
  TRY(list_overlay_changes(task, root, [&](const OverlayChange&) { return ++count < limit; }));
  return count;
}

}  // namespace cordon::sentry
