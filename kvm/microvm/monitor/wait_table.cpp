#include "kvm/microvm/monitor/wait_table.h"

namespace cordon::microvm {

Result<bool> WaitTable::park(Address word, uint32_t value,
                             const std::shared_ptr<platform::Parker>& parker, Duration deadline) {
  // Whoever changes the word after this reading will find the waiter in the table.
  std::unique_lock lock(mutex_);
  if (TRY(memory_.read<uint32_t>(word)) != value) return Errno{EAGAIN};
  const Place place{word, arrivals_++};
  waiters_.emplace(place, parker);
  lock.unlock();

  parker->park(deadline);
  lock.lock();
  return waiters_.erase(place) == 0;
}

size_t WaitTable::wake(Address word, uint64_t count) {
  Waiters chosen;
  std::unique_lock lock(mutex_);
  auto next = waiters_.lower_bound({word, 0});
  while (chosen.size() < count && next != waiters_.end() && next->first.first == word) {
    chosen.insert(waiters_.extract(next++));
  }
  lock.unlock();  // The first thing that each of them does is to take it.

  for (const auto& [place, parker] : chosen) parker->wake();
  return chosen.size();
}

}  // namespace cordon::microvm
