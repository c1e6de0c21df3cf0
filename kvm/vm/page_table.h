// One address space's page tables. The caller locks; vCPUs may walk them at any time.
#pragma once

#include <vector>

#include "kvm/vm/entry.h"
#include "kvm/vm/system_region.h"
#include "kvm/vm/table_pool.h"
#include "platform/base/function_ref.h"

namespace cordon::kvm {

// What some edits took away, of which vCPUs may still have translations.
struct Revocation {
  std::vector<EntryRun> entries;
  std::vector<Physical> tables;
  std::vector<Physical> frames;
  std::vector<Physical> file_pages;

  void add_entry(Physical entry);
  void add_page(Entry entry) {
    (entry.has(Entry::kFile) ? file_pages : frames).push_back(entry.address());
  }
};

class PageTable {
 public:
  using Edit = FunctionRef<Entry(Address, Entry)>;

  PageTable(PhysicalMemory& memory, TablePool& pool, Rank rank)
      : memory_(memory), pool_(pool), rank_(rank) {}

  // Makes the root, with the system region in it.
  Result<void> open(const SystemRegion& system);
  // Gives up every table. The guest range is empty.
  void close(Revocation& revocation);

  [[nodiscard]] Physical root() const { return *root_; }
  [[nodiscard]] Entry find(Address page) const;
  // Makes the tables that `page` needs. They last until the next `edit` of a range that they serve.
  Result<void> prepare(Address page);
  // The page is prepared, and the new entry does not revoke the old.
  void grant(Address page, Entry entry);
  // Replaces each entry in `range` that is not empty, and drops the tables that end up empty.
  void edit(Range range, Revocation& revocation, Edit replace);

 private:
  [[nodiscard]] Table& table_at(Physical table) const { return memory_.as<Table>(table); }
  Result<uint64_t*> slot(Address address, int level);
  void edit_table(Physical table, int level, Range range, Revocation& revocation, Edit replace);
  void close_table(Physical table, int level, Revocation& revocation);

  PhysicalMemory& memory_;
  TablePool& pool_;
  Rank rank_;
  std::optional<Physical> root_;
};

}  // namespace cordon::kvm
