// The KVM requests whose argument has no fixed length. Some versions of Linux's headers lay those
// out wrongly in C++, where an empty struct has a size, and so give the requests wrong numbers too.
#pragma once

#include <linux/kvm.h>

#include <array>
#include <cstdint>

namespace cordon::kvm {

template <class Entry, uint32_t kCapacity>
struct RequestList {
  uint32_t count = kCapacity;
  uint32_t padding = 0;
  std::array<Entry, kCapacity> entries{};
};

using CpuidList = RequestList<kvm_cpuid_entry2, 256>;

// A request's number has the size of the list's first two fields.
inline constexpr uint32_t kGetSupportedCpuid = _IOWR(KVMIO, 0x05, uint64_t);
inline constexpr uint32_t kSetCpuid = _IOW(KVMIO, 0x90, uint64_t);
inline constexpr uint32_t kSetMsrs = _IOW(KVMIO, 0x89, uint64_t);

// It is longer only for a process that has asked for AMX.
using XsaveBytes = std::array<uint8_t, 4096>;
inline constexpr uint32_t kGetXsave = _IOR(KVMIO, 0xa4, XsaveBytes);
inline constexpr uint32_t kSetXsave = _IOW(KVMIO, 0xa5, XsaveBytes);

}  // namespace cordon::kvm
