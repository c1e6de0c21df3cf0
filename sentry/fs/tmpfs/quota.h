// What all of a sandbox's private files may take between them. They outlast the programs that made
// them, so they must leave enough for the programs that would list and remove them.
#pragma once

#include <memory>

#include "platform/base/budget.h"

namespace cordon::sentry {
class Kernel;
}

namespace cordon::sentry::tmpfs {

class Quota {
 public:
  enum class Purpose : uint8_t { kStorage, kMapping };

  // Whatever holds one of its charges holds this too, since a file may outlast any subsystem.
  static std::shared_ptr<Quota> of(Kernel& kernel);
  explicit Quota(Kernel& kernel);

  [[nodiscard]] Budget& heap() const { return heap_; }
  // How far inodes, names and the like may fill the heap, and how much of that is left.
  [[nodiscard]] uint64_t ceiling() const { return heap_.limit() / 4 * 3; }
  [[nodiscard]] uint64_t room() const;
  // Raises a charge on the heap. These three fail with ENOSPC.
  Result<void> grow(Charge& charge, uint64_t amount) const;
  // Keeps `amount` of the room free for a directory's listing.
  Result<Charge> set_aside(uint64_t amount);
  Result<Charge> take_descriptor(Purpose purpose);

  // Takes the sentry's RLIMIT_NOFILE.
  void set_descriptor_limit(uint64_t limit) { descriptor_limit_ = limit; }
  [[nodiscard]] uint64_t descriptor_limit() const { return descriptor_limit_; }

 private:
  Result<void> require(uint64_t amount) const;

  Budget& heap_;
  Budget listings_{UINT64_MAX, Errno{ENOSPC}};
  Budget descriptors_;
  uint64_t descriptor_limit_ = UINT64_MAX;
};

}  // namespace cordon::sentry::tmpfs
