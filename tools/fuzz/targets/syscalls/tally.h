#pragma once

#include <map>
#include <set>

#include "tools/fuzz/program/script.h"

namespace cordon::fuzz {

// What has come of each syscall, for the coverage report.
class Tally {
 public:
  void note_start(const program::Step& step);
  void note_return(const program::Step& step, uint64_t result);
  // A line for each implemented syscall: its name, its calls, its successes and its errors.
  void write(const char* path) const;

 private:
  struct Row {
    uint64_t calls = 0;
    uint64_t successes = 0;
    std::set<int> errors;
  };

  std::map<int32_t, Row> rows_;
};

}  // namespace cordon::fuzz
