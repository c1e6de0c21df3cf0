#include "kvm/microvm/monitor/machine.h"

#include <signal.h>
#include <unistd.h>

#include <fmt/core.h>

#include "kvm/microvm/monitor/handlers.h"
#include "platform/base/log.h"

namespace cordon::microvm {
namespace {

// The arithmetic flags, TF, DF, NT, RF, AC and ID.
constexpr uint64_t kUserFlags = 0x25'4dd5;
// IF, and a bit that is always set.
constexpr uint64_t kFixedFlags = 0x202;
constexpr uint16_t kRing3 = 3;

bool is_canonical(uint64_t address) {
  constexpr uint64_t kHalf = uint64_t{1} << 47;
  return address + kHalf < 2 * kHalf;
}

uint64_t encode(const Result<uint64_t>& result) {
  return result.ok() ? *result : -static_cast<uint64_t>(result.error().code);
}

// In a form that addr2line takes, where that is possible.
std::string locate(const Loaded& loaded, Address at) {
  if (loaded.program.contains(at)) return fmt::format("program+{:#x}", at - loaded.program.start);
  if (loaded.shim.contains(at)) return fmt::format("shim+{:#x}", at - loaded.shim.start);
  return fmt::format("{:#x}", at.value);
}

[[noreturn]] void die(int signal, std::string_view what) {
  log_line(fmt::format("the sentry {}", what));
  _exit(128 + signal);
}

}  // namespace

Result<void> confine_to_ring_3(Registers& registers) {
  if (!is_canonical(registers.fs_base) || !is_canonical(registers.gs_base)) return Errno{EINVAL};
  registers.rflags = (registers.rflags & kUserFlags) | kFixedFlags;
  registers.cs |= kRing3;
  registers.ss |= kRing3;
  return {};
}

Result<std::shared_ptr<Thread>> Thread::create(Machine& machine, Registers registers) {
  TRY(confine_to_ring_3(registers));
  registers.cs = kUserCodeSegment;
  registers.ss = kUserStackSegment;
  Quota::Share share = TRY(machine.threads.take());
  auto context = TRY(machine.memory.space().create_context());
  return std::shared_ptr<Thread>(
      new Thread(machine, std::move(share), std::move(context), registers));
}

Thread::Thread(Machine& owner, Quota::Share share, std::unique_ptr<platform::Context> context,
               const Registers& registers)
    : machine(owner),
      share_(std::move(share)),
      context_(std::move(context)),
      registers_(registers) {
  ++machine.live_threads;
}

Thread::~Thread() {
  if (--machine.live_threads == 0 && ended_) _exit(0);
}

void Thread::run() {
  using Reason = platform::Stop::Reason;
  while (!ended_) {
    const platform::Stop stop = context_->run(registers_);
    switch (stop.reason) {
      case Reason::kSyscall: serve_syscall(stop.syscall_number); break;
      case Reason::kForeignSyscall: registers_.rax = encode(Errno{ENOSYS}); break;
      case Reason::kInterrupted: break;
      case Reason::kFault: report(stop.fault);
      case Reason::kDied: die(SIGKILL, "has lost its address space");
    }
  }
}

void Thread::serve_syscall(int32_t number) {
  Registers& r = registers_;
  if (const auto call = static_cast<uint32_t>(number);
      call >= kFirstCall && call < kEndOfCallRange) {
    r.rax = encode(dispatch(*this, Call{call}, {r.rdi, r.rsi, r.rdx, r.r10, r.r8, r.r9}));
  } else if (machine.loaded.shim.empty()) {
    r.rax = encode(Errno{ENOSYS});
  } else {
    r.rax = static_cast<uint64_t>(number);
    r.r11 = r.rflags;
    r.rcx = std::exchange(r.rip, machine.loaded.shim_entry.value);
  }
}

void Thread::report(const platform::Stop::Fault& fault) const {
  const char* name = sigabbrev_np(fault.signal);
  die(fault.signal,
      fmt::format("faulted at {}: SIG{}, address {:#x}", locate(machine.loaded, {registers_.rip}),
                  name != nullptr ? name : "?", fault.address.value));
}

}  // namespace cordon::microvm
