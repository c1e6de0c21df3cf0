#include "kvm/vm/page_table.h"

#include <algorithm>

namespace cordon::kvm {
namespace {

// A vCPU may rewrite an entry at any time, though never with another value.
Entry load(const uint64_t& slot) { return {__atomic_load_n(&slot, __ATOMIC_RELAXED)}; }
void store(uint64_t& slot, Entry entry) { __atomic_store_n(&slot, entry.bits, __ATOMIC_RELEASE); }

Physical place_of(Physical table, size_t index) { return table + index * sizeof(uint64_t); }

// The rest of the system region is in tables that all address spaces share.
bool is_own(Address page) { return page.value < SYSTEM_BASE || page.value == SYSTEM_MAILBOX; }

}  // namespace

void Revocation::add_entry(Physical entry) {
  if (!entries.empty() && page_down(entry) == page_down(entries.back().first)) {
    // Once there are many, the cost is by the table, and gaps do not matter.
    EntryRun& last = entries.back();
    if (entry == last.end() || (entry > last.end() && entries.size() > MAX_INLINE_REWRITES)) {
      last.count = (entry - last.first) / sizeof(uint64_t) + 1;
      return;
    }
  }
  entries.push_back({entry, 1});
}

Result<void> PageTable::open(const SystemRegion& system) {
  root_ = TRY(pool_.allocate(rank_));
  for (const SystemRegion::Part& part : system.parts())
    store(*TRY(slot(part.start, 2)), part.entry);
  return {};
}

void PageTable::close(Revocation& revocation) {
  if (root_) close_table(*std::exchange(root_, std::nullopt), kRootLevel, revocation);
}

// Below level 2 only the system region's tables are left, which are borrowed.
void PageTable::close_table(Physical table, int level, Revocation& revocation) {
  for (size_t index = 0; index < Table().size(); ++index) {
    const Entry entry = load(table_at(table)[index]);
    if (entry.empty()) continue;
    if (level > 2) close_table(entry.address(), level - 1, revocation);
    store(table_at(table)[index], {});
    revocation.add_entry(place_of(table, index));
  }
  revocation.tables.push_back(table);
}

Entry PageTable::find(Address page) const {
  Entry entry = Entry::link(root());
  for (int level = kRootLevel; level >= 0 && !entry.empty(); --level) {
    entry = load(table_at(entry.address())[index_of(page, level)]);
  }
  return entry;
}

Result<uint64_t*> PageTable::slot(Address address, int level) {
  Physical table = root();
  for (int above = kRootLevel; above > level; --above) {
    uint64_t& link = table_at(table)[index_of(address, above)];
    if (load(link).empty()) store(link, Entry::link(TRY(pool_.allocate(rank_))));
    table = load(link).address();
  }
  return &table_at(table)[index_of(address, level)];
}

Result<void> PageTable::prepare(Address page) {
  CHECK(is_own(page));
  TRY(slot(page, 0));
  return {};
}

void PageTable::grant(Address page, Entry entry) {
  CHECK(is_own(page));
  uint64_t& place = **slot(page, 0);
  CHECK(!entry.revokes(load(place)));
  store(place, entry);
}

void PageTable::edit(Range range, Revocation& revocation, Edit replace) {
  CHECK(range.end.value <= SYSTEM_BASE || (is_own(range.start) && range.size() == kPageSize));
  if (root_) edit_table(root(), kRootLevel, range, revocation, replace);
}

void PageTable::edit_table(Physical table, int level, Range range, Revocation& revocation,
                           Edit replace) {
  const uint64_t span = span_of_entry(level);
  for (Address at = range.start, next; at < range.end; at = next) {
    next = std::min(range.end, Address{align_down(at.value, span) + span});
    const size_t index = index_of(at, level);
    const Entry old = load(table_at(table)[index]);
    if (old.empty()) continue;

    Entry entry;
    if (level == 0) {
      entry = replace(at, old);
    } else {
      edit_table(old.address(), level - 1, {at, next}, revocation, replace);
      const auto in_use = [](const uint64_t& slot) { return !load(slot).empty(); };
      if (std::ranges::any_of(table_at(old.address()), in_use)) continue;
      revocation.tables.push_back(old.address());
    }
    if (entry.bits != old.bits) store(table_at(table)[index], entry);
    if (entry.revokes(old)) revocation.add_entry(place_of(table, index));
  }
}

}  // namespace cordon::kvm
