// The monitor's state, and the threads of the sentry.
#pragma once

#include "kvm/microvm/monitor/event_set.h"
#include "kvm/microvm/monitor/handle_table.h"
#include "kvm/microvm/monitor/loader.h"
#include "kvm/microvm/monitor/scratch.h"
#include "kvm/microvm/monitor/wait_table.h"

namespace cordon::microvm {

// What all threads share. Each member is either fixed before the first one runs or has its own
// lock.
struct Machine {
  platform::Platform& platform;
  platform::Host& host;
  SentryMemory memory;
  std::shared_ptr<EventSet> events;
  Quota threads;
  Quota spaces;
  Quota contexts;
  Quota buffered;
  HandleTable handles;
  WaitTable waits{memory};
  Loaded loaded{};
  std::atomic<uint32_t> live_threads = 0;

  [[nodiscard]] Range guest_range() const { return platform.layout().guest; }
  [[nodiscard]] Duration now() const { return host.now(platform::Host::Clock::kMonotonic); }
};

// Leaves in `registers` only what ring 3 could have put there, or fails with EINVAL.
Result<void> confine_to_ring_3(Registers& registers);

// One thread of the sentry. A thread of the monitor runs it, and makes its calls.
class Thread {
 public:
  static Result<std::shared_ptr<Thread>> create(Machine& machine, Registers registers);
  ~Thread();

  // Returns once a call has used `end`.
  void run();
  void end() { ended_ = true; }
  Result<Scratch> scratch(size_t size) const { return Scratch::take(machine.buffered, size); }

  Machine& machine;
  const SentryMemory& memory = machine.memory;
  const std::shared_ptr<platform::Parker> parker = machine.host.create_parker();

 private:
  Thread(Machine& owner, Quota::Share share, std::unique_ptr<platform::Context> context,
         const Registers& registers);

  void serve_syscall(int32_t number);
  [[noreturn]] void report(const platform::Stop::Fault& fault) const;

  Quota::Share share_;
  std::unique_ptr<platform::Context> context_;
  Registers registers_;
  bool ended_ = false;
};

}  // namespace cordon::microvm
