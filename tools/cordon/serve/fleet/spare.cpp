#include "tools/cordon/serve/fleet/spare.h"

#include "tools/cordon/serve/fleet/state.h"
#include "tools/cordon/text/text.h"

namespace cordon::serve {

Spare::Ready Spare::take() {
  std::unique_lock lock(mutex_);
  // Its limit on time would run while it waited.
  is_wanted_ = !is_being_made_ && !blueprint_.options.limits.time;
  Ready ready = std::exchange(ready_, {});
  lock.unlock();
  if (ready.instance && ready.instance->has_ended()) discard(std::exchange(ready, {}));
  return ready;
}

void Spare::make() {
  std::unique_lock lock(mutex_);
  if (!is_wanted_.exchange(false)) return;
  is_being_made_ = true;
  lock.unlock();

  Ready ready{make_sandbox_id()};
  ready.instance = Instance::start(blueprint_, {ready.id, join_path(parent_, ready.id), true}, {})
                       .value_or(nullptr);
  if (!ready.instance) discard(std::exchange(ready, {}));
  lock.lock();
  ready_ = std::move(ready);
  is_being_made_ = false;
}

void Spare::discard(Ready ready) const {
  ready.instance.reset();
  // The next server would remove it.
  if (!ready.id.empty()) ignore(remove_sandbox_directory(join_path(parent_, ready.id)));
}

}  // namespace cordon::serve
