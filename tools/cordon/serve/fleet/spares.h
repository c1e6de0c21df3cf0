// Sandboxes that are started before anyone has asked for them. No code has run in them.
#pragma once

#include "tools/cordon/serve/fleet/instance.h"

namespace cordon::serve {

// One template's. Any thread may use it.
class Spares {
 public:
  struct Ready {
    std::string id;
    std::shared_ptr<Instance> instance;  // Null if there was none.
  };

  // `parent` holds the directories of sandboxes.
  Spares(const Blueprint& blueprint, std::string parent, size_t count);
  Spares(const Spares&) = delete;
  ~Spares();

  // Only this makes more wanted, so a template that is not used, or that fails, costs nothing.
  Ready take();
  [[nodiscard]] bool are_wanted() const { return wanted_ != 0; }
  // One, if any is still wanted.
  void make();
  // For one that was taken, and is of no use.
  void discard(Ready ready) const;

 private:
  const Blueprint& blueprint_;
  const std::string parent_;
  const size_t count_;

  std::mutex mutex_;
  std::deque<Ready> ready_;
  std::atomic<size_t> wanted_ = 0;
  size_t being_made_ = 0;
};

}  // namespace cordon::serve
