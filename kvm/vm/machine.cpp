#include "kvm/vm/machine.h"

#include <cpuid.h>

#include <linux/kvm.h>

namespace cordon::kvm {
namespace {

// Where KVM shadows page tables, it allows itself 2% of the VM's memory by default. Many small
// processes need more.
constexpr uint64_t kShadowPages = 16384;

uint32_t capability(const UniqueFd& device, uint64_t name) {
  return static_cast<uint32_t>(control(device, KVM_CHECK_EXTENSION, name).value_or(0));
}

// KVM lays its images out as the host's CPU does.
uint32_t offset_of_component(uint32_t component) {
  uint32_t offset = 0;
  uint32_t unused = 0;
  __cpuid_count(0xd, component, unused, offset, unused, unused);
  return offset;
}

}  // namespace

Outcome<Machine> Machine::create(const UniqueFd& device) {
  if (capability(device, KVM_CAP_SYNC_REGS) != KVM_SYNC_X86_VALID_FIELDS ||
      capability(device, KVM_CAP_IMMEDIATE_EXIT) == 0 || capability(device, KVM_CAP_XCRS) == 0) {
    return Failure{"this host's KVM is too old, or its CPU lacks XSAVE; use Linux 5.15 or later"};
  }
  Machine machine;
  machine.max_slots_ = capability(device, KVM_CAP_NR_MEMSLOTS);
  machine.max_vcpus_ = capability(device, KVM_CAP_MAX_VCPUS);
  TRY(machine.learn_features(device).context("cannot ask KVM what the CPU offers"));

  Result<int> made = control(device, KVM_CREATE_VM, uint64_t{0});
  if (made.failed_with(EBUSY)) {
    return Failure{"KVM cannot make a VM while another hypervisor holds the CPU; stop that one"};
  }
  machine.fd_.reset(TRY(std::move(made).context("KVM cannot make a VM")));
  // Only speed depends on it.
  ignore(control(machine.fd_, KVM_SET_NR_MMU_PAGES, kShadowPages));
  return machine;
}

Result<void> Machine::learn_features(const UniqueFd& device) {
  TRY(control(device, kGetSupportedCpuid, cpuid_.get()));

  // The sentry offers no protection keys, and nothing uses MPX.
  constexpr uint64_t kUnwanted = 1 << kKeyRights | 3 << 3;
  uint64_t saved_by_kvm = FpState::kLegacyFeatures;
  for (const kvm_cpuid_entry2& entry : std::span(cpuid_->entries).first(cpuid_->count)) {
    if (entry.function == 1) basic_features_ = entry.edx;
    if (entry.function == 7 && entry.index == 0) has_smep_ = (entry.ebx & 1 << 7) != 0;
    if (entry.function == 0xd && entry.index == 0) saved_by_kvm |= entry.eax;
    if (entry.function != 0x80000008) continue;
    // The second figure, if there is one, is what nested paging can reach.
    const uint32_t reachable = entry.eax >> 16 & 0xff;
    physical_size_ = uint64_t{1} << (reachable != 0 ? reachable : entry.eax & 0xff);
  }
  if ((saved_by_kvm >> kKeyRights & 1) != 0) key_rights_offset_ = offset_of_component(kKeyRights);
  fp_layout_ = FpLayout::detect();
  fp_layout_.features &= saved_by_kvm & ~kUnwanted;
  return {};
}

Result<void> Machine::add_memory(uint32_t slot, Physical address, MutableBytes memory) const {
  const kvm_userspace_memory_region region{
      .slot = slot,
      .guest_phys_addr = address,
      .memory_size = memory.size(),
      .userspace_addr = reinterpret_cast<uint64_t>(memory.data())};
  TRY(control(fd_, KVM_SET_USER_MEMORY_REGION, &region));
  return {};
}

Result<UniqueFd> Machine::add_vcpu(uint32_t index) const {
  UniqueFd vcpu(TRY(control(fd_, KVM_CREATE_VCPU, uint64_t{index})));
  TRY(control(vcpu, kSetCpuid, cpuid_.get()));
  const kvm_xcrs enabled{.nr_xcrs = 1, .xcrs = {{.xcr = 0, .value = fp_layout_.features}}};
  TRY(control(vcpu, KVM_SET_XCRS, &enabled));
  return vcpu;
}

}  // namespace cordon::kvm
