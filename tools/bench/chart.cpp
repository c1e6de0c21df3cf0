#include "tools/bench/chart.h"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

namespace cordon::bench {
namespace {

constexpr int kWidth = 720;
constexpr int kLeft = 170;
constexpr int kTop = 50;
constexpr int kRowHeight = 36;
constexpr int kBarHeight = 14;
constexpr double kLeast = 0.25;
constexpr double kMost = 64;

// Each doubling is as long as the last.
int position_of(double ratio) {
  return kLeft + static_cast<int>(60 * std::log2(std::clamp(ratio, kLeast, kMost) / kLeast));
}

std::string text(int x, int y, std::string_view words, std::string_view anchor = "start") {
  return fmt::format("<text x='{}' y='{}' text-anchor='{}'>{}</text>\n", x, y, anchor, words);
}

std::string box(int x, int y, int width, int height, std::string_view colour) {
  return fmt::format("<rect x='{}' y='{}' width='{}' height='{}' fill='{}'/>\n", x, y, width,
                     height, colour);
}

}  // namespace

std::string draw_chart(std::span<const Bars> rows) {
  const int height = kTop + kRowHeight * static_cast<int>(rows.size());
  std::string picture = fmt::format(
      "<svg xmlns='http://www.w3.org/2000/svg' width='{}' height='{}' font-family='sans-serif' "
      "font-size='12'>\n",
      kWidth, height);
  picture += box(0, 0, kWidth, height, "white") + text(10, 20, "Time, as a multiple of native");
  const int native = position_of(1);
  picture += box(native, kTop - 8, 1, height, "#444") + text(native, kTop - 12, "native", "middle");
  int line = 0;
  for (const auto& [runtime, colour] :
       {std::pair(kSeccomp, "#1f6fb2"), std::pair(kGvisor, "#b8b8b8")}) {
    const int key = kWidth - 200 + 100 * line;
    picture += box(key, 10, 12, 12, colour) + text(key + 18, 20, kRuntimeNames[runtime]);
    for (int y = kTop + kBarHeight * line; const auto& [label, ratios] : rows) {
      if (line == 0) picture += text(kLeft - 10, y + kBarHeight + 4, label, "end");
      if (const std::optional<double> ratio = ratios[runtime]) {
        const int end = position_of(*ratio);
        picture += box(std::min(end, native), y, std::abs(end - native), kBarHeight - 1, colour);
        picture += text(std::max(end, native) + 5, y + 11, fmt::format("{:.1f}×", *ratio));
      }
      y += kRowHeight;
    }
    ++line;
  }
  return picture + "</svg>\n";
}

}  // namespace cordon::bench
