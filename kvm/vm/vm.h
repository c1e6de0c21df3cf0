// One sandbox's VM: the parts that all its address spaces and threads share.
#pragma once

#include "kvm/vm/file_users.h"
#include "kvm/vm/file_windows.h"
#include "kvm/vm/rewriter.h"
#include "kvm/vm/vcpu_pool.h"

namespace cordon::kvm {

struct Vm {
  // Installs handlers for SIGBUS and SIGURG, and unblocks both in this thread.
  static Outcome<std::unique_ptr<Vm>> create(const UniqueFd& device, Bytes vdso,
                                             uint32_t max_vcpus);

  explicit Vm(Machine made) : machine(std::move(made)) {}

  Machine machine;
  PhysicalMemory memory{machine};
  Frames frames{memory};
  FileWindows windows{memory};
  FileUsers file_users;
  TablePool tables{memory};
  SystemRegion system{memory, tables, frames};
  Rewriter rewriter{tables, system};
  VcpuPool vcpus{machine, system};
  std::atomic<uint64_t> exits = 0;
  std::atomic<uint64_t> faults = 0;  // Those of the exits that were for a page.
};

}  // namespace cordon::kvm
