// The tree of a tmpfs. Nothing here gives up the kernel lock, so every change is atomic.
#include "sentry/fs/tmpfs/tmpfs.h"

#include <map>

#include "sentry/fs/tmpfs/node.h"
#include "sentry/fs/tmpfs/regular_file.h"
#include "sentry/kernel/kernel.h"

namespace cordon::sentry {
namespace tmpfs {
namespace {

using NodeRef = std::shared_ptr<Node>;

Result<NodeRef> make_node(const std::shared_ptr<Volume>& volume, const NewNode& node);

class Symlink : public Node {
 public:
  Symlink(const std::shared_ptr<Volume>& volume, const NewNode& node, Charge charge)
      : Node(volume, node, std::move(charge)), target_(node.link_target) {
    attributes_.size = target_.size();
  }

  Result<std::string> read_link(Task& /*task*/) override {
    note_access();
    return target_;
  }

 private:
  std::string target_;
};

class Directory : public Node {
 public:
  using Node::Node;
  ~Directory() override;

  Result<Attributes> attributes(Task& task) override;
  Result<InodeRef> lookup(Task& task, std::string_view name) override;
  Result<std::vector<DirectoryEntry>> list(Task& task) override;
  Result<InodeRef> create(Task& task, std::string_view name, const NewNode& node) override;
  Result<InodeRef> create_unnamed(Task& task, const NewNode& node) override;
  Result<void> link(Task& task, std::string_view name, Inode& target) override;
  Result<void> remove(Task& task, std::string_view name, Inode& child) override;
  Result<void> rename(Task& task, std::string_view name, Inode& to, std::string_view new_name,
                      RenameMode mode) override;

  // Its name, and its own ".".
  void gain_name() override { attributes_.links = 2; }
  void lose_name() override;

 private:
  struct NameCharge {
    Charge stored;
    Charge listed;
  };
  struct Entry {
    NodeRef node;
    NameCharge charge;
  };
  using Entries = std::map<std::string, Entry, std::less<>>;

  static Directory* from(Node& node) {
    return node.type() == FileType::kDirectory ? static_cast<Directory*>(&node) : nullptr;
  }
  static Result<void> check_removable(Node& node);

  Result<NameCharge> charge_for_name(std::string_view name);
  NodeRef replace(Entry& entry, NodeRef node);
  void insert(std::string_view name, NodeRef node, NameCharge charge);
  NodeRef extract(Entries::iterator entry);

  Entries entries_;
};

// A tree may be deeper than the stack.
Directory::~Directory() {
  std::vector<NodeRef> doomed;
  const auto take_subdirectories = [&](Directory& directory) {
    for (auto& [name, entry] : directory.entries_) {
      if (from(*entry.node) != nullptr) doomed.push_back(std::move(entry.node));
    }
    directory.entries_.clear();
  };
  take_subdirectories(*this);
  while (!doomed.empty()) {
    const NodeRef next = std::move(doomed.back());
    doomed.pop_back();
    if (next.use_count() == 1) take_subdirectories(*from(*next));
  }
}

void Directory::lose_name() {
  attributes_.links = 0;
  note_change();
}

Result<Attributes> Directory::attributes(Task& /*task*/) {
  constexpr uint64_t kEntrySize = 20;  // What Linux's tmpfs makes up.
  attributes_.size = (entries_.size() + 2) * kEntrySize;
  return attributes_;
}

Result<InodeRef> Directory::lookup(Task& /*task*/, std::string_view name) {
  const auto found = entries_.find(name);
  if (found == entries_.end()) return Errno{ENOENT};
  return found->second.node;
}

Result<std::vector<DirectoryEntry>> Directory::list(Task& /*task*/) {
  std::vector<DirectoryEntry> listing;
  listing.reserve(entries_.size());
  for (const auto& [name, entry] : entries_) {
    listing.push_back({name, entry.node->number(), entry.node->type()});
  }
  note_access();
  return listing;
}

Result<InodeRef> Directory::create(Task& /*task*/, std::string_view name, const NewNode& node) {
  NameCharge charge = TRY(charge_for_name(name));
  NodeRef child = TRY(make_node(volume().shared_from_this(), node));
  child->gain_name();
  insert(name, child, std::move(charge));
  return child;
}

Result<InodeRef> Directory::create_unnamed(Task& /*task*/, const NewNode& node) {
  return TRY(make_node(volume().shared_from_this(), node));
}

Result<void> Directory::link(Task& /*task*/, std::string_view name, Inode& target) {
  if (&target.file_system() != &file_system()) return Errno{EXDEV};
  if (target.type() == FileType::kDirectory) return Errno{EPERM};
  NameCharge charge = TRY(charge_for_name(name));
  const auto node = std::static_pointer_cast<Node>(target.shared_from_this());
  node->gain_name();
  node->note_change();
  insert(name, node, std::move(charge));
  return {};
}

Result<void> Directory::remove(Task& /*task*/, std::string_view name, Inode& /*child*/) {
  const auto found = entries_.find(name);
  if (found == entries_.end()) return Errno{ENOENT};
  TRY(check_removable(*found->second.node));
  extract(found)->lose_name();
  return {};
}

Result<void> Directory::rename(Task& /*task*/, std::string_view name, Inode& to,
                               std::string_view new_name, RenameMode mode) {
  auto& destination = static_cast<Directory&>(to);
  const auto source = entries_.find(name);
  const auto target = destination.entries_.find(new_name);
  if (source == entries_.end()) return Errno{ENOENT};
  const NodeRef moved = source->second.node;

  if (target == destination.entries_.end()) {
    if (mode == RenameMode::kExchange) return Errno{ENOENT};
    NameCharge charge = TRY(destination.charge_for_name(new_name));
    destination.insert(new_name, extract(source), std::move(charge));
  } else if (mode == RenameMode::kNoReplace) {
    return Errno{EEXIST};
  } else if (target->second.node == moved) {
    return {};
  } else if (mode == RenameMode::kExchange) {
    replace(source->second, destination.replace(target->second, moved));
    source->second.node->note_change();
  } else {
    TRY(check_removable(*target->second.node));
    destination.replace(target->second, extract(source))->lose_name();
  }
  moved->note_change();
  return {};
}

Result<void> Directory::check_removable(Node& node) {
  const Directory* directory = from(node);
  if (directory != nullptr && !directory->entries_.empty()) return Errno{ENOTEMPTY};
  return {};
}

// Also checks that the name can be added.
Result<Directory::NameCharge> Directory::charge_for_name(std::string_view name) {
  if (attributes_.links == 0) return Errno{ENOENT};
  if (entries_.contains(name)) return Errno{EEXIST};
  static_assert(2 * sizeof(DirectoryEntry) <= Volume::kNameCost);  // A vector may be half empty.
  const uint64_t cost = Volume::kNameCost + name.size();
  Charge stored = TRY(volume().charge(cost));
  Charge listed = TRY(volume().quota()->set_aside(cost));
  return NameCharge{std::move(stored), std::move(listed)};
}

// Every change to an entry comes through here. Either node may be null.
NodeRef Directory::replace(Entry& entry, NodeRef node) {
  // A subdirectory's ".." is a link to this one.
  if (node && from(*node) != nullptr) ++attributes_.links;
  if (entry.node && from(*entry.node) != nullptr) --attributes_.links;
  note_modification();
  return std::exchange(entry.node, std::move(node));
}

void Directory::insert(std::string_view name, NodeRef node, NameCharge charge) {
  replace(entries_.emplace(name, Entry{nullptr, std::move(charge)}).first->second, std::move(node));
}

NodeRef Directory::extract(Entries::iterator entry) {
  NodeRef node = replace(entry->second, nullptr);
  entries_.erase(entry);
  return node;
}

Result<NodeRef> make_node(const std::shared_ptr<Volume>& volume, const NewNode& node) {
  static_assert(sizeof(RegularFile) < Volume::kInodeCost);
  Charge charge = TRY(volume->charge(Volume::kInodeCost + node.link_target.size()));
  switch (node.type) {
    case FileType::kRegular: return std::make_shared<RegularFile>(volume, node, std::move(charge));
    case FileType::kDirectory: return std::make_shared<Directory>(volume, node, std::move(charge));
    case FileType::kSymlink: return std::make_shared<Symlink>(volume, node, std::move(charge));
    default: return std::make_shared<Node>(volume, node, std::move(charge));
  }
}

}  // namespace
}  // namespace tmpfs

Result<InodeRef> make_tmpfs(Kernel& kernel, TmpfsOptions options) {
  const auto volume =
      std::make_shared<tmpfs::Volume>(kernel, std::move(options.scratch_files), options.size);
  auto root = TRY(tmpfs::make_node(volume, {.type = FileType::kDirectory,
                                            .permissions = options.permissions,
                                            .uid = options.uid,
                                            .gid = options.gid}));
  root->gain_name();
  return root;
}

Result<InodeRef> make_memory_file(Kernel& kernel, const NewNode& node, bool sealable) {
  // Linux keeps these in a tmpfs that is never mounted.
  struct Hidden {
    explicit Hidden(Kernel& kernel) : volume(std::make_shared<tmpfs::Volume>(kernel, nullptr)) {}
    std::shared_ptr<tmpfs::Volume> volume;
  };
  CHECK(node.type == FileType::kRegular);
  auto file = TRY(tmpfs::make_node(kernel.subsystem<Hidden>().volume, node));
  if (sealable) static_cast<tmpfs::RegularFile&>(*file).allow_sealing();
  return file;
}

}  // namespace cordon::sentry
