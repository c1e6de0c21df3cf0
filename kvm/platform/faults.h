// The names that Linux gives to CPU exceptions.
#pragma once

#include "kvm/vm/exception.h"
#include "platform/base/function_ref.h"
#include "platform/platform.h"

namespace cordon::kvm {

// `error` is from VirtualMemory::handle_fault.
platform::Stop::Fault name_page_fault(const Exception& exception, Errno error);

// For any other exception.
platform::Stop::Fault name_fault(const Exception& exception, const Registers& registers,
                                 FunctionRef<FpState()> fp_state);

}  // namespace cordon::kvm
