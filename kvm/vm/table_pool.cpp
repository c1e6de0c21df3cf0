#include "kvm/vm/table_pool.h"

#include <algorithm>

namespace cordon::kvm {

Result<Physical> TablePool::allocate(Rank rank) {
  const std::lock_guard lock(mutex_);
  const uint64_t taken = fresh_ - (warm_.size() + cold_.size()) * kPageSize;
  if (taken >= ceiling_for(rank, PhysicalMemory::kTableSpan)) return Errno{ENOMEM};
  if (std::vector<Physical>& used = warm_.empty() ? cold_ : warm_; !used.empty()) {
    const Physical table = used.back();
    used.pop_back();
    return table;
  }
  if (fresh_ == fresh_end_) {
    fresh_ = TRY(memory_.add_chunk(PhysicalMemory::Use::kTables));
    fresh_end_ = fresh_ + PhysicalMemory::kChunkSize;
  }
  return std::exchange(fresh_, fresh_ + kPageSize);
}

void TablePool::retire(std::span<const Physical> tables) {
  const std::lock_guard lock(mutex_);
  for (const Physical table : tables) retired_.push_back({table, confirmed_ + log_.size()});
}

TablePool::Position TablePool::log(std::span<const EntryRun> runs) {
  const std::lock_guard lock(mutex_);
  log_.insert(log_.end(), runs.begin(), runs.end());
  return confirmed_ + log_.size();
}

TablePool::Position TablePool::end_of_log() { return log({}); }

std::optional<TablePool::Backlog> TablePool::short_backlog() {
  const std::lock_guard lock(mutex_);
  Backlog backlog{.end = confirmed_ + log_.size()};
  for (const EntryRun& run : log_) {
    if (backlog.count + run.count > backlog.entries.size()) return std::nullopt;
    for (Physical entry = run.first; entry != run.end(); entry += sizeof(uint64_t)) {
      backlog.entries[backlog.count++] = entry;
    }
  }
  return backlog;
}

TablePool::Position TablePool::oldest(std::span<EntryRun>& runs) {
  const std::lock_guard lock(mutex_);
  runs = runs.first(std::min(runs.size(), log_.size()));
  std::copy_n(log_.begin(), runs.size(), runs.begin());
  return confirmed_ + runs.size();
}

void TablePool::confirm(Position position) {
  const std::lock_guard lock(mutex_);
  for (; confirmed_ < position; ++confirmed_) log_.pop_front();
  for (; !retired_.empty() && retired_.front().free_at <= confirmed_; retired_.pop_front()) {
    const Physical table = retired_.front().table;
    const bool keep = warm_.size() < kMaxWarm;
    if (!keep) memory_.discard(table, kPageSize);
    (keep ? warm_ : cold_).push_back(table);
  }
}

}  // namespace cordon::kvm
