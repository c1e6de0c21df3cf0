// What a call has left in memory, in words.
#pragma once

#include "tools/cordon/replay/trace.h"

namespace cordon::replay {

// One integer or string among a call's outputs.
struct Detail {
  std::string name;  // Such as Stat.mode. Empty for a bare value.
  std::string text;
  bool varies = false;  // It may rightly differ between two kernels, or two runs.

  bool operator==(const Detail&) const = default;
};

// `fate` is a success of `step`.
std::vector<Detail> details_of(const program::Step& step, const Fate& fate);

bool is_listing(const program::Step& step);
// Whether a getdents that gave `fate` may have left some names for later.
bool is_partial_listing(const program::Step& step, const Fate& fate);

}  // namespace cordon::replay
