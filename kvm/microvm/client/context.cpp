#include "kvm/microvm/client/context.h"

#include "kvm/microvm/client/ask.h"
#include "platform/courier/cargo_courier.h"

namespace cordon::microvm {
namespace {

platform::Stop::Reason decode(Stop::Reason reason) {
  using To = platform::Stop::Reason;
  switch (reason) {
    case Stop::Reason::kShortcut:
    case Stop::Reason::kSyscall: return To::kSyscall;
    case Stop::Reason::kForeignSyscall: return To::kForeignSyscall;
    case Stop::Reason::kFault: return To::kFault;
    case Stop::Reason::kInterrupted: return To::kInterrupted;
    case Stop::Reason::kDied: break;
  }
  return To::kDied;
}

class ClientContext final : public platform::Context {
 public:
  explicit ClientContext(uint64_t handle) : handle_(handle) {}

  platform::Stop run(Registers& registers) override {
    Run state{registers};
    const std::unique_ptr<FpState> fp = std::move(next_fp_);
    courier_.hand_over_outputs();
    if (!ask(Call::kRun, handle_.get(), &state, fp.get(), &cargo_).ok()) {
      // No processor could hold these registers.
      kill();
      return {platform::Stop::Reason::kDied};
    }
    registers = state.registers;
    const Stop& stop = state.stop;
    const platform::Stop::Reason reason = decode(stop.reason);
    courier_.take_inputs(reason == platform::Stop::Reason::kSyscall);
    return {reason,
            stop.syscall_number,
            {stop.signal, stop.code, stop.address, stop.trap_number, stop.error_code},
            stop.reason == Stop::Reason::kShortcut};
  }

  void interrupt() override {
    CHECK(ask(Call::kInterrupt, handle_.get(), Interruption::kStop).ok());
  }
  void kill() override { CHECK(ask(Call::kInterrupt, handle_.get(), Interruption::kKill).ok()); }

  void save_fp(FpState& state) override {
    if (next_fp_) {
      state = *next_fp_;
    } else {
      CHECK(ask(Call::kSaveFp, handle_.get(), &state).ok());
    }
  }

  void load_fp(const FpState& state) override { next_fp_ = std::make_unique<FpState>(state); }

  platform::CpuTime cpu_time() override {
    Time time{};
    CHECK(ask(Call::kClock, Clock::kContext, handle_.get(), &time).ok());
    return {Duration::nanoseconds(time.nanoseconds),
            Duration::nanoseconds(time.system_nanoseconds)};
  }

  platform::Courier* courier() override { return &courier_; }

 private:
  UniqueHandle handle_;
  std::unique_ptr<FpState> next_fp_;  // It goes with the next run, which saves a call.
  Cargo cargo_{};
  platform::CargoCourier courier_{cargo_};
};

}  // namespace

Result<std::unique_ptr<platform::Context>> create_client_context(Handle space) {
  return std::make_unique<ClientContext>(TRY(ask(Call::kCreateContext, space)));
}

}  // namespace cordon::microvm
