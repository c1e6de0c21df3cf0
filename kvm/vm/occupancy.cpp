#include "kvm/vm/occupancy.h"

#include <algorithm>

namespace cordon::kvm {

uint64_t Occupancy::enter(Vcpu& vcpu) {
  const std::lock_guard lock(mutex_);
  occupants_.push_back({&vcpu, version_});
  return version_;
}

void Occupancy::leave(Vcpu& vcpu) {
  const std::lock_guard lock(mutex_);
  std::erase_if(occupants_, [&](const Occupant& occupant) { return occupant.vcpu == &vcpu; });
  left_.notify_all();
}

void Occupancy::advance(uint64_t version) {
  std::unique_lock lock(mutex_);
  version_ = version;
  for (const Occupant& occupant : occupants_) occupant.vcpu->kick();
  // They are in the order in which they entered.
  left_.wait(lock, [&] { return occupants_.empty() || occupants_.front().version >= version; });
}

void Occupancy::close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  for (const Occupant& occupant : occupants_) occupant.vcpu->kick();
}

}  // namespace cordon::kvm
