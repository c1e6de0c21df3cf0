#include "tools/cordon/serve/fleet/fleet.h"

#include <sys/file.h>

#include <algorithm>

#include "platform/base/defer.h"
#include "platform/base/log.h"
#include "tools/cordon/layer/files.h"
#include "tools/cordon/text/text.h"
#include "tools/cordon/text/timestamps.h"

namespace cordon::serve {
namespace {

constexpr size_t kMaxChores = 32;

std::string fingerprint_for(const Lease& lease, const std::vector<Key>& keys) {
  const auto key = std::ranges::find(keys, lease.record()->key_name, &Key::name);
  return key != keys.end() ? key->fingerprint() : "";
}

}  // namespace

Outcome<std::unique_ptr<Fleet>> Fleet::open(const cli::ServeCommand& settings) {
  auto fleet = std::make_unique<Fleet>(settings);
  const std::string& state = settings.state_directory;
  fleet->directory_ = TRY(open_state(state, "sandboxes"));
  if (flock(fleet->directory_.get(), LOCK_EX | LOCK_NB) != 0) {
    return Failure{
        fmt::format("another server is using {}; name another directory with --state", state)};
  }
  fleet->keys_ = TRY(Keys::open(state));

  const cli::RealHost host;
  fleet->path_ = TRY(host.resolve(state + "/sandboxes").context(state)).path;
  for (const auto& [name, options] : settings.templates) {
    Outcome<Blueprint> blueprint = Blueprint::plan(options, state, host);
    if (!blueprint.ok())
      return Failure{fmt::format("template '{}': {}", name, blueprint.error().message)};
    for (const std::string& warning : blueprint->layout_and_command.warnings)
      log_line(fmt::format("template '{}': {}", name, warning));
    fleet->spares_.try_emplace(name, fleet->blueprints_[name] = blueprint.take(), fleet->path_,
                               settings.spares);
  }
  TRY(fleet->recover_all());
  return fleet;
}

// What cannot be read is left as it is.
Outcome<void> Fleet::recover_all() {
  for (const std::string& id :
       TRY(layer::names_in(directory_.get()).context("cannot read " + path_))) {
    const Outcome<void> recovered = is_sandbox_id(id) ? recover(id) : Outcome<void>();
    if (!recovered.ok())
      log_line(fmt::format("sandbox {} is left out: {}", id, recovered.error().message));
  }
  return {};
}

Outcome<void> Fleet::recover(const std::string& id) {
  const std::string name = join_path(id, kRecordName);
  const std::optional<oci::Field> document =
      TRY(read_state_file(directory_.get(), name, join_path(path_, name)));
  if (!document) return layer::remove_tree(directory_.get(), id).context("cannot remove its files");
  Record record = TRY(Record::read(*document));
  record.id = id;
  const Blueprint* blueprint = TRY(blueprint_for(record));
  const Answer<void> recovered =
      leases_.emplace(id, lease_for(std::move(record), blueprint)).first->second->recover();
  if (!recovered.ok()) log_line(fmt::format("sandbox {}: {}", id, recovered.error().message));
  return {};
}

// Null if its template has gone.
Outcome<const Blueprint*> Fleet::blueprint_for(const Record& record) {
  const auto current = blueprints_.find(record.template_name);
  if (current == blueprints_.end()) return nullptr;
  if (!record.added_id || record.added_id == current->second.added_id) return &current->second;
  const std::pair key{record.template_name, *record.added_id};
  if (!older_blueprints_.contains(key)) {
    older_blueprints_.emplace(
        key, TRY(Blueprint::plan(settings_.templates.at(record.template_name),
                                 settings_.state_directory, cli::RealHost(), record.added_id)));
  }
  return &older_blueprints_.at(key);
}

std::shared_ptr<Lease> Fleet::lease_for(Record record, const Blueprint* blueprint) const {
  Lease::Terms terms{blueprint, join_path(path_, record.id), settings_.keeps_paused};
  return std::make_shared<Lease>(std::move(terms), std::move(record));
}

Answer<std::shared_ptr<Lease>> Fleet::create(const Key& key, Record record) {
  if (!blueprints_.contains(record.template_name)) {
    std::string names;
    for (const auto& [name, blueprint] : blueprints_) names += (names.empty() ? "" : ", ") + name;
    return Problem{Status::kMissing, fmt::format("there is no template '{}'; this server has {}",
                                                 record.template_name, names)};
  }
  const bool is_narrowed = !TRY(guest::or_invalid(record.network.narrowing())).denied.empty();
  TRY(guest::check_variables(record.variables));
  TRY(admit(key, nullptr));
  const Blueprint& blueprint = blueprints_.at(record.template_name);
  Spares& spares = spares_.at(record.template_name);
  // A spare one's gateway has started without the client's rules.
  const bool has_own_gateway = is_narrowed && blueprint.layout_and_command.gateway;
  Spares::Ready ready = has_own_gateway ? Spares::Ready() : spares.take();
  record.added_id = blueprint.added_id;
  record.id = ready.instance ? ready.id : make_sandbox_id();
  record.key_name = key.name;
  record.key_fingerprint = key.fingerprint();
  record.renew_tokens();
  // As it will be stored.
  record.started = Duration::milliseconds(time_of_day() / Duration::milliseconds(1));

  std::shared_ptr<Lease> lease = lease_for(std::move(record), &blueprint);
  if (const Answer<void> admitted = admit(key, lease); !admitted.ok()) {
    spares.discard(std::move(ready));
    return admitted.error();
  }
  TRY(lease->begin(std::move(ready.instance)));
  ++totals_.created;
  return lease;
}

Answer<void> Fleet::admit(const Key& key, const std::shared_ptr<Lease>& lease) {
  const std::lock_guard lock(mutex_);
  if (is_closed_) return Problem{Status::kUnavailable, "the server is stopping"};
  std::erase_if(leases_, [](const auto& entry) { return entry.second->is_gone(); });
  const auto is_own = [&](const auto& entry) {
    return entry.second->record()->key_name == key.name;
  };
  if (key.max_sandboxes && std::ranges::count_if(leases_, is_own) >= *key.max_sandboxes) {
    return Problem{Status::kTooMany,
                   fmt::format("this key has its limit of {} sandboxes, running or paused",
                               *key.max_sandboxes)};
  }
  if (leases_.size() >= settings_.max_sandboxes) {
    return Problem{Status::kTooMany,
                   fmt::format("the server has its limit of {} sandboxes, running or paused",
                               settings_.max_sandboxes)};
  }
  if (lease) leases_.emplace(lease->record()->id, lease);
  return {};
}

Answer<std::shared_ptr<Lease>> Fleet::find(const std::string& id) {
  std::unique_lock lock(mutex_);
  const auto found = leases_.find(id);
  if (found == leases_.end()) return no_such_sandbox(id);
  std::shared_ptr<Lease> lease = found->second;
  lock.unlock();
  if (lease->is_offered()) TRY(settle(*lease));
  if (!lease->is_offered()) return no_such_sandbox(id);
  return lease;
}

Answer<void> Fleet::settle(Lease& lease) {
  const std::string fingerprint =
      fingerprint_for(lease, TRY(guest::or_status(Status::kUnavailable, keys_->list())));
  if (lease.is_due(fingerprint) && lease.settle(fingerprint)) ++totals_.crashed;
  return {};
}

std::vector<std::shared_ptr<Lease>> Fleet::all() const {
  const std::lock_guard lock(mutex_);
  std::vector<std::shared_ptr<Lease>> leases;
  for (const auto& [id, lease] : leases_) {
    if (lease->is_offered()) leases.push_back(lease);
  }
  return leases;
}

void Fleet::tick() {
  const Outcome<std::vector<Key>> keys = keys_->list();
  if (!keys.ok()) return;
  std::map<std::string, std::string> fingerprints;
  for (const Key& key : *keys) fingerprints[key.name] = key.fingerprint();
  for (const std::shared_ptr<Lease>& lease : all()) {
    if (!lease->is_due(fingerprints[lease->record()->key_name]) ||
        lease->is_being_settled.exchange(true))
      continue;
    const auto work = [this, lease] {
      ignore(settle(*lease));
      lease->is_being_settled = false;
    };
    if (!start_chore(work)) lease->is_being_settled = false;
  }
  for (auto& [name, spares] : spares_) {
    if (spares.are_wanted()) start_chore([place = &spares] { place->make(); });
  }
}

// On a thread of its own, since a sandbox can be slow. What fails, the next tick tries again.
bool Fleet::start_chore(std::function<void()> work) {
  const std::lock_guard lock(mutex_);
  if (chores_ == kMaxChores) return false;
  Answer<std::thread> thread = guest::start_thread([this, work = std::move(work)] {
    const Defer finish([this] {
      const std::lock_guard again(mutex_);
      --chores_;
      chore_done_.notify_all();
    });
    work();
  });
  if (!thread.ok()) return false;
  ++chores_;
  thread->detach();
  return true;
}

void Fleet::close() {
  std::unique_lock lock(mutex_);
  is_closed_ = true;
  chore_done_.wait(lock, [this] { return chores_ == 0; });
  const auto leases = std::exchange(leases_, {});
  lock.unlock();
  for (const auto& [id, lease] : leases) lease->shelve();
}

}  // namespace cordon::serve
