#include "platform/base/kernel_text.h"

#include <fcntl.h>

#include <array>
#include <charconv>

#include "platform/base/ascii.h"
#include "platform/base/host_io.h"

namespace cordon::host {

Result<std::string> read_text(const std::string& path) {
  const UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.valid()) return Errno::last();
  std::string text;
  std::array<std::byte, 4096> chunk{};
  while (const size_t size = TRY(read(file.get(), chunk)))
    text += as_text(Bytes(chunk).first(size));
  return text;
}

Result<void> write_text(const char* path, std::string_view text) {
  const UniqueFd file(open(path, O_WRONLY | O_CLOEXEC));
  if (!file.valid()) return Errno::last();
  TRY(write(file.get(), text_bytes(text)));
  return {};
}

std::optional<std::string_view> field_of(std::string_view text, std::string_view key) {
  for (const std::string_view line : split(text, '\n')) {
    if (line.starts_with(key)) return trim(line.substr(key.size()));
  }
  return std::nullopt;
}

uint64_t number_of(std::string_view text, std::string_view key) {
  const std::string_view field = field_of(text, key).value_or("0");
  uint64_t number = 0;
  std::from_chars(field.begin(), field.end(), number);
  return number;
}

}  // namespace cordon::host
