#include "kvm/platform/kvm_platform.h"

#include <cpuid.h>
#include <sys/auxv.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <asm/hwcap2.h>
#include <linux/membarrier.h>

#include "kvm/clock/clock.h"
#include "kvm/platform/guest_thread.h"
#include "platform/native/native_host.h"

namespace cordon::kvm {
namespace {

using platform::AddressSpace;

// The VM's own, and those that a monitor has for itself. The rest are one for each vCPU.
constexpr uint64_t kOtherDescriptors = 16;

uint32_t affordable_vcpus() {
  rlimit limit{};
  CHECK(getrlimit(RLIMIT_NOFILE, &limit) == 0);
  const uint64_t taken = std::max(descriptors_taken(limit.rlim_max), kOtherDescriptors + 1);
  return static_cast<uint32_t>(taken - kOtherDescriptors);
}

// It takes a second processor, and is worth that only where exits are dear: inside another VM.
Address shortcut_entry(const Vm& vm) {
  constexpr uint32_t kHypervisor = 1U << 31;
  uint32_t features = 0;
  uint32_t unused = 0;
  __cpuid(1, unused, unused, features, unused);
  return (features & kHypervisor) != 0 && vm.vcpus.processors() > 1 ? shortcut::kEntry : Address{};
}

class KvmAddressSpace final : public AddressSpace {
 public:
  static Result<std::unique_ptr<AddressSpace>> wrap(Vm& vm, platform::Host& chauffeurs,
                                                    Result<std::unique_ptr<VirtualMemory>> memory) {
    return std::make_unique<KvmAddressSpace>(vm, chauffeurs, TRY(memory));
  }

  KvmAddressSpace(Vm& vm, platform::Host& chauffeurs, std::unique_ptr<VirtualMemory> memory)
      : vm_(vm), chauffeurs_(chauffeurs), memory_(std::move(memory)) {}

  Result<void> apply(std::span<const platform::Change> changes) override {
    return memory_->apply(changes);
  }
  Result<std::unique_ptr<AddressSpace>> fork() override {
    return wrap(vm_, chauffeurs_, memory_->fork());
  }
  Result<std::unique_ptr<platform::Context>> create_context() override {
    if (memory_->occupancy().closed()) return Errno{ESRCH};
    return std::make_unique<GuestThread>(vm_, *memory_, chauffeurs_);
  }

  size_t read(Address from, MutableBytes into) override { return memory_->read(from, into); }
  size_t write(Address to, Bytes from) override { return memory_->write(to, from); }
  Result<bool> compare_exchange(Address word, uint32_t expected, uint32_t desired) override {
    return memory_->compare_exchange(word, expected, desired);
  }

  Result<void> residency(Address start, MutableBytes pages) override {
    return memory_->residency(start, pages);
  }
  Result<uint64_t> peak_resident_size() override { return memory_->peak_size(); }
  Result<uint64_t> private_size() override { return memory_->private_size(); }

 private:
  Vm& vm_;
  platform::Host& chauffeurs_;
  std::unique_ptr<VirtualMemory> memory_;
};

Result<void> membarrier(int command) {
  if (syscall(SYS_membarrier, command, 0, 0) != 0) return Errno::last();
  return {};
}

class KvmPlatform final : public VmPlatform {
 public:
  explicit KvmPlatform(std::unique_ptr<Vm> vm)
      : vm_(std::move(vm)),
        layout_{.guest = VirtualMemory::kGuestRange,
                .vdso = VirtualMemory::kVdsoRange,
                .fp = vm_->machine.fp_layout(),
                .hwcap = vm_->machine.basic_features(),
                .hwcap2 = HWCAP2_FSGSBASE,
                .shortcut = {.entry = shortcut_entry(*vm_)}} {}

  [[nodiscard]] const Layout& layout() const override { return layout_; }

  Result<std::unique_ptr<AddressSpace>> create_address_space() override {
    return KvmAddressSpace::wrap(*vm_, *chauffeurs_, VirtualMemory::create(*vm_, Rank::kGuest));
  }
  Result<std::unique_ptr<AddressSpace>> create_kernel_space() override {
    return KvmAddressSpace::wrap(*vm_, *chauffeurs_, VirtualMemory::create(*vm_, Rank::kKernel));
  }

  // It interrupts this process's running threads, whether or not they are inside the VM.
  Result<void> memory_barrier() override { return membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED); }

  Result<Exits> count_exits() override { return Exits{vm_->exits, vm_->faults}; }

 private:
  std::unique_ptr<Vm> vm_;
  Layout layout_;
  std::unique_ptr<platform::Host> chauffeurs_ =
      platform::create_native_host(SystemRegion::kMaxVcpus);
};

}  // namespace

// Threads can share fewer vCPUs, so under a low limit files come first.
uint64_t descriptors_taken(uint64_t limit) {
  return std::min(SystemRegion::kMaxVcpus + kOtherDescriptors, limit / 3);
}

Outcome<Backend> create_backend(UniqueFd device) {
  if ((getauxval(AT_HWCAP2) & HWCAP2_FSGSBASE) == 0) {
    return Failure{"this CPU or kernel lacks FSGSBASE; run `cordon doctor`"};
  }
  TRY(membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED)
          .context("this host refuses the membarrier syscall"));
  std::unique_ptr<Vm> vm = TRY(Vm::create(device, vdso_image(), affordable_vcpus()));
  device.reset();
  // Threads are kept, because a vCPU is slow to move to a new one (vcpu_pool.cpp).
  auto host = create_clock_host(platform::create_native_host(SystemRegion::kMaxVcpus),
                                vm->system.clock_page(), vm->vcpus.shares_counter());
  return Backend{std::make_unique<KvmPlatform>(std::move(vm)), std::move(host)};
}

}  // namespace cordon::kvm
