// The objects that the VM can name.
#pragma once

#include <mutex>
#include <variant>
#include <vector>

#include "kvm/microvm/monitor/quota.h"
#include "kvm/microvm/protocol/calls.h"
#include "platform/platform.h"

namespace cordon::microvm {

struct GuestSpace {
  Quota::Share share;
  std::unique_ptr<platform::AddressSpace> memory;
};
using SpaceRef = std::shared_ptr<GuestSpace>;

struct GuestContext {
  Quota::Share share;
  SpaceRef space;  // Declared first, to outlive `thread`.
  std::unique_ptr<platform::Context> thread;
  std::mutex in_use;  // Held for whatever platform::Context forbids while it runs.
};
using ContextRef = std::shared_ptr<GuestContext>;

// Any thread may use it. A call holds a reference to each object that it names, so another thread
// may close the handle meanwhile.
class HandleTable {
 public:
  using Object = std::variant<std::monostate, SharedFd, SpaceRef, ContextRef>;

  explicit HandleTable(uint32_t limit) : limit_(limit) {}

  Result<Handle> add(Object object);
  Result<Handle> add_file(UniqueFd file);
  Result<Object> remove(int64_t handle);

  template <class Reference>
  Result<Reference> get(int64_t handle) const {
    const std::lock_guard lock(mutex_);
    if (!is_open(handle)) return Errno{EBADF};
    const auto* found = std::get_if<Reference>(&objects_[static_cast<size_t>(handle)]);
    if (found == nullptr) return Errno{EBADF};
    return *found;
  }

 private:
  [[nodiscard]] bool is_open(int64_t handle) const;

  const uint32_t limit_;
  mutable std::mutex mutex_;
  std::vector<Object> objects_;
  std::vector<Handle> closed_;
};

}  // namespace cordon::microvm
