#pragma once

#include <map>
#include <memory>

#include "platform/base/address.h"
#include "platform/base/function_ref.h"
#include "sentry/mm/backing.h"

namespace cordon::sentry {

class File;

// A run of pages that are alike.
struct Mapping {
  enum class Role : uint8_t { kNone, kHeap, kStack, kGrowsDown };

  Range range;
  uint32_t protection = 0;
  bool shared = false;
  bool may_write = true;  // What mprotect may add.
  bool may_execute = true;
  bool locked = false;
  bool dont_fork = false;
  bool wipe_on_fork = false;
  bool sealed = false;
  Role role = Role::kNone;
  std::shared_ptr<File> file;  // Null if anonymous.
  BackingUse backing;          // Empty if anonymous and private.
  uint64_t offset = 0;

  [[nodiscard]] uint64_t offset_of(Address address) const {
    return offset + (address - range.start);
  }
  [[nodiscard]] Mapping slice(Range part) const;
  [[nodiscard]] bool continues_into(const Mapping& next) const;
};

// The mappings of one address space. Pure bookkeeping: neighbours that are alike become one.
class MappingTable {
 public:
  using Entries = std::map<Address, Mapping>;

  [[nodiscard]] const Entries& entries() const { return entries_; }
  [[nodiscard]] uint64_t mapped_size() const { return mapped_size_; }
  [[nodiscard]] const Mapping* find(Address address) const;
  [[nodiscard]] bool is_free(Range range) const;
  // The longest start of `range` that has no hole.
  [[nodiscard]] Range mapped_prefix(Range range) const;
  // The highest free `size` bytes inside `within`.
  [[nodiscard]] std::optional<Address> find_free(uint64_t size, Range within) const;
  // Visits the mappings that overlap `range`, whole and in order.
  void for_each(Range range, FunctionRef<void(const Mapping&)> visit) const;

  // Replaces whatever was there.
  void insert(Mapping mapping);
  void erase(Range range);
  // Applies `change` to the parts of mappings that lie in `range`. It must leave their ranges
  // alone.
  void update(Range range, FunctionRef<void(Mapping&)> change);

 private:
  [[nodiscard]] Entries::const_iterator first_ending_after(Address address) const;
  void add_run(Range range);
  void cut_runs(Range range);
  void split_at(Address address);
  void merge_around(Range range);

  Entries entries_;
  // The start and end of each stretch with no hole. There are far fewer of these to search.
  std::map<Address, Address> runs_;
  uint64_t mapped_size_ = 0;
};

}  // namespace cordon::sentry
