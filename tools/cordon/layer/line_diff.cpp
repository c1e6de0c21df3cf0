#include "tools/cordon/layer/line_diff.h"

#include <algorithm>
#include <span>
#include <vector>

#include <fmt/core.h>

namespace cordon::layer {
namespace {

constexpr size_t kContext = 3;
constexpr size_t kMostEdits = 2000;
constexpr size_t kMostComparisons = 50'000'000;

// Each with its line feed, if it has one.
using Lines = std::span<const std::string_view>;

// A run of lines that gives way to another. Either may be empty.
struct Edit {
  size_t old_start;
  size_t old_end;
  size_t new_start;
  size_t new_end;
};

std::vector<std::string_view> lines_of(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    lines.push_back(text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1));
    text.remove_prefix(lines.back().size());
  }
  return lines;
}

// Myers's greedy search. `reach_[edits][removals]` is how many old lines a script of that many
// edits, of which that many are removals, can get past.
class Search {
 public:
  Search(Lines before, Lines after) : before_(before), after_(after) {}

  std::vector<Edit> edits() {
    for (size_t edits = 0; edits <= kMostEdits && comparisons_ < kMostComparisons; ++edits) {
      reach_.emplace_back(edits + 1);
      for (size_t removals = 0; removals <= edits; ++removals) {
        if (advance(edits, removals)) return retrace(edits, removals);
      }
    }
    return {{0, before_.size(), 0, after_.size()}};
  }

 private:
  [[nodiscard]] bool ends_in_removal(size_t edits, size_t removals) const {
    const std::vector<size_t>& shorter = reach_[edits - 1];
    return removals == edits || (removals != 0 && shorter[removals - 1] >= shorter[removals]);
  }

  // True if it has come to the end of both texts.
  bool advance(size_t edits, size_t removals) {
    size_t old_line = 0;
    if (edits != 0) {
      old_line = ends_in_removal(edits, removals) ? reach_[edits - 1][removals - 1] + 1
                                                  : reach_[edits - 1][removals];
    }
    size_t new_line = old_line + edits - 2 * removals;
    while (old_line < before_.size() && new_line < after_.size() &&
           before_[old_line] == after_[new_line]) {
      ++old_line;
      ++new_line;
      ++comparisons_;
    }
    reach_[edits][removals] = old_line;
    return old_line == before_.size() && new_line == after_.size();
  }

  [[nodiscard]] std::vector<Edit> retrace(size_t edits, size_t removals) const {
    std::vector<Edit> script;
    while (edits != 0) {
      const size_t removed = ends_in_removal(edits, removals) ? 1 : 0;
      removals -= removed;
      --edits;
      const size_t old_line = reach_[edits][removals];
      const size_t new_line = old_line + edits - 2 * removals;
      Edit edit{old_line, old_line + removed, new_line, new_line + 1 - removed};
      if (!script.empty() && script.back().old_start == edit.old_end) {
        edit.old_end = script.back().old_end;
        edit.new_end = script.back().new_end;
        script.pop_back();
      }
      script.push_back(edit);
    }
    std::reverse(script.begin(), script.end());
    return script;
  }

  Lines before_;
  Lines after_;
  std::vector<std::vector<size_t>> reach_;
  size_t comparisons_ = 0;
};

std::vector<Edit> find_edits(Lines before, Lines after) {
  const auto head = static_cast<size_t>(std::ranges::mismatch(before, after).in1 - before.begin());
  before = before.subspan(head);
  after = after.subspan(head);
  while (!before.empty() && !after.empty() && before.back() == after.back()) {
    before = before.first(before.size() - 1);
    after = after.first(after.size() - 1);
  }
  if (before.empty() && after.empty()) return {};
  std::vector<Edit> edits{{0, before.size(), 0, after.size()}};
  if (!before.empty() && !after.empty()) edits = Search(before, after).edits();
  for (Edit& edit : edits) {
    edit = {edit.old_start + head, edit.old_end + head, edit.new_start + head, edit.new_end + head};
  }
  return edits;
}

std::string range(size_t start, size_t end) {
  if (end - start == 1) return std::to_string(end);
  return fmt::format("{},{}", start == end ? start : start + 1, end - start);
}

std::string hunk(Lines before, Lines after, std::span<const Edit> edits) {
  const size_t lead = std::min(kContext, edits.front().old_start);
  const size_t tail = std::min(kContext, before.size() - edits.back().old_end);
  std::string text = fmt::format(
      "@@ -{} +{} @@\n", range(edits.front().old_start - lead, edits.back().old_end + tail),
      range(edits.front().new_start - lead, edits.back().new_end + tail));
  const auto add = [&](char sign, Lines lines, size_t start, size_t end) {
    for (const std::string_view line : lines.subspan(start, end - start)) {
      text.append(1, sign).append(line);
      if (!line.ends_with('\n')) text += "\n\\ No newline at end of file\n";
    }
  };
  size_t done = edits.front().old_start - lead;
  for (const Edit& edit : edits) {
    add(' ', before, done, edit.old_start);
    add('-', before, edit.old_start, edit.old_end);
    add('+', after, edit.new_start, edit.new_end);
    done = edit.old_end;
  }
  add(' ', before, done, done + tail);
  return text;
}

}  // namespace

std::string unified_hunks(std::string_view before, std::string_view after) {
  const auto old_lines = lines_of(before);
  const auto new_lines = lines_of(after);
  const std::vector<Edit> edits = find_edits(old_lines, new_lines);
  std::string text;
  for (std::span<const Edit> rest = edits; !rest.empty();) {
    size_t count = 1;
    while (count < rest.size() && rest[count].old_start - rest[count - 1].old_end <= 2 * kContext)
      ++count;
    text += hunk(old_lines, new_lines, rest.first(count));
    rest = rest.subspan(count);
  }
  return text;
}

}  // namespace cordon::layer
