// Waiting for files.
#include <poll.h>

#include <algorithm>

#include "kvm/microvm/monitor/handlers.h"

namespace cordon::microvm::handlers {
namespace {

// As poll takes it: in milliseconds, rounded up.
int timeout_until(Duration deadline, Duration now) {
  if (deadline == Duration::forever()) return -1;
  const Duration left = deadline - now + Duration::nanoseconds(999'999);
  return static_cast<int>(std::clamp<int64_t>(left / Duration::milliseconds(1), 0, INT32_MAX));
}

}  // namespace

Result<uint64_t> poll(Thread& caller, const SharedFd& file, uint64_t events, Duration deadline) {
  const auto wanted = static_cast<int16_t>(TRY(host_events(events)));
  pollfd request{.fd = file->get(), .events = wanted};
  for (;;) {
    const int timeout = timeout_until(deadline, caller.machine.now());
    const int count = ::poll(&request, 1, timeout);
    if (count < 0 && errno != EINTR) return Errno::last();
    if (count > 0) return protocol_events(static_cast<uint16_t>(request.revents));
    if (count == 0 && timeout == 0) return uint64_t{0};
  }
}

Result<void> watch(Thread& caller, const SharedFd& file, uint64_t events, AtMost<kMaxToken> token) {
  EventSet& set = *caller.machine.events;
  if (events != 0) return set.watch(*file, TRY(host_events(events)), token.value);
  set.forget(*file);
  return {};
}

Result<size_t> wait_events(Thread& caller, Address events, AtMost<kMaxEvents> capacity,
                           Duration deadline, Word word, uint32_t value) {
  if (capacity.value == 0) return Errno{EINVAL};
  TRY(caller.memory.check(events, capacity.value * sizeof(Event)));
  const std::shared_ptr<EventSet>& set = caller.machine.events;
  const std::unique_lock lock(set->in_use(), std::try_to_lock);
  if (!lock) return Errno{EBUSY};

  set->set_capacity(static_cast<uint32_t>(capacity.value));
  const Result<bool> parked = caller.machine.waits.park(word.address, value, set, deadline);
  if (parked.failed_with(EAGAIN)) {
    set->park(Duration());
  } else if (!parked.ok()) {
    return parked.error();
  }
  TRY(caller.memory.copy_out(events, std::as_bytes(set->found())));
  return set->found().size();
}

}  // namespace cordon::microvm::handlers
