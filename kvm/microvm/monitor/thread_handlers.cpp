// Threads, waiting, clocks and the rest of what any program needs.
#include <unistd.h>

#include "kvm/microvm/monitor/handlers.h"

namespace cordon::microvm::handlers {
namespace {

// In one step, because whoever sees the zero may free the word.
Result<void> clear(const SentryMemory& memory, Address word) {
  const uint32_t value = TRY(memory.read<uint32_t>(word));
  if (!TRY(memory.space().compare_exchange(word, value, 0))) return Errno{EAGAIN};
  return {};
}

Result<Time> read_clock(Machine& machine, Clock clock, int64_t context) {
  using HostClock = platform::Host::Clock;
  const auto now = [&](HostClock which) { return Time{machine.host.now(which).in_nanoseconds()}; };
  switch (clock) {
    case Clock::kRealtime: return now(HostClock::kRealtime);
    case Clock::kMonotonic: return now(HostClock::kMonotonic);
    case Clock::kMonotonicRaw: return now(HostClock::kMonotonicRaw);
    case Clock::kBoottime: return now(HostClock::kBoottime);
    case Clock::kContext: break;
  }
  const platform::CpuTime used = TRY(machine.handles.get<ContextRef>(context))->thread->cpu_time();
  return Time{used.user.in_nanoseconds(), used.system.in_nanoseconds()};
}

}  // namespace

Result<void> exit(Thread& /*caller*/, AtMost<255> status) { _exit(static_cast<int>(status.value)); }

Result<void> start_thread(Thread& caller, Address registers) {
  auto thread = TRY(Thread::create(caller.machine, TRY(caller.memory.read<Registers>(registers))));
  return caller.machine.host.start_thread([thread = std::move(thread)] { thread->run(); });
}

Result<void> end_thread(Thread& caller, Word word) {
  if (!word.address.is_null()) {
    TRY(clear(caller.memory, word.address));
    caller.machine.waits.wake(word.address, UINT64_MAX);
  }
  caller.end();
  return {};
}

Result<void> wait(Thread& caller, Word word, uint32_t value, Duration deadline) {
  Machine& machine = caller.machine;
  if (word.address.is_null()) {
    machine.host.yield();
    return {};
  }
  while (!TRY(machine.waits.park(word.address, value, caller.parker, deadline))) {
    if (machine.now() >= deadline) return Errno{ETIMEDOUT};
  }
  return {};
}

Result<size_t> wake(Thread& caller, Word word, uint64_t count) {
  TRY(caller.memory.check(word.address, sizeof(uint32_t)));
  return caller.machine.waits.wake(word.address, count);
}

Result<void> clock(Thread& caller, Clock clock, int64_t context, Address time) {
  return caller.memory.write(time, TRY(read_clock(caller.machine, clock, context)));
}

Result<void> random(Thread& caller, Address buffer, Size size) {
  const Scratch scratch = TRY(caller.scratch(size.value));
  caller.machine.host.fill_random(scratch.bytes());
  return caller.memory.copy_out(buffer, scratch.bytes());
}

Result<void> close(Thread& caller, int64_t handle) {
  const HandleTable::Object object = TRY(caller.machine.handles.remove(handle));
  // The host would go on watching a file that another process has open too.
  if (const auto* file = std::get_if<SharedFd>(&object)) caller.machine.events->forget(**file);
  return {};
}

}  // namespace cordon::microvm::handlers
