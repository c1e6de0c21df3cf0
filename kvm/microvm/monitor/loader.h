// Fills the sentry's address space as protocol/boot.h describes.
#pragma once

#include "kvm/microvm/monitor/monitor.h"
#include "kvm/microvm/monitor/sentry_memory.h"

namespace cordon::microvm {

struct Loaded {
  Range program;
  Range shim;  // Empty if there is none.
  Address shim_entry;
  Address entry;
  Address stack_pointer;
};

// `memory` has nothing mapped.
Outcome<Loaded> load_payload(const SentryMemory& memory, const platform::Platform::Layout& layout,
                             platform::Host& host, Monitor::Payload& payload);

}  // namespace cordon::microvm
