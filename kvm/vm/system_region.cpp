// The region is built in the rewriter's address space. Guests borrow two of its tables.
#include "kvm/vm/system_region.h"

#include "kvm/vm/ring0.h"
#include "kvm/vm/shortcut.h"

namespace cordon::kvm {
namespace {

constexpr uint64_t kExecute = 0;
constexpr uint64_t kRead = Entry::kNoExecute;
constexpr uint64_t kReadWrite = Entry::kNoExecute | Entry::kWritable;

}  // namespace

Result<uint64_t*> SystemRegion::slot(Address address, int level) {
  Physical table = rewriter_root_;
  for (int above = kRootLevel; above > level; --above) {
    uint64_t& link = memory_.as<Table>(table)[index_of(address, above)];
    if (link == 0) link = Entry::link(TRY(tables_.allocate(Rank::kKernel))).bits;
    table = Entry{link}.address();
  }
  return &memory_.as<Table>(table)[index_of(address, level)];
}

Result<MutableBytes> SystemRegion::add_page(Address address, uint64_t access, Bytes contents) {
  uint64_t* entry = TRY(slot(address, 0));
  const Physical frame = TRY(frames_.allocate(Frames::Need::kZeros, Rank::kKernel));
  const MutableBytes page(memory_.host(frame), kPageSize);
  copy_bytes(page, contents);
  *entry = frame | access | Entry::kPresent | Entry::kUsed;
  return page;
}

Result<void> SystemRegion::add_table_window() {
  for (Physical at = 0; at < PhysicalMemory::kTableSpan; at += span_of_entry(1)) {
    *TRY(slot({SYSTEM_TABLES + at}, 1)) = Entry::link(at).bits | Entry::kLarge | Entry::kNoExecute;
  }
  return {};
}

Result<void> SystemRegion::build(Bytes vdso) {
  rewriter_root_ = TRY(tables_.allocate(Rank::kKernel));
  clock_page_ = TRY(add_page({SYSTEM_CLOCK}, kRead | Entry::kUser));
  vdso_.resize(SYSTEM_VDSO_END - SYSTEM_VDSO);
  CHECK(copy_bytes(vdso_, vdso) == vdso.size());
  for (uint64_t at = 0; at < vdso_.size(); at += kPageSize) {
    TRY(add_page({SYSTEM_VDSO + at}, kExecute | Entry::kUser, Bytes(vdso_).subspan(at)));
  }
  TRY(add_page(shortcut::kEntry, kExecute | Entry::kUser, shortcut::code()));
  const auto descriptors = ring0::Descriptors::make();
  TRY(add_page({SYSTEM_CODE}, kExecute, ring0::code()));
  TRY(add_page({SYSTEM_DESCRIPTORS}, kRead, bytes_of(descriptors)));
  TRY(add_table_window());
  TRY(add_page({SYSTEM_REWRITER_CODE}, kExecute | Entry::kUser, ring0::code()));
  rewriter_list_ = TRY(add_page({SYSTEM_REWRITER_LIST}, kRead | Entry::kUser));

  const Entry pages{*TRY(slot({SYSTEM_BASE}, 2))};
  const Entry window_for_ring0{*TRY(slot({SYSTEM_TABLES}, 2)) & ~Entry::kUser};
  parts_ = {{{{SYSTEM_BASE}, pages}, {{SYSTEM_TABLES}, window_for_ring0}}};
  return {};
}

Result<MutableBytes> SystemRegion::add_vcpu(uint32_t index) {
  CHECK(index < kMaxVcpus);
  return add_page(vcpu_page(index), kReadWrite);
}

std::span<EntryRun> SystemRegion::rewriter_list() const {
  return {reinterpret_cast<EntryRun*>(rewriter_list_.data()), kPageSize / sizeof(EntryRun)};
}

}  // namespace cordon::kvm
