#include "tools/cordon/cli/trace_output.h"

#include "platform/base/log.h"
#include "sentry/control/protocol.h"

namespace cordon::cli {

void write_trace_line(OutputFile* file, std::string_view text) {
  text = text.substr(0, control::Tracing::kMaxLine);
  if (file == nullptr) return log_line(text);
  const std::string line = printable(text) + '\n';
  ignore(file->write(text_bytes(line)));  // The file remembers a failure.
}

}  // namespace cordon::cli
