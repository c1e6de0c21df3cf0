#pragma once

#include "platform/base/bytes.h"

extern "C" const std::byte cordon_shim_start[], cordon_shim_end[];

namespace cordon::microvm {

// The ELF file that answers a sentry's Linux calls inside the VM. See linux_calls.h.
inline Bytes shim_image() { return {cordon_shim_start, cordon_shim_end}; }

}  // namespace cordon::microvm
