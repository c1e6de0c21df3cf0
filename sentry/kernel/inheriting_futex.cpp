#include "sentry/kernel/inheriting_futex.h"

#include <linux/futex.h>

#include <algorithm>
#include <list>

#include "platform/base/defer.h"
#include "sentry/kernel/task.h"

namespace cordon::sentry {
namespace {

struct Claimant {
  const Futex& futex;
  bool is_owner = false;
  bool should_look = false;  // The owner may have gone.
};

struct Claims {
  // Changing a word gives up the kernel lock. This makes that and the change to the list one step.
  SleepingMutex mutex;
  std::list<Claimant*> waiting;  // The longest waiter is first.

  [[nodiscard]] Claimant* first_for(const Futex& futex, const Claimant* except = nullptr) const {
    const auto found = std::ranges::find_if(waiting, [&](const Claimant* each) {
      return each != except && !each->is_owner && each->futex.is_same_as(futex);
    });
    return found != waiting.end() ? *found : nullptr;
  }
};

uint32_t word_for(const Task& task) { return static_cast<uint32_t>(task.tid().value); }

bool is_alive(const Task& viewer, uint32_t tid) {
  const auto task = viewer.pids().find_task({static_cast<int32_t>(tid)});
  return task && task->state() != Task::State::kExited;
}

// Takes the futex if it is free, or else marks it as wanted. One who `has_waited` inherits it from
// an owner that has died.
Result<bool> try_to_take(const Claims& claims, const Claimant& claimant, bool has_waited) {
  const Task& task = claimant.futex.task();
  Result<bool> taken = false;
  TRY(claimant.futex.update([&](uint32_t word) -> std::optional<uint32_t> {
    const uint32_t owner = word & FUTEX_TID_MASK;
    const bool is_abandoned = owner != 0 && !is_alive(task, owner);
    if (owner == word_for(task) ||
        (is_abandoned && !has_waited && !claims.first_for(claimant.futex, &claimant))) {
      taken = Errno{is_abandoned ? ESRCH : EDEADLK};
      return std::nullopt;
    }
    taken = owner == 0 || is_abandoned;
    if (!*taken)
      return (word & FUTEX_WAITERS) == 0 ? std::optional(word | FUTEX_WAITERS) : std::nullopt;
    return word_for(task) | (is_abandoned ? FUTEX_OWNER_DIED : word & FUTEX_OWNER_DIED) |
           (claims.first_for(claimant.futex, &claimant) != nullptr ? FUTEX_WAITERS : 0);
  }));
  return taken;
}

}  // namespace

Result<void> lock_futex(const Futex& futex, std::optional<Deadline> deadline) {
  Task& task = futex.task();
  auto& claims = task.kernel().subsystem<Claims>();
  Claimant claimant{futex};
  std::optional<std::list<Claimant*>::iterator> place;
  Result<void> waited;
  for (bool has_waited = false;; has_waited = true) {
    {
      const SleepingMutex::Guard guard(task, claims.mutex, LockRank::kInheritingFutex);
      if (!place) place = claims.waiting.insert(claims.waiting.end(), &claimant);
      Defer leave([&] { claims.waiting.erase(*place); });
      if (claimant.is_owner) return {};
      if (!waited.ok()) return waited.failed_with(ETIMEDOUT) ? waited : kRestartAlways;
      claimant.should_look = false;
      if (TRY(try_to_take(claims, claimant, has_waited))) return {};
      if (!deadline) return Errno{EAGAIN};
      leave.cancel();
    }
    waited = wait_until(
        task, [&] { return claimant.is_owner || claimant.should_look; }, *deadline);
  }
}

Result<void> unlock_futex(const Futex& futex) {
  Task& task = futex.task();
  auto& claims = task.kernel().subsystem<Claims>();
  const SleepingMutex::Guard guard(task, claims.mutex, LockRank::kInheritingFutex);
  Claimant* heir = claims.first_for(futex);
  const uint32_t next = heir != nullptr ? word_for(heir->futex.task()) | FUTEX_WAITERS : 0;
  const auto is_ours = [&](uint32_t word) { return (word & FUTEX_TID_MASK) == word_for(task); };
  const uint32_t old = TRY(futex.update(
      [&](uint32_t word) { return is_ours(word) ? std::optional(next) : std::nullopt; }));
  if (!is_ours(old)) return Errno{EPERM};
  if (heir != nullptr) {
    heir->is_owner = true;
    heir->futex.task().wake();
  }
  return {};
}

void note_exit_to_lock_waiters(Kernel& kernel) {
  for (Claimant* claimant : kernel.subsystem<Claims>().waiting) {
    claimant->should_look = true;
    claimant->futex.task().wake();
  }
}

}  // namespace cordon::sentry
