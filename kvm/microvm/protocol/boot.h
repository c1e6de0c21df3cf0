// How the microVM starts. Freestanding code may use this.
//
// The monitor loads two ELF images of type ET_DYN, each linked at 0 and put at a random address. It
// applies no relocations.
//
// The *program* starts at its entry as on Linux, with one argument, no environment, and these in
// its auxiliary vector: AT_PHDR, AT_PHENT, AT_PHNUM, AT_PAGESZ, AT_ENTRY, AT_RANDOM, AT_HWCAP,
// AT_HWCAP2, AT_SYSINFO_EHDR and kBootAuxiliary. Handles 0, 1 and 2 lead to the monitor's
// diagnostics, and the files that it was given follow.
//
// The *shim* is entered whenever a thread makes a syscall whose number is not the monitor's. The
// registers are as that instruction leaves them: the number in rax, the return address in rcx, the
// flags in r11, and the thread's own stack, red zone and all. It returns by jumping to rcx. The
// page just before its image holds the `Boot`. Where there is no shim, such calls give ENOSYS, as
// those by the 32-bit convention always do.
//
// A thread sets its FS base with `wrfsbase`. A fault in any thread ends the sandbox.
#pragma once

#include <cstdint>

#include "kvm/microvm/protocol/arguments.h"

namespace cordon::microvm {

// The type of the auxiliary vector's entry that holds the address of the `Boot`.
inline constexpr uint64_t kBootAuxiliary = 0x636f7264;
inline constexpr uint64_t kBootDistance = 4096;  // From the `Boot` to the start of the shim.

inline constexpr Handle kFirstFile = 3;

// Read-only.
struct Boot {
  // Platform::Layout.
  Range guest;
  Range vdso;
  FpLayout fp;
  uint64_t hwcap;
  uint64_t hwcap2;
  Address shortcut;  // Null, or an entry that needs no prologue. The sentry may use it too.

  Range heap;   // A terabyte at a random address, with nothing mapped, for the shim to share out.
  Range stack;  // The first thread's.
};
static_assert(kIsPacked<Boot, 104>);

}  // namespace cordon::microvm
