#pragma once

#include "tools/bench/rows.h"

namespace cordon::bench {

struct Bars {
  std::string_view label;
  Figures ratios;  // To native.
};

// An SVG picture, with a bar for seccomp and one for gVisor in each row.
std::string draw_chart(std::span<const Bars> rows);

}  // namespace cordon::bench
