#include "tools/cordon/cli/quantities.h"

#include <charconv>
#include <cmath>

#include <fmt/core.h>

#include "platform/base/arithmetic.h"
#include "tools/cordon/text/text.h"

namespace cordon::cli {
namespace {

constexpr std::string_view kDigits = "0123456789.";

// Takes a number, and the blanks after it, off the front of `text`.
std::optional<double> take_number(std::string_view& text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of(kDigits));
  double number = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number);
  if (error != std::errc() || end != digits.end()) return std::nullopt;
  text = trim(text.substr(digits.size()));
  return number;
}

std::optional<double> bytes_in(const std::string& unit) {
  if (unit.empty() || unit == "b") return 1;
  const size_t power = std::string_view("kmgt").find(unit[0]);
  const std::string rest = unit.substr(1);
  if (power == std::string_view::npos) return std::nullopt;
  if (!rest.empty() && rest != "b" && rest != "i" && rest != "ib") return std::nullopt;
  return static_cast<double>(kKiB << (10 * power));
}

std::optional<double> seconds_in(const std::string& unit) {
  const auto is = [&](std::string_view names) {
    return std::ranges::count(split(names, ' '), unit) != 0;
  };
  if (is("ms")) return 0.001;
  if (is("s sec secs second seconds")) return 1;
  if (is("m min mins minute minutes")) return 60;
  if (is("h hr hrs hour hours")) return 3600;
  if (is("d day days")) return 86'400;
  return std::nullopt;
}

std::optional<double> parse_seconds(std::string_view text) {
  double total = 0;
  for (bool is_first = true; is_first || !text.empty(); is_first = false) {
    const auto number = take_number(text);
    if (is_first && text.empty()) return number;
    const std::string_view word = text.substr(0, text.find_first_of(kDigits));
    const auto unit = seconds_in(lower_case(trim(word)));
    if (!number || !unit) return std::nullopt;
    total += *number * *unit;
    text.remove_prefix(word.size());
  }
  return total;
}

}  // namespace

Outcome<uint64_t> parse_size(std::string_view text, uint64_t least) {
  constexpr uint64_t kMost = kGiB << 20;
  text = trim(text);
  const auto number = take_number(text);
  const auto unit = bytes_in(lower_case(text));
  if (!number || !unit) return Failure{"expected a size such as 512m, 512MiB or 1.5G"};
  const double size = *number * *unit;
  if (size > static_cast<double>(kMost)) return Failure{"the most is " + spell_size(kMost)};
  if (size >= static_cast<double>(least)) return static_cast<uint64_t>(size);
  return Failure{fmt::format("the least is {}{}", spell_size(least),
                             text.empty() ? "; a number with no unit is bytes" : "")};
}

Outcome<Duration> parse_duration(std::string_view text) {
  const auto seconds = parse_seconds(trim(text));
  if (!seconds) return Failure{"expected a time such as 90s, 2m or 1h30m"};
  if (*seconds < 0.001) return Failure{"the least is 1ms; for no limit, leave the option out"};
  if (*seconds > 3650.0 * 86'400) return Failure{"the most is 3650d"};
  return Duration::milliseconds(std::llround(*seconds * 1000));
}

Outcome<uint64_t> parse_cpus(std::string_view text) {
  text = trim(text);
  const auto number = take_number(text);
  if (!number || !text.empty() || *number < 0.01 || *number > 65'536) {
    return Failure{"expected a number of processors from 0.01 up, such as 2 or 0.5"};
  }
  return static_cast<uint64_t>(std::llround(*number * 1000));
}

Outcome<uint32_t> parse_task_count(std::string_view text) {
  constexpr uint32_t kMost = 32'000;
  const uint32_t count = parse_number(trim(text)).value_or(0);
  if (count == 0 || count > kMost) {
    return Failure{fmt::format("expected a number from 1 to {}", kMost)};
  }
  return count;
}

std::string spell_size(uint64_t size) {
  size_t power = 0;
  while (power < 3 && size >= kMiB << (10 * power)) ++power;
  return fmt::format("{:.4g} {}iB",
                     static_cast<double>(size) / static_cast<double>(kKiB << (10 * power)),
                     std::string_view("KMGT")[power]);
}

std::string spell_duration(Duration time) {
  const int64_t seconds = time.in_seconds();
  if (time.subsecond_nanoseconds() != 0) {
    return fmt::format("{}ms", time / Duration::milliseconds(1));
  }
  if (seconds % 3600 == 0) return fmt::format("{}h", seconds / 3600);
  return seconds % 60 == 0 ? fmt::format("{}m", seconds / 60) : fmt::format("{}s", seconds);
}

}  // namespace cordon::cli
