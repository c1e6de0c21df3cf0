// Printing the figures, and how they stand against the targets.
#pragma once

#include "tools/bench/rows.h"

namespace cordon::bench {

// Each of `figures` over its runtime's in `bases`.
Figures divide(const Figures& figures, const Figures& bases);
Figures against_native(const Figures& figures);

// It has a column for each runtime. A line is printed as soon as it is added.
class Table {
 public:
  explicit Table(std::vector<Runtime> runtimes);

  // Each figure is followed by its spread, and its ratio to native's.
  void add(std::string_view label, std::string_view unit, const Figures& figures, int runs,
           const Figures& spreads = {});
  // These have only the one or the other.
  void add_plain(std::string_view label, const Figures& figures);
  void add_ratios(std::string_view label, const Figures& ratios);

  // Keeps a verdict for the end, unless the target's tier has no column.
  void judge(std::string_view name, std::string_view unit, const Target& target,
             const Figures& figures);
  void print_verdicts() const;

 private:
  void print(std::string_view label, std::string_view unit, std::string_view runs,
             const PerRuntime<std::string>& figures, const Figures& ratios) const;

  std::vector<Runtime> runtimes_;
  std::vector<std::string> verdicts_;
};

}  // namespace cordon::bench
