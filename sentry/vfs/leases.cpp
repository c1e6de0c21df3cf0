#include "sentry/vfs/leases.h"

#include <linux/capability.h>

#include <algorithm>

#include "sentry/kernel/task.h"
#include "sentry/vfs/inode.h"
#include "sentry/vfs/signal_owner.h"

namespace cordon::sentry {

std::shared_ptr<Leases> Leases::known(Inode& inode) {
  const Commons* commons = inode.known_commons();
  return commons != nullptr ? commons->leases : nullptr;
}

Result<void> Leases::set(Task& task, File& file, Fd fd, Type type) {
  Inode& inode = file.inode();
  const Credentials& who = task.credentials();
  if (who.uid.filesystem != TRY(inode.attributes(task)).uid && !who.has(CAP_LEASE))
    return Errno{EACCES};
  if (inode.type() != FileType::kRegular) return Errno{EINVAL};
  auto& shared = inode.commons()->leases;
  if (!shared) shared = std::make_shared<Leases>();
  auto& leases = shared->leases_;
  const auto own = std::ranges::find(leases, &file, &Lease::file);
  if (type == Type::kNone) {
    if (own == leases.end()) return Errno{EAGAIN};
    release(file);
    return {};
  }

  const auto stands_in_the_way = [&](const Lease& other) {
    return &file != other.file && other.wanted == Type::kNone;
  };
  if ((type == Type::kShared ? inode.vfs.writers > 0 : inode.vfs.open_files > 1) ||
      shared->waiting_writers_ != 0 ||
      (type == Type::kExclusive && shared->waiting_readers_ != 0) ||
      std::ranges::any_of(leases, stands_in_the_way)) {
    return Errno{EAGAIN};
  }
  SignalOwner& owner = *TRY(file.signal_owner());
  if (owner.id(task.pids()) == Pid{})
    TRY(owner.set(task, SignalOwner::Kind::kProcess, task.process().pid()));
  if (own == leases.end()) {
    Charge charge = TRY(Charge::of(task.kernel().heap(), 2 * sizeof(Lease)));
    leases.push_back({&file, fd, type, type, kNoDeadline, std::move(charge)});
    return {};
  }
  if (own->wanted == own->type) own->wanted = type;
  own->type = type;
  shared->changes_.notify();
  return {};
}

Leases::Type Leases::get(const File& file) {
  const auto shared = known(file.inode());
  if (!shared) return Type::kNone;
  const auto own = std::ranges::find(shared->leases_, &file, &Lease::file);
  return own != shared->leases_.end() ? own->wanted : Type::kNone;
}

void Leases::release(const File& file) {
  const auto shared = known(file.inode());
  if (shared && std::erase_if(shared->leases_,
                              [&](const Lease& lease) { return lease.file == &file; }) != 0) {
    shared->changes_.notify();
  }
}

Result<void> Leases::clear_way(Task& task, Inode& inode, bool writes, bool wait) {
  const auto shared = known(inode);
  if (!shared) return {};
  const Type wanted = writes ? Type::kNone : Type::kShared;
  const auto conflicts = [&](const Lease& lease) {
    return writes || lease.type == Type::kExclusive;
  };
  const Duration now = task.kernel().monotonic();
  Deadline deadline = now;
  for (Lease& lease : shared->leases_) {
    if (!conflicts(lease)) continue;
    if (lease.wanted != wanted && lease.wanted != Type::kNone) {
      lease.wanted = wanted;
      lease.deadline = now + Duration::seconds(kBreakSeconds);
      TRY(lease.file->signal_owner())->tell(lease.fd);
    }
    deadline = std::max(deadline, lease.deadline);
  }

  const auto is_clear = [&] { return std::ranges::none_of(shared->leases_, conflicts); };
  if (!wait && deadline > now) return Errno{EAGAIN};
  size_t& waiting = writes ? shared->waiting_writers_ : shared->waiting_readers_;
  ++waiting;
  const Result<void> waited = wait_until(task, shared->changes_, kAnyEvent, is_clear, deadline);
  --waiting;
  if (!waited.failed_with(ETIMEDOUT)) return waited;
  for (Lease& lease : shared->leases_) lease.type = lease.wanted;
  std::erase_if(shared->leases_, [](const Lease& lease) { return lease.type == Type::kNone; });
  return {};
}

}  // namespace cordon::sentry
