// Making a vCPU, and moving a thread's state in and out of it.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "kvm/vm/ring0.h"
#include "kvm/vm/vcpu.h"
#include "kvm/vm/vcpu_page.h"

namespace cordon::kvm {
namespace {

// Protection, paging, write protection, alignment checks, and a native FPU.
constexpr uint64_t kCr0 = 0x80050033;
// PAE, FXSAVE, SIMD exceptions, FSGSBASE and XSAVE.
constexpr uint64_t kCr4 = 0x50620;
// Keeps ring 0 from running a guest's code, whatever mistake might lead it there.
constexpr uint64_t kSmep = 1 << 20;
// SYSCALL, long mode and no-execute.
constexpr uint64_t kEfer = 0xd01;
constexpr uint64_t kApicBase = 0xfee00000;

kvm_segment flat_segment(uint16_t selector, bool code) {
  return {.limit = UINT32_MAX,
          .selector = selector,
          .type = static_cast<uint8_t>(code ? 11 : 3),
          .present = 1,
          .db = static_cast<uint8_t>(code ? 0 : 1),
          .s = 1,
          .l = static_cast<uint8_t>(code ? 1 : 0),
          .g = 1};
}

kvm_sregs ring0_state(Address task, uint32_t task_size) {
  using ring0::Descriptors;
  constexpr kvm_segment kNull{.unusable = 1};
  constexpr uint8_t kBusyTask = 11;
  return {.cs = flat_segment(ring0::kCodeSegment, true),
          .ds = kNull,
          .es = kNull,
          .fs = kNull,
          .gs = kNull,
          .ss = flat_segment(ring0::kStackSegment, false),
          .tr = {.base = task.value,
                 .limit = task_size - 1,
                 .selector = ring0::kTaskSegment,
                 .type = kBusyTask,
                 .present = 1},
          .ldt = kNull,
          .gdt = {SYSTEM_DESCRIPTORS, sizeof Descriptors::segments - 1},
          .idt = {SYSTEM_DESCRIPTORS + offsetof(Descriptors, gates), sizeof Descriptors::gates - 1},
          .cr0 = kCr0,
          .cr4 = kCr4,
          .efer = kEfer,
          .apic_base = kApicBase};
}

Result<void> control_counter_offset(const UniqueFd& vcpu, uint64_t request, uint64_t& offset) {
  const kvm_device_attr attribute{.group = KVM_VCPU_TSC_CTRL,
                                  .attr = KVM_VCPU_TSC_OFFSET,
                                  .addr = reinterpret_cast<uint64_t>(&offset)};
  TRY(control(vcpu, request, &attribute));
  return {};
}

// KVM's image is longer than ours, for components that no guest is given.
struct XsaveImage {
  FpState fp;
  std::array<std::byte, sizeof(XsaveBytes) - sizeof(FpState)> rest{};
};

// XRSTOR always loads MXCSR. KVM may skip it, and keep another thread's, unless SSE is marked as in
// use.
void spell_out_legacy_parts(FpState& state) {
  constexpr uint64_t kX87 = 1;
  constexpr uint64_t kSse = 2;
  constexpr size_t kX87RegistersSize = 128;
  const std::span registers(state.x87_and_sse);
  if ((state.features_in_use & kX87) == 0) {
    state.x87_control = FpState().x87_control;
    state.x87_status = {};
    std::ranges::fill(registers.first(kX87RegistersSize), 0);
  }
  if ((state.features_in_use & kSse) == 0) {
    std::ranges::fill(registers.subspan(kX87RegistersSize), 0);
  }
  state.features_in_use |= kX87 | kSse;
}

void load_image(const UniqueFd& vcpu, XsaveImage& image) {
  spell_out_legacy_parts(image.fp);
  CHECK(control(vcpu, kSetXsave, &image).ok());
}

}  // namespace

std::array<kvm_segment, 4> Vcpu::null_segments() {
  return {{{.unusable = 1}, {.unusable = 1}, {.unusable = 1}, {.unusable = 1}}};
}

Result<std::unique_ptr<Vcpu>> Vcpu::create(const Machine& machine, SystemRegion& system,
                                           uint32_t index) {
  UniqueFd fd = TRY(machine.add_vcpu(index));
  std::unique_ptr<Vcpu> vcpu(new Vcpu(std::move(fd), machine));
  TRY(vcpu->set_up(machine, system, index));
  return vcpu;
}

Result<void> Vcpu::set_up(const Machine& machine, SystemRegion& system, uint32_t index) {
  void* shared = mmap(nullptr, sizeof(kvm_run), PROT_READ | PROT_WRITE, MAP_SHARED, fd_.get(), 0);
  if (shared == MAP_FAILED) return Errno::last();
  shared_ = static_cast<kvm_run*>(shared);
  process_ = getpid();
  TRY(aim_syscalls());

  page_ = new (TRY(system.add_vcpu(index)).data()) Page{};
  page_address_ = SystemRegion::vcpu_page(index);
  page_->task.set_stack(ring0::kTrapStack,
                        page_address_ + offsetof(Page, trap) + sizeof(Page::trap));
  page_->task.set_stack(ring0::kDebugStack,
                        page_address_ + offsetof(Page, debug) + sizeof(Page::debug));

  ring0_state_ = ring0_state(page_address_ + offsetof(Page, task), sizeof(Page::task));
  if (machine.has_smep()) ring0_state_.cr4 |= kSmep;
  shared_->s.regs.sregs = ring0_state_;
  shared_->kvm_valid_regs = KVM_SYNC_X86_VALID_FIELDS;
  shared_->kvm_dirty_regs = KVM_SYNC_X86_SREGS;
  return {};
}

Result<void> Vcpu::aim_syscalls() {
  constexpr uint32_t kStar = 0xc0000081;
  // A syscall clears every flag that ring 3 can set, the trap flag above all.
  constexpr uint64_t kClearedFlags = 0x257fd5;
  const RequestList<kvm_msr_entry, 4> registers{
      .entries = {{
          {.index = kStar, .data = uint64_t{ring0::kCodeSegment} << 32},
          {.index = kStar + 1, .data = SYSTEM_CODE + DOOR_SYSCALL},
          {.index = kStar + 2, .data = SYSTEM_CODE + DOOR_SYSCALL32},
          {.index = kStar + 3, .data = kClearedFlags},
      }}};
  const int set = TRY(control(fd_, kSetMsrs, &registers));
  if (static_cast<uint32_t>(set) != registers.count) return Errno{EINVAL};
  return {};
}

Vcpu::~Vcpu() {
  if (shared_ != nullptr) munmap(shared_, sizeof(kvm_run));
}

Result<void> Vcpu::share_counter() {
  uint64_t offset = 0;
  return control_counter_offset(fd_, KVM_SET_DEVICE_ATTR, offset);
}

bool Vcpu::shares_counter() const {
  uint64_t offset = 0;
  return control_counter_offset(fd_, KVM_GET_DEVICE_ATTR, offset).ok() && offset == 0;
}

void Vcpu::save(ThreadState& state) const {
  XsaveImage image;
  CHECK(control(fd_, kGetXsave, &image).ok());
  state.key_rights = 0;
  if (key_rights_offset_ && (image.fp.features_in_use >> kKeyRights & 1) != 0) {
    state.key_rights = cordon::load<uint32_t>(bytes_of(image), *key_rights_offset_).value_or(0);
  }
  state.fp = image.fp;
  state.fp.description = {};
  state.fp.features_in_use &= fp_layout_.features;
  const kvm_sregs& special = shared_->s.regs.sregs;
  state.segments = {special.ds, special.es, special.fs, special.gs};
  state.host_selectors = host_selectors_;
}

void Vcpu::load_fp(const FpState& state) {
  XsaveImage image{state};
  load_image(fd_, image);
}

void Vcpu::load(const ThreadState& state) {
  XsaveImage image{state.fp};
  // KVM leaves PKRU as it was unless the image names it.
  if (key_rights_offset_) {
    image.fp.features_in_use |= uint64_t{1} << kKeyRights;
    copy_bytes(mutable_bytes_of(image).subspan(*key_rights_offset_), bytes_of(state.key_rights));
  }
  load_image(fd_, image);
  host_selectors_ = state.host_selectors;
  kvm_sregs& special = shared_->s.regs.sregs;
  std::tie(special.ds, special.es, special.fs, special.gs) = std::tuple_cat(state.segments);
  shared_->kvm_dirty_regs |= KVM_SYNC_X86_SREGS;
}

}  // namespace cordon::kvm
