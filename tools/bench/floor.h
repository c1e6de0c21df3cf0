// What this host's KVM charges, with none of Cordon's code in the way.
#pragma once

#include "platform/base/result.h"

namespace cordon::bench {

// In microseconds.
struct KvmCosts {
  double exit = 0;   // The cheapest way out of ring 3 and back.
  double fault = 0;  // A page fault that the monitor resolves.
  double touch = 0;  // The first use of a page that is in the page table already.
};

Outcome<KvmCosts> measure_kvm_costs();

}  // namespace cordon::bench
