#include "tools/fuzz/machine/memory_gofer.h"

#include <sys/xattr.h>

#include <algorithm>
#include <cstdio>

namespace cordon::fuzz {
namespace {

using FileRef = MemoryGofer::FileRef;
using gofer::Held;

constexpr uint32_t kSetIdBits = S_ISUID | S_ISGID;
constexpr size_t kMaxPins = 6;  // Few, so that programs run out.

gofer::Status describe(const HostFile& file) {
  const struct stat status = file.current_status();
  const auto time = [](const timespec& at) { return gofer::Time{at.tv_sec, at.tv_nsec}; };
  return {.identity = {status.st_dev, status.st_ino},
          .mode = status.st_mode,
          .links = static_cast<uint32_t>(status.st_nlink),
          .uid = status.st_uid,
          .gid = status.st_gid,
          .size = file.is(S_IFLNK) ? file.link_target.size() : file.size(),
          .blocks = static_cast<uint64_t>(status.st_blocks),
          .accessed = time(status.st_atim),
          .modified = time(status.st_mtim),
          .changed = time(status.st_ctim),
          .link_target = file.link_target};
}

Result<FileRef> child_of(const HostFile& directory, std::string_view name) {
  // The real gofer would refuse it, but no guest should be able to make the sentry ask.
  const bool is_a_name = !name.empty() && name != "." && name != ".." &&
                         name.find_first_of(std::string_view("/\0", 2)) == std::string_view::npos;
  CHECK(is_a_name);
  if (!directory.is(S_IFDIR)) return Errno{ENOTDIR};
  if (name.size() > gofer::kMaxNameLength) return Errno{ENAMETOOLONG};
  const auto found = directory.children.find(name);
  if (found == directory.children.end()) return Errno{ENOENT};
  return found->second;
}

Result<void> check_free(const HostFile& directory, std::string_view name) {
  const Result<FileRef> found = child_of(directory, name);
  if (found.failed_with(ENOENT)) return {};
  return found.ok() ? Errno{EEXIST} : found.error();
}

Result<void> check_removable(const HostFile& file, bool as_directory) {
  if (file.is(S_IFDIR) != as_directory) return Errno{as_directory ? ENOTDIR : EISDIR};
  if (!file.children.empty()) return Errno{ENOTEMPTY};
  return {};
}

bool contains(const HostFile& tree, const HostFile& file) {
  return &tree == &file ||
         std::any_of(tree.children.begin(), tree.children.end(),
                     [&](const auto& child) { return contains(*child.second, file); });
}

}  // namespace

void link_file(HostFile& directory, std::string_view name, const FileRef& file) {
  directory.children.emplace(name, file);
  file->status.st_nlink += file->is(S_IFDIR) ? 2U : 1U;
  if (file->is(S_IFDIR)) ++directory.status.st_nlink;
  file->note_change(false);
  directory.note_change(true);
}

void unlink_file(HostFile& directory, std::string_view name) {
  const FileRef file = directory.children.extract(directory.children.find(name)).mapped();
  file->status.st_nlink -= file->is(S_IFDIR) ? 2U : 1U;
  if (file->is(S_IFDIR)) --directory.status.st_nlink;
  file->note_change(false);
  directory.note_change(true);
}

MemoryGofer::MemoryGofer(std::vector<Export> exports)
    : exports_(std::move(exports)),
      last_pin_(static_cast<gofer::Handle>(exports_.size())),
      responder_([this](const Channel& channel, Bytes message) {
        std::visit([&](const auto& request) { this->answer(channel, request); },
                   wire::decode<gofer::Request>(message).take());
      }) {
  std::vector<gofer::Root> roots;
  roots.reserve(exports_.size());
  for (const Export& tree : exports_) {
    roots.push_back({describe(*tree.root), tree.is_writable, !tree.protected_name.empty()});
  }
  responder_.channel().send(wire::encode(gofer::Greeting(std::move(roots)))).take();
}

template <class R>
void MemoryGofer::answer(const Channel& channel, const R& request) {
  using Answer = gofer::Answer<typename R::Reply>;
  Descriptors::current().host().check_may_wait();
  auto reply = Descriptors::current().host().is_failure_due() ? Errno{ENFILE} : handle(request);
  const std::vector<UniqueFd> enclosures = std::exchange(enclosures_, {});
  std::vector<int> fds;
  for (const UniqueFd& enclosure : enclosures) {
    if (enclosure.valid()) fds.push_back(enclosure.get());
  }
  channel.send(wire::encode(reply.ok() ? Answer(reply.take()) : Answer(reply.error().code)), fds)
      .take();
}

void MemoryGofer::answer(const Channel& /*channel*/, const gofer::Release& request) {
  for (const gofer::Handle held : request.pins) CHECK(pins_.erase(held) == 1);
}

Result<FileRef> MemoryGofer::find(const gofer::Place& place, bool to_change) const {
  CHECK(!is_pin(place.start) || pins_.contains(place.start));
  if (is_pin(place.start) && !place.names.empty()) return Errno{ENOENT};
  // The sentry's own checks keep a guest from a read-only export. The gofer's are a second wall.
  CHECK(!to_change || is_pin(place.start) || exports_[place.start].is_writable);
  FileRef file = is_pin(place.start) ? pins_.at(place.start).file : exports_[place.start].root;
  for (const std::string& name : place.names) file = TRY(child_of(*file, name));
  if (place.expected && place.expected->number != file->status.st_ino) return Errno{ESTALE};
  return file;
}

Result<FileRef> MemoryGofer::find_directory(const gofer::Place& place, bool to_change) const {
  FileRef file = TRY(find(place, to_change));
  if (!file->is(S_IFDIR)) return Errno{ENOTDIR};
  if (is_pin(place.start)) return Errno{ENOENT};
  return file;
}

gofer::Handle MemoryGofer::export_of(const gofer::Place& place) const {
  return is_pin(place.start) ? pins_.at(place.start).tree : place.start;
}

bool MemoryGofer::has_room_for_pin() const { return pins_.size() < kMaxPins; }

Held MemoryGofer::pin(const FileRef& file, const gofer::Place& near) {
  if (!has_room_for_pin()) return {describe(*file)};
  pins_[++last_pin_] = {file, export_of(near)};
  return {describe(*file), last_pin_};
}

Result<gofer::Status> MemoryGofer::handle(const gofer::Lookup& request) {
  return describe(
      *TRY(child_of(*TRY(find_directory(request.entry.directory)), request.entry.name)));
}

Result<gofer::Walk::Reply> MemoryGofer::handle(const gofer::Walk& request) {
  CHECK(request.names.size() <= gofer::Walk::kMaxNames);
  FileRef file = TRY(find_directory(request.directory));
  gofer::Walk::Reply reply{{describe(*file)}};
  for (const std::string& name : request.names) {
    const Result<FileRef> child = child_of(*file, name);
    if (!child.ok()) {
      reply.error = child.error().code;
      break;
    }
    reply.files.push_back(describe(*(file = *child)));
    if (!file->is(S_IFDIR)) break;
  }
  return reply;
}

Result<gofer::Status> MemoryGofer::handle(const gofer::GetStatus& request) {
  return describe(*TRY(find(request.file)));
}

Result<gofer::Status> MemoryGofer::handle(const gofer::SetStatus& request) {
  const FileRef file = TRY(find(request.file, true));
  struct stat& status = file->status;
  const uint32_t permissions = request.permissions.value_or(0);
  CHECK((permissions & ~uint32_t{ALLPERMS}) == 0);
  if (request.permissions && file->is(S_IFLNK)) return Errno{EOPNOTSUPP};
  const uint32_t allowed = file->is(S_IFDIR) ? status.st_mode | S_ISGID : 0;
  if ((permissions & kSetIdBits & ~allowed) != 0) return Errno{EPERM};
  if (request.size) TRY(file->is(S_IFREG) ? file->resize(*request.size) : Errno{EINVAL});
  if (request.permissions) status.st_mode = (status.st_mode & S_IFMT) | *request.permissions;
  status.st_uid = request.uid.value_or(status.st_uid);
  status.st_gid = request.gid.value_or(status.st_gid);
  file->note_change(false);
  const auto set = [&](timespec& time, const std::optional<gofer::Time>& to) {
    if (to)
      time = to->nanoseconds == UTIME_NOW ? status.st_ctim : timespec{to->seconds, to->nanoseconds};
  };
  set(status.st_atim, request.accessed);
  set(status.st_mtim, request.modified);
  return describe(*file);
}

Result<gofer::List::Reply> MemoryGofer::handle(const gofer::List& request) {
  constexpr size_t kEntriesAtOnce = 6;  // So that small directories take several requests too.
  const FileRef directory = TRY(find_directory(request.directory));
  gofer::List::Reply reply;
  int64_t position = 0;
  for (const auto& [name, file] : directory->children) {
    if (position++ < request.position) continue;
    if (reply.entries.size() == kEntriesAtOnce) {
      reply.next = position - 1;
      break;
    }
    const Status status = describe(*file);
    reply.entries.push_back({name, status.identity, status.type()});
    if (request.with_status) reply.entries.back().status = status;
  }
  return reply;
}

Result<Held> MemoryGofer::handle(const gofer::Open& request) {
  const FileRef file = TRY(find(request.file, request.write));
  if (!file->is(S_IFREG)) return Errno{EACCES};
  const bool pins = !is_pin(request.file.start) && exports_[request.file.start].is_writable;
  if (pins && !has_room_for_pin()) return Errno{ENFILE};
  enclosures_.push_back(Descriptors::current().open(file, request.write));
  return pins ? pin(file, request.file) : Held{describe(*file)};
}

Result<gofer::OpenSeveral::Reply> MemoryGofer::handle(const gofer::OpenSeveral& request) {
  CHECK(!exports_[request.directory.start].is_writable);
  gofer::OpenSeveral::Reply reply;
  for (const std::string& name : request.names) {
    gofer::Open one{request.directory};
    one.file.names.push_back(name);
    if (auto opened = handle(one); opened.ok()) reply.push_back(opened.take().status);
  }
  return reply;
}

Result<Held> MemoryGofer::handle(const gofer::Create& request) {
  const FileRef directory = TRY(find_directory(request.entry.directory, true));
  const FileRef file = HostFile::create(request.mode & ~kSetIdBits);
  if (file->is(S_IFCHR) || file->is(S_IFBLK)) return Errno{EPERM};
  if (!file->is(S_IFDIR) && (request.mode & kSetIdBits) != 0) return Errno{EPERM};
  if (file->is(S_IFREG) && !has_room_for_pin()) return Errno{ENFILE};
  file->status.st_uid = request.uid;
  file->status.st_gid = request.gid;
  file->link_target = request.link_target;
  if (!request.entry.name.empty() || !file->is(S_IFREG)) {
    TRY(check_free(*directory, request.entry.name));
    link_file(*directory, request.entry.name, file);
  }
  if (!file->is(S_IFREG)) return Held{describe(*file)};
  enclosures_.push_back(Descriptors::current().open(file, true));
  return pin(file, request.entry.directory);
}

Result<gofer::Status> MemoryGofer::handle(const gofer::Link& request) {
  const FileRef file = TRY(find(request.file, true));
  const FileRef directory = TRY(find_directory(request.entry.directory, true));
  CHECK(export_of(request.file) == export_of(request.entry.directory));
  TRY(check_free(*directory, request.entry.name));
  if (file->is(S_IFDIR)) return Errno{EPERM};
  link_file(*directory, request.entry.name, file);
  return describe(*file);
}

Result<Held> MemoryGofer::handle(const gofer::Remove& request) {
  const FileRef directory = TRY(find_directory(request.entry.directory, true));
  const FileRef file = TRY(child_of(*directory, request.entry.name));
  TRY(check_removable(*file, request.directory));
  unlink_file(*directory, request.entry.name);
  return pin(file, request.entry.directory);
}

Result<gofer::Rename::Reply> MemoryGofer::handle(const gofer::Rename& request) {
  const FileRef from = TRY(find_directory(request.from.directory, true));
  const FileRef to = TRY(find_directory(request.to.directory, true));
  CHECK(export_of(request.from.directory) == export_of(request.to.directory));
  const bool exchanges = request.flags == RENAME_EXCHANGE;
  CHECK(exchanges || request.flags == RENAME_NOREPLACE || request.flags == 0);
  const FileRef moved = TRY(child_of(*from, request.from.name));
  const Result<FileRef> found = child_of(*to, request.to.name);
  if (!found.ok() && (exchanges || !found.failed_with(ENOENT))) return found.error();
  const FileRef displaced = found.value_or(nullptr);
  if (displaced && request.flags == RENAME_NOREPLACE) return Errno{EEXIST};
  if (displaced == moved) return gofer::Rename::Reply{describe(*moved), Held{describe(*moved)}};
  if (contains(*moved, *to) || (exchanges && contains(*displaced, *from))) return Errno{EINVAL};
  if (displaced && !exchanges) TRY(check_removable(*displaced, moved->is(S_IFDIR)));

  unlink_file(*from, request.from.name);
  if (displaced) unlink_file(*to, request.to.name);
  link_file(*to, request.to.name, moved);
  if (exchanges) link_file(*from, request.from.name, displaced);
  gofer::Rename::Reply reply{describe(*moved)};
  if (displaced)
    reply.displaced = exchanges ? Held{describe(*displaced)} : pin(displaced, request.to.directory);
  return reply;
}

Result<gofer::Done> MemoryGofer::handle(const gofer::Sync& request) {
  const FileRef file = TRY(find(request.file, true));
  if (!file->is(S_IFDIR) && !file->is(S_IFREG)) return Errno{EINVAL};
  return gofer::Done{};
}

Result<gofer::GetUsage::Reply> MemoryGofer::handle(const gofer::GetUsage& request) {
  TRY(find(request.file));
  return gofer::GetUsage::Reply{2 * kGiB, kGiB, 2000, 1000};
}

Result<gofer::Done> MemoryGofer::handle(const gofer::Consult& request) {
  const std::string_view name = exports_.at(request.root).protected_name;
  for (const auto* names : {&request.intent.path, &request.intent.destination}) {
    if (std::find(names->begin(), names->end(), name) != names->end()) return Errno{EROFS};
  }
  return gofer::Done{};
}

Result<std::string> MemoryGofer::handle(const gofer::GetXattr& request) {
  const FileRef file = TRY(find(request.file));
  const auto found = file->xattrs.find(request.name);
  if (found == file->xattrs.end()) return Errno{ENODATA};
  return found->second;
}

Result<std::vector<std::string>> MemoryGofer::handle(const gofer::ListXattrs& request) {
  const FileRef file = TRY(find(request.file));
  std::vector<std::string> names;
  for (const auto& [name, value] : file->xattrs) names.push_back(name);
  return names;
}

Result<gofer::Status> MemoryGofer::handle(const gofer::SetXattr& request) {
  if (!request.name.starts_with(gofer::kXattrPrefix)) return Errno{EOPNOTSUPP};
  const FileRef file = TRY(find(request.file, /*to_change=*/true));
  const bool exists = file->xattrs.contains(request.name);
  if (exists && (request.flags & XATTR_CREATE) != 0) return Errno{EEXIST};
  if (!exists && (!request.value || (request.flags & XATTR_REPLACE) != 0)) return Errno{ENODATA};
  file->xattrs.erase(request.name);
  if (request.value) file->xattrs[request.name] = *request.value;
  return handle(gofer::GetStatus{request.file});
}

// Nothing but the guest changes these files.
Result<gofer::Handle> MemoryGofer::handle(const gofer::Watch& request) {
  TRY(find(request.file));
  return Errno{EOPNOTSUPP};
}

}  // namespace cordon::fuzz
