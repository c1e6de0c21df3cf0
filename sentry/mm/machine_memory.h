#pragma once

#include <cstdint>

namespace cordon::sentry {

class Kernel;
class Task;

// The sandbox's memory as the guest is told of it, in bytes. The first three add up to the total.
// The page cache and any swap are the host's, so the guest has neither.
struct MachineMemory {
  uint64_t free;
  uint64_t resident;
  uint64_t heap;
  uint64_t total;

  static MachineMemory measure(Task& task);
  // The launcher's figure, which is what counts against the limit, takes the place of an estimate.
  static void note_use(Kernel& kernel, uint64_t size);
};

}  // namespace cordon::sentry
