#include "sentry/fs/overlay/upper_layer.h"

#include <fmt/core.h>

#include "platform/base/defer.h"
#include "sentry/kernel/kernel.h"

namespace cordon::sentry::overlay {
namespace {

// A directory that looks empty to the guest has whiteouts, and a reserved directory with more.
constexpr int kEmptyDirectoryDepth = 2;

bool is_directory(const InodeRef& inode) { return inode->type() == FileType::kDirectory; }

bool has_contents(FileType type) {
  return type == FileType::kRegular || type == FileType::kDirectory || type == FileType::kSymlink;
}

bool is_special(FileType type) {
  return type == FileType::kFifo || type == FileType::kSocket ||
         type == FileType::kCharacterDevice || type == FileType::kBlockDevice;
}

// What an unprivileged owner must keep in order to go on using a file.
uint32_t owner_access(FileType type) { return type == FileType::kRegular ? 0600 : 0700; }

Result<InodeRef> occupant(Task& task, const Slot& slot) {
  return lookup_if_present(task, *slot.directory, slot.name);
}

// What the reserved directory of `directory` has under `name`, or null.
Result<InodeRef> find_reserved(Task& task, Inode& directory, std::string_view name) {
  const InodeRef reserved = TRY(lookup_if_present(task, directory, kReserved));
  if (!reserved) return InodeRef();
  if (!is_directory(reserved)) return kDamaged;
  return lookup_if_present(task, *reserved, name);
}

Result<void> rename(Task& task, const Slot& from, const Slot& to, RenameMode mode) {
  return from.directory->rename(task, from.name, *to.directory, to.name, mode);
}

// Moves a file in one step, whatever is in the way. That may be left behind in `from`.
Result<void> displace(Task& task, const Slot& from, const Slot& to) {
  const InodeRef old = TRY(occupant(task, to));
  const bool replaceable =
      !old || (!is_directory(old) && !is_directory(TRY(from.directory->lookup(task, from.name))));
  return rename(task, from, to, replaceable ? RenameMode::kReplace : RenameMode::kExchange);
}

// Removes what is in `slot`, and `depth` levels below it.
Result<void> purge(Task& task, const Slot& slot, int depth) {
  const InodeRef file = TRY(occupant(task, slot));
  if (!file) return {};
  if (is_directory(file) && depth > 0) {
    const auto entries = TRY(file->list(task));
    for (const DirectoryEntry& entry : entries) TRY(purge(task, {file, entry.name}, depth - 1));
  }
  return slot.directory->remove(task, slot.name, *file);
}

Result<Record> read_record(Task& task, const InodeRef& file) {
  if (!file || file->type() != FileType::kRegular) return kDamaged;
  std::vector<std::byte> bytes(std::min(TRY(file->attributes(task)).size, kMaxRecordSize));
  TRY(file->open_data(task, false));
  const Defer close([&] { file->close_data(false); });
  Sink sink(bytes);
  bytes.resize(TRY(file->read(task, sink, 0)));
  return Record::decode(bytes);
}

Result<void> write_record(Task& task, Inode& file, const Record& record) {
  const std::vector<std::byte> bytes = wire::encode(record);
  if (bytes.size() > kMaxRecordSize) return Errno{ENAMETOOLONG};
  TRY(file.open_data(task, true));
  const Defer close([&] { file.close_data(true); });
  Source source(bytes);
  while (source.remaining() != 0) TRY(file.write(task, source, source.done()));
  return {};
}

}  // namespace

Result<InodeRef> lookup_if_present(Task& task, Inode& directory, std::string_view name) {
  auto found = directory.lookup(task, name);
  if (found.failed_with(ENOENT)) return InodeRef();
  return found;
}

Result<void> UpperLayer::open(Task& task) {
  const Attributes attributes = TRY(root_->attributes(task));
  uid_ = attributes.uid;
  gid_ = attributes.gid;
  if (const InodeRef reserved = TRY(lookup_if_present(task, *root_, kReserved))) {
    if (!is_directory(reserved)) return kDamaged;
    TRY(purge(task, {reserved, std::string(kWork)}, kEmptyDirectoryDepth + 1));
  }
  return {};
}

Result<Stored> UpperLayer::root(Task& task) { return *TRY(interpret(task, root_)).file; }

bool UpperLayer::can_hold(const Record& record) const {
  if (faithful_) return true;
  const uint32_t access = owner_access(record.type);
  return has_contents(record.type) && record.uid == uid_ && record.gid == gid_ &&
         (record.permissions & (07000 | access)) == access;
}

NewNode UpperLayer::body_for(const Record& record, std::string link_target) const {
  NewNode node{record.type, record.permissions,        record.uid,
               record.gid,  record.represented_device, std::move(link_target)};
  if (can_hold(record)) return node;
  node.permissions = owner_access(record.type);
  node.uid = uid_;
  node.gid = gid_;
  return node;
}

// The clock sets it apart from the keys of earlier overlays.
std::string UpperLayer::fresh_key() const {
  Kernel& kernel = file_system().kernel();
  return fmt::format("{:016x}{:016x}", kernel.realtime().in_nanoseconds(), kernel.unique_id());
}

// Makes it if need be, which the guest must not take for a change to `parent`.
Result<InodeRef> UpperLayer::subdirectory(Task& task, const InodeRef& parent,
                                          std::string_view name) {
  if (InodeRef existing = TRY(lookup_if_present(task, *parent, name))) {
    if (!is_directory(existing)) return kDamaged;
    return existing;
  }
  const Timespec modified = TRY(parent->attributes(task)).modified;
  InodeRef made = TRY(parent->create(task, name, {FileType::kDirectory, 0700, uid_, gid_}));
  TRY(parent->set_attributes(task, {.modified = modified}));
  return made;
}

Result<InodeRef> UpperLayer::common_directory(Task& task, InodeRef& known, std::string_view name) {
  if (!known) known = TRY(subdirectory(task, TRY(subdirectory(task, root_, kReserved)), name));
  return known;
}

Result<Slot> UpperLayer::slot_for(Task& task, const InodeRef& directory, std::string_view name) {
  if (name != kReserved) return Slot{directory, std::string(name)};
  return Slot{TRY(subdirectory(task, directory, kReserved)), std::string(kEscaped)};
}

Result<Slot> UpperLayer::draft_slot(Task& task) {
  return Slot{TRY(common_directory(task, work_, kWork)), fresh_key()};
}

Result<UpperLayer::Found> UpperLayer::find(Task& task, const InodeRef& directory,
                                           std::string_view name) {
  const InodeRef entry = TRY(name == kReserved ? find_reserved(task, *directory, kEscaped)
                                               : lookup_if_present(task, *directory, name));
  return entry ? interpret(task, entry) : Found{};
}

Result<UpperLayer::Found> UpperLayer::interpret(Task& task, const InodeRef& entry) {
  const Attributes attributes = TRY(entry->attributes(task));
  Stored file{.entry = entry, .number = attributes.number, .body = entry};
  // Reading a link counts as an access, so links of other lengths are left alone.
  const bool may_be_marker =
      entry->type() == FileType::kSymlink &&
      (attributes.size == kWhiteout.size() || attributes.size == kMarker.size() + kKeySize);
  if (may_be_marker) {
    const std::string target = TRY(entry->read_link(task));
    if (target == kWhiteout) return Found{.whiteout = true};
    if (target.starts_with(kMarker)) {
      file.key = target.substr(kMarker.size());
      TRY(load_stub(task, file));
    }
  } else if (is_directory(entry)) {
    if (const InodeRef record = TRY(find_reserved(task, *entry, kRecord))) {
      file.record = TRY(read_record(task, record));
      if (file.record->type != FileType::kDirectory) return kDamaged;
    }
  }
  return Found{.file = std::move(file)};
}

Result<void> UpperLayer::load_stub(Task& task, Stored& file) {
  if (!is_key(file.key)) return kDamaged;
  const InodeRef files = TRY(common_directory(task, files_, kFiles));
  file.record = TRY(read_record(task, TRY(lookup_if_present(task, *files, file.key))));
  file.body = TRY(lookup_if_present(task, *files, body_name(file.key)));
  const FileType type = file.record->type;
  const bool sound = file.body ? file.body->type() == type && type != FileType::kDirectory
                               : type == FileType::kRegular || is_special(type);
  if (!sound) return kDamaged;
  return {};
}

Result<UpperLayer::Listing> UpperLayer::list(Task& task, const InodeRef& directory) {
  Listing listing;
  auto entries = TRY(directory->list(task));
  for (DirectoryEntry& entry : entries) {
    if (entry.type == FileType::kSymlink || entry.name == kReserved) {
      const Found found = TRY(find(task, directory, entry.name));
      if (found.whiteout) listing.whiteouts.push_back(entry.name);
      if (!found.file) continue;
      entry.type = found.file->type();
      entry.number = found.file->number;
    }
    listing.files.push_back(std::move(entry));
  }
  return listing;
}

// Puts what `make` makes in `slot`, so that nobody can find it half made.
Result<void> UpperLayer::place(Task& task, const Slot& slot, bool single_step, Builder make) {
  if (single_step && !TRY(occupant(task, slot))) return make(slot);
  const Slot draft = TRY(draft_slot(task));
  auto placed = make(draft);
  if (placed.ok()) placed = displace(task, draft, slot);
  discard(task, draft);
  return placed;
}

void UpperLayer::discard(Task& task, const Slot& slot) {
  ignore(purge(task, slot, kEmptyDirectoryDepth));  // What is left is out of the guest's sight.
}

Result<InodeRef> UpperLayer::create_marker(Task& task, const Slot& slot, std::string target) {
  return slot.directory->create(task, slot.name,
                                {FileType::kSymlink, 0777, uid_, gid_, 0, std::move(target)});
}

Result<void> UpperLayer::create_whiteout(Task& task, const Slot& slot) {
  TRY(create_marker(task, slot, std::string(kWhiteout)));
  return {};
}

Result<InodeRef> UpperLayer::create_body(Task& task, const Slot& slot, const Blueprint& plan) {
  if (!plan.body) {
    return slot.directory->create(task, slot.name, body_for(plan.record, plan.link_target));
  }
  TRY(slot.directory->link(task, slot.name, *plan.body));
  return plan.body;
}

Result<Stored> UpperLayer::store(Task& task, const InodeRef& directory, std::string_view name,
                                 const Blueprint& plan) {
  Stored file;
  if (plan.needs_record || !can_hold(plan.record) || plan.link_target.starts_with(kMarker)) {
    file.record = plan.record;
    if (plan.record.type != FileType::kDirectory) file.key = fresh_key();
  }
  const auto placed = place(task, TRY(slot_for(task, directory, name)), !file.record,
                            [&](const Slot& slot) { return build(task, slot, plan, file); });
  if (placed.ok()) return file;
  release(task, file);
  return placed.error();
}

Result<void> UpperLayer::build(Task& task, const Slot& slot, const Blueprint& plan, Stored& file) {
  if (file.key.empty()) {
    file.entry = file.body = TRY(create_body(task, slot, plan));
  } else {
    file.entry = TRY(create_marker(task, slot, std::string(kMarker) + file.key));
    if (plan.body || (has_contents(plan.record.type) && !plan.record.origin)) {
      const Slot home{TRY(common_directory(task, files_, kFiles)), body_name(file.key)};
      file.body = TRY(create_body(task, home, plan));
    }
  }
  file.number = TRY(file.entry->attributes(task)).number;
  return file.record ? save_record(task, file) : Result<void>();
}

Result<void> UpperLayer::save_record(Task& task, const Stored& file) {
  const Slot home = file.key.empty()
                        ? Slot{TRY(subdirectory(task, file.body, kReserved)), std::string(kRecord)}
                        : Slot{TRY(common_directory(task, files_, kFiles)), file.key};
  return place(task, home, false, [&](const Slot& slot) -> Result<void> {
    const InodeRef draft =
        TRY(slot.directory->create(task, slot.name, {FileType::kRegular, 0600, uid_, gid_}));
    return write_record(task, *draft, *file.record);
  });
}

Result<void> UpperLayer::save_body(Task& task, const Stored& file) {
  return TRY(common_directory(task, files_, kFiles))->link(task, body_name(file.key), *file.body);
}

void UpperLayer::release(Task& task, const Stored& file) {
  if (file.key.empty() || !files_) return;
  discard(task, {files_, file.key});
  discard(task, {files_, body_name(file.key)});
}

Result<Stored> UpperLayer::create_unnamed(Task& task, const Record& record) {
  Stored file{.body = TRY(root_->create_unnamed(task, body_for(record)))};
  file.number = TRY(file.body->attributes(task)).number;
  if (!can_hold(record)) file.record = record;
  return file;
}

Result<UpperLayer::Draft> UpperLayer::create_draft(Task& task, const Record& record) {
  Draft draft{TRY(draft_slot(task))};
  draft.file = TRY(draft.slot.directory->create(task, draft.slot.name, body_for(record)));
  return draft;
}

Result<void> UpperLayer::link(Task& task, const InodeRef& directory, std::string_view name,
                              Inode& entry) {
  return place(task, TRY(slot_for(task, directory, name)), true,
               [&](const Slot& slot) { return slot.directory->link(task, slot.name, entry); });
}

Result<void> UpperLayer::erase(Task& task, const InodeRef& directory, std::string_view name,
                               bool leave_whiteout) {
  const Slot home = TRY(slot_for(task, directory, name));
  if (!leave_whiteout) return vacate(task, home);
  return place(task, home, true, [&](const Slot& slot) { return create_whiteout(task, slot); });
}

// A directory leaves the tree before its whiteouts go, or what they hide would come back.
Result<void> UpperLayer::vacate(Task& task, const Slot& slot) {
  const auto removed = purge(task, slot, 0);
  if (!removed.failed_with(ENOTEMPTY)) return removed;
  const Slot draft = TRY(draft_slot(task));
  TRY(displace(task, slot, draft));
  discard(task, draft);
  return {};
}

// Everything that needs space is done before the file moves.
Result<void> UpperLayer::move(Task& task, const InodeRef& directory, std::string_view name,
                              const InodeRef& to, std::string_view new_name, bool leave_whiteout) {
  const Slot source = TRY(slot_for(task, directory, name));
  const Slot target = TRY(slot_for(task, to, new_name));
  if (!leave_whiteout) {
    TRY(displace(task, source, target));
    discard(task, source);
    return {};
  }
  if (TRY(occupant(task, target))) {
    return place(task, source, false, [&](const Slot& draft) -> Result<void> {
      TRY(create_whiteout(task, draft));
      return rename(task, source, target, RenameMode::kExchange);
    });
  }
  TRY(create_whiteout(task, target));
  const auto moved = rename(task, source, target, RenameMode::kExchange);
  if (!moved.ok()) discard(task, target);
  return moved;
}

Result<void> UpperLayer::exchange(Task& task, const InodeRef& directory, std::string_view name,
                                  const InodeRef& to, std::string_view new_name) {
  const Slot source = TRY(slot_for(task, directory, name));
  return rename(task, source, TRY(slot_for(task, to, new_name)), RenameMode::kExchange);
}

}  // namespace cordon::sentry::overlay
