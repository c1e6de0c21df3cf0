#include "sentry/kernel/futex.h"

#include <linux/futex.h>

#include <algorithm>

#include "platform/base/defer.h"
#include "sentry/kernel/task.h"

namespace cordon::sentry {
namespace {

struct RobustListHead {
  uint64_t first;
  uint64_t futex_offset;
  uint64_t in_progress;
};

// The low bit of a link marks a priority-inheriting futex.
Address entry_of(uint64_t link) { return {link & ~uint64_t{1}}; }

Result<void> mark_owner_dead(Task& task, Address word, bool in_progress) {
  const Futex futex = TRY(Futex::at(task, word, false));
  const auto owned = [&](uint32_t value) {
    return (value & FUTEX_TID_MASK) == static_cast<uint32_t>(task.tid().value);
  };
  const uint32_t old = TRY(futex.update([&](uint32_t value) {
    return owned(value) ? std::optional((value & FUTEX_WAITERS) | FUTEX_OWNER_DIED) : std::nullopt;
  }));
  // The task may also have died between releasing a futex and waking its waiter.
  if (owned(old) ? (old & FUTEX_WAITERS) != 0 : in_progress && (old & FUTEX_TID_MASK) == 0) {
    futex.wake(1);
  }
  return {};
}

Result<void> walk_robust_list(Task& task, Address address) {
  RobustListHead head{};
  TRY(task.copy_in(address, mutable_bytes_of(head)));
  const Address in_progress = entry_of(head.in_progress);
  Address entry = entry_of(head.first);
  for (int left = ROBUST_LIST_LIMIT; entry != address && left > 0; --left) {
    uint64_t next = 0;
    const Result<void> linked = task.copy_in(entry, mutable_bytes_of(next));
    if (entry != in_progress) TRY(mark_owner_dead(task, entry + head.futex_offset, false));
    TRY(linked);
    entry = entry_of(next);
  }
  if (in_progress.is_null()) return {};
  return mark_owner_dead(task, in_progress + head.futex_offset, true);
}

}  // namespace

struct Futex::Waiter {
  Task& task;
  uint32_t bits;
  // Keeps the key's address from being reused.
  std::shared_ptr<const void> object;
  std::optional<Waiters::iterator> entry;

  void wake() {
    entry.reset();
    task.wake();
  }
};

Futex::Futex(Task& task, Address address, Memory::WordIdentity identity)
    : task_(task),
      address_(address),
      identity_(std::move(identity)),
      waiters_(task.kernel().subsystem<Waiters>()) {}

Result<Futex> Futex::at(Task& task, Address address, bool is_private) {
  if (address.value % sizeof(uint32_t) != 0) return Errno{EINVAL};
  if (!is_private) return Futex(task, address, TRY(task.memory().identify(address)));
  if (address >= kUserSpaceEnd) return Errno{EFAULT};
  return Futex(task, address, {task.resources.memory, address.value});
}

Result<uint32_t> Futex::load() const {
  uint32_t value = 0;
  // A copy that came with the call would be too old.
  if (task_.memory().space().read(address_, mutable_bytes_of(value)) != sizeof value)
    return Errno{EFAULT};
  return value;
}

Result<uint32_t> Futex::update(FunctionRef<std::optional<uint32_t>(uint32_t)> change) const {
  // Another thread could keep changing the word for ever; an exit must not wait for that.
  for (int attempt = 0; attempt < 1000 || !task_.is_killed();
       attempt = std::min(attempt + 1, 1000)) {
    const uint32_t old = TRY(load());
    const auto desired = change(old);
    if (!desired || TRY(task_.memory().compare_exchange(task_, address_, old, *desired)))
      return old;
  }
  return Errno{EAGAIN};
}

Result<void> Futex::wait(uint32_t expected, uint32_t bits, Deadline deadline) const {
  // The kernel lock makes this check and the queueing one step to any waker.
  if (TRY(load()) != expected) return Errno{EAGAIN};
  Waiter waiter{task_, bits, identity_.object};
  waiter.entry = waiters_.emplace(key(), &waiter);
  const Result<void> result = wait_until(
      task_, [&] { return !waiter.entry; }, deadline);
  if (waiter.entry) waiters_.erase(*waiter.entry);
  return result;
}

Result<size_t> Futex::wait_for_any(std::span<const Expectation> futexes, Deadline deadline) {
  Task& task = futexes.front().futex.task_;
  Waiters& all = futexes.front().futex.waiters_;
  std::vector<Waiter> waiters;
  waiters.reserve(futexes.size());  // The table points to them.
  const Defer leave([&] {
    for (const Waiter& waiter : waiters) {
      if (waiter.entry) all.erase(*waiter.entry);
    }
  });
  for (const auto& [futex, value, bits] : futexes) {
    if (TRY(futex.load()) != value) return Errno{EAGAIN};
    Waiter& waiter = waiters.emplace_back(Waiter{task, bits, futex.identity_.object});
    waiter.entry = all.emplace(futex.key(), &waiter);
  }
  auto woken = waiters.end();
  const auto any_is_woken = [&] {
    woken = std::ranges::find_if(waiters, [](const Waiter& waiter) { return !waiter.entry; });
    return woken != waiters.end();
  };
  TRY(wait_until(task, any_is_woken, deadline));
  return static_cast<size_t>(woken - waiters.begin());
}

int32_t Futex::wake(int32_t count, uint32_t bits) const {
  int32_t woken = 0;
  for (auto [at, end] = waiters_.equal_range(key()); at != end && woken < count;) {
    Waiter& waiter = *at->second;
    if ((waiter.bits & bits) == 0) {
      ++at;
      continue;
    }
    at = waiters_.erase(at);
    waiter.wake();
    ++woken;
  }
  return woken;
}

void Futex::wake_all_in(Kernel& kernel, const Backing* backing) {
  auto& waiters = kernel.subsystem<Waiters>();
  for (auto at = waiters.lower_bound({backing, 0});
       at != waiters.end() && at->first.first == backing; at = waiters.erase(at)) {
    at->second->wake();
  }
}

int32_t Futex::requeue(const Futex& to, int32_t count) const {
  const auto moving =
      static_cast<int32_t>(std::min(waiters_.count(key()), static_cast<size_t>(count)));
  for (int32_t moved = 0; moved < moving; ++moved) {
    Waiter& waiter = *waiters_.extract(waiters_.lower_bound(key())).mapped();
    waiter.object = to.identity_.object;
    waiter.entry = waiters_.emplace(to.key(), &waiter);
  }
  return moving;
}

void release_robust_futexes(Task& task, Address list_head) {
  if (!list_head.is_null()) ignore(walk_robust_list(task, list_head));
}

void clear_and_wake(Task& task, Address word) {
  ignore(task.copy_out(word, bytes_of(uint32_t{0})));
  if (const auto futex = Futex::at(task, word, false); futex.ok()) futex->wake(1);
}

}  // namespace cordon::sentry
