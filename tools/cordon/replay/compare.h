// Where two kernels have answered one script differently, apart from what rightly varies.
#pragma once

#include "tools/cordon/replay/trace.h"

namespace cordon::replay {

struct Difference {
  size_t index = 0;  // Of the call.
  std::string on_cordon;
  std::string on_linux;
  bool is_the_jails = false;  // It comes of the devices being the host's, and is no fault.

  bool operator==(const Difference&) const = default;
};

// The first is the likeliest cause of the others.
std::vector<Difference> compare(const Script& script, const Trace& on_cordon,
                                const Trace& on_linux);

}  // namespace cordon::replay
