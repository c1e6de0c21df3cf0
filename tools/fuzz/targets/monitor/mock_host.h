// A host with virtual time and no threads. While one exists, the monitor's `poll` and `epoll_wait`
// go by its clock too.
#pragma once

#include <deque>

#include "tools/fuzz/targets/monitor/director.h"

namespace cordon::fuzz {

class MockHost final : public platform::Host {
 public:
  explicit MockHost(Director& director);
  ~MockHost() override;

  Duration now(Clock /*clock*/) override { return time; }
  void fill_random(MutableBytes bytes) override;
  // Leaves the body in `unstarted`.
  Result<void> start_thread(std::function<void()> body) override;
  void yield() override { director.let_others_run(); }
  // Its `park` lets others run, and unless they wake it moves the clock to the deadline, however
  // far.
  std::unique_ptr<platform::Parker> create_parker() override;
  // The monitor has no use for one.
  std::unique_ptr<platform::Reactor> create_reactor() override { return nullptr; }

  Director& director;
  Duration time = Duration::seconds(1);
  std::deque<std::function<void()>> unstarted;
  int timer = -1;  // The timerfd that is set, if any.
  Duration timer_deadline;
};

}  // namespace cordon::fuzz
