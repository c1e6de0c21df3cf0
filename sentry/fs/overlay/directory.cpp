#include "sentry/fs/overlay/directory.h"

#include <unordered_set>

#include "sentry/fs/overlay/regular_file.h"

namespace cordon::sentry::overlay {
namespace {

Record record_for(const NewNode& node, Timespec now) {
  return {node.type, node.permissions, node.uid, node.gid, node.represented_device, now, now, now};
}

}  // namespace

bool Directory::lookups_are_stable() const { return !lower_ || lower_->lookups_are_stable(); }

Result<InodeRef> Directory::lookup(Task& task, std::string_view name) {
  NodeRef child;
  // Most lookups are in directories that nobody has changed, and need no lock. Any change starts
  // by giving the directory an upper half.
  InodeRef lower = upper_ ? nullptr : TRY(find_lower(task, name));
  if (!upper_) {
    child = TRY(lower_child(name, std::move(lower)));
  } else {
    const Volume::Lock lock(task, volume());
    child = TRY(find(task, name));
  }
  if (!child) return Errno{ENOENT};
  return child;
}

Result<NodeRef> Directory::find(Task& task, std::string_view name) {
  if (nameless_) return NodeRef();
  if (upper_) {
    UpperLayer::Found found = TRY(volume().upper().find(task, upper_->body, name));
    if (found.whiteout) return NodeRef();
    if (found.file) return upper_child(task, name, std::move(*found.file));
  }
  return lower_child(name, TRY(find_lower(task, name)));
}

Result<InodeRef> Directory::find_lower(Task& task, std::string_view name) {
  if (!lower_) return InodeRef();
  auto known = lower_children_.find(name);
  if (known != lower_children_.end() && lookups_are_stable()) return known->second->lower_;
  InodeRef lower = TRY(lookup_if_present(task, *lower_, name));
  known = lower_children_.find(name);
  if (known != lower_children_.end() && known->second->lower_ != lower) {
    // The host has taken that file away, so changes to it must not land on its old name.
    known->second->nameless_ = true;
    lower_children_.erase(known);
  }
  return lower;
}

// `lower` is what `find_lower` has just given.
Result<NodeRef> Directory::lower_child(std::string_view name, InodeRef lower) {
  if (!lower) return NodeRef();
  if (const auto known = lower_children_.find(name); known != lower_children_.end()) {
    return std::static_pointer_cast<Node>(known->second->shared_from_this());
  }
  const FileType type = lower->type();
  NodeRef child = TRY(Node::make(volume(), type, std::move(lower)));
  child->set_home(*this, name);
  lower_children_.emplace(name, child.get());
  return child;
}

void Directory::forget_lower_child(std::string_view name, const Node& child) {
  const auto known = lower_children_.find(name);
  if (known != lower_children_.end() && known->second == &child) lower_children_.erase(known);
}

Result<NodeRef> Directory::upper_child(Task& task, std::string_view name, Stored stored) {
  if (NodeRef known = volume().node_for(*stored.entry)) return known;
  const FileType type = stored.type();
  InodeRef lower;
  if (type == FileType::kDirectory && !stored.record) {
    lower = TRY(find_lower(task, name));
  } else if (stored.record && stored.record->origin &&
             (type == FileType::kDirectory || !stored.body)) {
    lower = TRY(volume().find_origin(task, *stored.record->origin));
  }
  if (lower && lower->type() != type) lower.reset();
  NodeRef child = TRY(Node::make(volume(), type, std::move(lower)));
  child->attach(std::move(stored));
  child->set_home(*this, name);
  return child;
}

Result<std::vector<DirectoryEntry>> Directory::list(Task& task) {
  if (!upper_) return lower_->list(task);
  const Volume::Lock lock(task, volume());
  return merge(task);
}

Result<std::vector<DirectoryEntry>> Directory::merge(Task& task) {
  std::vector<DirectoryEntry> entries;
  if (nameless_) return entries;
  if (lower_) entries = TRY(lower_->list(task));
  if (!upper_) return entries;

  UpperLayer::Listing upper = TRY(volume().upper().list(task, upper_->body));
  if (!entries.empty()) {
    std::unordered_set<std::string_view> hidden(upper.whiteouts.begin(), upper.whiteouts.end());
    for (const DirectoryEntry& entry : upper.files) hidden.insert(entry.name);
    std::erase_if(entries,
                  [&](const DirectoryEntry& entry) { return hidden.contains(entry.name); });
  }
  for (DirectoryEntry& entry : upper.files) {
    entry.number = volume().number_for(entry.number);
    entries.push_back(std::move(entry));
  }
  return entries;
}

Result<std::vector<std::string>> Directory::upper_names(Task& task) {
  const Volume::Lock lock(task, volume());
  if (!upper_ || nameless_) return std::vector<std::string>();
  UpperLayer::Listing upper = TRY(volume().upper().list(task, upper_->body));
  std::vector<std::string> names = std::move(upper.whiteouts);
  for (DirectoryEntry& entry : upper.files) names.push_back(std::move(entry.name));
  return names;
}

// Checks that `name` is free, and says whether that is thanks to a whiteout.
Result<bool> Directory::prepare_for_entry(Task& task, std::string_view name) {
  if (nameless_) return Errno{ENOENT};
  const UpperLayer::Found found =
      upper_ ? TRY(volume().upper().find(task, upper_->body, name)) : UpperLayer::Found{};
  if (found.file || (!found.whiteout && TRY(find_lower(task, name)))) return Errno{EEXIST};
  TRY(copy_up(task));
  return found.whiteout;
}

Result<void> Directory::check_entry(Task& task, gofer::Operation operation, std::string_view name,
                                    FileType type) const {
  if (!volume().is_guarded()) return {};
  std::vector<std::string> path = TRY(path_to(name));
  return volume().ask_guard(task, {operation, type_bits(type), std::move(path)});
}

Result<void> Directory::check_move(Task& task, std::string_view name, const Directory& to,
                                   std::string_view new_name) {
  if (!volume().is_guarded()) return {};
  const FileType moved = TRY(lookup(task, name))->type();
  gofer::Intent intent{gofer::Operation::kRename, type_bits(moved)};
  intent.path = TRY(path_to(name));
  intent.destination = TRY(to.path_to(new_name));
  return volume().ask_guard(task, std::move(intent));
}

Result<InodeRef> Directory::create(Task& task, std::string_view name, const NewNode& node) {
  TRY(check_entry(task, gofer::Operation::kCreate, name, node.type));
  const Volume::Lock lock(task, volume());
  const bool over_whiteout = TRY(prepare_for_entry(task, name));
  NodeRef child = TRY(Node::make(volume(), node.type, nullptr));
  TRY(child->store_in(task, *this, name,
                      {.record = record_for(node, volume().now()),
                       .needs_record = over_whiteout && node.type == FileType::kDirectory,
                       .link_target = node.link_target}));
  child->set_home(*this, name);
  if (node.type == FileType::kRegular) static_cast<RegularFile&>(*child).permit_first_opening();
  return child;
}

Result<InodeRef> Directory::create_unnamed(Task& task, const NewNode& node) {
  const Volume::Lock lock(task, volume());
  NodeRef file = TRY(Node::make(volume(), node.type, nullptr));
  file->attach(TRY(volume().upper().create_unnamed(task, record_for(node, volume().now()))));
  return file;
}

Result<void> Directory::link(Task& task, std::string_view name, Inode& target) {
  if (&target.file_system() != &file_system()) return Errno{EXDEV};
  if (target.type() == FileType::kDirectory) return Errno{EPERM};
  auto& file = static_cast<Node&>(target);
  TRY(file.check_change(task, gofer::Operation::kLink));
  TRY(check_entry(task, gofer::Operation::kCreate, name, file.type()));
  const Volume::Lock lock(task, volume());
  TRY(prepare_for_entry(task, name));
  if (!file.nameless_) {
    TRY(file.prepare_for_link(task));
    return volume().upper().link(task, upper_->body, name, *file.upper_->entry);
  }
  if (!file.has_body()) return Errno{ENOENT};
  const Blueprint plan{.record = TRY(file.describe(task)),
                       .needs_record = file.upper_->record.has_value(),
                       .body = file.upper_->body};
  TRY(file.store_in(task, *this, name, plan));
  file.set_home(*this, name);
  return {};
}

Result<void> Directory::check_removable(Task& task, Node& node) {
  if (node.type() != FileType::kDirectory) return {};
  if (!TRY(static_cast<Directory&>(node).merge(task)).empty()) return Errno{ENOTEMPTY};
  return {};
}

Result<void> Directory::remove(Task& task, std::string_view name, Inode& child) {
  auto& node = static_cast<Node&>(child);
  TRY(check_entry(task, gofer::Operation::kRemove, name, node.type()));
  const Volume::Lock lock(task, volume());
  if (nameless_ || node.nameless_) return Errno{ENOENT};
  TRY(check_removable(task, node));
  const bool hides_lower = !node.upper_ || TRY(find_lower(task, name));
  const bool last = TRY(node.has_one_name(task));
  TRY(copy_up(task));
  TRY(volume().upper().erase(task, upper_->body, name, hides_lower));
  if (last) node.lose_last_name(task);
  return {};
}

Result<void> Directory::rename(Task& task, std::string_view name, Inode& to,
                               std::string_view new_name, RenameMode mode) {
  auto& destination = static_cast<Directory&>(to);
  TRY(check_move(task, name, destination, new_name));
  if (mode == RenameMode::kExchange) TRY(destination.check_move(task, new_name, *this, name));
  const Volume::Lock lock(task, volume());
  const NodeRef source = TRY(find(task, name));
  const NodeRef target = TRY(destination.find(task, new_name));
  if (!source || destination.nameless_) return Errno{ENOENT};
  if (!target && mode == RenameMode::kExchange) return Errno{ENOENT};
  if (target && mode == RenameMode::kNoReplace) return Errno{EEXIST};
  if (source == target) return {};
  if (mode == RenameMode::kExchange) {
    return exchange(task, name, *source, destination, new_name, *target);
  }

  if (target) TRY(check_removable(task, *target));
  const bool target_goes = target && TRY(target->has_one_name(task));
  const bool hides_lower = TRY(find_lower(task, name)) != nullptr;
  TRY(destination.copy_up(task));
  TRY(source->prepare_for_move(task, destination, new_name));
  TRY(volume().upper().move(task, upper_->body, name, destination.upper_->body, new_name,
                            hides_lower));
  source->set_home(destination, new_name);
  if (target_goes) target->lose_last_name(task);
  return {};
}

Result<void> Directory::exchange(Task& task, std::string_view name, Node& source, Directory& to,
                                 std::string_view new_name, Node& target) {
  TRY(source.prepare_for_move(task, to, new_name));
  TRY(target.prepare_for_move(task, *this, name));
  TRY(volume().upper().exchange(task, upper_->body, name, to.upper_->body, new_name));
  source.set_home(to, new_name);
  target.set_home(*this, name);
  return {};
}

}  // namespace cordon::sentry::overlay
