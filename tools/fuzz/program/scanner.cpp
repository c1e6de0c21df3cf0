#include "tools/fuzz/program/scanner.h"

#include <charconv>

#include <fmt/core.h>

namespace cordon::program {
namespace {

bool is_name_part(char letter) {
  return letter == '_' || (letter >= '0' && letter <= '9') || (letter >= 'a' && letter <= 'z') ||
         (letter >= 'A' && letter <= 'Z');
}

template <class T>
bool read_whole(std::string_view digits, int base, T& number) {
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number, base);
  return error == std::errc() && end == digits.end();
}

size_t length_of_word(std::string_view text) {
  size_t length = 0;
  while (length < text.size() && is_name_part(text[length])) ++length;
  return length;
}

}  // namespace

void Scanner::skip_blanks() {
  while (next() == ' ' || next() == '\t' || next() == '\r') rest_.remove_prefix(1);
  if (next() == '#') rest_ = {};
}

bool Scanner::accept(char mark) {
  if (at_end() || next() != mark) return false;
  rest_.remove_prefix(1);
  if (mark != '"') skip_blanks();
  return true;
}

Outcome<void> Scanner::expect(char mark) {
  if (!accept(mark)) return unexpected(fmt::format("`{}`", mark));
  return {};
}

std::string_view Scanner::name() {
  const std::string_view word = rest_.substr(0, at_number() ? 0 : length_of_word(rest_));
  rest_.remove_prefix(word.size());
  skip_blanks();
  return word;
}

Outcome<uint64_t> Scanner::number() {
  const bool is_negative = accept('-');
  const std::string_view word = rest_.substr(0, length_of_word(rest_));
  const bool is_hex = word.starts_with("0x");
  uint64_t number = 0;
  if (!read_whole(word.substr(is_hex ? 2 : 0),
                  is_hex                  ? 16
                  : word.starts_with('0') ? 8
                                          : 10,
                  number)) {
    return unexpected("a number of up to 64 bits");
  }
  rest_.remove_prefix(word.size());
  skip_blanks();
  return is_negative ? -number : number;
}

Outcome<char> Scanner::escape() {
  constexpr std::string_view kWritten = "nrt0\\\"";
  constexpr std::string_view kMeant{"\n\r\t\0\\\"", kWritten.size()};
  if (const size_t known = kWritten.find(next()); known != std::string_view::npos) {
    rest_.remove_prefix(1);
    return kMeant[known];
  }
  uint8_t code = 0;
  if (next() != 'x' || rest_.size() < 3 || !read_whole(rest_.substr(1, 2), 16, code)) {
    return unexpected(R"(n, r, t, 0, \, " or xNN after the backslash)");
  }
  rest_.remove_prefix(3);
  return static_cast<char>(code);
}

Outcome<std::string> Scanner::text() {
  std::string text;
  while (!at_end()) {
    const char letter = next();
    rest_.remove_prefix(1);
    if (letter == '"') {
      skip_blanks();
      return text;
    }
    text += letter == '\\' ? TRY(escape()) : letter;
  }
  return Failure{"the string has no closing quote"};
}

Failure Scanner::unexpected(std::string_view wanted) const {
  if (at_end()) return {fmt::format("expected {}, but the line ends", wanted)};
  return {fmt::format("expected {} at `{}`", wanted, rest_.substr(0, 24))};
}

}  // namespace cordon::program
