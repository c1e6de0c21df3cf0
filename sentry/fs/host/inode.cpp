#include "sentry/fs/host/inode.h"

#include <algorithm>

#include "sentry/kernel/task.h"

namespace cordon::sentry {
namespace {

constexpr uint32_t kPermissionBits = 07777;

Timespec guest_time(gofer::Time time) { return {time.seconds, time.nanoseconds}; }

std::optional<gofer::Time> host_time(const std::optional<Timespec>& time, bool now) {
  if (!time) return std::nullopt;
  return gofer::Time{time->seconds, now ? UTIME_NOW : time->nanoseconds};
}

}  // namespace

PinRef Pin::adopt(Gofer& gofer, std::optional<gofer::Handle> handle) {
  return handle ? std::make_shared<const Pin>(gofer, *handle) : nullptr;
}

HostInode::HostInode(Origin origin)
    : Inode(std::move(origin.file_system), file_type(origin.status.mode)),
      status_(std::move(origin.status)),
      stamp_(host().last_call()),
      footprint_(status_.space()),
      charge_(std::move(origin.charge)) {
  host().enrol(*this);
}

HostInode::~HostInode() {
  if (is_doomed_ && status_.links == 0) host().growth().subtract(footprint_);
  host().withdraw(*this);
  // Frees a chain of directories by a loop: each goes only after giving up its parent.
  for (Name& name : names_) {
    std::shared_ptr<HostInode> above = std::move(name.directory);
    while (above.use_count() == 1 && !above->names_.empty()) {
      above = std::exchange(above->names_.back().directory, nullptr);
    }
  }
}

Result<Attributes> HostInode::attributes(Task& task) {
  TRY(refresh(task));
  const uint64_t number = TRY(host().number_of(status_.identity));
  const auto [uid, gid] = host().owner.value_or(std::array{status_.uid, status_.gid});
  return Attributes{.device = host().device(),
                    .number = number,
                    .permissions = status_.mode & kPermissionBits,
                    .links = status_.links,
                    .uid = uid,
                    .gid = gid,
                    .represented_device = status_.represented_device,
                    .size = status_.size,
                    .blocks = status_.blocks,
                    .accessed = guest_time(status_.accessed),
                    .modified = guest_time(status_.modified),
                    .changed = guest_time(status_.changed)};
}

std::shared_ptr<Commons> HostInode::find_commons(bool makes) {
  return host().commons().find(status_, makes);
}

Result<void> HostInode::refresh(Task& task) {
  if (host().is_current(task, stamp_)) return {};
  const auto turn = host().take_turn(task);
  auto latest = ask(task, gofer::GetStatus{});
  if (latest.ok() && latest->identity == status_.identity && absorb(latest.take()).ok()) return {};
  if (!latest.ok() && !latest.failed_with(ENOENT) && !latest.failed_with(ENOTDIR)) {
    return latest.error();
  }
  // The host has removed the file, or moved it out of sight. That does not make fstat fail.
  status_.links = 0;
  stamp_ = host().last_call();
  return {};
}

Result<void> HostInode::set_attributes(Task& task, const AttributeChange& change) {
  const gofer::SetStatus request{.permissions = change.permissions,
                                 .uid = change.uid,
                                 .gid = change.gid,
                                 .size = change.size,
                                 .accessed = host_time(change.accessed, change.accessed_now),
                                 .modified = host_time(change.modified, change.modified_now)};
  const auto turn = host().take_turn(task);
  auto changed = ask(task, request);
  stamp_ = kOutOfDate;  // Even a failure may have changed a part.
  return absorb(TRY(changed));
}

Result<std::string> HostInode::get_xattr(Task& task, const std::string& name) {
  if (!can_have_xattrs() || !name.starts_with(gofer::kXattrPrefix)) return Errno{ENODATA};
  const auto turn = host().take_turn(task);
  return ask(task, gofer::GetXattr{.name = name});
}

Result<std::vector<std::string>> HostInode::list_xattrs(Task& task) {
  if (!can_have_xattrs()) return std::vector<std::string>();
  const auto turn = host().take_turn(task);
  auto names = ask(task, gofer::ListXattrs{});
  // None of these is a reason for a listing or a copy-up to fail.
  if (names.failed_with(EOPNOTSUPP) || names.failed_with(EACCES) || names.failed_with(ENOENT)) {
    return std::vector<std::string>();
  }
  return names;
}

// What the host does with the space is not known, so none is given back.
Result<void> HostInode::change_xattr(Task& task, const XattrChange& change) {
  const auto turn = host().take_turn(task);
  const uint64_t size = change.value ? change.name.size() + change.value->size() : 0;
  TRY(host().growth().require(size));
  gofer::Status status =
      TRY(ask(task, gofer::SetXattr{{}, change.name, change.value, change.conditions}));
  host().growth().add(size);
  return absorb(std::move(status));
}

std::shared_ptr<void> HostInode::watch_host(Task& task) {
  if (host().trusts_names()) return nullptr;
  const auto turn = host().take_turn(task);
  // Its marks share one, so that each hears of a change once.
  if (auto present = host_watch_.lock()) return present;
  UniqueFd socket;
  const Result<gofer::Handle> watch = ask(task, gofer::Watch{}, &socket);
  auto followed = host().gofer().changes().follow(watch, std::move(socket), self());
  host_watch_ = followed;
  return followed;
}

Result<void> HostInode::absorb(gofer::Status status) {
  if (status.type() != status_.type()) return Errno{ENOENT};
  const bool replaced = status.identity != status_.identity || status.mount != status_.mount;
  if (replaced) host().withdraw(*this);
  // Those who have met at the old file must still be able to part.
  if (replaced && commons_ && !commons_->locks && !commons_->leases && commons_->endpoint.expired())
    commons_.reset();
  status_ = std::move(status);
  stamp_ = host().last_call();
  if (replaced && host().find_inode(status_) == nullptr) host().enrol(*this);
  return {};
}

bool HostInode::has_name(const HostInode& directory, std::string_view name) const {
  return std::any_of(names_.rbegin(), names_.rend(), [&](const Name& known) {
    return known.directory.get() == &directory && known.name == name;
  });
}

Result<void> HostInode::add_name(HostInode& directory, std::string_view name) {
  if (!names_.empty() && names_.back().directory.get() == &directory &&
      names_.back().name == name) {
    return {};
  }
  for (const HostInode* above = &directory; type() == FileType::kDirectory && above != nullptr;
       above = above->names_.empty() ? nullptr : above->names_.back().directory.get()) {
    if (above == this) return Errno{ELOOP};
  }
  Name added{directory.self(), std::string(name), Charge(host().kernel().heap())};
  remove_name(directory, name, nullptr);

  // Names that the host has taken away are the ones seen longest ago.
  size_t others = type() == FileType::kDirectory ? 0 : std::max(status_.links, 1U) - 1;
  if (others != 0 && !added.charge.resize(2 * sizeof(Name) + name.size()).ok()) others = 0;
  if (names_.size() > others)
    names_.erase(names_.begin(), names_.end() - static_cast<ptrdiff_t>(others));
  names_.push_back(std::move(added));
  pin_ = nullptr;
  return {};
}

void HostInode::remove_name(const HostInode& directory, std::string_view name, PinRef pin) {
  is_root_ = false;
  std::erase_if(names_, [&](const Name& known) {
    return known.directory.get() == &directory && known.name == name;
  });
  if (names_.empty() && pin != nullptr) pin_ = std::move(pin);
}

std::pair<std::shared_ptr<HostInode>, std::string> HostInode::last_name() const {
  if (names_.empty()) return {};
  return {names_.back().directory, names_.back().name};
}

Result<gofer::Place> HostInode::place() const {
  gofer::Place place{.start = host().root()};
  for (const HostInode* step = this; !step->is_root_; step = step->names_.back().directory.get()) {
    if (step->names_.empty()) return Errno{ENOENT};
    if (place.names.size() == gofer::kMaxDepth) return Errno{ENAMETOOLONG};
    place.names.push_back(step->names_.back().name);
  }
  std::reverse(place.names.begin(), place.names.end());
  // A process that is inside a directory must not find itself inside the directory's successor.
  if (type() == FileType::kDirectory && !host().is_frozen()) place.expected = status_.identity;
  return place;
}

}  // namespace cordon::sentry
