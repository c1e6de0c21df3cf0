#include "sentry/ipc/semaphores.h"

#include <sys/sem.h>

#include <algorithm>

#include "sentry/ipc/ipc_namespace.h"
#include "sentry/kernel/task.h"

namespace cordon::sentry {

SemaphoreUndo& SemaphoreUndo::of(Task& task) {
  auto& undo = task.resources.semaphore_undo;
  if (!undo) undo = std::make_shared<SemaphoreUndo>(task);
  return *undo;
}

SemaphoreUndo::SemaphoreUndo(const Task& task)
    : id_(task.kernel().unique_id()), pid_(task.process().global_pid()) {}

SemaphoreUndo::~SemaphoreUndo() {
  for (const auto& [index, known] : sets_) {
    if (const auto set = known.lock()) set->undo(*this);
  }
}

Result<int32_t> SemaphoreSet::get(Task& task, int32_t key, int32_t count, uint32_t flags) {
  IpcNamespace& space = *task.namespaces().ipc;
  const auto size = static_cast<size_t>(count);
  if (count < 0 || size > space.limits.max_semaphores_in_set) return Errno{EINVAL};
  const auto fits = [&](const IpcObject& found) -> Result<void> {
    if (size > static_cast<const SemaphoreSet&>(found).size()) return Errno{EINVAL};
    return {};
  };
  const auto make = [&]() -> Result<IpcTable::Ref> {
    if (size == 0) return Errno{EINVAL};
    if (space.semaphore_sets.units() + size > space.limits.max_semaphores) return Errno{ENOSPC};
    Charge charge =
        TRY(Charge::of(task.kernel().heap(), 2 * sizeof(SemaphoreSet) + size * sizeof(Semaphore)));
    return std::make_shared<SemaphoreSet>(task, size, std::move(charge));
  };
  return space.semaphore_sets.get(task, key, flags, space.limits.max_semaphore_sets, fits, make);
}

SemaphoreSetStatus SemaphoreSet::status_for(const Task& viewer) const {
  return {.permissions = permissions_for(viewer),
          .operated_at = operated_at_,
          .changed_at = changed_at_,
          .count = size()};
}

size_t SemaphoreSet::waiter_count(size_t index, bool for_zero) const {
  return static_cast<size_t>(std::ranges::count_if(waiting_, [&](const Request* request) {
    return !request->outcome && request->obstacle->index == index &&
           (request->obstacle->change == 0) == for_zero;
  }));
}

Result<void> SemaphoreSet::set_values(const Task& task, size_t first,
                                      std::span<const uint16_t> values) {
  if (std::ranges::any_of(values, [](uint16_t value) { return value > kMaxValue; }))
    return Errno{ERANGE};
  for (size_t index = first; index < first + values.size(); ++index) {
    semaphores_[index] = {values[index - first], task.process().global_pid()};
    for (auto& [owner, adjustments] : adjustments_) adjustments.values[index] = 0;
  }
  changed_at_ = now(task);
  serve_waiters();
  return {};
}

Result<SemaphoreSet::Adjustments*> SemaphoreSet::adjustments_for(Task& task) {
  SemaphoreUndo& owner = SemaphoreUndo::of(task);
  if (!adjustments_.contains(owner.id_)) {
    Charge charge = TRY(Charge::of(task.kernel().heap(), 256 + size() * sizeof(int16_t)));
    adjustments_.emplace(owner.id_, Adjustments{std::vector<int16_t>(size()), std::move(charge)});
    // Those of sets that have gone are charged to nobody.
    if (owner.sets_.size() % 64 == 63)
      std::erase_if(owner.sets_, [](const auto& known) { return known.second.expired(); });
    owner.sets_[id() % IpcTable::kIndices] =
        std::static_pointer_cast<SemaphoreSet>(shared_from_this());
  }
  return &adjustments_.at(owner.id_);
}

void SemaphoreSet::attempt(Request& request) {
  const auto adjustment_of = [&](const SemaphoreOperation& operation) {
    return (operation.flags & SEM_UNDO) != 0 ? &request.undo->values[operation.index] : nullptr;
  };
  const auto apply = [&](const SemaphoreOperation& operation, int change) {
    uint16_t& value = semaphores_[operation.index].value;
    value = static_cast<uint16_t>(value + change);
    if (int16_t* adjustment = adjustment_of(operation))
      *adjustment = static_cast<int16_t>(*adjustment - change);
  };

  for (size_t done = 0; done < request.operations.size(); ++done) {
    const SemaphoreOperation& operation = request.operations[done];
    const int next = value(operation.index) + operation.change;
    const int16_t* adjustment = adjustment_of(operation);
    if (operation.change == 0 ? next != 0 : next < 0) {
      request.obstacle = &operation;
      if ((operation.flags & IPC_NOWAIT) != 0) request.outcome = Errno{EAGAIN};
    } else if (next > kMaxValue ||
               (adjustment != nullptr && !std::in_range<int16_t>(*adjustment - operation.change))) {
      request.outcome = Errno{ERANGE};
    } else {
      apply(operation, operation.change);
      continue;
    }
    for (const SemaphoreOperation& earlier : request.operations.first(done))
      apply(earlier, -earlier.change);
    return;
  }
  for (const SemaphoreOperation& operation : request.operations) {
    semaphores_[operation.index].last_user = request.task.process().global_pid();
  }
  operated_at_ = now(request.task);
  request.outcome = Result<void>();
}

// One that is served may have made way for those before it.
void SemaphoreSet::serve_waiters() {
  for (bool has_served = true; std::exchange(has_served, false);) {
    for (Request* request : waiting_) {
      if (request->outcome || request->task.is_killed()) continue;
      attempt(*request);
      if (!request->outcome) continue;
      request->task.wake();
      has_served = true;
    }
  }
}

Result<void> SemaphoreSet::operate(Task& task, std::span<const SemaphoreOperation> operations,
                                   Deadline deadline) {
  Request request{task, operations};
  Access access = kMayRead;
  bool undoes = false;
  for (const SemaphoreOperation& operation : operations) {
    if (operation.index >= size()) return Errno{EFBIG};
    if (operation.change != 0) access = kMayWrite;
    undoes |= (operation.flags & SEM_UNDO) != 0;
  }
  TRY(check_access(task, access));
  if (undoes) request.undo = TRY(adjustments_for(task));
  attempt(request);
  if (request.outcome) {
    if (request.outcome->ok()) serve_waiters();
    return *request.outcome;
  }

  const auto place = waiting_.insert(waiting_.end(), &request);
  const Result<void> waited = wait_until(
      task, changes_, kAnyEvent, [&] { return request.outcome || is_removed(); }, deadline);
  waiting_.erase(place);
  if (!waited.ok()) return Errno{waited.failed_with(ETIMEDOUT) ? EAGAIN : EINTR};
  return request.outcome.value_or(Errno{EIDRM});
}

void SemaphoreSet::undo(const SemaphoreUndo& owner) {
  const auto adjustments = adjustments_.extract(owner.id_);
  for (size_t index = 0; index < size(); ++index) {
    const int16_t adjustment = adjustments.mapped().values[index];
    if (adjustment == 0) continue;
    semaphores_[index] = {
        static_cast<uint16_t>(std::clamp(value(index) + adjustment, 0, kMaxValue)), owner.pid_};
  }
  if (!is_removed()) serve_waiters();
}

}  // namespace cordon::sentry
