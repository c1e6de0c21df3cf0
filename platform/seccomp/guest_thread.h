#pragma once

#include "platform/courier/cargo_courier.h"
#include "platform/seccomp/host_process.h"
#include "platform/seccomp/parting.h"
#include "platform/seccomp/yield_policy.h"

namespace cordon::platform::seccomp {

// A Context that is a host process, which talks through a mailbox.
class GuestThread final : public Context {
 public:
  GuestThread(std::shared_ptr<HostProcess> process, stub::Mailbox& mailbox, const FpLayout& layout,
              YieldPolicy& yielding);
  ~GuestThread() override;

  Stop run(Registers& registers) override;
  void interrupt() override;
  void kill() override;
  void save_fp(FpState& state) override;
  void load_fp(const FpState& state) override;
  CpuTime cpu_time() override;
  Courier* courier() override { return &courier_; }
  bool renew() override;

 private:
  static constexpr uint64_t kInitialFp = 0;

  Stop read_stop(Registers& registers);

  std::shared_ptr<HostProcess> process_;
  stub::Mailbox& mailbox_;
  const FpLayout& layout_;
  YieldPolicy& yielding_;
  Parting parting_;
  uint32_t resting_calls_ = 0;  // Until it yields again.
  CargoCourier courier_{mailbox_.cargo};
  uint64_t fp_offset_ = kInitialFp;  // Where in the mailbox the thread's FpState is.
  bool has_new_fp_ = false;
  std::atomic<bool> is_recalled_ = false;  // Since it last stopped.
  std::mutex time_mutex_;
  CpuTime time_;
  CpuTime time_at_renewal_;
};

}  // namespace cordon::platform::seccomp
