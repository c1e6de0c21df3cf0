#pragma once

#include <atomic>

#include "kvm/platform/cpu_meter.h"
#include "kvm/vm/virtual_memory.h"
#include "platform/platform.h"

namespace cordon::kvm {

// Runs a guest thread's code. The host thread that calls `run` enters the VM itself, and handles
// its page faults. The calls are as in platform::Context.
class Runner {
 public:
  Runner(Vm& vm, VirtualMemory& memory)
      : vm_(vm), memory_(memory), rider_(vm.vcpus, memory.rank()) {
    ++memory_.threads();
  }
  ~Runner() { --memory_.threads(); }

  platform::Stop run(Registers& registers);
  void interrupt() { rider_.recall(); }
  void kill();
  void save_fp(FpState& state) { rider_.save_fp(state); }
  void load_fp(const FpState& state);
  Duration cpu_time() { return meter_.read(); }

  [[nodiscard]] bool dead() const { return killed_ || memory_.occupancy().closed(); }
  [[nodiscard]] VirtualMemory& memory() const { return memory_; }
  [[nodiscard]] const VcpuPool& vcpus() const { return vm_.vcpus; }
  // Says whether the next runs will be by a Chauffeur.
  void set_chauffeured(bool is_chauffeured);

 private:
  // What one call of `run` has learned about pages that the host cannot supply.
  struct HostFaults {
    VirtualMemory::Reach reach = VirtualMemory::Reach::kAround;
    int unexplained = 0;
  };

  Vcpu::Exit run_once(Registers& registers);
  std::optional<Vcpu::Exit> try_entry(Vcpu& vcpu, Registers& registers);
  Vcpu::Exit corrected(const Vcpu::Exit& exit, Registers& registers);
  // These return nothing if the guest should go on.
  std::optional<platform::Stop> handle(const Vcpu::Exit& exit, Registers& registers,
                                       HostFaults& host_faults);
  std::optional<platform::Stop> handle_page_fault(const Exception& fault,
                                                  VirtualMemory::Reach reach);

  Vm& vm_;
  VirtualMemory& memory_;
  VcpuPool::Rider rider_;
  CpuMeter meter_;
  bool has_badge_ = false;
  std::atomic<bool> killed_ = false;
};

}  // namespace cordon::kvm
