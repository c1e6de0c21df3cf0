#pragma once

#include <cstdint>

namespace cordon::sentry {

class Task;

// The sandbox's memory as the guest is told of it, in bytes. The first three add up to the total.
// The page cache and any swap are the host's, so the guest has neither.
struct MachineMemory {
  uint64_t free;
  uint64_t resident;
  uint64_t heap;
  uint64_t total;

  static MachineMemory measure(Task& task);
};

}  // namespace cordon::sentry
