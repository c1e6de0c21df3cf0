#include "tools/fuzz/machine/guest_thread.h"

#include <sys/mman.h>
#include <sys/syscall.h>

#include <csignal>

namespace cordon::fuzz {
namespace {

using platform::Stop;

constexpr uint64_t kSyscallSize = 2;

// A place that makes a syscall is followed by the one that it returns to.
enum Place : uint64_t {
  kEntry = program::kCode.value,
  kSetHandler = kEntry + 0x10,
  kAskTid = kSetHandler + kSyscallSize,
  kGetTid = kEntry + 0x20,
  kHaveTid = kGetTid + kSyscallSize,
  kIdle = kEntry + 0x30,
  kCall = kEntry + 0x40,
  kReturned = kCall + kSyscallSize,
  kHandler = program::kHandler.value,
  kRestorer = program::kRestorer.value,
};

// A handler that returns to what faulted would go round for ever.
constexpr uint32_t kMaxFaults = 3;

class GuestThread final : public platform::Context {
 public:
  GuestThread(Scheduler& scheduler, Stage& stage, SimulatedSpace& space)
      : scheduler_(scheduler), stage_(stage), space_(space) {}

  Stop run(Registers& registers) override {
    if (actor_ == nullptr) actor_ = &stage_.actor(registers.r12);
    cpu_time_ += {Duration::microseconds(10), Duration::microseconds(10)};
    for (;;) {
      if (is_killed_ || space_.is_dead() || actor_->faults > kMaxFaults)
        return {Stop::Reason::kDied};
      if (std::exchange(is_interrupted_, false)) return {Stop::Reason::kInterrupted};
      if (const std::optional<Stop> stop = advance(registers)) return *stop;
    }
  }

  void interrupt() override {
    is_interrupted_ = true;
    if (actor_ != nullptr) actor_->parker->wake();
  }
  void kill() override {
    is_killed_ = true;
    interrupt();
  }
  void save_fp(FpState& state) override { state = fp_state_ ? *fp_state_ : FpState(); }
  void load_fp(const FpState& state) override {
    CHECK(state.loadable(kFpLayout));
    fp_state_ = std::make_unique<FpState>(state);
  }
  platform::CpuTime cpu_time() override { return cpu_time_; }
  bool renew() override {
    actor_ = nullptr;
    cpu_time_ = {};
    return true;
  }

 private:
  std::optional<Stop> advance(Registers& registers) {
    if (const auto fault = space_.fault_at({registers.rip}, PROT_EXEC)) return raise(*fault);
    switch (registers.rip) {
      case kEntry: return start(registers);
      case kAskTid: registers.rip = kGetTid; return trap(registers, SYS_gettid);
      case kHaveTid:
        actor_->tid = static_cast<int32_t>(registers.rax);
        registers.rip = kIdle;
        return std::nullopt;
      case kIdle: return take_step(registers);
      case kCall: return call(registers);
      case kReturned: finish(registers, registers.rax); return std::nullopt;
      case kHandler: return return_from_handler(registers);
      case kRestorer: return trap(registers, SYS_rt_sigreturn);
      default: return raise({SIGILL, ILL_ILLOPN, {registers.rip}});
    }
  }

  static Stop trap(Registers& registers, uint64_t number,
                   Stop::Reason reason = Stop::Reason::kSyscall) {
    registers.rip += kSyscallSize;
    return {reason, static_cast<int32_t>(number)};
  }

  Stop raise(const Stop::Fault& fault) {
    ++actor_->faults;
    return {.reason = Stop::Reason::kFault, .fault = fault};
  }

  // Nothing, if all of `bytes` could be written.
  std::optional<Stop> put(Address address, Bytes bytes) {
    const size_t size = space_.write(address, bytes);
    if (size == bytes.size()) return std::nullopt;
    return raise(
        space_.fault_at(address + size, PROT_WRITE).value_or(Stop::Fault{SIGBUS, BUS_ADRERR}));
  }

  template <Plain T>
  std::optional<Stop> get(Address address, T& value) {
    if (space_.read(address, mutable_bytes_of(value)) == sizeof value) return std::nullopt;
    return raise(space_.fault_at(address, PROT_READ).value_or(Stop::Fault{SIGBUS, BUS_ADRERR}));
  }

  std::optional<Stop> start(Registers& registers) {
    if (actor_->has_begun) finish(registers, 0);  // It was an exec.
    constexpr uint64_t kHasRestorer = 0x04000000;
    constexpr std::array<uint64_t, 4> kAction{kHandler, kHasRestorer, kRestorer, 0};
    registers.rsp = program::stack_of(actor_->index).value - sizeof kAction;
    if (const auto fault = put({registers.rsp}, bytes_of(kAction))) return fault;
    registers.rip = kSetHandler;
    registers.rdi = program::kImpatienceSignal;
    registers.rsi = registers.rsp;
    registers.rdx = 0;
    registers.r10 = sizeof(uint64_t);
    return trap(registers, SYS_rt_sigaction);
  }

  std::optional<Stop> take_step(Registers& registers) {
    if (actor_->step == nullptr) {
      actor_->parker->park(Duration::forever());
      return std::nullopt;
    }
    const program::Step& step = *actor_->step;
    if (const auto fault = put(step.data_address, step.data)) return fault;
    for (const program::Slot& slot : step.inputs) {
      const uint64_t value = stage_.value_of(slot.operand);
      if (const auto fault = put(slot.address, bytes_of(value).first(slot.type->size)))
        return fault;
    }
    size_t index = 0;
    for (uint64_t* argument : {&registers.rdi, &registers.rsi, &registers.rdx, &registers.r10,
                               &registers.r8, &registers.r9}) {
      *argument = stage_.value_of(step.arguments[index++]);
    }
    registers.rax = static_cast<uint64_t>(step.number);
    registers.r12 = step.new_task;
    registers.rip = kCall;
    actor_->has_begun = true;
    // The first chance to switch is on the way into the kernel, before the call has begun.
    actor_->thread->turns_to_pause = step.meddling.pause_at == 0 ? 0 : step.meddling.pause_at + 1;
    actor_->thread->requests_to_failure = step.meddling.fail_at;
    return std::nullopt;
  }

  std::optional<Stop> call(Registers& registers) {
    uint8_t byte = 0;
    switch (registers.rax) {
      case program::kTouch:
        if (const auto fault = get({registers.rdi}, byte)) return fault;
        break;
      case program::kStore:
        if (const auto fault = put({registers.rdi}, bytes_of(registers.rsi).first(4))) return fault;
        break;
      case program::kCompute:
        compute(Duration::milliseconds(static_cast<uint16_t>(registers.rdi)));
        break;
      case program::kInt80: return trap(registers, 20, Stop::Reason::kForeignSyscall);
      case program::kReturnTo:
        registers.rsp = registers.rdi;
        return trap(registers, SYS_rt_sigreturn);
      default: return trap(registers, registers.rax);
    }
    finish(registers, byte);
    return std::nullopt;
  }

  void compute(Duration time) {
    cpu_time_.user += time;
    const Duration end = scheduler_.monotonic() + time;
    while (!is_interrupted_ && scheduler_.monotonic() < end) actor_->parker->park(end);
  }

  void finish(Registers& registers, uint64_t result) {
    if (!std::exchange(actor_->has_begun, false)) {
      // This is the child's side of a fork.
      registers.rsp = program::stack_of(actor_->index).value;
      registers.rip = kAskTid;
      return;
    }
    actor_->thread->turns_to_pause = actor_->thread->requests_to_failure = 0;
    actor_->thread->yields = 0;
    stage_.note_return(*std::exchange(actor_->step, nullptr), result, space_);
    registers.rip = kIdle;
  }

  std::optional<Stop> return_from_handler(Registers& registers) {
    uint64_t caller = 0;
    if (const auto fault = get({registers.rsp}, caller)) return fault;
    // Each of these could return to the next, for as long as the stack lasts.
    if (caller != kRestorer) ++actor_->faults;
    registers.rip = caller;
    registers.rsp += sizeof caller;
    return std::nullopt;
  }

  Scheduler& scheduler_;
  Stage& stage_;
  SimulatedSpace& space_;
  Actor* actor_ = nullptr;
  bool is_interrupted_ = false;
  bool is_killed_ = false;
  platform::CpuTime cpu_time_;
  std::unique_ptr<FpState> fp_state_;
};

}  // namespace

std::unique_ptr<platform::Context> create_guest_thread(Scheduler& scheduler, Stage& stage,
                                                       SimulatedSpace& space) {
  return std::make_unique<GuestThread>(scheduler, stage, space);
}

}  // namespace cordon::fuzz
