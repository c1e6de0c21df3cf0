#include "sentry/fs/synthetic/tree.h"

#include <fcntl.h>

#include <algorithm>
#include <charconv>
#include <climits>
#include <map>

#include "sentry/kernel/task.h"
#include "sentry/vfs/inode_files.h"

namespace cordon::sentry::synthetic {
namespace {

constexpr uint64_t kRootNumber = 1;

// A file keeps its number from one lookup to the next without anything being stored. The numbers
// have 53 bits, so that a double holds them.
uint64_t number_for(uint64_t directory, std::string_view name) {
  const uint64_t mixed = (std::hash<std::string_view>()(name) ^ directory) * 0x9e3779b97f4a7c15;
  return std::max(mixed >> 11, kRootNumber + 1);
}

// The number in a name such as "cpu7". Each number has only one spelling.
std::optional<int32_t> number_in(std::string_view name, std::string_view prefix) {
  if (!name.starts_with(prefix)) return std::nullopt;
  name.remove_prefix(prefix.size());
  int32_t number = -1;
  std::from_chars(name.begin(), name.end(), number);
  if (number < 0 || std::to_string(number) != name) return std::nullopt;
  return number;
}

std::string member_name(const Series& series, const Query& query, int32_t number) {
  if (series.name != nullptr) return series.name(query, number);
  return fmt::format("{}{}", series.entry.name, number);
}

std::optional<int32_t> member_number(const Series& series, const Query& query,
                                     std::string_view name) {
  if (series.name == nullptr) return number_in(name, series.entry.name);
  for (const int32_t number : series.numbers(query)) {
    if (series.name(query, number) == name) return number;
  }
  return std::nullopt;
}

class Node final : public Inode {
 public:
  Node(std::shared_ptr<FileSystem> file_system, const Entry& entry, SubjectRef subject,
       Charge charge)
      : Inode(file_system, entry.type),
        tree_(std::move(file_system)),
        entry_(entry),
        subject_(std::move(subject)),
        made_(Timespec::from(tree_->kernel().realtime())),
        charge_(std::move(charge)) {}
  ~Node() override;

  Result<Attributes> attributes(Task& task) override;
  Result<void> set_attributes(Task& task, const AttributeChange& change) override;
  Result<InodeRef> lookup(Task& task, std::string_view name) override;
  [[nodiscard]] bool lookups_are_stable() const override {
    return entry_.directory == nullptr || entry_.directory->series == nullptr;
  }
  [[nodiscard]] bool is_fleeting() const override {
    return parent_ && (!parent_->lookups_are_stable() || parent_->is_fleeting());
  }
  Result<std::vector<DirectoryEntry>> list(Task& task) override;
  Result<std::string> read_link(Task& task) override;
  Result<std::optional<Path>> jump(Task& task) override;
  Result<FileRef> open(Task& task, const Path& path, uint32_t flags) override;

  [[nodiscard]] Entry::Manner manner() const { return entry_.manner; }
  Result<Text> generate(Task& task) const;
  Result<void> store(Task& task, const Credentials& opener, std::string_view text) const;
  [[nodiscard]] const SubjectRef& subject() const { return subject_; }

 private:
  // A query that the entry's guard has let through. ENOENT if the subject has gone.
  Result<Query> admit(Task& task) const;
  Result<InodeRef> add_child(std::string_view name, const Entry& entry, SubjectRef subject);

  std::shared_ptr<FileSystem> tree_;
  const Entry& entry_;
  SubjectRef subject_;
  Timespec made_;
  Charge charge_;
  std::shared_ptr<Node> parent_;
  std::string name_;
  uint64_t number_ = kRootNumber;
  std::map<std::string, Node*, std::less<>> children_;  // Those that something refers to.
};

// Shows the text as it was at the last read from its start, so that a reader sees one whole.
class TextFile final : public File {
 public:
  TextFile(Path path, uint32_t flags, std::shared_ptr<const Node> node, CredentialsRef opener,
           Charge charge)
      : File(std::move(path), flags),
        node_(std::move(node)),
        opener_(std::move(opener)),
        charge_(std::move(charge)) {}

  Result<size_t> read(Task& task, Sink& sink) override {
    TRY(prepare(task, position_));
    const size_t size = TRY(copy(sink, position_));
    position_ += size;
    return size;
  }

  Result<size_t> read_at(Task& task, Sink& sink, uint64_t offset) override {
    TRY(prepare(task, offset));
    return copy(sink, offset);
  }

  Result<size_t> write(Task& task, Source& source) override {
    std::array<std::byte, kPageSize> text;
    const size_t size = TRY(source.peek(text));
    TRY(node_->store(task, *opener_, as_text(Bytes(text).first(size))));
    const size_t all = source.remaining();
    source.skip(all);
    return all;
  }

  Result<size_t> write_at(Task& task, Source& source, uint64_t /*offset*/) override {
    return write(task, source);
  }

  WaitQueue* wait_queue(const Task& /*task*/) override {
    return is_watched() ? &changes_ : nullptr;
  }
  Events poll(const Task& task) override { return is_watched() ? kReadable : File::poll(task); }

  // The end is not known before the text is made.
  Result<uint64_t> seek(Task& /*task*/, int64_t offset, int whence) override {
    if (whence == SEEK_END && node_->manner() == Entry::Manner::kMemory) whence = SEEK_SET;
    if (whence != SEEK_SET && whence != SEEK_CUR) return Errno{EINVAL};
    position_ = TRY(offset_from(whence == SEEK_CUR ? position_ : 0, offset));
    return position_;
  }

 private:
  static constexpr size_t kLargestCopy = 128 * kKiB;

  [[nodiscard]] bool is_watched() const { return node_->manner() == Entry::Manner::kWatched; }

  Result<void> prepare(Task& task, uint64_t offset) {
    if (offset != 0 && text_) return {};
    auto text = node_->generate(task);
    if (text.failed_with(ENOENT)) return Errno{ESRCH};
    text_ = TRY(text);
    return {};
  }

  // Keeps the kernel lock, so the position needs no mutex of its own.
  Result<size_t> copy(Sink& sink, uint64_t offset) const {
    const Bytes bytes = text_ ? text_bytes(text_->string()) : Bytes();
    if (offset >= bytes.size()) return 0;
    return sink.put(bytes.subspan(offset, std::min(bytes.size() - offset, kLargestCopy)));
  }

  std::shared_ptr<const Node> node_;
  CredentialsRef opener_;
  Charge charge_;
  std::optional<Text> text_;
  uint64_t position_ = 0;
  WaitQueue changes_;  // Silent: a change of mounts is not reported.
};

Node::~Node() {
  if (parent_ == nullptr) return;
  const auto found = parent_->children_.find(name_);
  if (found != parent_->children_.end() && found->second == this) parent_->children_.erase(found);
}

Result<Query> Node::admit(Task& task) const {
  if (!subject_->exists()) return Errno{ENOENT};
  const Query query{task, subject_};
  if (entry_.admit != nullptr) TRY(entry_.admit(query));
  return query;
}

Result<Attributes> Node::attributes(Task& task) {
  Attributes attributes{.device = tree_->device(),
                        .number = number_,
                        .permissions = entry_.permissions,
                        .represented_device = entry_.represented_device,
                        .accessed = made_,
                        .modified = made_,
                        .changed = made_};
  if (const Directory* directory = entry_.directory) {
    const auto is_directory = [](const Entry& entry) { return entry.directory != nullptr; };
    attributes.links = 2 + static_cast<uint32_t>(std::count_if(
                               directory->entries.begin(), directory->entries.end(), is_directory));
    if (const Series* series = directory->series; series != nullptr && series->count != nullptr) {
      attributes.links += series->count({task, subject_});
    }
  }
  subject_->describe(type(), attributes);
  return attributes;
}

Result<void> Node::set_attributes(Task& /*task*/, const AttributeChange& change) {
  // A setting has no size to change, and Linux lets a writer truncate it all the same.
  if (change.size && entry_.store != nullptr) return {};
  return subject_->change(change);
}

Result<InodeRef> Node::lookup(Task& task, std::string_view name) {
  const Query query = TRY(admit(task));
  const auto known = children_.find(name);
  if (known != children_.end() && known->second->subject_->exists()) {
    return known->second->shared_from_this();
  }
  for (const Entry& entry : entry_.directory->entries) {
    if (entry.name == name) return add_child(name, entry, subject_);
  }
  if (const Series* series = entry_.directory->series) {
    const auto number = member_number(*series, query, name);
    auto member = number ? series->find(query, *number) : nullptr;
    if (member != nullptr && member->exists()) return add_child(name, series->entry, member);
  }
  return Errno{ENOENT};
}

Result<InodeRef> Node::add_child(std::string_view name, const Entry& entry, SubjectRef subject) {
  constexpr uint64_t kFootprint = 2 * sizeof(Node);  // With its subject and its place in the map.
  auto charge = TRY(Charge::of(tree_->kernel().heap(), kFootprint));
  auto child = std::make_shared<Node>(tree_, entry, std::move(subject), std::move(charge));
  child->parent_ = std::static_pointer_cast<Node>(shared_from_this());
  child->name_ = name;
  child->number_ = number_for(number_, name);
  children_[child->name_] = child.get();
  return child;
}

Result<std::vector<DirectoryEntry>> Node::list(Task& task) {
  const Query query = TRY(admit(task));
  std::vector<DirectoryEntry> listing;
  const auto add = [&](const std::string& name, FileType type) {
    listing.push_back({name, number_for(number_, name), type});
  };
  for (const Entry& entry : entry_.directory->entries) add(std::string(entry.name), entry.type);
  if (const Series* series = entry_.directory->series) {
    for (const int32_t number : series->numbers(query)) {
      add(member_name(*series, query, number), series->entry.type);
    }
  }
  return listing;
}

Result<std::string> Node::read_link(Task& task) {
  if (const auto place = TRY(jump(task))) {
    std::string text = place->describe(task.fs().root);
    if (text.size() >= PATH_MAX) return Errno{ENAMETOOLONG};
    return text;
  }
  return TRY(generate(task)).string();
}

Result<std::optional<Path>> Node::jump(Task& task) {
  if (entry_.jump == nullptr) return std::optional<Path>();
  return std::optional(TRY(entry_.jump(TRY(admit(task)))));
}

Result<FileRef> Node::open(Task& task, const Path& path, uint32_t flags) {
  const Query query = TRY(admit(task));
  if (entry_.open != nullptr) return entry_.open(query, path, flags);
  if (type() != FileType::kRegular) return Inode::open(task, path, flags);
  // Not even root can change what has no way to be changed.
  if ((flags & O_ACCMODE) != O_RDONLY && entry_.store == nullptr) return Errno{EACCES};
  auto charge = TRY(Charge::of(task.kernel().heap(), sizeof(TextFile)));
  auto node = std::static_pointer_cast<const Node>(shared_from_this());
  return std::make_shared<TextFile>(path, flags, std::move(node), task.resources.credentials,
                                    std::move(charge));
}

Result<Text> Node::generate(Task& task) const {
  Text text(task.kernel().heap());
  TRY(entry_.show(TRY(admit(task)), text));
  TRY(text.status());
  return text;
}

Result<void> Node::store(Task& task, const Credentials& opener, std::string_view text) const {
  if (!subject_->exists()) return Errno{ESRCH};
  TRY(admit(task));
  return entry_.store({task, subject_, &opener}, text);
}

}  // namespace

InodeRef create_tree(std::shared_ptr<FileSystem> file_system, const Entry& root,
                     SubjectRef subject) {
  Charge nothing(file_system->kernel().heap());
  return std::make_shared<Node>(std::move(file_system), root, std::move(subject),
                                std::move(nothing));
}

SubjectRef subject_of(const Inode& inode) {
  const auto* node = dynamic_cast<const Node*>(&inode);
  return node != nullptr ? node->subject() : nullptr;
}

}  // namespace cordon::sentry::synthetic
