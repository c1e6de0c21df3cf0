#pragma once

#include <list>
#include <memory>
#include <unordered_map>

namespace cordon::sentry {

// Keeps the most recently used objects alive, up to a total cost. Their users hold weak references.
class Cache {
 public:
  using Object = std::shared_ptr<const void>;

  explicit Cache(size_t capacity) : capacity_(capacity) {}

  [[nodiscard]] bool empty() const { return items_.empty(); }

  // Makes `object` the most recent. Its cost is the one given when it first came.
  void keep(Object object, size_t cost = 1) {
    const auto [position, is_new] = positions_.try_emplace(object.get());
    if (!is_new) return items_.splice(items_.begin(), items_, position->second);
    position->second = items_.insert(items_.begin(), {std::move(object), cost});
    used_ += cost;
    while (used_ > capacity_) drop(items_.back().object.get());
  }

  void drop(const void* object) {
    const auto position = positions_.extract(object);
    if (position.empty()) return;
    used_ -= position.mapped()->cost;
    items_.erase(position.mapped());
  }

  void clear() {
    while (!empty()) drop(items_.back().object.get());
  }

 private:
  struct Item {
    Object object;
    size_t cost;
  };

  size_t capacity_;
  size_t used_ = 0;
  std::list<Item> items_;  // The most recent first.
  std::unordered_map<const void*, std::list<Item>::iterator> positions_;
};

}  // namespace cordon::sentry
