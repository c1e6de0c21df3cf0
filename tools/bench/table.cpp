#include "tools/bench/table.h"

#include <algorithm>
#include <cstdio>

#include <fmt/core.h>

namespace cordon::bench {
namespace {

constexpr std::string_view kVerdict = "{:<11}{:<9}{:<26}{:>8}  {}";

std::optional<double> ratio(std::optional<double> figure, std::optional<double> base) {
  return figure && base ? std::optional(*figure / *base) : std::nullopt;
}

std::string number(std::optional<double> figure) {
  return figure ? fmt::format("{:.{}f}", *figure, *figure < 10 ? 2 : *figure < 100 ? 1 : 0) : "-";
}

PerRuntime<std::string> numbers(const Figures& figures) {
  PerRuntime<std::string> texts;
  std::transform(figures.begin(), figures.end(), texts.begin(), number);
  return texts;
}

}  // namespace

Figures divide(const Figures& figures, const Figures& bases) {
  Figures ratios;
  std::transform(figures.begin(), figures.end(), bases.begin(), ratios.begin(), ratio);
  return ratios;
}

Figures against_native(const Figures& figures) {
  Figures native;
  native.fill(figures[kNative]);
  return divide(figures, native);
}

Table::Table(std::vector<Runtime> runtimes) : runtimes_(std::move(runtimes)) {
  PerRuntime<std::string> names;
  std::copy(kRuntimeNames.begin(), kRuntimeNames.end(), names.begin());
  print("(× is against native)", "", "runs", names, {});
}

void Table::add(std::string_view label, std::string_view unit, const Figures& figures, int runs,
                const Figures& spreads) {
  PerRuntime<std::string> texts = numbers(figures);
  for (const Runtime runtime : runtimes_) {
    const std::optional<double> spread = spreads[runtime];
    texts[runtime] += fmt::format("{:>6}", spread ? fmt::format("±{:.0f}%", 100 * *spread) : "");
  }
  print(label, unit, std::to_string(runs), texts, against_native(figures));
}

void Table::add_plain(std::string_view label, const Figures& figures) {
  print(label, "", "", numbers(figures), {});
}

void Table::add_ratios(std::string_view label, const Figures& ratios) {
  print(label, "", "", {}, ratios);
}

void Table::print(std::string_view label, std::string_view unit, std::string_view runs,
                  const PerRuntime<std::string>& figures, const Figures& ratios) const {
  std::string line = fmt::format("{:<29}{:>7}{:>5}", label, unit, runs);
  for (const Runtime runtime : runtimes_) {
    line += fmt::format("{:>14}", figures[runtime]);
    if (runtime == kNative) continue;
    line += fmt::format("{:>7}", ratios[runtime] ? number(ratios[runtime]) + "×" : "");
  }
  line.erase(line.find_last_not_of(' ') + 1);
  fmt::print("{}\n", line);
  std::fflush(stdout);
}

void Table::judge(std::string_view name, std::string_view unit, const Target& target,
                  const Figures& figures) {
  const auto& [tier, limit, peer, is_floor] = target;
  if (std::find(runtimes_.begin(), runtimes_.end(), tier) == runtimes_.end()) return;
  const std::string goal = fmt::format("{} {:.3g} {}", is_floor ? "≥" : "≤", limit,
                                       peer ? fmt::format("× {}", kRuntimeNames[*peer]) : unit);
  const std::optional<double> figure = ratio(figures[tier], peer ? figures[*peer] : 1);
  const bool is_met = figure && (is_floor ? *figure >= limit : *figure <= limit);
  const std::string_view verdict = is_met ? "met" : figure ? "MISSED" : "not measured";
  const std::string shown = figure ? fmt::format("{:.4g}", *figure) : "-";
  verdicts_.push_back(fmt::format(kVerdict, name, kRuntimeNames[tier], goal, shown, verdict));
}

void Table::print_verdicts() const {
  if (verdicts_.empty()) return;
  fmt::print("\n{}\n", fmt::format(kVerdict, "row", "tier", "target", "measured", "verdict"));
  for (const std::string& verdict : verdicts_) fmt::print("{}\n", verdict);
}

}  // namespace cordon::bench
