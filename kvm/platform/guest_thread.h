#pragma once

#include <atomic>

#include "kvm/platform/cpu_meter.h"
#include "kvm/vm/virtual_memory.h"
#include "platform/platform.h"

namespace cordon::kvm {

// A guest thread. The host thread that calls `run` enters the VM itself, and handles its page
// faults.
class GuestThread final : public platform::Context {
 public:
  GuestThread(Vm& vm, VirtualMemory& memory)
      : vm_(vm), memory_(memory), rider_(vm.vcpus, memory.rank()) {}

  platform::Stop run(Registers& registers) override;
  void interrupt() override { rider_.recall(); }
  void kill() override;
  void save_fp(FpState& state) override { rider_.save_fp(state); }
  void load_fp(const FpState& state) override;
  platform::CpuTime cpu_time() override { return {.user = meter_.read()}; }

 private:
  // What one call of `run` has learned about pages that the host cannot supply.
  struct HostFaults {
    VirtualMemory::Reach reach = VirtualMemory::Reach::kAround;
    int unexplained = 0;
  };

  [[nodiscard]] bool dead() const { return killed_ || memory_.occupancy().closed(); }
  Vcpu::Exit run_once(Registers& registers);
  std::optional<Vcpu::Exit> try_entry(Vcpu& vcpu, Registers& registers);
  Vcpu::Exit corrected(const Vcpu::Exit& exit, Registers& registers);
  // These return nothing if the guest should go on.
  std::optional<platform::Stop> handle(const Vcpu::Exit& exit, const Registers& registers,
                                       HostFaults& host_faults);
  std::optional<platform::Stop> handle_page_fault(const Exception& fault,
                                                  VirtualMemory::Reach reach);

  Vm& vm_;
  VirtualMemory& memory_;
  VcpuPool::Rider rider_;
  CpuMeter meter_;
  std::atomic<bool> killed_ = false;
};

}  // namespace cordon::kvm
