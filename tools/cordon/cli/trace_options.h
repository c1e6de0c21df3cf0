#pragma once

#include <optional>
#include <string>

#include "platform/base/result.h"
#include "sentry/control/protocol.h"

namespace cordon::cli {

class Parser;

struct TraceOptions {
  bool is_asked_for = false;
  // Any of the other options asks for it too.
  std::optional<control::Tracing> details;
  std::string file;

  [[nodiscard]] std::optional<control::Tracing> tracing() const {
    return is_asked_for ? details.value_or(control::Tracing{}) : details;
  }
};

void add_trace_options(Parser& parser, TraceOptions& options);

}  // namespace cordon::cli
