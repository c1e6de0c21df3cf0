#include "sentry/fs/overlay/node.h"

#include <linux/magic.h>

#include <algorithm>

#include "sentry/fs/overlay/directory.h"
#include "sentry/fs/overlay/regular_file.h"
#include "sentry/kernel/kernel.h"
#include "sentry/vfs/attribute_change.h"
#include "sentry/vfs/xattrs.h"

namespace cordon::sentry::overlay {
namespace {

// With the longest name, an upper half and a place in a table.
constexpr uint64_t kNodeCost = sizeof(RegularFile) + 512;
constexpr uint64_t kKeptNumberCost = 64;

// Lower files keep their inode numbers, so that what the host has cached about them, such as git's
// index, still holds. This moves the upper's out of the way, to where a double is still exact.
constexpr uint64_t kUpperNumberTag = uint64_t{0xc0d} << 40;

}  // namespace

Volume::Volume(Kernel& kernel, InodeRef lower_root, UpperLayer upper)
    : FileSystem(kernel, "overlay", OVERLAYFS_SUPER_MAGIC),
      lower_root_(std::move(lower_root)),
      upper_(std::move(upper)) {}

Timespec Volume::now() const { return Timespec::from(kernel().realtime()); }

Result<InodeRef> Volume::find_origin(Task& task, std::string_view path) const {
  InodeRef file = lower_root_;
  while (file && !path.empty()) {
    const std::string_view name = path.substr(0, path.find('/'));
    path.remove_prefix(std::min(path.size(), name.size() + 1));
    const bool legal = !name.empty() && name != "." && name != "..";
    if (!legal || file->type() != FileType::kDirectory) return InodeRef();
    file = TRY(lookup_if_present(task, *file, name));
  }
  return file;
}

uint64_t Volume::number_for(uint64_t entry_number) const {
  const auto kept = kept_numbers_.find(entry_number);
  return kept != kept_numbers_.end() ? kept->second.number : entry_number ^ kUpperNumberTag;
}

NodeRef Volume::node_for(const Inode& entry) const {
  const auto known = nodes_.find(&entry);
  if (known == nodes_.end()) return nullptr;
  return std::static_pointer_cast<Node>(known->second->shared_from_this());
}

void Volume::set_guard(FileType root_type, OverlayGuard guard) {
  is_single_file_ = root_type != FileType::kDirectory;
  guard_ = std::move(guard);
}

Result<void> Volume::ask_guard(Task& task, gofer::Intent intent) const {
  if (is_single_file_) intent.path.clear();
  return guard_(task, std::move(intent));
}

Result<NodeRef> Node::make(Volume& volume, FileType type, InodeRef lower) {
  Charge charge = TRY(Charge::of(volume.kernel().heap(), kNodeCost));
  if (type == FileType::kDirectory) {
    return std::make_shared<Directory>(volume, type, std::move(lower), std::move(charge));
  }
  if (type == FileType::kRegular) {
    return std::make_shared<RegularFile>(volume, type, std::move(lower), std::move(charge));
  }
  return std::make_shared<Node>(volume, type, std::move(lower), std::move(charge));
}

Node::Node(Volume& volume, FileType type, InodeRef lower, Charge charge)
    : Inode(volume.shared_from_this(), type),
      lower_(std::move(lower)),
      charge_(std::move(charge)) {}

// The chain of parents may be deeper than the stack.
Node::~Node() {
  unregister();
  while (parent_.use_count() == 1) {
    Node& parent = *parent_;
    parent.unregister();
    parent_ = std::exchange(parent.parent_, nullptr);
  }
}

// A node is known by its upper entry, or for want of one by its name.
void Node::unregister() {
  if (upper_) {
    volume().nodes_.erase(upper_->entry.get());
  } else if (parent_) {
    parent_->forget_lower_child(name_, *this);
  }
}

void Node::attach(Stored upper) {
  number_ = volume().number_for(upper.number);
  replace_upper(std::move(upper));
}

void Node::replace_upper(Stored upper) {
  unregister();
  if (upper.entry) volume().nodes_[upper.entry.get()] = this;
  if (upper.body && type() != FileType::kDirectory) lower_.reset();
  nameless_ = !upper.entry;
  upper_ = std::make_shared<const Stored>(std::move(upper));
}

void Node::set_home(Directory& parent, std::string_view name) {
  parent_ = std::static_pointer_cast<Directory>(parent.shared_from_this());
  name_ = name;
}

Result<std::vector<std::string>> Node::path_to(std::string_view name) const {
  std::vector<std::string> names;
  if (!name.empty()) names.emplace_back(name);
  for (const Node* node = this; node->parent_; node = node->parent_.get()) {
    if (names.size() == gofer::kMaxDepth) return Errno{ENAMETOOLONG};
    names.push_back(node->name_);
  }
  std::reverse(names.begin(), names.end());
  return names;
}

Result<void> Node::check_change(Task& task, gofer::Operation operation) const {
  if (!volume().is_guarded() || nameless_) return {};
  std::vector<std::string> path = TRY(path_to());
  return volume().ask_guard(task, {operation, type_bits(type()), std::move(path)});
}

Result<InodeRef> Node::contents() const {
  if (has_body()) return upper_->body;
  if (!lower_) return Errno{ESTALE};
  return lower_;
}

Result<Attributes> Node::attributes(Task& task) {
  Attributes attributes = TRY(upper_ ? upper_attributes(task) : InodeRef(lower_)->attributes(task));
  attributes.device = volume().device();
  if (nameless_) attributes.links = 0;
  return attributes;
}

Result<Attributes> Node::upper_attributes(Task& task) {
  const std::shared_ptr<const Stored> upper = upper_;
  const InodeRef source = upper->body ? upper->body : lower_;
  Attributes attributes = source ? TRY(source->attributes(task)) : Attributes{};
  attributes.number = number_;
  if (const std::optional<Record>& record = upper->record) {
    attributes.permissions = record->permissions;
    attributes.uid = record->uid;
    attributes.gid = record->gid;
    attributes.represented_device = record->represented_device;
    if (!upper->body) {
      attributes.accessed = record->accessed;
      attributes.modified = record->modified;
      attributes.changed = record->changed;
    }
  }
  if (!upper->key.empty()) {
    const Attributes stub = TRY(upper->entry->attributes(task));
    attributes.links = stub.links;
    attributes.changed = std::max(attributes.changed, stub.changed);
  }
  // One link tells find and its like that the subdirectories have not been counted.
  if (type() == FileType::kDirectory && (lower_ || upper->record)) attributes.links = 1;
  return attributes;
}

Result<Record> Node::describe(Task& task) {
  const Attributes now = TRY(attributes(task));
  // Copy-up parts a lower file from its other links, so they cannot go on sharing its number.
  if (!upper_) number_ = now.links > 1 && type() != FileType::kDirectory ? 0 : now.number;
  return Record{type(),       now.permissions, now.uid,    now.gid, now.represented_device,
                now.accessed, now.modified,    now.changed};
}

// Where in the lower layer the lower half is. Only a record can say that it is not under the
// parent's, because whatever moves gets one first.
std::optional<std::string> Node::origin() const {
  const bool takes_origin = type() == FileType::kDirectory || type() == FileType::kRegular;
  if (!lower_ || !takes_origin) return std::nullopt;
  const auto recorded = [](const Node& node) {
    return node.upper_ && node.upper_->record && node.upper_->record->origin;
  };
  std::vector<const Node*> chain;
  const Node* top = this;
  for (; !recorded(*top) && top->parent_; top = top->parent_.get()) chain.push_back(top);
  std::string path = recorded(*top) ? *top->upper_->record->origin : "";
  for (; !chain.empty(); chain.pop_back()) {
    if (!path.empty()) path += '/';
    path += chain.back()->name_;
  }
  return path;
}

Result<void> Node::copy_up(Task& task) {
  if (upper_) return {};
  if (!nameless_) TRY(copy_up_parents(task));
  return copy_up_alone(task);
}

Result<void> Node::copy_up_parents(Task& task) {
  std::vector<Node*> missing;  // Each is kept alive by the one before it.
  for (Node* node = parent_.get(); node != nullptr; node = node->parent_.get()) {
    // Only changes on the host can leave a file below a directory that has gone.
    if (node->nameless_) return Errno{ESTALE};
    if (node->upper_) break;
    missing.push_back(node);
  }
  for (; !missing.empty(); missing.pop_back()) TRY(missing.back()->copy_up_alone(task));
  return {};
}

// Gives a new body what a record does not hold.
Result<void> Node::furnish(Task& task, Inode& body, const Record& record) const {
  if (const InodeRef lower = lower_) TRY(copy_xattrs(task, *lower, body));
  return body.set_attributes(task, {.accessed = record.accessed, .modified = record.modified});
}

Result<void> Node::copy_up_alone(Task& task) {
  Blueprint plan{TRY(describe(task)), type() == FileType::kRegular};
  if (plan.needs_record || !parent_ || !volume().upper().can_hold(plan.record)) {
    plan.record.origin = origin();
  }
  if (nameless_) {
    replace_upper({.record = std::move(plan.record)});
    return {};
  }
  if (!parent_) return copy_up_root(task, plan.record);
  if (type() == FileType::kSymlink) plan.link_target = TRY(lower_->read_link(task));
  TRY(store_at_home(task, plan));
  return upper_->body ? furnish(task, *upper_->body, plan.record) : Result<void>();
}

// The upper layer's root is there from the start. Its record is what marks it as in use.
Result<void> Node::copy_up_root(Task& task, const Record& record) {
  Stored root = TRY(volume().upper().root(task));
  root.record = record;
  TRY(volume().upper().save_record(task, root));
  TRY(furnish(task, *root.body, record));
  replace_upper(std::move(root));
  return {};
}

// Stores the file under a name, in place of whatever entry it had.
Result<void> Node::store_in(Task& task, Directory& directory, std::string_view name,
                            const Blueprint& plan) {
  Charge charge = TRY(Charge::of(volume().kernel().heap(), kKeptNumberCost));
  Stored stored = TRY(volume().upper().store(task, directory.upper_->body, name, plan));
  auto& kept = volume().kept_numbers_;
  if (upper_ && upper_->entry) kept.erase(upper_->number);
  const uint64_t natural = volume().number_for(stored.number);
  if (number_ == 0) number_ = natural;
  if (number_ != natural)
    kept.emplace(stored.number, Volume::KeptNumber{number_, std::move(charge)});
  replace_upper(std::move(stored));
  return {};
}

// To the guest the name was there all along, so its directory keeps its time.
Result<void> Node::store_at_home(Task& task, const Blueprint& plan) {
  const InodeRef directory = parent_->upper_->body;
  if (!directory) return Errno{ESTALE};
  const Timespec modified = TRY(directory->attributes(task)).modified;
  TRY(store_in(task, *parent_, name_, plan));
  return directory->set_attributes(task, {.modified = modified});
}

Result<void> Node::take_body(Task& task, const InodeRef& body) {
  const Record record = TRY(describe(task));
  TRY(furnish(task, *body, record));
  if (!upper_ && !nameless_) {
    TRY(copy_up_parents(task));
    return store_at_home(task, {.record = record, .body = body});
  }
  Stored upper = upper_ ? *upper_ : Stored{.record = record};
  upper.body = body;
  if (!nameless_) TRY(volume().upper().save_body(task, upper));
  replace_upper(std::move(upper));
  return {};
}

Result<void> Node::set_record(Task& task, Record record) {
  record.origin = origin();
  if (!nameless_ && upper_->key.empty() && type() != FileType::kDirectory) {
    return store_at_home(task, {std::move(record), true, {}, upper_->body});
  }
  Stored upper = *upper_;
  upper.record = std::move(record);
  if (!nameless_) TRY(volume().upper().save_record(task, upper));
  replace_upper(std::move(upper));
  return {};
}

Result<void> Node::set_attributes(Task& task, const AttributeChange& change) {
  TRY(check_change(task, gofer::Operation::kAttributes));
  return change_attributes(task, change);
}

Result<void> Node::change_attributes(Task& task, const AttributeChange& change) {
  const Volume::Lock lock(task, volume());
  TRY(copy_up(task));
  const InodeRef body = upper_->body;
  if (!upper_->record && volume().upper().is_faithful()) return body->set_attributes(task, change);

  Record record = TRY(describe(task));
  apply_change(change, volume().now(), record);
  if (!upper_->record && volume().upper().can_hold(record)) {
    return body->set_attributes(task, change);
  }
  if (!body || change.permissions || change.uid || change.gid) TRY(set_record(task, record));
  if (!body) return {};
  return body->set_attributes(task, {.accessed = change.accessed, .modified = change.modified});
}

Result<std::string> Node::get_xattr(Task& task, const std::string& name) {
  const Result<InodeRef> holder = contents();
  if (!holder.ok()) return Errno{ENODATA};
  return (*holder)->get_xattr(task, name);
}

Result<std::vector<std::string>> Node::list_xattrs(Task& task) {
  const Result<InodeRef> holder = contents();
  if (!holder.ok()) return std::vector<std::string>();
  return (*holder)->list_xattrs(task);
}

Result<void> Node::change_xattr(Task& task, const XattrChange& change) {
  TRY(check_change(task, gofer::Operation::kAttributes));
  const Volume::Lock lock(task, volume());
  TRY(copy_up(task));
  if (!has_body()) return Errno{EOPNOTSUPP};
  return InodeRef(upper_->body)->change_xattr(task, change);
}

Result<std::string> Node::read_link(Task& task) { return TRY(contents())->read_link(task); }

Result<void> Node::sync(Task& task) {
  return has_body() ? InodeRef(upper_->body)->sync(task) : Result<void>();
}

// Only a file with one name can be given a stub, so one that may come to need it gets it now.
Result<void> Node::prepare_for_link(Task& task) {
  TRY(copy_up(task));
  if (upper_->record || volume().upper().is_faithful()) return {};
  return set_record(task, TRY(describe(task)));
}

// Without a record, a directory would merge with whatever the lower layer has at its new place.
Result<void> Node::prepare_for_move(Task& task, Directory& to, std::string_view new_name) {
  TRY(copy_up(task));
  if (type() != FileType::kDirectory || upper_->record) return {};
  if (!lower_ && !TRY(to.find_lower(task, new_name))) return {};
  return set_record(task, TRY(describe(task)));
}

Result<bool> Node::has_one_name(Task& task) {
  return !upper_ || type() == FileType::kDirectory || TRY(attributes(task)).links <= 1;
}

void Node::lose_last_name(Task& task) {
  if (const std::shared_ptr<const Stored> old = upper_) {
    volume().kept_numbers_.erase(old->number);
    replace_upper({.body = old->body, .record = old->record});
    volume().upper().release(task, *old);
  } else {
    unregister();
    nameless_ = true;
  }
  parent_.reset();
}

}  // namespace cordon::sentry::overlay
