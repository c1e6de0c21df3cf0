// A sandbox that is started before anyone has asked for it. No code has run in it.
#pragma once

#include "tools/cordon/serve/fleet/instance.h"

namespace cordon::serve {

// The place for one template's. Any thread may use it.
class Spare {
 public:
  struct Ready {
    std::string id;
    std::shared_ptr<Instance> instance;  // Null if there was none.
  };

  // `parent` holds the directories of sandboxes.
  Spare(const Blueprint& blueprint, std::string parent)
      : blueprint_(blueprint), parent_(std::move(parent)) {}
  Spare(const Spare&) = delete;
  ~Spare() { discard(std::move(ready_)); }

  // Only this makes another wanted, so a template that is not used, or that fails, costs nothing.
  Ready take();
  [[nodiscard]] bool is_wanted() const { return is_wanted_; }
  // If one is still wanted.
  void make();
  // For one that was taken, and is of no use.
  void discard(Ready ready) const;

 private:
  const Blueprint& blueprint_;
  const std::string parent_;

  std::mutex mutex_;
  Ready ready_;
  std::atomic<bool> is_wanted_ = false;
  bool is_being_made_ = false;
};

}  // namespace cordon::serve
