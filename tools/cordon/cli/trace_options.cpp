#include "tools/cordon/cli/trace_options.h"

#include <algorithm>

#include <fmt/core.h>

#include "platform/base/ascii.h"
#include "sentry/syscalls/table.h"
#include "tools/cordon/cli/parser.h"

namespace cordon::cli {
namespace {

Outcome<void> add_calls(std::string_view names, std::vector<int32_t>& numbers) {
  const std::vector<const sentry::Syscall*> rows = sentry::SyscallTable().rows();
  for (const std::string_view piece : split(names, ',')) {
    const std::string_view name = trim(piece);
    if (name.empty()) return Failure{"expected names of syscalls, as in openat,execve"};
    if (name.starts_with('!')) return Failure{"to leave calls out, name them in --strace-skip"};
    const auto row = std::find_if(rows.begin(), rows.end(),
                                  [&](const sentry::Syscall* any) { return any->name == name; });
    if (row == rows.end()) {
      return Failure{fmt::format("no syscall is named '{}'; `cordon syscalls` lists them", name)};
    }
    if (std::ranges::count(numbers, (*row)->number) == 0) numbers.push_back((*row)->number);
  }
  return {};
}

control::Tracing& details_of(TraceOptions& options) {
  return options.details ? *options.details : options.details.emplace();
}

}  // namespace

void add_trace_options(Parser& parser, TraceOptions& options) {
  parser.flag("--strace", "Print each syscall on stderr", options.is_asked_for);
  parser.list("--strace-only", "CALLS", "Trace only these, as in openat,execve",
              [&](const std::string& names) { return add_calls(names, details_of(options).only); });
  parser.list("--strace-skip", "CALLS", "Trace all but these", [&](const std::string& names) {
    return add_calls(names, details_of(options).skipped);
  });
  parser.option("--strace-file", "FILE", "Write the trace to FILE, not to stderr",
                [&](const std::string& path) -> Outcome<void> {
                  if (path.empty() || path == "-") return Failure{"name a file, or /dev/stdout"};
                  details_of(options);
                  options.file = path;
                  return {};
                });
  parser.option("--strace-format", "FORMAT", "text (the default), or json: an object on each line",
                [&](const std::string& format) -> Outcome<void> {
                  if (format != "text" && format != "json") return Failure{"expected text or json"};
                  details_of(options).is_json = format == "json";
                  return {};
                });
}

}  // namespace cordon::cli
