#include "tools/cordon/serve/fleet/lease.h"

#include "platform/base/log.h"
#include "tools/cordon/serve/fleet/state.h"
#include "tools/cordon/text/timestamps.h"

namespace cordon::serve {
namespace {

constexpr Duration kLeastTimeOnDemand = Duration::seconds(300);

}  // namespace

Problem no_such_sandbox(std::string_view id) {
  return {Status::kMissing, fmt::format("there is no sandbox '{}'", id)};
}

std::shared_ptr<const Record> Lease::record() const {
  const std::lock_guard lock(mutex_);
  return record_;
}

std::shared_ptr<Instance> Lease::instance() const {
  const std::lock_guard lock(mutex_);
  return instance_;
}

bool Lease::is_due(const std::string& fingerprint) const {
  const std::lock_guard lock(mutex_);
  return record_->key_fingerprint != fingerprint || time_of_day() >= record_->ends ||
         (instance_ && instance_->has_ended());
}

Answer<Lease::Turn> Lease::take_turn() {
  Turn turn(turn_);
  if (is_gone_) return no_such_sandbox(record()->id);
  return turn;
}

Answer<void> Lease::begin(std::shared_ptr<Instance> spare) {
  const Turn turn = TRY(take_turn());
  Answer<void> started = run(*record(), std::move(spare));
  is_offered_ = started.ok();
  if (!started.ok()) remove();
  return started;
}

Answer<void> Lease::recover() {
  const Turn turn = TRY(take_turn());
  is_offered_ = is_stored_ = true;
  const Record next = as_paused(*record());
  if (next.waits_since != record()->waits_since) return suspend(next, /*keeps_memory=*/false);
  show(next);
  return {};
}

Answer<std::shared_ptr<Instance>> Lease::enter() {
  if (const auto now = record(); now->is_paused && now->resumes_on_demand) {
    TRY(connect(std::max(now->timeout, kLeastTimeOnDemand), /*keeps_memory=*/true));
  }
  const std::lock_guard lock(mutex_);
  if (record_->is_paused) return Problem{Status::kGone, "the sandbox is paused"};
  if (!instance_ || instance_->has_ended()) return Problem::gone();
  return instance_;
}

Answer<bool> Lease::connect(Duration timeout, bool keeps_memory) {
  const Turn turn = TRY(take_turn());
  Record next = *record();
  const bool was_paused = next.is_paused;
  if (next.key_fingerprint.empty()) return Problem::gone();
  if (was_paused) {
    if (!keeps_memory || has_lost_processes()) drop_processes();
    next.timeout = timeout;
    TRY(run(std::move(next), nullptr));
  } else {
    next.ends = std::min(std::max(next.ends, time_of_day() + timeout), instance_->last_moment());
    TRY(publish(std::move(next)));
  }
  return was_paused;
}

Answer<void> Lease::pause(bool keeps_memory) {
  const Turn turn = TRY(take_turn());
  if (record()->is_paused && !has_failed_to_store_)
    return Problem{Status::kConflict, "the sandbox is paused already"};
  return suspend(*record(), keeps_memory);
}

Answer<void> Lease::set_timeout(Duration timeout) {
  const Turn turn = TRY(take_turn());
  Record next = *record();
  if (next.is_paused)
    return Problem{Status::kConflict, "the sandbox is paused; connect to it first"};
  next.timeout = timeout;
  next.ends = std::min(time_of_day() + timeout, instance_->last_moment());
  return publish(std::move(next));
}

Answer<void> Lease::set_network(const NetworkRules& rules) {
  const gateway::Narrowing narrowing = TRY(guest::or_invalid(rules.narrowing()));
  const Turn turn = TRY(take_turn());
  Record next = *record();
  next.network = rules;
  TRY(publish(std::move(next)));
  if (instance_) instance_->remote()->narrow(narrowing);
  return {};
}

Answer<void> Lease::kill() {
  const Turn turn = TRY(take_turn());
  remove();
  return {};
}

bool Lease::settle(const std::string& fingerprint) {
  const Answer<Turn> turn = take_turn();
  if (!turn.ok()) return false;
  Record next = *record();
  const bool has_ended = instance_ && instance_->has_ended();
  const bool is_time_up = time_of_day() >= next.ends;
  const bool is_over = is_time_up || (has_ended && !next.is_paused);
  // Files that a client has had kept are lost only when it says, or when they expire.
  const bool is_kept = next.pauses_at_end || (is_stored_ && has_lost_processes());
  if (is_over && (next.is_paused || !is_kept)) {
    if (next.is_paused) log_line(fmt::format("sandbox {} has expired, and is removed", next.id));
    remove();
  } else if (next.key_fingerprint != fingerprint) {
    // Whoever had the old key may have the tokens, and programs that still run.
    drop_processes();
    next.key_fingerprint = fingerprint;
    next.renew_tokens();
    report(suspend(std::move(next), /*keeps_memory=*/false));
  } else if (is_over) {
    const bool keeps_memory = next.keeps_memory_at_end && !has_lost_processes();
    report(suspend(std::move(next), keeps_memory));
  } else if (has_ended) {
    drop_processes();
  }
  return has_ended && !is_time_up;
}

void Lease::shelve() {
  const Answer<Turn> turn = take_turn();
  if (!turn.ok()) return;
  is_gone_ = true;
  drop_processes();
  if (is_offered_.exchange(false) && (!record()->is_paused || has_failed_to_store_))
    report(suspend(*record(), /*keeps_memory=*/false));
}

Answer<void> Lease::run(Record record, std::shared_ptr<Instance> spare) {
  if (terms_.blueprint == nullptr) {
    return Problem{Status::kConflict,
                   fmt::format("the server no longer has the template '{}'; its files are kept",
                               record.template_name)};
  }
  std::shared_ptr<Instance> running = instance_ ? instance_ : std::move(spare);
  if (!running) {
    const gateway::Narrowing narrowing = TRY(guest::or_invalid(record.network.narrowing()));
    running = TRY(
        Instance::start(*terms_.blueprint, {record.id, terms_.directory, !is_offered_}, narrowing));
  }
  if (running != instance_) running->assign(record);
  record.is_paused = false;
  record.waits_since.reset();
  record.ends = std::min(time_of_day() + record.timeout, running->last_moment());
  if (is_stored_ || record.pauses_at_end)
    TRY(guest::or_internal("cannot store the sandbox", store(record)));
  if (running == instance_) running->remote()->pause(false);
  const std::lock_guard lock(mutex_);
  record_ = std::make_shared<const Record>(std::move(record));
  instance_ = running;
  return {};
}

// It is paused even if that cannot be stored, since it may have no processes to go on with.
Answer<void> Lease::suspend(Record record, bool keeps_memory) {
  record = as_paused(std::move(record));
  show(record);
  if (!keeps_memory) drop_processes();
  if (instance_) instance_->remote()->pause(true);
  return guest::or_internal("the sandbox is paused, but will not outlive the server",
                            store(record));
}

Answer<void> Lease::publish(Record record) {
  if (is_stored_) TRY(guest::or_internal("cannot store the sandbox", store(record)));
  show(std::move(record));
  return {};
}

void Lease::show(Record record) {
  const std::lock_guard lock(mutex_);
  record_ = std::make_shared<const Record>(std::move(record));
}

// With no template it cannot be resumed, so it does not expire until it has had one again.
Record Lease::as_paused(Record record) const {
  record.is_paused = true;
  if (!record.waits_since) record.waits_since = time_of_day();
  record.ends = *record.waits_since + terms_.keeps_paused;
  if (terms_.blueprint == nullptr) {
    record.waits_since.reset();
    record.ends = Duration::forever();
  }
  return record;
}

// Or is just about to. The template's limit is also kept by a clock that a host's sleep stops.
bool Lease::has_lost_processes() const {
  return instance_ && (instance_->has_ended() || time_of_day() >= instance_->last_moment());
}

Result<void> Lease::store(const Record& record) {
  Result<void> stored = write_record(terms_.directory, record.json());
  is_stored_ = true;
  has_failed_to_store_ = !stored.ok();
  return stored;
}

void Lease::drop_processes() {
  if (instance_) instance_->end();
  const std::lock_guard lock(mutex_);
  instance_.reset();
}

void Lease::remove() {
  is_offered_ = false;
  is_gone_ = true;
  drop_processes();
  report(guest::or_internal("cannot remove its files", remove_sandbox_directory(terms_.directory)));
}

void Lease::report(const Answer<void>& answer) const {
  if (!answer.ok()) log_line(fmt::format("sandbox {}: {}", record()->id, answer.error().message));
}

}  // namespace cordon::serve
