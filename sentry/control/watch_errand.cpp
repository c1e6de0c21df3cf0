// The errand that watches a directory.
#include <fcntl.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#include <map>

#include "platform/base/readiness.h"
#include "sentry/control/errand.h"
#include "sentry/fs/events/inotify.h"
#include "sentry/kernel/event_loop.h"
#include "sentry/vfs/open.h"
#include "sentry/vfs/permissions.h"
#include "sentry/vfs/resolve.h"

namespace cordon::sentry {
namespace {

namespace errand = control::errand;

// A file with no name, such as an upload under way, is of no interest.
constexpr uint32_t kEvents =
    IN_CREATE | IN_MODIFY | IN_ATTRIB | IN_DELETE | IN_MOVE | IN_EXCL_UNLINK;

// What precedes the name in each that is read.
struct EventHead {
  int32_t watch;
  uint32_t events;
  uint32_t cookie;
  uint32_t name_size;
};

// A directory that has lost its name. The next event says whether it has another in the tree.
struct Departure {
  uint32_t cookie;
  std::string prefix;
};

}  // namespace

class Errand::Watcher {
 public:
  Watcher(Task& task, const Errand& errand, const errand::Watch& action, Inotify& inotify)
      : task_(task),
        errand_(errand),
        top_(action.path.ends_with('/') ? action.path : action.path + "/"),
        is_recursive_(action.is_recursive),
        inotify_(inotify),
        charge_(task.kernel().heap()) {}

  // `prefix` leads from the top to a directory, and is empty or ends with a slash. What is in a new
  // directory may have come before it was watched, and so is told of.
  Result<void> add_tree(const std::string& prefix, bool is_new) {
    // A link may have taken its name since the event.
    if (!prefix.empty() &&
        !S_ISDIR(TRY(describe(task_, top_ + prefix.substr(0, prefix.size() - 1))).mode))
      return Errno{ENOTDIR};
    TRY(add(prefix));
    if (!is_recursive_) return {};
    return walk(task_, top_ + prefix, errand::kMaxDepth, [&](const Entry& entry) -> Result<void> {
      const std::string path = entry.path.substr(top_.size());
      if (S_ISDIR(entry.mode)) TRY(unless_out_of_reach(add(path + "/")));
      return is_new ? errand_.reply(task_, errand::Change{IN_CREATE, path}) : Result<void>();
    });
  }

  Result<void> pass_on_events() {
    std::array<std::byte, 4096> buffer{};
    Sink sink(buffer);
    Bytes rest = Bytes(buffer).first(TRY(inotify_.read(task_, sink)));
    while (const auto head = load<EventHead>(rest)) {
      const std::string_view padded = as_text(rest.subspan(sizeof *head, head->name_size));
      rest = rest.subspan(sizeof *head + head->name_size);
      TRY(pass_on(*head, std::string(padded.substr(0, padded.find('\0')))));
    }
    return {};
  }

 private:
  static Result<void> unless_out_of_reach(Result<void> result) {
    const bool is_out =
        result.failed_with(ENOENT) || result.failed_with(ENOTDIR) || result.failed_with(EACCES);
    return is_out ? Result<void>() : result;
  }

  Result<void> add(const std::string& prefix) {
    const Path directory = TRY(resolve(task_, kCurrentDirectory, top_ + prefix));
    TRY(check_access(task_, directory.inode(), kMayRead));
    std::string& known = prefixes_[TRY(inotify_.add(task_, directory.dentry, kEvents))];
    TRY(charge_.resize(charge_.amount() - known.size() + prefix.size()));
    known = prefix;
    return {};
  }

  void forget(const std::string& prefix) {
    std::erase_if(prefixes_, [&](const auto& watch) {
      if (!watch.second.starts_with(prefix)) return false;
      ignore(inotify_.remove(watch.first));  // It may have ended already.
      charge_.overdraw(charge_.amount() - watch.second.size());
      return true;
    });
  }

  // Says whether any was watched. Their events that are already queued then have the new path.
  Result<bool> rename(const std::string& from, const std::string& to) {
    bool was_watched = false;
    for (auto& [watch, prefix] : prefixes_) {
      if (!prefix.starts_with(from)) continue;
      TRY(charge_.resize(charge_.amount() - from.size() + to.size()));
      prefix.replace(0, from.size(), to);
      was_watched = true;
    }
    return was_watched;
  }

  Result<void> pass_on(const EventHead& head, const std::string& name) {
    if ((head.events & IN_Q_OVERFLOW) != 0) return Errno{EOVERFLOW};
    const std::optional<Departure> departure = std::exchange(departure_, std::nullopt);
    const bool stays =
        departure && departure->cookie == head.cookie && prefixes_.contains(head.watch);
    if (departure && !stays) forget(departure->prefix);
    const auto known = prefixes_.find(head.watch);
    if (known == prefixes_.end()) return {};
    if ((head.events & IN_IGNORED) != 0) {
      if (known->second.empty()) return Errno{ENOENT};
      TRY(charge_.resize(charge_.amount() - known->second.size()));
      prefixes_.erase(known);
      return {};
    }
    if (name.empty()) return {};
    const std::string path = known->second + name;
    TRY(errand_.reply(task_, errand::Change{head.events, path}));
    if (!is_recursive_ || (head.events & IN_ISDIR) == 0) return {};
    if ((head.events & IN_MOVED_FROM) != 0) departure_ = {head.cookie, path + "/"};
    if ((head.events & (IN_CREATE | IN_MOVED_TO)) == 0) return {};
    const bool is_new =
        stays ? !TRY(rename(departure->prefix, path + "/")) : (head.events & IN_CREATE) != 0;
    // In an exchange, the other directory is there now.
    if (stays) TRY(unless_out_of_reach(add_tree(departure->prefix, /*is_new=*/false)));
    return unless_out_of_reach(add_tree(path + "/", is_new));
  }

  Task& task_;
  const Errand& errand_;
  std::string top_;
  bool is_recursive_;
  Inotify& inotify_;
  std::map<int32_t, std::string> prefixes_;
  Charge charge_;  // For their text.
  std::optional<Departure> departure_;
};

Result<void> Errand::carry_out(Task& task, const errand::Watch& action) {
  Path place = TRY(anonymous_path(task, FileType::kAnonymous, "inotify"));
  const auto inotify =
      std::make_shared<Inotify>(std::move(place), O_NONBLOCK, task.kernel().heap());
  Watcher watcher(task, *this, action, *inotify);
  TRY(watcher.add_tree("", /*is_new=*/false));
  TRY(reply(task, errand::Done{}));

  bool has_hung_up = false;
  const auto launcher = TRY(HostWatch::create(task.kernel(), channel_.fd(), [&](Events) {
    has_hung_up = host::is_ready(channel_.fd());
    task.wake();
  }));
  const auto has_news = [&] {
    if (!has_hung_up) launcher->expect(kReadable);
    return has_hung_up || (inotify->poll(task) & kReadable) != 0;
  };
  for (;;) {
    TRY(wait_until(task, *inotify->wait_queue(task), kReadable, has_news));
    if (has_hung_up) return {};
    TRY(watcher.pass_on_events());
  }
}

}  // namespace cordon::sentry
