// Clocks that code in a VM reads with no exit, and that nothing has to wake up to keep right.
#pragma once

#include <memory>

#include "platform/base/bytes.h"
#include "platform/platform.h"

namespace cordon::kvm {

// A vDSO of at most two pages. It reads the clock page, which must be mapped just before it.
Bytes vdso_image();

// `native`, with clocks that agree with that vDSO. It keeps `clock_page`, which starts as zeros, up
// to date. Unless every vCPU reads the host's own time-stamp counter, the vDSO makes syscalls.
std::unique_ptr<platform::Host> create_clock_host(std::unique_ptr<platform::Host> native,
                                                  MutableBytes clock_page, bool shares_counter);

}  // namespace cordon::kvm
