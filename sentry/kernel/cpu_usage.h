#pragma once

#include "sentry/kernel/process.h"

namespace cordon::sentry {

// With that of the children that they have waited for.
inline platform::CpuTime cpu_time_of(const std::vector<std::shared_ptr<Process>>& processes) {
  platform::CpuTime time;
  for (const auto& process : processes) {
    time += process->cpu_time();
    time += process->children_cpu_time();
  }
  return time;
}

}  // namespace cordon::sentry
