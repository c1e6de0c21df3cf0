// A VM as KVM has it: no devices, no interrupt controller, and a CPU much like the host's.
#pragma once

#include <sys/ioctl.h>

#include <memory>
#include <optional>

#include "kvm/vm/requests.h"
#include "platform/base/bytes.h"
#include "platform/base/cpu_state.h"
#include "platform/base/result.h"
#include "platform/base/unique_fd.h"

namespace cordon::kvm {

// An address in the VM's physical memory.
using Physical = uint64_t;

// The XSAVE component that holds PKRU.
inline constexpr uint32_t kKeyRights = 9;

// An ioctl that does not run a vCPU.
template <class Argument>
Result<int> control(const UniqueFd& fd, uint64_t request, Argument argument) {
  for (;;) {
    const int result = ioctl(fd.get(), request, argument);
    if (result >= 0) return result;
    if (errno != EINTR) return Errno::last();
  }
}

class Machine {
 public:
  static Outcome<Machine> create(const UniqueFd& device);

  // Gives the VM `memory` at `address` for good. Taking it back would cost every translation.
  Result<void> add_memory(uint32_t slot, Physical address, MutableBytes memory) const;
  // A vCPU that knows its features and is otherwise fresh from reset.
  Result<UniqueFd> add_vcpu(uint32_t index) const;

  [[nodiscard]] const FpLayout& fp_layout() const { return fp_layout_; }
  // Where PKRU is in KVM's XSAVE image, if KVM keeps one for each vCPU.
  [[nodiscard]] std::optional<uint32_t> key_rights_offset() const { return key_rights_offset_; }
  // EDX of CPUID leaf 1, which Linux gives as AT_HWCAP.
  [[nodiscard]] uint32_t basic_features() const { return basic_features_; }
  [[nodiscard]] bool has_smep() const { return has_smep_; }
  [[nodiscard]] uint64_t physical_size() const { return physical_size_; }
  [[nodiscard]] uint32_t max_slots() const { return max_slots_; }
  [[nodiscard]] uint32_t max_vcpus() const { return max_vcpus_; }

 private:
  Machine() = default;
  Result<void> learn_features(const UniqueFd& device);

  UniqueFd fd_;
  std::unique_ptr<CpuidList> cpuid_ = std::make_unique<CpuidList>();
  FpLayout fp_layout_{};
  std::optional<uint32_t> key_rights_offset_;
  uint64_t physical_size_ = uint64_t{1} << 36;
  uint32_t basic_features_ = 0;
  bool has_smep_ = false;
  uint32_t max_slots_ = 0;
  uint32_t max_vcpus_ = 0;
};

}  // namespace cordon::kvm
