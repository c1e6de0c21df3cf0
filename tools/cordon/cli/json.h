// Writes JSON that is safe to show on a terminal.
#pragma once

#include <cstdint>
#include <span>
#include <string>

namespace cordon::cli {

// A byte that is not part of printable UTF-8 or of ASCII becomes the four characters \xNN.
std::string json_string(std::string_view text);

// An object on one line. Keys are our own, and need no escaping.
class JsonObject {
 public:
  JsonObject& text(std::string_view key, std::string_view value) {
    return raw(key, json_string(value));
  }
  JsonObject& text_if_any(std::string_view key, std::string_view value) {
    return value.empty() ? *this : text(key, value);
  }
  JsonObject& number(std::string_view key, int64_t value) {
    return raw(key, std::to_string(value));
  }
  JsonObject& texts(std::string_view key, std::span<const std::string> values);
  JsonObject& raw(std::string_view key, std::string_view json);
  JsonObject& append(const JsonObject& other);

  [[nodiscard]] std::string finish() const { return "{" + members_ + "}"; }

 private:
  std::string members_;
};

}  // namespace cordon::cli
