#include "tools/cordon/guest/actor.h"

#include <fmt/core.h>

#include "tools/cordon/text/text.h"

namespace cordon::guest {
namespace {

constexpr size_t kMaxAccountsSize = kMiB;
constexpr size_t kMaxEntries = 100'000;
constexpr size_t kMaxListingSize = 16 * kMiB;
constexpr size_t kMaxPath = 4096;

std::string_view name_of(std::string_view variable) {
  return variable.substr(0, variable.find('='));
}

}  // namespace

Answer<void> check_variables(const Environment& variables) {
  for (const auto& [name, value] : variables) {
    if (name.empty() || name != name_of(name)) {
      return Problem{Status::kInvalid, fmt::format("'{}' cannot be the name of a variable", name)};
    }
  }
  return {};
}

void set_variables(control::Command& command, const Environment& variables) {
  std::erase_if(command.environment,
                [&](const std::string& old) { return variables.contains(name_of(old)); });
  for (const auto& [name, value] : variables)
    command.environment.push_back(fmt::format("{}={}", name, value));
}

Actor::Actor(std::shared_ptr<Remote> remote)
    : remote_(std::move(remote)), model_(remote_->model()) {}

Answer<Actor> Actor::find(std::shared_ptr<Remote> remote, const std::string& name) {
  Actor actor(std::move(remote));
  if (name.empty()) return actor;
  const cli::Account account =
      TRY(or_status(Status::kUnauthenticated, TRY(actor.accounts()).find(name)));
  control::Command& model = actor.model_;
  if (account.uid == model.uid && account.gid == model.gid) return actor;

  model.uid = account.uid;
  model.gid = account.gid;
  model.groups = account.groups;
  model.capabilities = account.uid == 0 ? model.bounding_capabilities : 0;
  model.ambient_capabilities = model.inheritable_capabilities = 0;
  // Root has no home in a sandbox that borrows the host's system.
  const bool has_home = actor.describe(account.home).ok();
  model.directory = has_home ? account.home : "/";
  set_variables(model, {{"HOME", account.home}, {"USER", name}, {"LOGNAME", name}});
  return actor;
}

std::string Actor::absolute(std::string_view path) const {
  std::string start = model_.directory;
  if (path == "~" || path.starts_with("~/")) {
    for (const std::string& variable : model_.environment) {
      if (variable.starts_with("HOME=/")) start = variable.substr(variable.find('/'));
    }
    path = trim(path.substr(1), "/");
  }
  return normal_path(join_path(start, path));
}

control::Command Actor::command(std::vector<std::string> arguments, const Environment& variables,
                                std::string_view directory) const {
  control::Command command = model_;
  command.arguments = std::move(arguments);
  command.directory = absolute(directory);
  command.leads_session = true;
  set_variables(command, variables);
  return command;
}

Answer<Errand> Actor::send(const errand::Action& action, std::string subject, int stream) const {
  if (subject.size() > 2 * kMaxPath) return Problem::of("the path", Errno{ENAMETOOLONG});
  if (subject.find('\0') != std::string::npos)
    return Problem{Status::kInvalid, "the path holds a NUL"};
  return Errand::start(*remote_, {model_.uid, model_.gid, model_.groups, model_.capabilities},
                       action, std::move(subject), stream);
}

Answer<void> Actor::await_start() const {
  TRY(describe("/"));
  return {};
}

Answer<errand::Entry> Actor::describe(const std::string& path) const {
  return TRY(send(errand::Describe{path}, path)).expect<errand::Entry>();
}

Answer<std::vector<errand::Entry>> Actor::list(const std::string& path, uint32_t depth,
                                               const Holder& hold) const {
  Errand errand = TRY(send(errand::List{path, depth}, path));
  std::vector<errand::Entry> entries;
  size_t size = 0;
  while (auto entry = TRY(errand.next<errand::Entry>())) {
    size += entry->path.size() + entry->link_target.size();
    if (entries.size() == kMaxEntries || size > kMaxListingSize) {
      return Problem{Status::kTooMany,
                     fmt::format("{}: a listing holds at most {} entries, and {} MiB of names",
                                 path, kMaxEntries, kMaxListingSize / kMiB)};
    }
    TRY(hold(size + entries.size() * sizeof(errand::Entry)));
    entries.push_back(std::move(*entry));
  }
  return entries;
}

Answer<std::string> Actor::read(const std::string& path, size_t limit) const {
  Errand errand = TRY(send(errand::Read{path}, path));
  std::string bytes;
  while (bytes.size() <= limit) {
    const auto piece = TRY(errand.next<errand::Data>());
    if (!piece || piece->bytes.empty()) break;
    bytes += piece->bytes;
  }
  return bytes;
}

Answer<void> Actor::write(const std::string& path, const Source& source) const {
  Errand errand = TRY(send(errand::Write{path}, path));
  TRY(errand.await_done());
  for (;;) {
    const std::string_view piece = TRY(source());
    TRY(errand.send(piece));
    if (piece.empty()) return errand.await_done();
  }
}

Answer<cli::AccountFiles> Actor::accounts() const {
  const Answer<std::string> users = read("/etc/passwd", kMaxAccountsSize);
  if (!users.ok() && users.error().status == Status::kGone) return users.error();
  return cli::AccountFiles{users.value_or(""), read("/etc/group", kMaxAccountsSize).value_or("")};
}

}  // namespace cordon::guest
