#include "gofer/server/watcher.h"

#include <poll.h>
#include <sys/inotify.h>

#include <algorithm>
#include <climits>

#include "platform/base/host_io.h"

namespace cordon::gofer {
namespace {

// Not opens and reads, since those of the sandbox could not be told from the host's.
constexpr uint32_t kChanges = IN_MODIFY | IN_ATTRIB | IN_CLOSE_WRITE | IN_MOVE | IN_CREATE |
                              IN_DELETE | IN_DELETE_SELF | IN_MOVE_SELF;

// An inotify_event without its name.
struct EventHead {
  int32_t number;
  uint32_t events;
  uint32_t cookie;
  uint32_t name_size;
};

std::string joined(Names names) {
  std::string path;
  for (const std::string& name : names) path.append(name).push_back('/');
  return path;
}

std::vector<std::string> names_in(std::string_view path) {
  std::vector<std::string> names;
  while (!path.empty())
    path.remove_prefix(names.emplace_back(path.substr(0, path.find('/'))).size() + 1);
  return names;
}

template <class Key>
void erase_entry(std::multimap<Key, Handle>& table, const Key& key, Handle handle) {
  const auto [first, end] = table.equal_range(key);
  const auto found = std::find_if(first, end, [&](auto& entry) { return entry.second == handle; });
  if (found != end) table.erase(found);
}

}  // namespace

Result<void> Watcher::start() {
  const int inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
  TRY(checked(inotify));
  inotify_ = UniqueFd(inotify);
  return {};
}

Result<UniqueFd> Watcher::add(Handle handle, const Place& place, const Tree& tree,
                              const HostFile& file) {
  // There an entry is hidden by its mode, and one that has gone has none.
  if (tree.description().public_only || !socket_.valid()) return Errno{EOPNOTSUPP};
  const bool is_directory = file.status.type() == S_IFDIR;
  std::string path = is_directory ? joined(place.names) : "";
  if (path.size() >= PATH_MAX) return Errno{ENAMETOOLONG};
  if (watches_.size() == kMaxWatches) return Errno{ENOSPC};
  if (!inotify_.valid()) TRY(start());
  const std::string link = prefix_ + std::to_string(file.fd());
  const int number = inotify_add_watch(inotify_.get(), link.c_str(), kChanges | IN_EXCL_UNLINK);
  TRY(checked(number));
  watches_.emplace(handle,
                   Watched{number, file.status.identity, place.start, &tree, std::move(path)});
  if (is_directory) directories_.emplace(file.status.identity, handle);
  handles_.emplace(number, handle);
  return std::move(peer_);
}

void Watcher::remove(Handle handle) {
  const auto watched = watches_.extract(handle);
  if (!watched) return;
  const int number = watched.mapped().number;
  erase_entry(handles_, number, handle);
  erase_entry(directories_, watched.mapped().identity, handle);
  // This fails only if the host has ended the watch already.
  if (!handles_.contains(number)) inotify_rm_watch(inotify_.get(), number);
}

void Watcher::note_place(const Tree& tree, Names path, Identity file) {
  for (auto [entry, end] = directories_.equal_range(file); entry != end; ++entry) {
    const Watched& watched = watches_.at(entry->second);
    if (watched.tree == &tree) swap_prefixes(tree, std::string(watched.path), joined(path));
  }
}

void Watcher::note_swap(const Tree& tree, Names one, Names other) {
  if (!directories_.empty()) swap_prefixes(tree, joined(one), joined(other));
}

void Watcher::swap_prefixes(const Tree& tree, const std::string& one, const std::string& other) {
  if (one == other) return;
  for (const auto& [identity, handle] : directories_) {
    Watched& watched = watches_.at(handle);
    const bool is_in_one = watched.path.starts_with(one);
    if (watched.tree != &tree || !(is_in_one || watched.path.starts_with(other))) continue;
    std::string moved =
        (is_in_one ? other : one) + watched.path.substr((is_in_one ? one : other).size());
    if (moved.size() < PATH_MAX) watched.path = std::move(moved);
  }
}

Result<void> Watcher::work_until_readable(int fd) {
  while (!watches_.empty()) {
    std::array awaited{pollfd{fd, POLLIN}, pollfd{inotify_.get(), POLLIN},
                       pollfd{has_lost_changes_ ? socket_.get() : -1, POLLOUT}};
    TRY(checked(TEMP_FAILURE_RETRY(poll(awaited.data(), awaited.size(), -1))));
    if (awaited[2].revents != 0) {
      has_lost_changes_ = false;
      send({.events = IN_Q_OVERFLOW});
    }
    if (awaited[1].revents != 0) pass_on();
    if (awaited[0].revents != 0) break;
  }
  return {};
}

// One buffer at a time, so that a busy directory does not hold requests up.
void Watcher::pass_on(const Echo& left_out) {
  std::array<std::byte, 16384> buffer;
  Bytes rest = Bytes(buffer).first(host::read(inotify_.get(), buffer).value_or(0));
  while (const auto head = load<EventHead>(rest)) {
    const std::string_view padded = as_text(rest.subspan(sizeof *head, head->name_size));
    rest = rest.subspan(sizeof *head + head->name_size);
    Change change{0, head->events, head->cookie, std::string(padded.substr(0, padded.find('\0')))};
    if (change.events == IN_Q_OVERFLOW) send(change);
    if ((change.events & kChanges) == 0) continue;
    for (auto [entry, end] = handles_.equal_range(head->number); entry != end; ++entry) {
      change.watch = entry->second;
      const Watched& watched = watches_.at(change.watch);
      if (!is_echo(watched, change, left_out) && may_tell(watched, change)) send(change);
    }
  }
}

bool Watcher::is_echo(const Watched& watched, const Change& change, const Echo& echo) {
  if ((change.events & echo.events) == 0) return false;
  if (change.name.empty()) return std::ranges::count(echo.files, watched.identity) != 0;
  const auto is_named = [&](const Name& entry) {
    return entry.name == change.name && entry.directory.start == watched.root &&
           joined(entry.directory.names) == watched.path;
  };
  if (std::ranges::any_of(echo.entries, is_named)) return true;
  // A request by pin has no name, but the host reports one.
  std::vector<std::string> path = names_in(watched.path);
  path.push_back(change.name);
  const Result<HostFile> file = watched.tree->find(path);
  return file.ok() && std::ranges::count(echo.files, file->status.identity) != 0;
}

bool Watcher::may_tell(const Watched& watched, const Change& change) {
  if (change.name.empty()) return true;
  const Tree& tree = *watched.tree;
  const std::vector<std::string> directory = names_in(watched.path);
  const Result<HostFile> found = tree.find(directory);
  if (!found.ok() || found->status.identity != watched.identity) return false;

  std::vector<std::string> path = directory;
  path.push_back(change.name);
  if (tree.spot(path).is_hidden((change.events & IN_ISDIR) != 0 ? S_IFDIR : S_IFREG)) return false;
  return !tree.hides_by_status() || !tree.has_entry(directory, change.name) || tree.find(path).ok();
}

void Watcher::send(const Change& change) {
  if (has_lost_changes_) return;
  has_lost_changes_ =
      host::send_packet(socket_.get(), wire::encode(change), {}, {}).failed_with(EAGAIN);
}

}  // namespace cordon::gofer
