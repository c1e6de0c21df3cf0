#include "platform/seccomp/guest_thread.h"

#include <linux/audit.h>

#include <algorithm>

#include "platform/seccomp/host_calls.h"
#include "platform/stub/handoff.h"

namespace cordon::platform::seccomp {
namespace {

// The sandbox's policy goes by the sum, in which a pair that spins hides others that it starves.
constexpr uint64_t kLostTurn = 500 * stub::kMicrosecond;
constexpr uint32_t kRestingCalls = 8;
constexpr uint64_t kLoadedFp = offsetof(stub::Mailbox, fp);

// Copies from the mailbox exactly once: the compiler may not go back for a field after its check.
template <class T>
void snapshot(T& copy, const void* shared, size_t size = sizeof(T)) {
  std::memcpy(static_cast<void*>(&copy), shared, size);
  asm volatile("" : "+m"(copy));
}

}  // namespace

GuestThread::GuestThread(std::shared_ptr<HostProcess> process, stub::Mailbox& mailbox,
                         const FpLayout& layout, YieldPolicy& yielding)
    : process_(std::move(process)), mailbox_(mailbox), layout_(layout), yielding_(yielding) {}

GuestThread::~GuestThread() { process_->signal(SIGKILL); }

Stop GuestThread::run(Registers& registers) {
  if (resting_calls_ != 0) --resting_calls_;
  const bool may_yield = resting_calls_ == 0 && yielding_.allows();
  mailbox_.registers = registers;
  courier_.hand_over_outputs();
  mailbox_.load_fp = std::exchange(has_new_fp_, false) ? 1 : 0;
  mailbox_.may_yield = may_yield ? 1 : 0;
  const uint32_t guests_cpu = stub::read_once(mailbox_.baton.cpus[stub::kGuest]);
  const uint32_t cpu = stub::pass(mailbox_.baton, stub::kSentry);
  uint64_t lateness = 0;
  const bool sleeps = parting_.is_time_to_sleep(cpu == guests_cpu);
  if (!process_->wait_for_baton(may_yield && !sleeps, lateness)) return {Stop::Reason::kDied};
  lateness = std::max(lateness, stub::read_once(mailbox_.lateness));
  if (may_yield) yielding_.record(lateness);
  if (may_yield && lateness > kLostTurn) resting_calls_ = kRestingCalls;
  // In this order, so that a recall which comes now ends either this run or the next.
  if (stub::read_once(mailbox_.is_recalled) != 0) std::atomic_ref(mailbox_.is_recalled).store(0);
  if (is_recalled_) is_recalled_ = false;
  return read_stop(registers);
}

Stop GuestThread::read_stop(Registers& registers) {
  stub::Trap trap;
  snapshot(trap, &mailbox_.trap);
  snapshot(registers, &mailbox_.registers);
  const bool fp_fits = trap.fp_offset <= sizeof mailbox_ - layout_.size;
  fp_offset_ = fp_fits ? trap.fp_offset : kInitialFp;

  const bool took_shortcut = trap.signal == stub::Trap::kShortcut;
  const bool is_call = trap.signal == SIGSYS || took_shortcut;
  const bool is_native = trap.architecture == AUDIT_ARCH_X86_64;
  courier_.take_inputs(is_call && is_native);
  if (is_call) {
    return {.reason = is_native ? Stop::Reason::kSyscall : Stop::Reason::kForeignSyscall,
            .syscall_number = trap.syscall_number,
            .took_shortcut = took_shortcut};
  }
  if (std::ranges::count(kFaultSignals, trap.signal) == 0) return {Stop::Reason::kInterrupted};
  return {.reason = Stop::Reason::kFault,
          .fault = {trap.signal, trap.code, {trap.address}, trap.trap_number, trap.error_code}};
}

// One signal for each run, since they nest.
void GuestThread::interrupt() {
  if (is_recalled_.exchange(true)) return;
  stub::write_once<uint8_t>(mailbox_.is_recalled, 1);
  process_->signal(stub::kInterruptSignal);
}

void GuestThread::kill() { process_->signal(SIGKILL); }

void GuestThread::save_fp(FpState& state) {
  state = {};
  if (fp_offset_ == kInitialFp) return;
  snapshot(state, reinterpret_cast<const std::byte*>(&mailbox_) + fp_offset_, layout_.size);
  state.features_in_use &= layout_.features;
  if (!state.loadable(layout_)) state = {};
}

void GuestThread::load_fp(const FpState& state) {
  std::memcpy(&mailbox_.fp, &state, layout_.size);
  has_new_fp_ = true;
  fp_offset_ = kLoadedFp;
}

CpuTime GuestThread::cpu_time() {
  const auto reading = process_->cpu_time();
  const std::lock_guard lock(time_mutex_);
  // The split is an estimate; keep either part from running backwards, and their sum exact.
  if (reading && reading->total() > time_.total()) {
    time_.system = std::clamp(reading->system, time_.system, reading->total() - time_.user);
    time_.user = reading->total() - time_.system;
  }
  return {time_.user - time_at_renewal_.user, time_.system - time_at_renewal_.system};
}

// A new one takes a clone and a filter, and an old one must be killed and reaped.
bool GuestThread::renew() {
  const std::lock_guard lock(time_mutex_);
  time_at_renewal_ = time_;
  return !process_->is_dead();
}

}  // namespace cordon::platform::seccomp
