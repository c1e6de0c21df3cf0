// Sleeps until a sandbox runs again. The host tells nobody of that, so somebody has to look. A
// server has hundreds of idle sandboxes, and waking a thread costs far more than a look: so of all
// the threads that doze, the first looks for the rest.
#pragma once

#include <condition_variable>
#include <list>
#include <mutex>

#include "tools/cordon/sandbox/meter.h"

namespace cordon::sandbox {

class Doze {
 public:
  // Until `activity` is out of date, which is checked at least once in each `period`, or until the
  // monotonic clock shows `deadline`.
  void sleep(const Meter::Activity& activity, Duration period, Duration deadline);
  // From another thread. It ends this sleep and every later one.
  void end();

 private:
  struct Sleeper;
  struct Room;

  static Room& room();
  static Duration look(std::list<Sleeper>& sleepers);

  std::condition_variable woken_;
  bool has_ended_ = false;
};

}  // namespace cordon::sandbox
