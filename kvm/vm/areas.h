// What is mapped where in one address space. Page tables hold only what has been touched.
#pragma once

#include <map>

#include "kvm/vm/file_windows.h"
#include "platform/base/address.h"

namespace cordon::kvm {

struct Area {
  Range range;
  uint32_t protection = 0;
  bool shared = false;
  bool sparse = false;
  MappedFile file;  // Has no descriptor if the area starts as zeros.
  uint64_t offset = 0;

  [[nodiscard]] bool is_file() const { return file.fd != nullptr; }
  [[nodiscard]] uint64_t offset_of(Address address) const {
    return offset + (address - range.start);
  }
  // The part that lies in `other`.
  [[nodiscard]] Area clipped_to(Range other) const;
  [[nodiscard]] bool continues(const Area& previous) const;
};

class Areas {
 public:
  // Twice what Linux allows by default, so that the sentry's own limit comes first.
  [[nodiscard]] bool full() const { return by_end_.size() >= 131072; }

  [[nodiscard]] const Area* find(Address address) const;
  // Copies of the areas in `range`, clipped to it. ENOMEM if part of it is not mapped.
  Result<std::vector<Area>> covering(Range range) const;

  // Replaces whatever was in the area's range.
  void put(Area area);
  void erase(Range range);

 private:
  void split(Address at);

  std::map<Address, Area> by_end_;
};

}  // namespace cordon::kvm
