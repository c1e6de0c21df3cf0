#include "tools/cordon/oci/registry/registry.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <set>
#include <sstream>

#include <fmt/core.h>

#include "platform/base/host_io.h"
#include "platform/base/kernel_text.h"
#include "platform/base/processes.h"

namespace cordon::oci {
namespace {

constexpr const char* kRecordFile = "cordon.json";
constexpr const char* kNextRecordFile = "cordon.json.new";
constexpr const char* kAliveFile = "alive";
constexpr const char* kSocketFile = "control";

Failure missing(const std::string& id) { return {fmt::format("container {} does not exist", id)}; }

Failure taken(const std::string& id) {
  return {fmt::format("container with id {} already exists", id)};
}

// A rootless engine calls us as root of a user namespace.
uid_t outer_uid() {
  const std::string map = host::read_text("/proc/self/uid_map").value_or("");
  uid_t inside = 0;
  uid_t outside = 0;
  uid_t count = 0;
  for (std::istringstream words(map); words >> inside >> outside >> count;) {
    if (geteuid() >= inside && geteuid() - inside < count) return outside + (geteuid() - inside);
  }
  return geteuid();
}

Result<void> make_directories(const std::string& path) {
  for (size_t end = 0; end != std::string::npos;) {
    end = path.find('/', end + 1);
    if (mkdir(path.substr(0, end).c_str(), end == std::string::npos ? 0700 : 0711) != 0 &&
        errno != EEXIST)
      return Errno::last();
  }
  return {};
}

// By way of a descriptor, since an address has room for few names.
sockaddr_un address_in(int directory) {
  sockaddr_un address{.sun_family = AF_UNIX};
  fmt::format_to_n(std::begin(address.sun_path), sizeof address.sun_path - 1, "/proc/self/fd/{}/{}",
                   directory, kSocketFile);
  return address;
}

}  // namespace

std::string default_root() {
  const uid_t uid = outer_uid();
  if (uid == 0) return "/run/cordon";
  const std::string own = fmt::format("/run/user/{}", uid);
  return access(own.c_str(), W_OK) == 0 ? own + "/cordon" : fmt::format("/tmp/cordon-{}", uid);
}

Outcome<void> check_id(const std::string& id) {
  constexpr size_t kLongest = 200;
  const auto is_allowed = [](unsigned char letter) {
    return (letter < 0x80 && std::isalnum(letter) != 0) ||
           std::string_view("_+-.").find(static_cast<char>(letter)) != std::string_view::npos;
  };
  if (!id.empty() && id.size() <= kLongest && id != "." && id != ".." &&
      std::ranges::all_of(id, is_allowed))
    return {};
  return Failure{
      fmt::format("'{}' cannot name a container; use up to {} letters, digits and _ + - .",
                  id.substr(0, kLongest + 1), kLongest)};
}

Result<void> write_atomically(int directory, const std::string& name, const std::string& temporary,
                              std::string_view text, mode_t mode) {
  unlinkat(directory, temporary.c_str(), 0);
  const UniqueFd file(
      openat(directory, temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
  if (!file.valid()) return Errno::last();
  const auto fill = [&]() -> Result<void> {
    while (!text.empty()) text.remove_prefix(TRY(host::write(file.get(), text_bytes(text))));
    if (renameat(directory, temporary.c_str(), directory, name.c_str()) != 0) return Errno::last();
    return {};
  };
  const Result<void> written = fill();
  if (!written.ok()) unlinkat(directory, temporary.c_str(), 0);
  return written;
}

pid_t Entry::pid() const {
  const UniqueFd file(openat(directory_.get(), kAliveFile, O_RDONLY | O_CLOEXEC));
  struct flock holder {
    .l_type = F_WRLCK
  };
  if (!file.valid() || fcntl(file.get(), F_GETLK, &holder) != 0 || holder.l_type == F_UNLCK)
    return 0;
  return holder.l_pid;
}

UniqueFd Entry::process() const {
  const pid_t number = pid();
  UniqueFd pidfd = host::open_process(number);
  // If it still has the lock, the number was not another's by then.
  return pid() == number ? std::move(pidfd) : UniqueFd();
}

Status Entry::status() const {
  if (pid() != 0) return record_.status;
  if (record_.status != Status::kCreating || lock_.valid()) return Status::kStopped;
  // It has no process yet, or `create` has crashed.
  const UniqueFd probe(openat(directory_.get(), ".", O_RDONLY | O_CLOEXEC));
  return flock(probe.get(), LOCK_SH | LOCK_NB) == 0 ? Status::kStopped : Status::kCreating;
}

Json Entry::state() const {
  const Status now = status();
  return describe(record_, now, now == Status::kStopped ? 0 : pid());
}

Outcome<void> Entry::lock_remains() {
  if (lock_.valid()) return {};
  lock_.reset(openat(directory_.get(), ".", O_RDONLY | O_CLOEXEC));
  if (lock_.valid() && TEMP_FAILURE_RETRY(flock(lock_.get(), LOCK_EX)) == 0) return {};
  return errno == ENOENT ? missing(id())
                         : failure("cannot lock the state of " + id(), Errno::last());
}

Outcome<void> Entry::lock() {
  TRY(lock_remains());
  return load();
}

bool Entry::has(const char* name) const { return faccessat(directory_.get(), name, F_OK, 0) == 0; }

Outcome<void> Entry::load() {
  const std::string name = "the state of " + id();
  const UniqueFd file(openat(directory_.get(), kRecordFile, O_RDONLY | O_CLOEXEC));
  if (!file.valid())
    return errno == ENOENT ? missing(id()) : failure("cannot read " + name, Errno::last());
  Record record = TRY(Record::read(TRY(Field::read(file.get(), name))));
  record.id = id();
  record_ = std::move(record);
  return {};
}

// It is not synced: after a loss of power no container is left, and `delete --force` needs no
// record.
Outcome<void> Entry::save() const {
  const std::string text = record_.write().line();
  // Escapes can make it larger than the configuration was.
  if (text.size() > Field::kMaxSize - kKiB)
    return Failure{"the annotations and hooks are too large to be stored"};
  return write_atomically(directory_.get(), kRecordFile, kNextRecordFile, text, 0600)
      .context("cannot store the state of " + id());
}

Outcome<void> Entry::set_status(Status status) {
  record_.status = status;
  return save();
}

Outcome<void> Entry::remove() {
  // The record goes last, so that a crash here leaves what `list` shows.
  for (const char* name : {kSocketFile, kAliveFile, kNextRecordFile, kRecordFile}) {
    if (unlinkat(directory_.get(), name, 0) != 0 && errno != ENOENT) {
      return failure("cannot remove the state of " + id(), Errno::last());
    }
  }
  if (is_present()) unlinkat(root_->get(), id().c_str(), AT_REMOVEDIR);
  return {};
}

bool Entry::is_present() const {
  struct stat named {};
  return fstatat(root_->get(), id().c_str(), &named, 0) == 0 &&
         named.st_ino == host::status(directory_.get()).value_or({}).st_ino;
}

Outcome<void> Entry::stand_for() {
  alive_.reset(openat(directory_.get(), kAliveFile, O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  const struct flock whole { .l_type = F_WRLCK };
  if (alive_.valid() && fcntl(alive_.get(), F_SETLK, &whole) == 0) return {};
  return failure("cannot mark " + id() + " as alive", Errno::last());
}

Outcome<UniqueFd> Entry::listen() const {
  UniqueFd listener(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const sockaddr_un address = address_in(directory_.get());
  if (!listener.valid() ||
      bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      ::listen(listener.get(), SOMAXCONN) != 0) {
    return failure("cannot make the control socket of " + id(), Errno::last());
  }
  return listener;
}

Result<Channel> Entry::connect() const {
  UniqueFd line(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const sockaddr_un address = address_in(directory_.get());
  if (!line.valid() ||
      ::connect(line.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0)
    return Errno::last();
  return Channel(std::move(line));
}

Outcome<Registry> Registry::open(std::string root) {
  // Anyone could have put a link where the default goes.
  const int flags = O_PATH | O_DIRECTORY | O_CLOEXEC | (root.empty() ? O_NOFOLLOW : 0);
  if (root.empty()) root = default_root();
  const std::string what = "cannot keep containers' state in " + root;
  UniqueFd directory(::open(root.c_str(), flags));
  if (!directory.valid() && errno == ENOENT) {
    TRY(make_directories(root).context(what));
    directory.reset(::open(root.c_str(), flags));
  }
  if (!directory.valid()) return failure(what, Errno::last());
  // Whoever can write a record can have its hooks run.
  const struct stat status = TRY(host::status(directory.get()).context(what));
  if (status.st_uid != geteuid() || (status.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
    return Failure{what + ": another user may write there; choose another --root"};
  }
  return Registry(std::move(root), std::move(directory));
}

Outcome<std::optional<Entry>> Registry::open_entry(const std::string& id) const {
  TRY(check_id(id));
  UniqueFd directory(
      openat(root_->get(), id.c_str(), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  if (directory.valid()) return Entry(root_, std::move(directory), {.id = id, .sandbox = id});
  if (errno == ENOENT || errno == ENOTDIR) return std::nullopt;
  return failure("cannot open the state of " + id, Errno::last());
}

void Registry::remove_if_abandoned(const std::string& id) const {
  Outcome<Entry> entry = find(id);
  if (!entry.ok() || !entry->record().is_transient || entry->status() != Status::kStopped) return;
  // If it stays, it shows as stopped, and can be deleted.
  if (entry->lock().ok() && entry->status() == Status::kStopped) ignore(entry->remove());
}

Outcome<void> Registry::check_free(const std::string& id) const {
  remove_if_abandoned(id);
  if (TRY(open_entry(id))) return taken(id);
  return {};
}

Outcome<Entry> Registry::claim(Record record) const {
  const std::string id = record.id;
  TRY(check_free(id));
  if (mkdirat(root_->get(), id.c_str(), 0700) != 0) {
    if (errno == EEXIST) return taken(id);
    return failure("cannot keep containers' state in " + path_, Errno::last());
  }
  std::optional<Entry> entry = TRY(open_entry(id));
  if (!entry) return missing(id);
  entry->record_ = std::move(record);
  TRY(entry->lock_remains());
  const Outcome<void> saved = entry->save();
  if (saved.ok()) return std::move(*entry);
  ignore(entry->remove());  // The first failure says more.
  return saved.error();
}

Outcome<Entry> Registry::find(const std::string& id) const {
  std::optional<Entry> entry = TRY(open_entry(id));
  if (!entry) return missing(id);
  TRY(entry->load());
  return std::move(*entry);
}

Outcome<std::optional<Entry>> Registry::find_remains(const std::string& id) const {
  std::optional<Entry> entry = TRY(open_entry(id));
  if (!entry) return std::nullopt;
  const Outcome<void> loaded = entry->load();
  if (loaded.ok()) return entry;
  // A later release's may name things that this one would leave behind.
  const UniqueFd file(openat(entry->directory_.get(), kRecordFile, O_RDONLY | O_CLOEXEC));
  const Outcome<Field> document = Field::read(file.get(), "");
  if (document.ok() && (*document)["version"].natural() > Record::kVersion) return loaded.error();
  return entry;
}

std::vector<Entry> Registry::entries(std::vector<Failure>* unreadable) const {
  std::set<std::string> names;
  if (DIR* directory = fdopendir(openat(root_->get(), ".", O_RDONLY | O_CLOEXEC))) {
    while (const dirent* item = readdir(directory)) names.insert(std::begin(item->d_name));
    closedir(directory);
  }
  std::vector<Entry> entries;
  for (const std::string& name : names) {
    remove_if_abandoned(name);
    Outcome<std::optional<Entry>> entry = open_entry(name);
    if (!entry.ok() || !*entry || !(*entry)->has(kRecordFile)) continue;
    const Outcome<void> loaded = (*entry)->load();
    if (loaded.ok()) entries.push_back(std::move(**entry));
    if (!loaded.ok() && unreadable != nullptr) unreadable->push_back(loaded.error());
  }
  return entries;
}

}  // namespace cordon::oci
