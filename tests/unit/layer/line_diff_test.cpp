#include "tools/cordon/layer/line_diff.h"

#include <random>
#include <sstream>

#include <gtest/gtest.h>

namespace cordon::layer {
namespace {

// Strictly: each line of context must be where the hunk says.
std::string patched(const std::string& before, const std::string& hunks) {
  std::istringstream old_lines(before);
  std::istringstream patch(hunks);
  std::string after;
  std::string old_line;
  int taken = 0;
  for (std::string line; std::getline(patch, line);) {
    if (line[0] == '@') {
      for (; taken + 1 < std::stoi(line.substr(4)); ++taken) {
        std::getline(old_lines, old_line);
        after += old_line + "\n";
      }
      continue;
    }
    if (line[0] != '-') after += line.substr(1) + "\n";
    if (line[0] == '+') continue;
    std::getline(old_lines, old_line);
    EXPECT_EQ(old_line, line.substr(1));
    ++taken;
  }
  while (std::getline(old_lines, old_line)) after += old_line + "\n";
  return after;
}

TEST(LineDiff, HasThreeLinesOfContextAndMarksAMissingLineFeed) {
  EXPECT_EQ(unified_hunks("1\n2\n3\n4\n5\n", "1\n2\n3\n4\n5"),
            "@@ -2,4 +2,4 @@\n 2\n 3\n 4\n-5\n+5\n\\ No newline at end of file\n");
  EXPECT_EQ(unified_hunks("same\n", "same\n"), "");
}

// The last size is past where the search for the shortest gives up.
TEST(LineDiff, TurnsOneTextIntoTheOther) {
  for (const uint32_t size : {2U, 8U, 40U, 20'000U}) {
    std::mt19937 random(size);
    const auto any_text = [&] {
      std::string text;
      for (auto count = size / 2 + random() % size; count > 1; --count) {
        text += random() % 8 == 0 ? std::to_string(random() % 4) + "\n" : "x\n";
      }
      return text;
    };
    for (uint32_t round = 0; round <= 4000 / size; ++round) {
      const std::string before = any_text();
      const std::string after = any_text();
      ASSERT_EQ(patched(before, unified_hunks(before, after)), after);
    }
  }
}

}  // namespace
}  // namespace cordon::layer
