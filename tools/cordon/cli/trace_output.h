#pragma once

#include <string_view>

#include "tools/cordon/cli/output_file.h"

namespace cordon::cli {

// Writes a line of --strace to `file`, or to the log if that is null. `text` is the sentry's, and
// may hold anything. It becomes one printable line.
void write_trace_line(OutputFile* file, std::string_view text);

}  // namespace cordon::cli
