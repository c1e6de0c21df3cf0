// filesystem.Filesystem: everything about files but their contents.
#include <sys/inotify.h>
#include <sys/stat.h>

#include "tools/cordon/digest/digest.h"
#include "tools/cordon/serve/api/encoding.h"
#include "tools/cordon/serve/api/routes.h"
#include "tools/cordon/text/timestamps.h"

namespace cordon::serve {
namespace {

namespace errand = guest::errand;
using guest::Actor;

constexpr size_t kMaxEventsAtOnce = 1000;

std::string permissions_of(uint32_t mode) {
  std::string text = S_ISDIR(mode) ? "d" : S_ISLNK(mode) ? "L" : "-";
  for (uint32_t bit = 0; bit < 9; ++bit)
    text += (mode & (0400U >> bit)) != 0 ? "rwx"[bit % 3] : '-';
  return text;
}

class Describer {
 public:
  explicit Describer(const cli::AccountFiles& accounts)
      : users_(accounts.users), groups_(accounts.groups) {}

  // The SDKs leave out an entry with no type, so a link has that of what it leads to, and all
  // that is not a directory is a file.
  [[nodiscard]] Json describe(const errand::Entry& entry) const {
    Json json =
        Json::object()
            .set("name", entry.path.substr(entry.path.rfind('/') + 1))
            .set("type", S_ISDIR(entry.mode) || S_ISDIR(entry.target_mode) ? "FILE_TYPE_DIRECTORY"
                                                                           : "FILE_TYPE_FILE")
            .set("path", entry.path)
            .set("size", std::to_string(entry.size))
            .set("mode", Json::number(entry.mode & ACCESSPERMS))
            .set("permissions", permissions_of(entry.mode))
            .set("owner", users_.of(entry.uid))
            .set("group", groups_.of(entry.gid))
            .set("modifiedTime", format_time(entry.modified, 9));
    return S_ISLNK(entry.mode) ? json.set("symlinkTarget", entry.link_target) : json;
  }

 private:
  cli::Names users_;
  cli::Names groups_;
};

Answer<std::string> read_path(const Actor& actor, const Field& field) {
  const std::string path = field.text();
  TRY(check(field));
  return actor.absolute(path);
}

Answer<Json> entry_after(const Actor& actor, const errand::Action& action,
                         const std::string& subject) {
  const errand::Entry entry = TRY(TRY(actor.send(action, subject)).expect<errand::Entry>());
  return Json::object().set("entry", Describer(TRY(actor.accounts())).describe(entry));
}

Answer<Json> make_directory(const Actor& actor, const std::string& path) {
  Answer<Json> made = entry_after(actor, errand::MakeDirectory{path}, path);
  if (made.ok() || made.error().status != Status::kConflict) return made;
  // The SDKs take a conflict to mean that the directory is there.
  const errand::Entry old = TRY(actor.describe(path));
  return S_ISDIR(old.mode) || S_ISDIR(old.target_mode) ? made : Problem::of(path, Errno{ENOTDIR});
}

Answer<void> list(Exchange& exchange, const Actor& actor, const Field& request) {
  const auto depth = static_cast<uint32_t>(request["depth"].natural(UINT32_MAX).value_or(1));
  const std::string path = TRY(read_path(actor, request["path"]));
  const cli::AccountFiles accounts = TRY(actor.accounts());
  const guest::Holder hold = [&](size_t size) {
    return exchange.holder()(size + accounts.users.size() + accounts.groups.size());
  };
  const std::vector<errand::Entry> found = TRY(actor.list(path, depth, hold));
  const Describer describer(accounts);
  return reply_list(exchange, "entries", found.size(),
                    [&](size_t index) { return describer.describe(found[index]); });
}

Answer<guest::Errand> start_watching(const Actor& actor, const Field& request) {
  const bool is_recursive = request["recursive"].flag();
  const std::string path = TRY(read_path(actor, request["path"]));
  guest::Errand watch = TRY(actor.send(errand::Watch{path, is_recursive}, path));
  TRY(watch.await_done());
  return watch;
}

// A file that is moved is a RENAME by its old name, and a CREATE by its new one.
Answer<Json> next_event(guest::Errand& watch) {
  const std::optional<errand::Change> change = TRY(watch.next<errand::Change>());
  if (!change) return Problem::gone();
  const auto has = [&](uint32_t events) { return (change->events & events) != 0; };
  const char* type = has(IN_CREATE | IN_MOVED_TO) ? "CREATE"
                     : has(IN_MODIFY)             ? "WRITE"
                     : has(IN_DELETE)             ? "REMOVE"
                     : has(IN_MOVED_FROM)         ? "RENAME"
                                                  : "CHMOD";
  return Json::object().set("name", change->path).set("type", std::string("EVENT_TYPE_") + type);
}

Answer<void> stream_events(const Actor& actor, const Field& request, Stream& stream) {
  guest::Errand watch = TRY(start_watching(actor, request));
  TRY(stream.send(Json::object().set("start", Json::object())));
  const Json keepalive = Json::object().set("keepalive", Json::object());
  for (;;) {
    TRY(stream.await(watch.has_reply(), keepalive));
    TRY(stream.send(Json::object().set("filesystem", TRY(next_event(watch)))));
  }
}

Answer<Json> collect_events(Instance::Watcher& watcher) {
  const std::lock_guard lock(watcher.mutex);
  Json events = Json::array();
  for (size_t count = 0;
       count < kMaxEventsAtOnce && guest::await(watcher.errand.has_reply(), guest::after({}));
       ++count) {
    events.push(TRY(next_event(watcher.errand)));
  }
  return Json::object().set("events", events);
}

Answer<Json> answer(Instance& instance, const Actor& actor, std::string_view method,
                    const Field& request) {
  const std::string path = TRY(read_path(actor, request[method == "Move" ? "source" : "path"]));
  if (method == "Stat") return entry_after(actor, errand::Describe{path}, path);
  if (method == "MakeDir") return make_directory(actor, path);
  if (method == "Move") {
    const std::string target = TRY(read_path(actor, request["destination"]));
    return entry_after(actor, errand::Move{path, target}, path + " to " + target);
  }
  if (method == "Remove") {
    // It would mean the home directory.
    if (request["path"].text().empty())
      return Problem{Status::kInvalid, "there is no path to remove"};
    TRY(TRY(actor.send(errand::Remove{path}, path)).await_done());
    return Json::object();
  }
  if (method == "CreateWatcher") {
    const std::string id = make_secret(8);
    TRY(instance.watchers.add(
        id, std::make_shared<Instance::Watcher>(TRY(start_watching(actor, request)))));
    return Json::object().set("watcherId", id);
  }
  if (method == "GetWatcherEvents")
    return collect_events(*TRY(instance.watchers.find(request["watcherId"].text())));
  if (method != "RemoveWatcher")
    return Problem{Status::kNotOffered, fmt::format("there is no method {}", method)};
  TRY(instance.watchers.remove(request["watcherId"].text()));
  return Json::object();
}

}  // namespace

Answer<void> serve_filesystem(Exchange& exchange, Instance& instance, std::string_view method) {
  if (method == "WatchDir") {
    return Stream::serve(exchange, [&](const Field& request, Stream& stream) -> Answer<void> {
      return stream_events(TRY(find_caller(exchange, instance.remote())), request, stream);
    });
  }
  const Field request = TRY(read_json(exchange));
  const Actor actor = TRY(find_caller(exchange, instance.remote()));
  if (method == "ListDir") return list(exchange, actor, request);
  return reply_json(exchange, TRY(answer(instance, actor, method, request)));
}

}  // namespace cordon::serve
