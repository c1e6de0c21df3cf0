#pragma once

#include <optional>
#include <string>

#include "platform/base/result.h"
#include "platform/base/unique_fd.h"
#include "sentry/control/protocol.h"

namespace cordon::cli {

// Where the lines of --strace go.
class TraceOutput {
 public:
  // If `path` is empty, to stderr. Otherwise it replaces that file, and never grows past
  // `disk_limit`, or 1 GiB.
  static Outcome<TraceOutput> open(const std::optional<control::Tracing>& tracing,
                                   const std::string& path, std::optional<uint64_t> disk_limit);

  // `text` is the sentry's, and may hold anything. It becomes one printable line.
  void add(std::string_view text);
  // Once the sandbox has ended. Gives `status`, or else why the file is incomplete.
  [[nodiscard]] Outcome<int> finish(Outcome<int> status) const;

 private:
  Result<void> append(std::string_view line);

  bool is_json_ = false;
  std::string path_;
  UniqueFd file_;
  bool is_replaced_ = false;  // If so, all that it holds is the trace.
  uint64_t limit_ = 0;
  uint64_t size_ = 0;
  Result<void> written_;  // ERANGE at the limit.
};

}  // namespace cordon::cli
