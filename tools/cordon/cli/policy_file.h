// Reads the TOML of --policy. What the keys mean is the Parser's business.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "platform/base/result.h"

namespace cordon::cli {

// One value, as it would be typed after an option.
struct Setting {
  enum class Shape : uint8_t { kValue, kTruth, kElement, kEmptyList, kUnusable };

  std::string key;
  std::string value;
  Shape shape = Shape::kValue;
  uint32_t line = 0;
  std::string variable;  // Its name, if it is in [env].
};

// In the file's order, with one for each element of a list, and NAME=VALUE for each of [env].
Outcome<std::vector<Setting>> parse_policy(std::string_view text);

// The file of `cordon serve`. Each table in [templates] is like a policy.
struct ServerSettings {
  std::vector<Setting> own;
  std::map<std::string, std::vector<Setting>> templates;
};
Outcome<ServerSettings> parse_server_settings(std::string_view text);

}  // namespace cordon::cli
