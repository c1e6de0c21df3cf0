#include "sentry/mm/backing.h"

#include "sentry/kernel/futex.h"
#include "sentry/kernel/task.h"
#include "sentry/mm/memory.h"

namespace cordon::sentry {

void Backing::move_shared_mappings(Task& task, const std::shared_ptr<Backing>& successor) {
  const auto held = shared_from_this();
  successor_ = successor;
  // A fork can add a sharer while another is being dealt with.
  while (!sharers_.empty()) {
    const auto memory = sharers_.begin()->second.memory->shared_from_this();
    memory->replace_backing(task, *this, successor);
  }
  // Their words have a new name now. A waiter has to allow for a wake without cause.
  Futex::wake_all_in(task.kernel(), this);
}

size_t Backing::shared_mapping_count() const {
  size_t count = 0;
  for (const auto& [id, sharer] : sharers_) count += sharer.mappings;
  return count;
}

BackingUse::BackingUse(std::shared_ptr<Backing> backing, Memory* sharer, bool may_write)
    : backing_(std::move(backing)), sharer_(backing_ ? sharer : nullptr), writer_(may_write) {
  if (sharer_ == nullptr) return;
  ++backing_->sharers_.try_emplace(sharer_->id(), Backing::Sharer{sharer_}).first->second.mappings;
  if (writer_) ++backing_->writers_;
}

BackingUse& BackingUse::operator=(BackingUse other) noexcept {
  std::swap(backing_, other.backing_);
  std::swap(sharer_, other.sharer_);
  std::swap(writer_, other.writer_);
  return *this;
}

BackingUse::~BackingUse() {
  if (sharer_ == nullptr) return;
  const auto entry = backing_->sharers_.find(sharer_->id());
  if (--entry->second.mappings == 0) backing_->sharers_.erase(entry);
  if (writer_) --backing_->writers_;
}

}  // namespace cordon::sentry
