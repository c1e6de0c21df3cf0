#include "tools/cordon/text/timestamps.h"

#include <chrono>
#include <ctime>

#include <fmt/core.h>

#include "tools/cordon/text/text.h"

namespace cordon {

using std::chrono::days;

Duration time_of_day() {
  return Duration::nanoseconds(
      std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count());
}

// Not by gmtime, which would read the files of a time zone.
std::string format_time(Duration time, size_t digits) {
  const auto second =
      std::chrono::floor<std::chrono::seconds>(std::chrono::nanoseconds(time.in_nanoseconds()));
  const days day = std::chrono::floor<days>(second);
  const std::chrono::year_month_day date{std::chrono::sys_days(day)};
  const std::chrono::hh_mm_ss clock(second - day);
  const std::string fraction =
      fmt::format("{:09}", (time.subsecond_nanoseconds() + 1'000'000'000) % 1'000'000'000);
  return fmt::format("{}-{:02}-{:02}T{:02}:{:02}:{:02}.{}Z", int{date.year()},
                     unsigned{date.month()}, unsigned{date.day()}, clock.hours().count(),
                     clock.minutes().count(), clock.seconds().count(), fraction.substr(0, digits));
}

std::optional<Duration> parse_time(std::string_view text) {
  const std::string whole(text);
  tm parts{};
  const char* rest = strptime(whole.c_str(), "%Y-%m-%dT%H:%M:%S", &parts);
  if (rest == nullptr) return std::nullopt;
  std::string fraction;
  if (*rest == '.') {
    for (++rest; *rest >= '0' && *rest <= '9'; ++rest) fraction += *rest;
  }
  fraction.resize(9, '0');
  rest = strptime(rest, "%z", &parts);
  if (rest == nullptr || *rest != '\0') return std::nullopt;
  const int64_t offset = parts.tm_gmtoff;
  return Duration::seconds(timegm(&parts) - offset) +
         Duration::nanoseconds(parse_number(fraction).value_or(0));
}

}  // namespace cordon
