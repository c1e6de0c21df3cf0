#include "sentry/fs/host/directory.h"

#include <algorithm>
#include <cstdio>

#include "sentry/fs/host/regular_file.h"
#include "sentry/kernel/task.h"

namespace cordon::sentry {
namespace {

// Listing this much of a directory, with attributes, takes about as long as one call.
constexpr uint64_t kBytesListedPerCall = 512;
constexpr uint64_t kFewestLookupsForListing = 4;

uint32_t rename_flags(RenameMode mode) {
  if (mode == RenameMode::kExchange) return RENAME_EXCHANGE;
  return mode == RenameMode::kNoReplace ? RENAME_NOREPLACE : 0;
}

// `first`, and the components of `rest` up to one that is not a name.
std::vector<std::string> leading_names(std::string_view first, std::string_view rest) {
  std::vector<std::string> names{std::string(first)};
  while (names.size() < gofer::Walk::kMaxNames) {
    rest.remove_prefix(std::min(rest.find_first_not_of('/'), rest.size()));
    const std::string_view name = rest.substr(0, rest.find('/'));
    if (name.empty() || name == "..") break;
    if (name != ".") names.emplace_back(name);
    rest.remove_prefix(name.size());
  }
  return names;
}

}  // namespace

HostDirectory::~HostDirectory() { host().gofer().listings().drop(listing_.lock().get()); }

const gofer::Entry* HostDirectory::Listing::find(std::string_view name) const {
  const auto found = std::partition_point(
      entries.begin(), entries.end(), [&](const gofer::Entry& entry) { return entry.name < name; });
  return found != entries.end() && found->name == name ? &*found : nullptr;
}

std::shared_ptr<const HostDirectory::Listing> HostDirectory::cached_listing() const {
  auto listing = listing_.lock();
  if (listing != nullptr) host().gofer().listings().keep(listing);
  return listing;
}

void HostDirectory::cache_listing(const gofer::List::Reply& first) {
  size_t size = sizeof(Listing);
  for (const gofer::Entry& entry : first.entries) size += entry.footprint();
  auto charge = Charge::of(host().kernel().heap(), size);
  if (first.next || !charge.ok()) return;

  auto listing = std::make_shared<Listing>(Listing{first.entries, charge.take(), first.has_hidden});
  std::sort(listing->entries.begin(), listing->entries.end(),
            [](const gofer::Entry& a, const gofer::Entry& b) { return a.name < b.name; });
  listing_ = listing;
  lookups_ = 0;
  unlistable_ = false;
  host().gofer().listings().keep(std::move(listing), size);
}

// Compilers and interpreters try many names in a few directories. Once single lookups have cost as
// much as a listing would, taking one at worst doubles the bill.
bool HostDirectory::listing_would_pay() const {
  return host().is_frozen() && !unlistable_ &&
         lookups_ >= std::max(kFewestLookupsForListing, status_.size / kBytesListedPerCall);
}

Result<gofer::List::Reply> HostDirectory::list_from(Task& task, int64_t position) {
  const bool to_cache = position == 0 && host().is_frozen() && !unlistable_;
  auto part = host().call(task, gofer::List{TRY(place()), position, to_cache});
  if (to_cache) {
    unlistable_ = true;
    if (part.ok()) cache_listing(*part);
  }
  return part;
}

Result<gofer::Name> HostDirectory::entry(std::string_view name) const {
  return gofer::Name{TRY(place()), std::string(name)};
}

Result<gofer::Status> HostDirectory::status_of(Task& task, std::string_view name) {
  if (name.size() > gofer::kMaxNameLength) return Errno{ENAMETOOLONG};
  if (auto foreseen = host().foreseen(task, status_, name)) return std::move(*foreseen);
  // Without a listing, single lookups still work.
  if (listing_.expired() && listing_would_pay()) ignore(list_from(task, 0));
  if (const auto listing = cached_listing()) {
    const gofer::Entry* listed = listing->find(name);
    // The gofer tells the user if the guest looks for something that is hidden.
    if (listed == nullptr && !listing->has_hidden) return Errno{ENOENT};
    if (listed != nullptr && listed->status) return *listed->status;
  }
  ++lookups_;
  return host().call(task, gofer::Lookup{TRY(entry(name))});
}

Result<InodeRef> HostDirectory::adopt(std::string_view name, gofer::Status status) {
  std::shared_ptr<HostInode> child = host().find_inode(status);
  if (child != nullptr && !host().is_frozen()) {
    TRY(child->absorb(std::move(status)));
  } else if (child == nullptr ||
             // The host may be edited all the same, and give a removed file's number to a new one.
             (!child->has_name(*this, name) && child->status().changed != status.changed)) {
    Charge charge = TRY(host().reserve_inode(status.link_target.size()));
    child = host().make_inode(std::move(status), std::move(charge));
  }
  TRY(child->add_name(*this, name));
  return child;
}

// Where every name must be asked for again, this makes a whole path cost one call. A failure is
// left for the lookup to find.
void HostDirectory::prepare_walk(Task& task, std::string_view name, std::string_view rest) {
  if (host().trusts_names() || host().foreseen(task, status_, name)) return;
  const auto turn = host().take_turn(task);
  auto here = place();
  if (!here.ok()) return;
  std::vector<std::string> names = leading_names(name, rest);
  auto found = host().call(task, gofer::Walk{here.take(), names});
  if (!found.ok() || found->files.empty() || !absorb(found->files.front()).ok()) return;
  host().set_lookahead({std::move(names), found.take(), host().last_call()});
}

Result<InodeRef> HostDirectory::lookup(Task& task, std::string_view name) {
  const auto turn = host().take_turn(task);
  return adopt(name, TRY(status_of(task, name)));
}

Result<std::vector<DirectoryEntry>> HostDirectory::list(Task& task) {
  std::vector<DirectoryEntry> entries;
  Charge charge(host().kernel().heap());
  const auto add = [&](const std::vector<gofer::Entry>& part) -> Result<void> {
    for (const gofer::Entry& entry : part) {
      TRY(charge.resize(charge.amount() + 2 * sizeof(DirectoryEntry) + entry.name.size()));
      const uint64_t number = TRY(host().number_of(entry.identity));
      entries.push_back({entry.name, number, file_type(entry.type)});
    }
    return {};
  };

  opens_ = 0;
  if (const auto listing = cached_listing()) {
    TRY(add(listing->entries));
    return entries;
  }
  for (std::optional<int64_t> position = 0; position;) {
    const auto turn = host().take_turn(task);
    const gofer::List::Reply part = TRY(list_from(task, *position));
    // In the listing's order even the first time, since that is the one in which files are opened
    // ahead.
    const auto listing = *position == 0 ? cached_listing() : nullptr;
    TRY(add(listing && !part.next ? listing->entries : part.entries));
    position = part.next;
  }
  return entries;
}

// Opening a file that is not wanted costs about a quarter of a call.
void HostDirectory::open_ahead(Task& task, std::string_view name) {
  constexpr size_t kFractionOpened = 8;
  const auto listing = cached_listing();
  const gofer::Entry* wanted = listing && opens_ ? listing->find(name) : nullptr;
  auto here = place();
  if (wanted == nullptr || !here.ok()) return;
  const std::vector<gofer::Entry>& entries = listing->entries;
  const auto first = static_cast<size_t>(wanted - entries.data());
  const uint32_t opens = ++*opens_;
  const bool is_thorough =
      opens > 1 && (first == next_to_open_ || opens * kFractionOpened >= entries.size());

  gofer::OpenSeveral request{here.take()};
  const size_t count = is_thorough ? gofer::OpenSeveral::kMaxNames : 1;
  for (next_to_open_ = first; next_to_open_ < entries.size(); ++next_to_open_) {
    if (entries[next_to_open_].type != S_IFREG) continue;
    if (request.names.size() == count) break;
    request.names.push_back(entries[next_to_open_].name);
  }
  std::vector<UniqueFd> descriptors;
  // After a failure, the file is opened alone.
  auto opened = host().call(task, std::move(request), descriptors);
  if (opened.ok()) host().open_ahead().add(opened.take(), std::move(descriptors));
}

Result<InodeRef> HostDirectory::create(Task& task, std::string_view name, const NewNode& node) {
  Charge charge = TRY(host().reserve_inode(node.link_target.size()));
  const auto turn = host().take_turn(task);
  TRY(host().growth().require(Growth::kNodeCost));
  const gofer::Create request{.entry = TRY(entry(name)),
                              .mode = type_bits(node.type) | node.permissions,
                              .uid = node.uid,
                              .gid = node.gid,
                              .link_target = node.link_target};
  UniqueFd descriptor;
  gofer::Held made =
      TRY(host().gofer().retry_with_room([&] { return host().call(task, request, &descriptor); }));
  stamp_ = kOutOfDate;

  host().growth().add(made.status.space() + (name.empty() ? 0 : Growth::kNodeCost));
  const PinRef pin = Pin::adopt(host().gofer(), made.pin);
  auto child = host().make_inode(std::move(made.status), std::move(charge));
  if (child->type() == FileType::kRegular) {
    static_cast<HostRegularFile&>(*child).offer(std::move(descriptor), pin);
  }
  if (name.empty()) {
    child->remove_name(*this, name, pin);
    child->doom();
  } else {
    TRY(child->add_name(*this, name));
  }
  return child;
}

Result<InodeRef> HostDirectory::create_unnamed(Task& task, const NewNode& node) {
  return create(task, "", node);
}

Result<void> HostDirectory::link(Task& task, std::string_view name, Inode& target) {
  if (&target.file_system() != &file_system()) return Errno{EXDEV};
  auto& file = static_cast<HostInode&>(target);
  const auto turn = host().take_turn(task);
  gofer::Name new_entry = TRY(entry(name));
  TRY(host().growth().require(Growth::kNodeCost));
  gofer::Status linked = TRY(file.ask(task, gofer::Link{.entry = std::move(new_entry)}));
  host().growth().add(Growth::kNodeCost);
  stamp_ = kOutOfDate;
  TRY(file.absorb(std::move(linked)));
  return file.add_name(*this, name);
}

void HostDirectory::disown(std::string_view name, HostInode* child, gofer::Held file) {
  PinRef pin = Pin::adopt(host().gofer(), file.pin);
  stamp_ = kOutOfDate;
  if (child == nullptr) return;
  // Otherwise the host had already taken the name from `child`, and given it to another file.
  const bool same_file = child->status().identity == file.status.identity &&
                         child->absorb(std::move(file.status)).ok();
  child->remove_name(*this, name, same_file ? std::move(pin) : nullptr);
}

void HostDirectory::note_removal(HostInode* child, const gofer::Status& file) {
  host().growth().subtract(Growth::kNodeCost);
  if (file.links != 0) return;
  if (child != nullptr && child->status().identity == file.identity) return child->doom();
  host().growth().subtract(file.space());
}

Result<void> HostDirectory::remove(Task& task, std::string_view name, Inode& child) {
  const auto turn = host().take_turn(task);
  const gofer::Remove request{TRY(entry(name)), child.type() == FileType::kDirectory};
  gofer::Held removed = TRY(host().call(task, request));
  note_removal(&static_cast<HostInode&>(child), removed.status);
  disown(name, &static_cast<HostInode&>(child), std::move(removed));
  return {};
}

Result<void> HostDirectory::rename(Task& task, std::string_view name, Inode& to,
                                   std::string_view new_name, RenameMode mode) {
  auto& target = static_cast<HostDirectory&>(to);
  const auto turn = host().take_turn(task);
  gofer::Name new_entry = TRY(target.entry(new_name));
  const gofer::Rename request{TRY(entry(name)), std::move(new_entry), rename_flags(mode)};
  auto [moved, displaced] = TRY(host().call(task, request));
  // Between two links to one file, rename does nothing.
  if (displaced && displaced->status.identity == moved.identity) {
    Pin::adopt(host().gofer(), displaced->pin);
    return {};
  }

  const auto mover = host().find_inode(moved);
  const auto loser = displaced ? host().find_inode(displaced->status) : nullptr;
  if (displaced && mode != RenameMode::kExchange) note_removal(loser.get(), displaced->status);
  disown(name, mover.get(), {std::move(moved)});
  target.disown(new_name, loser.get(), displaced.value_or(gofer::Held{}));
  // The host has done it. If that does not fit the sentry's picture, a later lookup puts it right.
  if (mover != nullptr) ignore(mover->add_name(target, new_name));
  if (loser != nullptr && mode == RenameMode::kExchange) ignore(loser->add_name(*this, name));
  return {};
}

Result<void> HostDirectory::sync(Task& task) {
  if (!host().writable()) return {};
  const auto turn = host().take_turn(task);
  TRY(ask(task, gofer::Sync{}));
  return {};
}

}  // namespace cordon::sentry
