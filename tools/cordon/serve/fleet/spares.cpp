#include "tools/cordon/serve/fleet/spares.h"

#include "tools/cordon/serve/fleet/state.h"
#include "tools/cordon/text/text.h"

namespace cordon::serve {

// A limit on time would run while one waited.
Spares::Spares(const Blueprint& blueprint, std::string parent, size_t count)
    : blueprint_(blueprint),
      parent_(std::move(parent)),
      count_(blueprint.options.limits.time ? 0 : count) {}

Spares::~Spares() {
  for (Ready& ready : ready_) discard(std::move(ready));
}

Spares::Ready Spares::take() {
  std::unique_lock lock(mutex_);
  Ready ready;
  if (!ready_.empty()) {
    ready = std::move(ready_.front());
    ready_.pop_front();
  }
  wanted_ = count_ - ready_.size() - being_made_;
  lock.unlock();
  if (ready.instance && ready.instance->has_ended()) discard(std::exchange(ready, {}));
  return ready;
}

void Spares::make() {
  std::unique_lock lock(mutex_);
  if (wanted_ == 0) return;
  --wanted_;
  ++being_made_;
  lock.unlock();

  Ready ready{make_sandbox_id()};
  ready.instance = Instance::start(blueprint_, {ready.id, join_path(parent_, ready.id), true}, {})
                       .value_or(nullptr);
  if (!ready.instance) discard(std::exchange(ready, {}));
  lock.lock();
  --being_made_;
  if (ready.instance) {
    ready_.push_back(std::move(ready));
  } else {
    wanted_ = 0;
  }
}

void Spares::discard(Ready ready) const {
  ready.instance.reset();
  // The next server would remove it.
  if (!ready.id.empty()) ignore(remove_sandbox_directory(join_path(parent_, ready.id)));
}

}  // namespace cordon::serve
