#include "platform/base/result.h"

#include <cstring>

#include <fmt/core.h>

namespace cordon {

std::string Errno::text() const {
  const char* description = strerrordesc_np(code);
  return description != nullptr ? description : fmt::format("error {}", code);
}

Failure failure(std::string_view what, Errno error) {
  return {fmt::format("{}: {}", what, error.text())};
}

}  // namespace cordon
