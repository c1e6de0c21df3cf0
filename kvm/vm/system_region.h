// The pages of the system region (layout.h), and the tables that map them.
#pragma once

#include "kvm/vm/entry.h"
#include "kvm/vm/frames.h"
#include "kvm/vm/table_pool.h"

namespace cordon::kvm {

class SystemRegion {
 public:
  static constexpr uint32_t kMaxVcpus = MAX_VCPUS;

  // A gigabyte of the region, as an entry of level 2.
  struct Part {
    Address start;
    Entry entry;
  };

  SystemRegion(PhysicalMemory& memory, TablePool& tables, Frames& frames)
      : memory_(memory), tables_(tables), frames_(frames) {}

  Result<void> build(Bytes vdso);
  // Returns the page of the vCPU with this index.
  Result<MutableBytes> add_vcpu(uint32_t index);
  static Address vcpu_page(uint32_t index) { return {SYSTEM_VCPUS + index * kPageSize}; }

  // What every guest's page table includes.
  [[nodiscard]] std::span<const Part> parts() const { return parts_; }
  [[nodiscard]] MutableBytes clock_page() const { return clock_page_; }
  [[nodiscard]] Bytes vdso() const { return vdso_; }
  [[nodiscard]] Physical rewriter_root() const { return rewriter_root_; }
  [[nodiscard]] std::span<EntryRun> rewriter_list() const;

 private:
  Result<uint64_t*> slot(Address address, int level);
  Result<MutableBytes> add_page(Address address, uint64_t access, Bytes contents = {});
  Result<void> add_table_window();

  PhysicalMemory& memory_;
  TablePool& tables_;
  Frames& frames_;
  Physical rewriter_root_ = 0;
  std::array<Part, 2> parts_{};
  MutableBytes clock_page_;
  std::vector<std::byte> vdso_;
  MutableBytes rewriter_list_;
};

}  // namespace cordon::kvm
