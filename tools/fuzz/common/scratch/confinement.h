// For targets whose code works on real files, where a bug could reach the host's.
//
// libFuzzer needs its corpus, its artifacts and its own program, so the process stays free. Inputs
// run on one thread, which Landlock holds to a scratch directory. Landlock does not cover modes,
// owners and times, so that thread also takes the directory for its root, if the process is root or
// may have a user namespace.
#pragma once

#include <cstdint>
#include <string>

#include "platform/base/function_ref.h"

namespace cordon::fuzz {

struct Scratch {
  int directory = -1;
  std::string path;          // As the confined thread sees it. Empty if it is the root.
  int own_descriptors = -1;  // /proc/self/fd

  [[nodiscard]] size_t count_descriptors() const;
};

// Does `work` on that thread, with the directory empty and a umask of 0, and checks that it leaves
// no descriptor open. The thread keeps those of the first call's `capabilities` that the process
// has. If the host cannot confine it, the process ends and says why.
void run_confined(uint64_t capabilities, FunctionRef<void(const Scratch&)> work);

}  // namespace cordon::fuzz
