// Works off the log of stale page-table entries (table_pool.h), when it is too long for ring 0.
#pragma once

#include <mutex>

#include "kvm/vm/vcpu.h"

namespace cordon::kvm {

class Rewriter {
 public:
  Rewriter(TablePool& tables, const SystemRegion& system) : tables_(tables), system_(system) {}

  // Uses up any kick of the vCPU, and keeps the state of its thread. Fails if the VM is broken.
  Result<void> shorten_log(Vcpu& vcpu);

 private:
  TablePool& tables_;
  const SystemRegion& system_;
  std::mutex mutex_;  // There is one list in the VM.
};

}  // namespace cordon::kvm
