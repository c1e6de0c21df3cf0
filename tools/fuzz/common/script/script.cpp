#include "tools/fuzz/common/script/script.h"

#include <charconv>
#include <cstdlib>

#include "platform/base/ascii.h"

namespace cordon::fuzz {
namespace {

constexpr size_t kLongestWord = 20'000;

std::string unescaped(std::string_view word) {
  std::string text;
  for (size_t at = 0; at < word.size(); ++at) {
    auto byte = static_cast<uint8_t>(word[at]);
    if (byte == '%' && at + 2 < word.size()) {
      const char* digits = &word[at + 1];
      at += static_cast<size_t>(std::from_chars(digits, digits + 2, byte, 16).ptr - digits);
    }
    text += static_cast<char>(byte);
  }
  return text;
}

}  // namespace

Line::Line(std::string_view text) : words_(split(text, ' ')) {}

std::string Line::expanded() {
  std::string_view rest = is_spent() ? "-" : words_[next_++];
  if (rest == "-") return "";
  std::string word;
  for (;;) {
    const size_t open = rest.find('{');
    const size_t close = rest.find('}', open);
    if (close == std::string_view::npos) return word.append(rest);
    word += rest.substr(0, open);
    const std::string_view part = rest.substr(open + 1, close - open - 1);
    uint16_t count = 0;
    rest = {std::from_chars(rest.begin() + close + 1, rest.end(), count).ptr, rest.end()};
    for (; count > 0 && word.size() + part.size() <= kLongestWord; --count) word += part;
  }
}

std::string Line::text() { return unescaped(expanded()); }

std::vector<std::string> Line::names() {
  const std::string word = expanded();
  std::vector<std::string> names;
  if (word.empty()) return names;
  for (const std::string_view name : split(word, '/')) names.push_back(unescaped(name));
  return names;
}

std::optional<uint64_t> Line::wide_number() {
  const std::string word = expanded();
  return word.empty() ? std::nullopt : std::optional(strtoull(word.c_str(), nullptr, 0));
}

std::vector<Line> read_script(std::span<const uint8_t> input, size_t limit) {
  std::vector<Line> lines;
  const std::string_view text(reinterpret_cast<const char*>(input.data()), input.size());
  for (const std::string_view line : split(text, '\n')) {
    if (!line.empty() && lines.size() < limit) lines.emplace_back(line);
  }
  return lines;
}

}  // namespace cordon::fuzz
