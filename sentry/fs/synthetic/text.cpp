#include "sentry/fs/synthetic/text.h"

#include <charconv>

namespace cordon::sentry::synthetic {

void Text::append(std::string_view text) {
  // A string may have twice the room that it uses.
  if (status_.ok()) status_ = charge_.resize(2 * (string_.size() + text.size()));
  if (status_.ok()) string_ += text;
}

std::string octal_escaped(std::string_view text, std::string_view special) {
  std::string escaped;
  for (const char c : text) {
    if (special.find(c) == std::string_view::npos) {
      escaped += c;
    } else {
      escaped += fmt::format("\\{:03o}", int{c});
    }
  }
  return escaped;
}

std::string cpu_mask(const std::vector<bool>& cpus) {
  std::string mask;
  for (size_t digit = (cpus.size() + 3) / 4; digit-- > 0;) {
    size_t value = 0;
    for (size_t cpu = 4 * digit; cpu < std::min(4 * digit + 4, cpus.size()); ++cpu) {
      if (cpus[cpu]) value |= size_t{1} << cpu % 4;
    }
    mask += fmt::format("{:x}", value);
    if (digit % 8 == 0 && digit != 0) mask += ',';
  }
  return mask;
}

std::string cpu_list(const std::vector<bool>& cpus) {
  std::string list;
  for (size_t cpu = 0; cpu < cpus.size(); ++cpu) {
    if (!cpus[cpu]) continue;
    const size_t first = cpu;
    while (cpu + 1 < cpus.size() && cpus[cpu + 1]) ++cpu;
    if (!list.empty()) list += ',';
    list += first == cpu ? std::to_string(cpu) : fmt::format("{}-{}", first, cpu);
  }
  return list;
}

Result<std::vector<int64_t>> parse_integers(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\n";
  std::vector<int64_t> numbers;
  text = text.substr(0, text.find('\0'));
  while (text.find_first_not_of(kBlanks) != std::string_view::npos) {
    text.remove_prefix(text.find_first_not_of(kBlanks));
    const std::string_view word = text.substr(0, text.find_first_of(kBlanks));
    text.remove_prefix(word.size());
    // The largest settings fit only in an unsigned word, and are kept as its bits.
    const bool is_negative = word.starts_with('-');
    uint64_t size = 0;
    const auto [end, error] =
        std::from_chars(word.begin() + (is_negative ? 1 : 0), word.end(), size);
    if (error != std::errc() || end != word.end()) return Errno{EINVAL};
    numbers.push_back(static_cast<int64_t>(is_negative ? 0 - size : size));
  }
  if (numbers.empty()) return Errno{EINVAL};
  return numbers;
}

}  // namespace cordon::sentry::synthetic
