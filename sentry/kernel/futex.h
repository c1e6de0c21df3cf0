#pragma once

#include <map>

#include "sentry/kernel/blocking.h"
#include "sentry/mm/memory.h"

namespace cordon::sentry {

// A futex word, as one task names it.
class Futex {
 public:
  static constexpr uint32_t kAnyBit = ~uint32_t{0};

  // EINVAL if misaligned. One that is not `is_private` may be shared through a mapping.
  static Result<Futex> at(Task& task, Address address, bool is_private);

  [[nodiscard]] Task& task() const { return task_; }
  [[nodiscard]] bool is_same_as(const Futex& other) const { return key() == other.key(); }
  [[nodiscard]] Result<uint32_t> load() const;
  // Atomically replaces the word with `change` of it, unless that gives nothing. Returns the old
  // word.
  Result<uint32_t> update(FunctionRef<std::optional<uint32_t>(uint32_t)> change) const;

  // EAGAIN unless the word is `expected`; otherwise as wait_until.
  Result<void> wait(uint32_t expected, uint32_t bits, Deadline deadline) const;
  // The same for several at once. Gives the index of one that was woken.
  struct Expectation;
  static Result<size_t> wait_for_any(std::span<const Expectation> futexes, Deadline deadline);
  // Both take the longest waiters first, and return how many they took.
  int32_t wake(int32_t count, uint32_t bits = kAnyBit) const;
  int32_t requeue(const Futex& to, int32_t count) const;
  static void wake_all_in(Kernel& kernel, const Backing* backing);

 private:
  struct Waiter;
  using Key = std::pair<const void*, uint64_t>;
  using Waiters = std::multimap<Key, Waiter*>;

  Futex(Task& task, Address address, Memory::WordIdentity identity);
  [[nodiscard]] Key key() const { return {identity_.object.get(), identity_.offset}; }

  Task& task_;
  Address address_;
  Memory::WordIdentity identity_;
  Waiters& waiters_;
};

struct Futex::Expectation {
  Futex futex;
  uint32_t value;
  uint32_t bits = kAnyBit;
};

// What a task does for other threads as it leaves. Faults end the work silently, as on Linux.
void release_robust_futexes(Task& task, Address list_head);
void clear_and_wake(Task& task, Address word);

}  // namespace cordon::sentry
