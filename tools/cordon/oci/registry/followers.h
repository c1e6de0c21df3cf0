#pragma once

#include <sys/types.h>

#include <vector>

#include "platform/base/unique_fd.h"

namespace cordon::oci {

// The processes that stand for a container's execs. On Linux, pid 1 ends only once the others of
// its namespace have been reaped. Engines count on that: Docker never hears of an exec that ends
// later.
class Followers {
 public:
  void add(pid_t pid);
  // Waits until their parents have reaped them, though not for long.
  void await();

 private:
  void forget_reaped();

  std::vector<UniqueFd> processes_;
};

}  // namespace cordon::oci
