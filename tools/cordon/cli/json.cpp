#include "tools/cordon/cli/json.h"

#include <fmt/core.h>

#include "platform/base/log.h"

namespace cordon::cli {

std::string json_string(std::string_view text) {
  std::string json = "\"";
  while (!text.empty()) {
    const size_t length = printable_length(text);
    const auto byte = static_cast<uint8_t>(text[0]);
    if (byte == '"' || byte == '\\') json += '\\';
    if (length == 0) {
      json += byte < 0x80 ? fmt::format("\\u{:04x}", byte) : fmt::format("\\\\x{:02x}", byte);
    }
    json += text.substr(0, length);
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return json + '"';
}

JsonObject& JsonObject::texts(std::string_view key, std::span<const std::string> values) {
  std::string list;
  for (const std::string& value : values) list += (list.empty() ? "" : ", ") + json_string(value);
  return raw(key, "[" + list + "]");
}

JsonObject& JsonObject::raw(std::string_view key, std::string_view json) {
  members_ += fmt::format("{}\"{}\": {}", members_.empty() ? "" : ", ", key, json);
  return *this;
}

JsonObject& JsonObject::append(const JsonObject& other) {
  members_ += (members_.empty() || other.members_.empty() ? "" : ", ") + other.members_;
  return *this;
}

}  // namespace cordon::cli
