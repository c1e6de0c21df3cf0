#pragma once

#include <map>
#include <memory>
#include <mutex>

#include <fmt/core.h>

#include "tools/cordon/guest/problem.h"

namespace cordon::serve {

// What clients have made in a sandbox, by id, and up to a limit. Any thread may use it.
template <class T>
class Table {
 public:
  using Items = std::map<std::string, std::shared_ptr<T>>;

  // `noun` is a literal.
  Table(std::string_view noun, size_t limit) : noun_(noun), limit_(limit) {}

  // Gives the one that is there, if there is one.
  guest::Answer<std::shared_ptr<T>> add(const std::string& id, const std::shared_ptr<T>& item) {
    const std::lock_guard lock(mutex_);
    if (items_.size() >= limit_ && !items_.contains(id)) {
      return guest::Problem{
          guest::Status::kTooMany,
          fmt::format("the sandbox has {0} of the {0} {1}s that it may have", limit_, noun_)};
    }
    return items_.try_emplace(id, item).first->second;
  }

  guest::Answer<std::shared_ptr<T>> find(const std::string& id) const {
    const std::lock_guard lock(mutex_);
    const auto found = items_.find(id);
    if (found == items_.end())
      return guest::Problem{guest::Status::kMissing, fmt::format("there is no {} '{}'", noun_, id)};
    return found->second;
  }

  guest::Answer<std::shared_ptr<T>> remove(const std::string& id) {
    auto item = find(id);
    const std::lock_guard lock(mutex_);
    items_.erase(id);
    return item;
  }

  [[nodiscard]] bool is_full() const {
    const std::lock_guard lock(mutex_);
    return items_.size() >= limit_;
  }

  [[nodiscard]] Items all() const {
    const std::lock_guard lock(mutex_);
    return items_;
  }

 private:
  const std::string_view noun_;
  const size_t limit_;
  mutable std::mutex mutex_;
  Items items_;
};

}  // namespace cordon::serve
