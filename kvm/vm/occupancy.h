// The vCPUs that are running in one address space, and so may hold its translations.
#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <vector>

#include "kvm/vm/vcpu.h"

namespace cordon::kvm {

class Occupancy {
 public:
  // Returns the version of the translations. Until it leaves, the caller must wait for nothing but
  // the vCPU.
  uint64_t enter(Vcpu& vcpu);
  void leave(Vcpu& vcpu);

  // Returns once no vCPU uses translations from before this version.
  void advance(uint64_t version);

  // Kicks every vCPU. One that enters afterwards finds `closed`.
  void close();
  [[nodiscard]] bool closed() const { return closed_; }

 private:
  struct Occupant {
    Vcpu* vcpu;
    uint64_t version;
  };

  std::mutex mutex_;
  std::condition_variable left_;
  std::vector<Occupant> occupants_;
  uint64_t version_ = 0;
  std::atomic<bool> closed_ = false;
};

}  // namespace cordon::kvm
