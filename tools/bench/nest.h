#pragma once

#include <string>

namespace cordon::bench {

// On cgroup v2 a runtime puts a container beside its caller. While this lasts, this process is two
// levels beneath its usual cgroup, so that the containers are beneath that too. It does nothing
// where this user may make no cgroup.
class Nest {
 public:
  Nest();
  Nest(const Nest&) = delete;
  Nest& operator=(const Nest&) = delete;
  // The containers must have gone.
  ~Nest();

 private:
  std::string home_;
  std::string top_;  // Empty if nothing was made.
};

}  // namespace cordon::bench
