// Bytes as text, the ways that HTTP has it.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace cordon {

std::string to_base64(std::string_view bytes);
// Takes the alphabet for URLs too, and needs no padding.
std::optional<std::string> from_base64(std::string_view text);
std::string to_hex(std::string_view bytes);
// A % without two hex digits stays as it is.
std::string percent_decoded(std::string_view text);

}  // namespace cordon
