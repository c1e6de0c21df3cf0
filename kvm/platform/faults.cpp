#include "kvm/platform/faults.h"

#include <signal.h>

namespace cordon::kvm {
namespace {

using Fault = platform::Stop::Fault;

// `raised` has the bits of the unmasked exceptions, which x87 and SSE number alike.
int32_t arithmetic_code(uint32_t raised) {
  constexpr std::array<std::pair<uint32_t, int32_t>, 4> kByPriority{
      {{0x01, FPE_FLTINV}, {0x04, FPE_FLTDIV}, {0x08, FPE_FLTOVF}, {0x12, FPE_FLTUND}}};
  for (const auto& [bits, code] : kByPriority) {
    if ((raised & bits) != 0) return code;
  }
  return FPE_FLTRES;
}

}  // namespace

Fault name_page_fault(const Exception& exception, Errno error) {
  constexpr uint64_t kKnownCauses = Exception::kPresent | Exception::kWrite | Exception::kFetch;
  const uint64_t cause = (exception.error_code & kKnownCauses) | Exception::kUser;
  const int32_t signal = error == EFAULT ? SIGBUS : SIGSEGV;
  const int32_t segv_code = error == EACCES ? SEGV_ACCERR : SEGV_MAPERR;
  return {signal, signal == SIGBUS ? int32_t{BUS_ADRERR} : segv_code, exception.address,
          exception.vector, cause};
}

Fault name_fault(const Exception& exception, const Registers& registers,
                 FunctionRef<FpState()> fp_state) {
  const auto fault = [&](int32_t signal, int32_t code, uint64_t address = 0) {
    return Fault{signal, code, {address}, exception.vector, exception.error_code};
  };
  switch (exception.vector) {
    case Exception::kDivision: return fault(SIGFPE, FPE_INTDIV, registers.rip);
    case Exception::kDebug:
      return fault(SIGTRAP, (registers.rflags & kTrapFlag) != 0 ? TRAP_TRACE : TRAP_BRKPT,
                   registers.rip);
    case Exception::kBreakpoint: return fault(SIGTRAP, SI_KERNEL);
    case Exception::kInvalidOpcode: return fault(SIGILL, ILL_ILLOPN, registers.rip);
    case Exception::kSegmentAbsent:
    case Exception::kStackSegment: return fault(SIGBUS, SI_KERNEL);
    case Exception::kAlignment: return fault(SIGBUS, BUS_ADRALN);
    case Exception::kX87: {
      const FpState state = fp_state();
      return fault(SIGFPE, arithmetic_code(state.x87_status[0] & ~uint32_t{state.x87_control}),
                   registers.rip);
    }
    case Exception::kSimd: {
      const uint32_t mxcsr = fp_state().mxcsr;
      return fault(SIGFPE, arithmetic_code(mxcsr & ~(mxcsr >> 7)), registers.rip);
    }
    default: return fault(SIGSEGV, SI_KERNEL);
  }
}

}  // namespace cordon::kvm
