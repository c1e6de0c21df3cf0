#pragma once

#include "kvm/platform/chauffeur.h"

namespace cordon::kvm {

// A guest thread. It has a chauffeur while it takes the shortcut often, and that pays.
class GuestThread final : public platform::Context {
 public:
  GuestThread(Vm& vm, VirtualMemory& memory, platform::Host& chauffeurs)
      : runner_(vm, memory), chauffeurs_(chauffeurs) {}

  platform::Stop run(Registers& registers) override;
  void interrupt() override;
  void kill() override { runner_.kill(); }
  void save_fp(FpState& state) override;
  void load_fp(const FpState& state) override;
  platform::CpuTime cpu_time() override { return {.user = runner_.cpu_time()}; }

 private:
  static constexpr uint32_t kShortestTrial = 8;
  static constexpr uint32_t kLongestTrial = 2048;

  platform::Stop run_either_way(Registers& registers);
  void dismiss_chauffeur();

  Runner runner_;
  platform::Host& chauffeurs_;
  std::unique_ptr<Chauffeur> chauffeur_;
  // The runner's own interruptions also end rides, and so are forgotten.
  std::atomic<bool> is_interrupted_ = false;
  uint32_t lone_calls_ = 0;          // By the shortcut, in a row, with a processor to spare.
  uint32_t trial_ = kShortestTrial;  // How many of those earn it another.
};

}  // namespace cordon::kvm
