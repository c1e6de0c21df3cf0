#include "tools/cordon/cli/trace_output.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <fmt/core.h>

#include "platform/base/host_io.h"
#include "platform/base/log.h"
#include "tools/cordon/cli/quantities.h"
#include "tools/cordon/text/text.h"

namespace cordon::cli {
namespace {

constexpr uint64_t kDefaultLimit = kGiB;
// While a pipe is full the sandbox waits, and so do the launcher's signals.
constexpr int kPatienceMilliseconds = 10'000;

Result<void> write_all(int file, std::string_view text) {
  while (!text.empty()) {
    const Result<size_t> written = host::write(file, text_bytes(text));
    if (!written.failed_with(EAGAIN)) {
      text.remove_prefix(TRY(Result<size_t>(written)));
    } else if (TRY(host::poll(file, POLLOUT, kPatienceMilliseconds)) == 0) {
      return Errno{ETIMEDOUT};
    }
  }
  return {};
}

}  // namespace

Outcome<TraceOutput> TraceOutput::open(const std::optional<control::Tracing>& tracing,
                                       const std::string& path,
                                       std::optional<uint64_t> disk_limit) {
  TraceOutput output;
  output.is_json_ = tracing && tracing->is_json;
  if (path.empty()) return output;
  output.path_ = path;
  output.limit_ = disk_limit.value_or(kDefaultLimit);
  // An earlier guest may have left a link or a FIFO there. /dev/stdout is a link too, and may lead
  // to a file that others are writing.
  output.is_replaced_ = !is_kernel_tree(path);
  const int how = output.is_replaced_ ? O_NOFOLLOW | O_TRUNC : O_APPEND;
  const int flags = O_WRONLY | O_CREAT | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
  output.file_.reset(::open(path.c_str(), flags | how, S_IRUSR | S_IWUSR));
  if (output.file_.valid()) return output;
  const Errno error = Errno::last();
  const std::string what = fmt::format("--strace-file '{}'", path);
  if (error == ENXIO) return Failure{what + ": nothing reads it; start the reader first"};
  return failure(what, error);
}

void TraceOutput::add(std::string_view text) {
  text = text.substr(0, control::Tracing::kMaxLine);
  if (file_.valid()) {
    if (written_.ok()) written_ = append(printable(text) + '\n');
  } else if (!is_json_) {
    log_line(text);
  } else if (written_.ok()) {
    written_ = write_all(STDERR_FILENO, printable(text) + '\n');
  }
}

Result<void> TraceOutput::append(std::string_view line) {
  if (line.size() > limit_ - size_) return Errno{ERANGE};
  const Result<void> written = write_all(file_.get(), line);
  if (written.ok()) {
    size_ += line.size();
  } else if (is_replaced_) {
    ignore(host::truncate(file_.get(), size_));  // To whole lines. A pipe cannot be.
  }
  return written;
}

Outcome<int> TraceOutput::finish(Outcome<int> status) const {
  if (written_.ok()) return status;
  const std::string what = file_.valid() ? "the trace in " + path_ : "the trace on stderr";
  if (written_.failed_with(ERANGE)) {
    log_line(fmt::format("{} stopped at its limit of {}; --disk SIZE sets that", what,
                         spell_size(limit_)));
    return status;
  }
  if (!status.ok()) log_line(status.error().message);
  if (written_.failed_with(ETIMEDOUT))
    return Failure{what + " is incomplete: its reader stopped reading"};
  return failure(what + " is incomplete", written_.error());
}

}  // namespace cordon::cli
