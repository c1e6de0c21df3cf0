#include "tools/fuzz/targets/layer/review.h"

#include <cstdlib>

#include "platform/base/ascii.h"
#include "platform/base/log.h"
#include "tools/cordon/layer/line_diff.h"
#include "tools/cordon/layer/patch.h"
#include "tools/cordon/layer/relevance.h"
#include "tools/fuzz/targets/layer/world.h"

namespace cordon::fuzz {
namespace {

using layer::Change;

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1);
  text.remove_prefix(line.size());
  return line;
}

// The part of a hunk's heading that follows `sign`.
struct Range {
  Range(std::string_view heading, char sign) {
    const std::string text(heading.substr(heading.find(sign) + 1));
    char* end = nullptr;
    const size_t first = strtoul(text.c_str(), &end, 10);
    count = *end == ',' ? strtoul(end + 1, nullptr, 10) : 1;
    skipped = count == 0 ? first : first - 1;
  }

  size_t skipped;
  size_t count;
};

// As patch(1) would, with no fuzz.
std::string patched(std::string_view before, std::string_view hunks) {
  std::string after;
  size_t old_lines = 0;
  size_t new_lines = 0;
  while (!hunks.empty()) {
    const std::string_view heading = take_line(hunks);
    CHECK(heading.starts_with("@@ -"));
    const Range old_range(heading, '-');
    const Range new_range(heading, '+');
    for (; old_lines < old_range.skipped; ++old_lines, ++new_lines) after += take_line(before);
    CHECK(old_lines == old_range.skipped && new_lines == new_range.skipped);
    while (!hunks.empty() && hunks[0] != '@') {
      const char sign = hunks[0];
      std::string_view line = take_line(hunks).substr(1);
      CHECK((sign == ' ' || sign == '-' || sign == '+') && line.ends_with('\n'));
      if (hunks.starts_with('\\')) {
        take_line(hunks);
        line.remove_suffix(1);
      }
      if (sign != '+') CHECK(take_line(before) == line);
      if (sign != '-') after += line;
      old_lines += sign != '+' ? 1 : 0;
      new_lines += sign != '-' ? 1 : 0;
    }
    CHECK(old_lines == old_range.skipped + old_range.count);
    CHECK(new_lines == new_range.skipped + new_range.count);
  }
  return after.append(before);
}

// No name can add a line to a heading, or drive a terminal.
void check_headings(std::string_view patch) {
  const auto lines = split(patch.substr(0, patch.find("\n@@ ")), '\n');
  for (const std::string_view line : lines) {
    const std::string_view word = line.substr(0, line.find(' '));
    CHECK(std::ranges::count(split(" diff new old deleted Binary --- +++", ' '), word) != 0);
    const std::string_view text = trim(line, "\t");
    CHECK(printable(text) == text);
  }
}

std::string contents(const Result<UniqueFd>& file) {
  return layer::read_all(file->get(), UINT64_MAX).take();
}

void check_patch(const layer::View& view, const Change& change, std::string_view patch) {
  check_headings(patch);
  const size_t start = patch.find("\n@@ ");
  const bool had_file = change.before && change.before->type() == S_IFREG;
  const bool has_file = change.after && change.after->type() == S_IFREG;
  if (start == patch.npos || had_file != change.before.has_value() ||
      has_file != change.after.has_value()) {
    return;
  }
  const std::string before = had_file ? contents(view.open_on_host(change.path)) : "";
  const std::string after = has_file ? contents(view.open_contents(*change.after)) : "";
  CHECK(patched(before, patch.substr(start + 1)) == after);
}

void review_tree(const layer::Layer& layer, const layer::View& view, bool has_own_rules) {
  const auto changes = layer::list_changes(layer, view);
  if (!changes.ok()) return CHECK(!changes.error().message.empty());
  layer::BulkFinder finder(view);
  std::set<std::string> paths;
  for (const Change& change : *changes) {
    CHECK(gofer::check_names(layer::names_of(change.path)).ok());
    CHECK(paths.insert(change.path).second);
    const bool is_marked = layer::runs_by_itself(change.path);
    CHECK(is_marked || layer::name_of(change.path) != ".envrc");
    if (const auto bulk = finder.bulk_of(change, "")) {
      CHECK(layer::is_at_or_below(change.path, *bulk));
    }
    if (change.error != 0) continue;
    const Result<std::string> patch = layer::patch_for(view, change, change.path);
    if (!patch.ok()) continue;
    CHECK(!has_own_rules || !tells_secret(*patch));
    check_patch(view, change, *patch);
  }
}

}  // namespace

void review(const layer::Layer& layer, bool has_own_rules) {
  for (size_t index = 0; index < layer.manifest().trees.size(); ++index) {
    const auto view = layer::View::open(layer, index);
    CHECK(view.ok() || !view.error().message.empty());
    if (view.ok() && *view) review_tree(layer, **view, has_own_rules);
  }
}

void check_hunks(std::string_view before, std::string_view after) {
  const std::string hunks = layer::unified_hunks(before, after);
  CHECK(hunks.empty() == (before == after));
  CHECK(patched(before, hunks) == after);
}

}  // namespace cordon::fuzz
