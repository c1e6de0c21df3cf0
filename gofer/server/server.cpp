#include "gofer/server/server.h"

#include <fcntl.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cstdio>

#include "platform/base/arithmetic.h"
#include "platform/base/host_io.h"

namespace cordon::gofer {
namespace {

constexpr uint32_t kSetIdBits = S_ISUID | S_ISGID;
constexpr uint32_t kPermissionBits = 07777;
constexpr uint32_t kSameId = ~uint32_t{0};
// A listing ends with the entry that takes it past this many bytes.
constexpr size_t kListingSize = kMiB;

timespec host_time(const std::optional<Time>& time) {
  if (!time) return {.tv_nsec = UTIME_OMIT};
  return {time->seconds, time->nanoseconds};
}

std::vector<std::string> path_of(const Name& entry) {
  std::vector<std::string> path = entry.directory.names;
  path.push_back(entry.name);
  return path;
}

// On a directory these bits give no privilege. Shared repositories need set-group-id, and chmod(1)
// passes on a set-user-id bit unasked.
Result<void> check_permissions(const Tree& tree, const Status& file, uint32_t permissions) {
  if ((permissions & ~kPermissionBits) != 0) return Errno{EINVAL};
  if (file.type() == S_IFLNK) return Errno{EOPNOTSUPP};
  if (tree.description().allows_set_id) return {};
  const uint32_t allowed = file.type() == S_IFDIR ? file.mode | S_ISGID : 0;
  if ((permissions & kSetIdBits & ~allowed) != 0) return Errno{EPERM};
  return {};
}

bool is_device(const Status& file) { return file.type() == S_IFCHR || file.type() == S_IFBLK; }

}  // namespace

Server::Server(Resources resources)
    : trees_(std::move(resources.trees)),
      reopener_(std::move(resources.reopener)),
      users_(resources.users),
      groups_(resources.groups),
      max_pins_(resources.max_pins),
      guard_(std::move(resources.guard)),
      watcher_(std::move(resources.watching)) {}

template <class R>
Result<void> Server::answer(const Channel& channel, const R& request) {
  using Reply = typename R::Reply;
  Result<Reply> reply = handle(request);
  if (reply.ok() && watcher_.is_watching()) {
    if (const Echo echo = echo_of(request, *reply); echo.events != 0) watcher_.pass_on(echo);
  }
  const std::vector<UniqueFd> enclosures = std::exchange(enclosures_, {});
  if (!reply.ok()) return channel.send(wire::encode(Answer<Reply>(reply.error().code)));
  std::vector<int> fds;
  for (const UniqueFd& enclosure : enclosures) {
    if (enclosure.valid()) fds.push_back(enclosure.get());
  }
  return channel.send(wire::encode(Answer<Reply>(reply.take())), fds);
}

Result<void> Server::answer(const Channel& /*channel*/, const Release& request) {
  for (const Handle handle : request.pins) {
    pins_.erase(handle);
    watcher_.remove(handle);
  }
  return {};
}

Result<void> Server::serve(Channel& channel) {
  std::vector<Root> roots;
  roots.reserve(trees_.size());
  for (const Tree& tree : trees_) {
    roots.push_back({shown(tree.root().status), tree.writable(), tree.has_protected_paths()});
  }

  const auto answer_next = [&]() -> Result<void> {
    TRY(watcher_.work_until_readable(channel.fd()));
    const Channel::Message message = TRY(channel.receive());
    if (!message.fds.empty() || message.fds_lost || message.bytes.size() > kMaxRequestSize) {
      return Errno{EBADMSG};
    }
    return std::visit([&](const auto& request) { return this->answer(channel, request); },
                      TRY(wire::decode<Request>(message.bytes)));
  };
  Result<void> state = channel.send(wire::encode(Greeting(std::move(roots))));
  while (state.ok()) state = answer_next();
  return state.failed_with(EPIPE) ? Result<void>() : state;
}

Result<Server::Found> Server::find(const Place& place, Access access) const {
  const auto pin = pins_.find(place.start);
  if (is_pin(place.start) && pin == pins_.end()) return Errno{EBADF};
  const Tree& tree = is_pin(place.start) ? *pin->second.tree : trees_[place.start];
  if (access == Access::kWrite && !tree.writable()) return Errno{EROFS};
  if (is_pin(place.start) && !place.names.empty()) return Errno{ENOENT};

  HostFile file =
      TRY(is_pin(place.start) ? HostFile::of(pin->second.descriptor) : tree.find(place.names));
  if (place.expected && *place.expected != file.status.identity) return Errno{ESTALE};
  if (access == Access::kWrite && TRY(tree.is_sealed(file))) return Errno{EACCES};
  return Found{&tree, std::move(file)};
}

Result<Server::Found> Server::find_directory(const Place& place, Access access) const {
  Found found = TRY(find(place, access));
  if (found.file.status.type() != S_IFDIR) return Errno{ENOTDIR};
  // Nothing says that a pinned directory is still inside its export.
  if (is_pin(place.start)) return Errno{ENOENT};
  return found;
}

Result<Server::Found> Server::find_parent(const Name& entry, Access access) const {
  TRY(check_name(entry.name));
  return find_directory(entry.directory, access);
}

Result<void> Server::check_visible(const Tree& tree, Names path, const Status& file,
                                   int if_hidden) {
  const Spot spot = tree.spot(path);
  if (!tree.hides(spot, file)) {
    watcher_.note_place(tree, path, file.identity);
    return {};
  }
  if (spot.is_hidden(file.type()) && !spot.is_concealed()) guard_.note_look_at_hidden(tree, path);
  return Errno{if_hidden};
}

Result<HostFile> Server::find_child(const Found& directory, Names path, int if_hidden) {
  HostFile child = TRY(HostFile::of(TRY(open_beneath(directory.file.fd(), path.back(), O_PATH))));
  TRY(check_visible(*directory.tree, path, child.status, if_hidden));
  return child;
}

Standing Server::standing(const Place& place, const Found& found) const {
  if (is_pin(place.start)) return pins_.at(place.start).standing;
  return guard_.standing(*found.tree, place.names, found.file.status);
}

Status Server::shown(Status status) const {
  status.uid = users_.to_host(status.uid);
  status.gid = groups_.to_host(status.gid);
  return status;
}

Result<Status> Server::current_status(const HostFile& file) const {
  return shown(TRY(status_at(file.fd())));
}

Handle Server::new_handle() {
  do {
    ++last_handle_;
  } while (!is_pin(last_handle_) || pins_.contains(last_handle_) || watcher_.has(last_handle_));
  return last_handle_;
}

Held Server::hold(const Found& found, std::optional<Standing> standing) {
  // Some network file systems have nothing to say of a file that has just been removed.
  Held held{current_status(found.file).value_or(shown(found.file.status))};
  if (!standing || !has_room_for_pin()) return held;
  held.pin = new_handle();
  pins_.emplace(*held.pin, Pin{found.tree, found.file.descriptor, std::move(*standing)});
  return held;
}

Result<Status> Server::handle(const Lookup& request) {
  const Found directory = TRY(find_parent(request.entry, Access::kRead));
  if (TRY(directory.tree->is_sealed(directory.file))) return Errno{ENOENT};
  auto status = status_at(directory.file.fd(), request.entry.name);
  // A symbolic link was replaced between its two readings. A descriptor holds still.
  if (status.failed_with(ESTALE)) {
    status = TRY(find_child(directory, path_of(request.entry), ENOENT)).status;
  }
  if (status.ok()) TRY(check_visible(*directory.tree, path_of(request.entry), *status, ENOENT));
  return shown(TRY(status));
}

Result<Walk::Reply> Server::handle(const Walk& request) {
  if (request.names.size() > Walk::kMaxNames) return Errno{E2BIG};
  Found here = TRY(find_directory(request.directory, Access::kRead));
  std::vector<std::string> path = request.directory.names;
  const auto step = [&](const std::string& name) -> Result<HostFile> {
    TRY(check_name(name));
    if (TRY(here.tree->is_sealed(here.file))) return Errno{ENOENT};
    path.push_back(name);
    return find_child(here, path, ENOENT);
  };

  Walk::Reply reply{.files = {shown(here.file.status)}};
  for (const std::string& name : request.names) {
    auto child = step(name);
    if (!child.ok()) {
      reply.error = child.error().code;
      break;
    }
    here.file = child.take();
    reply.files.push_back(shown(here.file.status));
    if (here.file.status.type() != S_IFDIR) break;
  }
  return reply;
}

Result<Status> Server::handle(const GetStatus& request) {
  const auto [tree, file] = TRY(find(request.file, Access::kRead));
  if (const Names names = request.file.names; TRY(tree->is_sealed(file)) && !names.empty()) {
    // Only the top of a sealed file system shows.
    if (TRY(tree->is_sealed(TRY(tree->find(names.first(names.size() - 1)))))) return Errno{ENOENT};
  }
  return shown(file.status);
}

Result<List::Reply> Server::handle(const List& request) {
  const Found found = TRY(find_directory(request.directory, Access::kRead));
  const Tree& tree = *found.tree;
  List::Reply reply;
  if (TRY(tree.is_sealed(found.file))) return reply;
  const Spot here = tree.spot(request.directory.names);
  if (!tree.may_list(here, found.file.status)) return Errno{EACCES};
  const UniqueFd directory = TRY(open_beneath(found.file.fd(), ".", O_RDONLY | O_DIRECTORY));

  size_t size = 0;
  const auto add = [&](const dirent64& record) {
    Entry entry{.name = record.d_name,
                .identity = {found.file.status.identity.device, record.d_ino},
                .type = static_cast<uint32_t>(DTTOIF(record.d_type))};
    if (!check_name(entry.name).ok()) return true;
    const Spot spot = here.child(entry.name);
    bool is_hidden = false;
    if (request.with_status || tree.hides_by_status() || record.d_type == DT_UNKNOWN) {
      if (auto status = status_at(directory.get(), entry.name); status.ok()) {
        is_hidden = tree.hides(spot, *status);
        entry.identity = status->identity;
        entry.type = status->type();
        if (request.with_status) entry.status = shown(status.take());
      }
    }
    // One whose type cannot be learned may be a regular file.
    const bool is_ruled_out = spot.is_hidden(entry.type != 0 ? entry.type : S_IFREG);
    reply.has_hidden = reply.has_hidden || (is_ruled_out && !spot.is_concealed());
    if (is_hidden || is_ruled_out) return true;
    size += entry.footprint();
    reply.entries.push_back(std::move(entry));
    return size < kListingSize;
  };
  reply.next = TRY(read_directory(directory.get(), request.position, add));
  return reply;
}

// A write takes a file's privileges away, but one through a shared mapping does not. So they go
// before the sentry has the descriptor, by a chown that changes nothing else.
Result<UniqueFd> Server::open_for_writing(const HostFile& file) const {
  UniqueFd opened = TRY(reopener_.open(file.fd(), O_RDWR));
  const uint32_t mode = file.status.mode;
  if ((mode & S_ISUID) != 0 || ((mode & S_ISGID) != 0 && (mode & S_IXGRP) != 0) ||
      fgetxattr(opened.get(), "security.capability", nullptr, 0) >= 0) {
    TRY(checked(fchownat(file.fd(), "", kSameId, kSameId, AT_EMPTY_PATH)));
  }
  return opened;
}

Result<Held> Server::handle(const Open& request) {
  const Found found = TRY(find(request.file, request.write ? Access::kWrite : Access::kRead));
  if (TRY(found.tree->is_sealed(found.file))) return Errno{ENOENT};
  if (const uint32_t type = found.file.status.type(); type != S_IFREG) {
    return Errno{type == S_IFDIR ? EISDIR : ENXIO};
  }
  const bool pinned = found.tree->writable() && !is_pin(request.file.start);
  if (pinned && !has_room_for_pin()) return Errno{ENFILE};
  Standing file = found.tree->writable() ? standing(request.file, found) : Standing{};
  if (request.write) TRY(guard_.admit(file, Operation::kWrite));
  enclosures_.push_back(TRY(request.write ? open_for_writing(found.file)
                                          : reopener_.open(found.file.fd(), O_RDONLY)));
  if (request.write) guard_.note_done(*found.tree, Operation::kWrite, file.path);
  return hold(found, pinned ? std::optional(std::move(file)) : std::nullopt);
}

Result<OpenSeveral::Reply> Server::handle(const OpenSeveral& request) {
  if (request.names.size() > OpenSeveral::kMaxNames) return Errno{E2BIG};
  const Found directory = TRY(find_directory(request.directory, Access::kRead));
  const Tree& tree = *directory.tree;
  // Each would need a pin.
  if (tree.writable()) return Errno{EOPNOTSUPP};
  if (TRY(tree.is_sealed(directory.file))) return Errno{ENOENT};

  const Spot here = tree.spot(request.directory.names);
  OpenSeveral::Reply opened;
  const auto open = [&](const std::string& name) -> Result<void> {
    TRY(check_name(name));
    const HostFile file = TRY(HostFile::of(TRY(open_beneath(directory.file.fd(), name, O_PATH))));
    if (file.status.type() != S_IFREG || tree.hides(here.child(name), file.status) ||
        TRY(tree.is_sealed(file))) {
      return Errno{ENOENT};
    }
    enclosures_.push_back(TRY(reopener_.open(file.fd(), O_RDONLY)));
    opened.push_back(shown(file.status));
    return {};
  };
  for (const std::string& name : request.names) ignore(open(name));
  return opened;
}

// Owners that show as root may be anyone, so an id that stays as it shows is left alone.
Result<void> Server::set_owner(const HostFile& file, std::optional<uint32_t> uid,
                               std::optional<uint32_t> gid) const {
  const auto change = [](const IdMap& map, uint32_t present,
                         std::optional<uint32_t> wanted) -> Result<uint32_t> {
    if (!wanted || *wanted == map.to_host(present)) return kSameId;
    return map.from_host(*wanted);
  };
  const uint32_t new_uid = TRY(change(users_, file.status.uid, uid));
  const uint32_t new_gid = TRY(change(groups_, file.status.gid, gid));
  return checked(fchownat(file.fd(), "", new_uid, new_gid, AT_EMPTY_PATH));
}

Result<Status> Server::handle(const SetStatus& request) {
  const Found found = TRY(find(request.file, Access::kWrite));
  const HostFile& file = found.file;
  if (is_device(file.status)) return Errno{EPERM};
  if (request.permissions) TRY(check_permissions(*found.tree, file.status, *request.permissions));
  if (request.size && file.status.type() != S_IFREG) return Errno{EINVAL};
  const Standing known = standing(request.file, found);
  const Operation operation = request.size ? Operation::kWrite : Operation::kAttributes;
  TRY(guard_.admit(known, operation));
  // Even a failure may have changed a part.
  guard_.note_done(*found.tree, operation, known.path);

  if (request.uid || request.gid) TRY(set_owner(file, request.uid, request.gid));
  if (request.size) {
    const UniqueFd opened = TRY(open_for_writing(file));
    TRY(host::truncate(opened.get(), *request.size));
  }
  if (request.permissions) TRY(reopener_.set_permissions(file.fd(), *request.permissions));
  if (request.accessed || request.modified) {
    const std::array times{host_time(request.accessed), host_time(request.modified)};
    TRY(checked(utimensat(file.fd(), "", times.data(), AT_EMPTY_PATH)));
  }
  return current_status(file);
}

Result<HostFile> Server::make(const Tree& tree, const HostFile& directory, const Create& request) {
  const std::string& name = request.entry.name;
  const uint32_t type = request.mode & S_IFMT;
  const uint32_t permissions = request.mode & kPermissionBits & ~kSetIdBits;
  // As mkdir does, a directory ignores these bits and inherits its parent's.
  if (type != S_IFDIR && (request.mode & kSetIdBits) != 0 &&
      (type != S_IFREG || !tree.description().allows_set_id))
    return Errno{EPERM};

  switch (type) {
    case S_IFREG:
      if (!has_room_for_pin()) return Errno{ENFILE};
      enclosures_.push_back(
          TRY(name.empty()
                  ? open_beneath(directory.fd(), ".", O_RDWR | O_TMPFILE, permissions)
                  : open_beneath(directory.fd(), name, O_RDWR | O_CREAT | O_EXCL, permissions)));
      // A pin that was open for writing would keep the host from executing the file.
      return HostFile::of(TRY(reopener_.open(enclosures_.back().get(), O_PATH)));
    case S_IFDIR: TRY(checked(mkdirat(directory.fd(), name.c_str(), permissions))); break;
    case S_IFLNK:
      if (request.link_target.find('\0') != std::string::npos) return Errno{EINVAL};
      TRY(checked(symlinkat(request.link_target.c_str(), directory.fd(), name.c_str())));
      break;
    case S_IFIFO:
    case S_IFSOCK:
      TRY(checked(mknodat(directory.fd(), name.c_str(), type | permissions, 0)));
      break;
    default: return Errno{EPERM};
  }
  HostFile made = TRY(HostFile::of(TRY(open_beneath(directory.fd(), name, O_PATH))));
  if (made.status.type() != type) return Errno{ESTALE};
  return made;
}

Result<Held> Server::handle(const Create& request) {
  const bool regular = (request.mode & S_IFMT) == S_IFREG;
  const bool is_nameless = regular && request.entry.name.empty();
  const auto [tree, directory] =
      TRY(is_nameless ? find_directory(request.entry.directory, Access::kWrite)
                      : find_parent(request.entry, Access::kWrite));
  const std::vector<std::string> path = path_of(request.entry);
  if (!is_nameless) TRY(guard_.admit_creation(*tree, path, request.mode & S_IFMT));
  const HostFile made = TRY(make(*tree, directory, request));
  guard_.note_done(*tree, Operation::kCreate, path);
  if (users_.to_host(made.status.uid) != request.uid ||
      groups_.to_host(made.status.gid) != request.gid) {
    // Only root may give a file away. The reply says who the owner is.
    ignore(set_owner(made, request.uid, request.gid));
  }
  if (!regular) return hold({tree, made}, std::nullopt);
  // Only now, since a change of owner takes these away.
  if ((request.mode & kSetIdBits) != 0)
    TRY(reopener_.set_permissions(made.fd(), request.mode & kPermissionBits));
  Standing file = guard_.standing(*tree, path, made.status);
  if (is_nameless) file.protection.reset();
  return hold({tree, made}, std::move(file));
}

Result<Status> Server::handle(const Link& request) {
  const Found source = TRY(find(request.file, Access::kWrite));
  const HostFile& file = source.file;
  const auto [tree, directory] = TRY(find_parent(request.entry, Access::kWrite));
  if (tree != source.tree) return Errno{EXDEV};
  // A second name would keep such a file's powers after the host has removed the first.
  const bool is_set_id = (file.status.mode & kSetIdBits) != 0;
  if (is_device(file.status) || (is_set_id && !tree->description().allows_set_id))
    return Errno{EPERM};
  const std::vector<std::string> path = path_of(request.entry);
  TRY(guard_.admit(standing(request.file, source), Operation::kLink));
  TRY(guard_.admit_creation(*tree, path, file.status.type()));
  TRY(reopener_.link(file.fd(), directory.fd(), request.entry.name));
  guard_.note_done(*tree, Operation::kLink, path);
  return current_status(file);
}

Result<Held> Server::handle(const Remove& request) {
  const Found directory = TRY(find_parent(request.entry, Access::kWrite));
  const Tree& tree = *directory.tree;
  const std::vector<std::string> path = path_of(request.entry);
  const HostFile removed = TRY(find_child(directory, path, ENOENT));
  Standing file = guard_.standing(tree, path, removed.status);
  TRY(guard_.admit(file, Operation::kRemove));
  const int flags = request.directory ? AT_REMOVEDIR : 0;
  TRY(checked(unlinkat(directory.file.fd(), path.back().c_str(), flags)));
  guard_.note_done(tree, Operation::kRemove, file.path);
  return hold({&tree, removed}, std::move(file));
}

Result<Rename::Reply> Server::handle(const Rename& request) {
  const auto& [from, to, flags] = request;
  if (flags != 0 && flags != RENAME_NOREPLACE && flags != RENAME_EXCHANGE) return Errno{EINVAL};
  const Found source = TRY(find_parent(from, Access::kWrite));
  const Found target = TRY(find_parent(to, Access::kWrite));
  const Tree& tree = *source.tree;
  if (&tree != target.tree) return Errno{EXDEV};
  const std::vector<std::string> old_path = path_of(from);
  const std::vector<std::string> new_path = path_of(to);
  const HostFile moved = TRY(find_child(source, old_path, ENOENT));
  auto displaced = find_child(target, new_path, EACCES);
  if (!displaced.ok() && !displaced.failed_with(ENOENT)) return displaced.error();

  std::optional<Standing> loser;
  if (displaced.ok() && flags == RENAME_EXCHANGE) {
    TRY(guard_.admit_move(tree, new_path, displaced->status, old_path));
  } else if (displaced.ok()) {
    if (flags == RENAME_NOREPLACE) return Errno{EEXIST};
    loser = guard_.standing(tree, new_path, displaced->status);
  }
  TRY(guard_.admit_move(tree, old_path, moved.status, new_path, loser));

  TRY(checked(
      renameat2(source.file.fd(), from.name.c_str(), target.file.fd(), to.name.c_str(), flags)));
  guard_.note_done(tree, Operation::kRename, old_path, new_path);
  if (moved.status.type() == S_IFDIR || flags == RENAME_EXCHANGE)
    watcher_.note_swap(tree, old_path, new_path);
  Rename::Reply reply{hold({&tree, moved}, std::nullopt).status};
  if (displaced.ok()) reply.displaced = hold({&tree, displaced.take()}, std::move(loser));
  return reply;
}

Result<Done> Server::handle(const Sync& request) {
  const HostFile file = TRY(find(request.file, Access::kWrite)).file;
  if (file.status.type() != S_IFDIR && file.status.type() != S_IFREG) return Errno{EINVAL};
  const UniqueFd opened = TRY(reopener_.open(file.fd(), O_RDONLY));
  TRY(request.file_system ? checked(syncfs(opened.get())) : host::sync(opened.get()));
  return Done{};
}

Result<GetUsage::Reply> Server::handle(const GetUsage& request) {
  const HostFile file = TRY(find(request.file, Access::kRead)).file;
  struct statfs usage {};
  TRY(checked(fstatfs(file.fd(), &usage)));
  const auto block_size = static_cast<uint64_t>(usage.f_frsize);
  return GetUsage::Reply{.total_bytes = usage.f_blocks * block_size,
                         .free_bytes = usage.f_bavail * block_size,
                         .total_files = usage.f_files,
                         .free_files = usage.f_ffree};
}

Result<Done> Server::handle(const Consult& request) {
  if (is_pin(request.root)) return Errno{EBADF};
  TRY(guard_.admit_private(trees_[request.root], request.intent));
  return Done{};
}

Result<Handle> Server::handle(const Watch& request) {
  const auto [tree, file] = TRY(find(request.file, Access::kRead));
  const bool is_directory = file.status.type() == S_IFDIR;
  // A pin has no path by which to tell what is hidden in it.
  if (TRY(tree->is_sealed(file)) ||
      (is_directory ? is_pin(request.file.start) : file.status.type() != S_IFREG)) {
    return Errno{EOPNOTSUPP};
  }
  const Handle handle = new_handle();
  enclosures_.push_back(TRY(watcher_.add(handle, request.file, *tree, file)));
  return handle;
}

}  // namespace cordon::gofer
