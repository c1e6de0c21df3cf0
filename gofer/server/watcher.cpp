#include "gofer/server/watcher.h"

#include <poll.h>
#include <sys/inotify.h>
#include <sys/socket.h>

#include <algorithm>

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

}  // namespace

Result<void> Watcher::start() {
  const int inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
  TRY(checked(inotify));
  UniqueFd held(inotify);
  std::tie(socket_, peer_) = TRY(host::create_packet_pair(SOCK_NONBLOCK));
  inotify_ = std::move(held);
  return {};
}

Result<UniqueFd> Watcher::add(Handle handle, const Tree& tree, Names path, const HostFile& file) {
  // There an entry is hidden by its mode, and one that has gone has none.
  if (tree.description().public_only) return Errno{EOPNOTSUPP};
  if (watches_.size() == kMaxWatches) return Errno{ENOSPC};
  if (!inotify_.valid()) TRY(start());
  const std::string link = prefix_ + std::to_string(file.fd());
  const int number = inotify_add_watch(inotify_.get(), link.c_str(), kChanges | IN_EXCL_UNLINK);
  TRY(checked(number));
  watches_.emplace(handle, Watched{number, &tree, {path.begin(), path.end()}});
  handles_.emplace(number, handle);
  return std::move(peer_);
}

void Watcher::remove(Handle handle) {
  const auto watched = watches_.extract(handle);
  if (!watched) return;
  const int number = watched.mapped().number;
  auto entry = handles_.lower_bound(number);
  while (entry->second != handle) ++entry;
  handles_.erase(entry);
  // This fails only if the host has ended the watch already.
  if (!handles_.contains(number)) inotify_rm_watch(inotify_.get(), number);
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
void Watcher::pass_on(std::span<const std::string> own_doing) {
  if (watches_.empty()) return;
  std::array<std::byte, 16384> buffer;
  Bytes rest = Bytes(buffer).first(host::read(inotify_.get(), buffer).value_or(0));
  while (const auto head = load<EventHead>(rest)) {
    const std::string_view padded = as_text(rest.subspan(sizeof *head, head->name_size));
    rest = rest.subspan(sizeof *head + head->name_size);
    Change change{0, head->events, head->cookie, std::string(padded.substr(0, padded.find('\0')))};
    if (change.events == IN_Q_OVERFLOW) send(change);
    if ((change.events & kChanges) == 0 || std::ranges::count(own_doing, change.name) != 0)
      continue;
    for (auto [entry, end] = handles_.equal_range(head->number); entry != end; ++entry) {
      change.watch = entry->second;
      if (may_tell(watches_.at(change.watch), change)) send(change);
    }
  }
}

bool Watcher::may_tell(const Watched& watched, const Change& change) {
  if (change.name.empty()) return true;
  const Tree& tree = *watched.tree;
  std::vector<std::string> path = watched.path;
  path.push_back(change.name);
  if (tree.spot(path).is_hidden((change.events & IN_ISDIR) != 0 ? S_IFDIR : S_IFREG)) return false;
  return !tree.hides_by_status() || !tree.has_entry(watched.path, change.name) ||
         tree.find(path).ok();
}

void Watcher::send(const Change& change) {
  if (has_lost_changes_) return;
  has_lost_changes_ =
      host::send_packet(socket_.get(), wire::encode(change), {}, {}).failed_with(EAGAIN);
}

}  // namespace cordon::gofer
