#include "kvm/microvm/monitor/handle_table.h"

namespace cordon::microvm {

bool HandleTable::is_open(int64_t handle) const {
  return handle >= 0 && handle < std::ssize(objects_) &&
         !std::holds_alternative<std::monostate>(objects_[static_cast<size_t>(handle)]);
}

Result<Handle> HandleTable::add(Object object) {
  const std::lock_guard lock(mutex_);
  if (closed_.empty()) {
    if (objects_.size() >= limit_) return Errno{EMFILE};
    objects_.push_back(std::move(object));
    return static_cast<Handle>(objects_.size() - 1);
  }
  const Handle handle = closed_.back();
  closed_.pop_back();
  objects_[static_cast<size_t>(handle)] = std::move(object);
  return handle;
}

Result<Handle> HandleTable::add_file(UniqueFd file) {
  return add(std::make_shared<const UniqueFd>(std::move(file)));
}

Result<HandleTable::Object> HandleTable::remove(int64_t handle) {
  const std::lock_guard lock(mutex_);
  if (!is_open(handle)) return Errno{EBADF};
  closed_.push_back(static_cast<Handle>(handle));
  return std::exchange(objects_[static_cast<size_t>(handle)], {});
}

}  // namespace cordon::microvm
