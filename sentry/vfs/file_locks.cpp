#include "sentry/vfs/file_locks.h"

#include <algorithm>
#include <map>

#include "platform/base/defer.h"
#include "sentry/kernel/task.h"
#include "sentry/vfs/inode.h"

namespace cordon::sentry {
namespace {

using Type = RangeLock::Type;

bool overlap(const RangeLock& a, const RangeLock& b) {
  return a.first <= b.last && b.first <= a.last;
}

bool overlap_or_touch(const RangeLock& a, const RangeLock& b) {
  return a.first <= b.last + 1 && b.first <= a.last + 1;
}

// Who is waiting for which POSIX lock, in the whole kernel.
struct LockWaits {
  struct Wait {
    const RangeLockSet* set;
    RangeLock wanted;
  };

  // Follows the holder of each lock to the lock that it waits for, as far as Linux does.
  [[nodiscard]] bool would_deadlock(Wait wait) const {
    constexpr int kLongestCycle = 11;
    const LockOwner origin = wait.wanted.owner;
    for (int length = 0; length <= kLongestCycle; ++length) {
      const std::optional<RangeLock> holder = wait.set->conflict(wait.wanted);
      if (!holder) return false;
      if (holder->owner == origin) return true;
      const auto next = by_owner.find(holder->owner);
      if (next == by_owner.end()) return false;
      wait = next->second;
    }
    return false;
  }

  std::multimap<LockOwner, Wait> by_owner;
};

}  // namespace

std::optional<RangeLock> RangeLockSet::conflict(const RangeLock& wanted) const {
  if (wanted.type == Type::kNone) return std::nullopt;
  for (const RangeLock& held : locks_) {
    const bool exclusive = held.type == Type::kExclusive || wanted.type == Type::kExclusive;
    if (exclusive && held.owner != wanted.owner && overlap(held, wanted)) return held;
  }
  return std::nullopt;
}

Result<void> RangeLockSet::set(RangeLock wanted) {
  std::vector<RangeLock> locks;
  locks.reserve(locks_.size() + 2);
  const auto keep_part = [&](RangeLock lock, uint64_t first, uint64_t last) {
    lock.first = first;
    lock.last = last;
    locks.push_back(lock);
  };

  for (const RangeLock& held : locks_) {
    const bool own = held.owner == wanted.owner;
    if (own && held.type == wanted.type && overlap_or_touch(held, wanted)) {
      wanted.first = std::min(wanted.first, held.first);
      wanted.last = std::max(wanted.last, held.last);
    } else if (own && overlap(held, wanted)) {
      if (held.first < wanted.first) keep_part(held, held.first, wanted.first - 1);
      if (held.last > wanted.last) keep_part(held, wanted.last + 1, held.last);
    } else {
      locks.push_back(held);
    }
  }
  if (wanted.type != Type::kNone) locks.push_back(wanted);

  if (!charge_.resize(locks.size() * sizeof(RangeLock)).ok()) return Errno{ENOLCK};
  std::stable_sort(locks.begin(), locks.end(),
                   [](const RangeLock& a, const RangeLock& b) { return a.first < b.first; });
  locks_ = std::move(locks);
  return {};
}

bool RangeLockSet::release(LockOwner owner) {
  const auto owned = [&](const RangeLock& lock) { return lock.owner == owner; };
  if (std::none_of(locks_.begin(), locks_.end(), owned)) return false;
  // Unlocking everything splits nothing, so it needs no memory.
  CHECK(set({.owner = owner}).ok());
  return true;
}

Result<void> FileLocks::lock_whole(Task& task, const File& file, Type type, bool wait) {
  FileLocks& locks = *TRY(of(task, file.inode()));
  const RangeLock wanted{.owner = &file, .type = type};
  // As on Linux, a lock is given up before it is converted, so two that convert cannot deadlock.
  if (locks.whole_.conflict(wanted) && locks.whole_.release(&file)) locks.changes_.notify();
  return locks.acquire(task, locks.whole_, wanted, wait);
}

Result<void> FileLocks::lock_range(Task& task, Inode& inode, const RangeLock& wanted, bool wait) {
  FileLocks& locks = *TRY(of(task, inode));
  return locks.acquire(task, locks.ranges_, wanted, wait);
}

std::optional<RangeLock> FileLocks::conflict(Inode& inode, const RangeLock& wanted) {
  const FileLocks* locks = known(inode);
  return locks != nullptr ? locks->ranges_.conflict(wanted) : std::nullopt;
}

FileLocks* FileLocks::known(Inode& inode) {
  const Commons* commons = inode.known_commons();
  return commons != nullptr ? commons->locks.get() : nullptr;
}

void FileLocks::release(Inode& inode, LockOwner owner) {
  FileLocks* locks = known(inode);
  if (locks == nullptr) return;
  const bool had_whole = locks->whole_.release(owner);
  if (locks->ranges_.release(owner) || had_whole) locks->changes_.notify();
}

Result<FileLocks*> FileLocks::of(const Task& task, Inode& inode) {
  if (known(inode) == nullptr) {
    Budget& heap = task.kernel().heap();
    Result<Charge> charge = Charge::of(heap, sizeof(FileLocks));
    if (!charge.ok()) return Errno{ENOLCK};
    inode.commons()->locks = std::make_shared<FileLocks>(heap, charge.take());
  }
  return known(inode);
}

Result<void> FileLocks::acquire(Task& task, RangeLockSet& set, const RangeLock& wanted, bool wait) {
  if (set.conflict(wanted)) {
    if (!wait) return Errno{EAGAIN};
    // Any thread may release a lock that a File owns, so only POSIX locks can be known to deadlock.
    const bool posix = wanted.owner == &task.fds();
    auto& waits = task.kernel().subsystem<LockWaits>();
    const LockWaits::Wait own{&set, wanted};
    const auto entry = posix ? waits.by_owner.emplace(wanted.owner, own) : waits.by_owner.end();
    const Defer leave([&] {
      if (posix) waits.by_owner.erase(entry);
    });
    TRY(wait_until(task, changes_, kAnyEvent,
                   [&] { return !set.conflict(wanted) || (posix && waits.would_deadlock(own)); }));
    if (set.conflict(wanted)) return Errno{EDEADLK};
  }
  TRY(set.set(wanted));
  changes_.notify();
  return {};
}

}  // namespace cordon::sentry
