#include "tools/bench/floor.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <linux/kvm.h>

#include "kvm/vm/entry.h"
#include "kvm/vm/ring0.h"
#include "platform/base/arithmetic.h"
#include "platform/base/defer.h"
#include "tools/bench/timing.h"

namespace cordon::bench {
namespace {

using kvm::control;
using kvm::Entry;

constexpr uint64_t kRounds = 400;
// Where KVM shadows page tables, it copies a few neighbours of an entry along with it.
constexpr uint64_t kStride = 16 * kPageSize;

// Addresses, which are both physical and virtual. The last level of page tables is one array.
enum Place : uint64_t {
  kRoot = 0x1000,
  kDirectories = 0x2000,
  kDirectory = 0x3000,
  kSegments = 0x4000,
  kGates = 0x5000,
  kTask = 0x6000,
  kStackTop = 0x8000,
  kHandler = 0x8000,
  kCode = 0x9000,  // Ring 3 has this page, and those from kData on.
  kEntries = 0x10000,
  kData = 0x200000,
  kEnd = kData + kRounds * kStride,
};

class TinyVm {
 public:
  // `code` runs in ring 3, with rdi at kData. It leaves the VM by `out`.
  static Outcome<double> time(std::string_view code, bool has_data, uint64_t exits) {
    const UniqueFd device(open("/dev/kvm", O_RDWR | O_CLOEXEC));
    if (!device.valid()) return failure("cannot open /dev/kvm", Errno::last());
    void* memory = mmap(nullptr, kEnd, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) return failure("cannot map a bare VM's memory", Errno::last());
    const Defer unmap([&] { munmap(memory, kEnd); });
    TinyVm vm({static_cast<std::byte*>(memory), kEnd});
    vm.fill(code, has_data);
    return vm.run(TRY(kvm::Machine::create(device)), exits).context("cannot run a bare VM");
  }

 private:
  explicit TinyVm(MutableBytes memory) : memory_(memory) {}

  void put(uint64_t address, Bytes bytes) { copy_bytes(memory_.subspan(address), bytes); }
  void put(uint64_t address, uint64_t word) { put(address, bytes_of(word)); }
  void map(uint64_t page, bool is_for_ring3 = true) {
    put(kEntries + page / kPageSize * 8,
        Entry::link(page).bits & ~(is_for_ring3 ? 0 : Entry::kUser));
  }

  void fill(std::string_view code, bool has_data) {
    put(kRoot, Entry::link(kDirectories).bits);
    put(kDirectories, Entry::link(kDirectory).bits);
    for (uint64_t index = 0; index * kvm::span_of_entry(1) < kEnd; ++index) {
      put(kDirectory + 8 * index, Entry::link(kEntries + index * kPageSize).bits);
    }
    for (uint64_t page = kSegments; page <= kCode; page += kPageSize) map(page, page == kCode);
    for (uint64_t page = kData; page < kEnd; page += kStride) {
      put(page, 1);  // The host's own fault is not KVM's cost.
      if (has_data) map(page);
    }

    const auto descriptors = kvm::ring0::Descriptors::make();
    put(kSegments, bytes_of(descriptors.segments));
    constexpr uint64_t kPageFault = 14;
    put(kGates + 16 * kPageFault, 0x8e00'0010'0000 | kHandler);
    put(kTask + 4, kStackTop);
    put(kTask + 96, uint64_t{104} << 48);  // A map of ports follows, in which all are open.
    put(kHandler, text_bytes("\xe6\x10\x58\x48\xcf"));  // out; pop; iretq
    put(kCode, text_bytes(code));
  }

  static Result<void> enter_ring3(const UniqueFd& vcpu) {
    kvm_sregs special{};
    TRY(control(vcpu, KVM_GET_SREGS, &special));
    special.cs = {.limit = UINT32_MAX,
                  .selector = kUserCodeSegment,
                  .type = 11,
                  .present = 1,
                  .dpl = 3,
                  .s = 1,
                  .l = 1,
                  .g = 1};
    special.ss = {.limit = UINT32_MAX,
                  .selector = kUserStackSegment,
                  .type = 3,
                  .present = 1,
                  .dpl = 3,
                  .db = 1,
                  .s = 1,
                  .g = 1};
    special.ds = special.es = special.fs = special.gs = special.ldt = {.unusable = 1};
    special.tr = {.base = kTask, .limit = 0xff, .selector = 0x40, .type = 11, .present = 1};
    special.gdt = {kSegments, 0xff};
    special.idt = {kGates, 0xff};
    special.cr0 = 0x80050033, special.cr3 = kRoot, special.cr4 = 0x20, special.efer = 0x500;
    TRY(control(vcpu, KVM_SET_SREGS, &special));
    const kvm_regs general{.rdi = kData, .rip = kCode, .rflags = 0x202};
    TRY(control(vcpu, KVM_SET_REGS, &general));
    return {};
  }

  // The first exit is not timed. After each of the others, one more page of data is there.
  Result<double> run(const kvm::Machine& machine, uint64_t exits) {
    TRY(machine.add_memory(0, 0, memory_));
    const UniqueFd vcpu = TRY(machine.add_vcpu(0));
    void* shared = mmap(nullptr, sizeof(kvm_run), PROT_READ, MAP_SHARED, vcpu.get(), 0);
    if (shared == MAP_FAILED) return Errno::last();
    const Defer unmap([&] { munmap(shared, sizeof(kvm_run)); });
    const auto go_on = [&]() -> Result<void> {
      TRY(control(vcpu, KVM_RUN, uint64_t{0}));
      if (static_cast<const kvm_run*>(shared)->exit_reason != KVM_EXIT_IO) return Errno{EIO};
      return {};
    };
    TRY(enter_ring3(vcpu));
    TRY(go_on());
    const double start = microseconds_now();
    for (uint64_t done = 0; done < exits; ++done) {
      TRY(go_on());
      map(kData + done * kStride);
    }
    return (microseconds_now() - start) / kRounds;
  }

  MutableBytes memory_;
};

}  // namespace

Outcome<KvmCosts> measure_kvm_costs() {
  using namespace std::string_view_literals;
  static_assert(kStride == 0x10000 && kRounds == 0x190);
  constexpr auto kLeaving = "\xe6\x10\xeb\xfc"sv;  // 1: out; jmp 1b
  constexpr auto kTouching =
      "\xe6\x10\xb9\x90\x01\x00\x00"          // out; mov $kRounds, %ecx
      "\x88\x07\x48\x81\xc7\x00\x00\x01\x00"  // 1: mov %al, (%rdi); add $kStride, %rdi
      "\xe2\xf5\xe6\x10"sv;                   // loop 1b; out
  KvmCosts costs;
  costs.exit = TRY(TinyVm::time(kLeaving, true, kRounds));
  costs.touch = TRY(TinyVm::time(kTouching, true, 1));
  costs.fault = TRY(TinyVm::time(kTouching, false, kRounds)) - costs.touch;
  return costs;
}

}  // namespace cordon::bench
