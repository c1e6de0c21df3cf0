#include "platform/base/log.h"

#include <unistd.h>

#include <cstdint>

#include <fmt/core.h>

#include "platform/base/check.h"

namespace cordon {

size_t printable_length(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7f ? 1 : 0;
  if (lead < 0xc2 || lead > 0xf4) return 0;
  const size_t length = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
  if (text.size() < length) return 0;

  uint32_t code = lead & (0x7fU >> length);
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xc0) != 0x80) return 0;
    code = code << 6 | (next & 0x3f);
  }
  // The lowest two-byte characters are the C1 controls; lower codes in longer forms are overlong.
  const uint32_t lowest = length == 2 ? 0xa0 : length == 3 ? 0x800 : 0x10000;
  const bool surrogate = code >= 0xd800 && code <= 0xdfff;
  const bool breaks_line = code == 0x2028 || code == 0x2029;
  const bool reorders_text =
      (code >= 0x202a && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  return code >= lowest && code <= 0x10ffff && !surrogate && !breaks_line && !reorders_text ? length
                                                                                            : 0;
}

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const size_t length = printable_length(text);
    if (length == 0) result += fmt::format("\\x{:02x}", static_cast<uint8_t>(text[0]));
    result += text.substr(0, length);
    text.remove_prefix(length == 0 ? 1 : length);
  }
  return result;
}

void log_line(std::string_view message) {
  const std::string line = "cordon: " + printable(message) + "\n";
  // There is nowhere to report a failure to report.
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, line.data(), line.size());
}

void check_failed(const char* condition, const char* file, int line) {
  log_line(fmt::format("internal error at {}:{}: {} does not hold", file, line, condition));
  // A trap needs no host call, so it works under every filter.
  __builtin_trap();
}

}  // namespace cordon
