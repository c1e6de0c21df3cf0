// Threads that sleep on words of the sentry's memory.
#pragma once

#include <map>
#include <mutex>

#include "kvm/microvm/monitor/sentry_memory.h"

namespace cordon::microvm {

class WaitTable {
 public:
  explicit WaitTable(const SentryMemory& memory) : memory_(memory) {}

  // Parks once, unless the word lacks the value: EAGAIN. Returns whether `wake` chose this waiter.
  Result<bool> park(Address word, uint32_t value, const std::shared_ptr<platform::Parker>& parker,
                    Duration deadline);
  // Returns how many it woke.
  size_t wake(Address word, uint64_t count);

 private:
  using Place = std::pair<Address, uint64_t>;  // The word, and the order of arrival.
  using Waiters = std::map<Place, std::shared_ptr<platform::Parker>>;

  const SentryMemory& memory_;
  std::mutex mutex_;
  Waiters waiters_;
  uint64_t arrivals_ = 0;
};

}  // namespace cordon::microvm
