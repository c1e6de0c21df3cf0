#include "kvm/platform/cpu_meter.h"

#include <pthread.h>

#include "platform/base/check.h"

namespace cordon::kvm {
namespace {

Duration reading_of(clockid_t clock) {
  timespec time{};
  CHECK(clock_gettime(clock, &time) == 0);
  return Duration::seconds(time.tv_sec) + Duration::nanoseconds(time.tv_nsec);
}

}  // namespace

Duration CpuMeter::total() const {
  return clock_ ? before_ + (reading_of(*clock_) - started_at_) : before_;
}

void CpuMeter::start() {
  const std::lock_guard lock(mutex_);
  CHECK(pthread_getcpuclockid(pthread_self(), &clock_.emplace()) == 0);
  started_at_ = reading_of(*clock_);
}

void CpuMeter::stop() {
  const std::lock_guard lock(mutex_);
  before_ = total();
  clock_.reset();
}

Duration CpuMeter::read() {
  const std::lock_guard lock(mutex_);
  return total();
}

}  // namespace cordon::kvm
