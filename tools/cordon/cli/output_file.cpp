#include "tools/cordon/cli/output_file.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <climits>

#include <fmt/core.h>

#include "platform/base/arithmetic.h"
#include "platform/base/host_io.h"
#include "platform/base/log.h"
#include "tools/cordon/cli/quantities.h"
#include "tools/cordon/text/text.h"

namespace cordon::cli {
namespace {

// While a pipe is full the sandbox waits, and so may the launcher's signals.
constexpr int kPatienceMilliseconds = 10'000;
// Records may overtake the news that the command has started. So many mean that it has.
constexpr size_t kMostWaiting = 4 * kMiB;

Result<void> write_all(int file, Bytes bytes) {
  while (!bytes.empty()) {
    const Result<size_t> written = host::write(file, bytes);
    if (!written.failed_with(EAGAIN)) {
      bytes = bytes.subspan(TRY(Result<size_t>(written)));
    } else if (TRY(host::poll(file, POLLOUT, kPatienceMilliseconds)) == 0) {
      return Errno{ETIMEDOUT};
    }
  }
  return {};
}

bool is_same(const struct stat& one, const struct stat& other) {
  return one.st_dev == other.st_dev && one.st_ino == other.st_ino;
}

std::optional<int> descriptor_named(const std::string& path) {
  if (path == "/dev/stdin") return STDIN_FILENO;
  if (path == "/dev/stdout") return STDOUT_FILENO;
  if (path == "/dev/stderr") return STDERR_FILENO;
  const std::string parent = parent_path(path);
  if (parent != "/dev/fd" && parent != "/proc/self/fd") return std::nullopt;
  const auto number = parse_number(relative_path(path, parent));
  if (!number || *number > INT_MAX) return std::nullopt;
  return static_cast<int>(*number);
}

// What was inherited cannot be close-on-exec, and each of the launcher's own is.
bool is_callers_output(int fd) {
  return fcntl(fd, F_GETFD) == 0 && (fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDONLY;
}

std::optional<int> stream_writing_to(const struct stat& file) {
  for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) {
    const Result<struct stat> stream = host::status(fd);
    if (stream.ok() && is_same(*stream, file) && is_callers_output(fd)) return fd;
  }
  return std::nullopt;
}

Result<UniqueFd> share_offset(int fd) {
  UniqueFd copy(fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
  if (!copy.valid()) return Errno::last();
  return copy;
}

std::string name_of(const OutputFile::Request& request) {
  return fmt::format("{} '{}'", request.option, request.path);
}

}  // namespace

Result<UniqueFd> share_with_caller(const std::string& path, const struct stat& file) {
  if (!S_ISREG(file.st_mode)) return UniqueFd();
  const std::optional<int> named = descriptor_named(path);
  const std::optional<int> fd =
      named && is_callers_output(*named) ? named : stream_writing_to(file);
  return fd ? share_offset(*fd) : UniqueFd();
}

Outcome<std::unique_ptr<OutputFile>> OutputFile::open(Request request) {
  const std::string what = name_of(request);
  const std::optional<int> named = descriptor_named(request.path);
  if (named && !is_callers_output(*named)) return Failure{what + ": it is not open for writing"};

  // An earlier guest may have left a link or a FIFO there. /dev/fd/N is a link too. A pipe is
  // opened anew, so that O_NONBLOCK does not reach its other writers.
  const bool is_plain = !is_kernel_tree(request.path);
  const int flags = O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
  const int how = is_plain ? O_CREAT | O_NOFOLLOW : O_APPEND;
  UniqueFd file(::open(request.path.c_str(), flags | how, S_IRUSR | S_IWUSR));
  if (!file.valid()) {
    const Errno error = Errno::last();
    if (error == ENXIO) return Failure{what + ": nothing reads it; start the reader first"};
    return failure(what, error);
  }
  const struct stat status = TRY(host::status(file.get()).context(what));
  UniqueFd shared = TRY(share_with_caller(request.path, status).context(what));
  const bool is_replaced = S_ISREG(status.st_mode) && is_plain && !shared.valid();
  if (shared.valid()) file = std::move(shared);
  return std::make_unique<OutputFile>(std::move(request), std::move(file), status, is_replaced);
}

Outcome<std::unique_ptr<OutputFile>> OutputFile::on_stderr(std::string contents) {
  UniqueFd file = TRY(share_offset(STDERR_FILENO).context("stderr"));
  const struct stat status = TRY(host::status(file.get()).context("stderr"));
  Request request{.contents = std::move(contents), .limit = UINT64_MAX};
  auto output = std::make_unique<OutputFile>(std::move(request), std::move(file), status, false);
  output->begin();
  return output;
}

OutputFile::OutputFile(Request request, UniqueFd file, const struct stat& status, bool is_replaced)
    : request_(std::move(request)),
      file_(std::move(file)),
      status_(status),
      is_replaced_(is_replaced) {}

std::string OutputFile::name() const { return name_of(request_); }

bool OutputFile::is_at(const std::string& path) const {
  struct stat other {};
  return stat(path.c_str(), &other) == 0 && is_same(status_, other);
}

void OutputFile::begin() {
  const std::lock_guard lock(mutex_);
  begin_locked();
}

void OutputFile::begin_locked() {
  if (std::exchange(has_begun_, true)) return;
  if (is_replaced_) {
    if (const Result<void> emptied = host::truncate(file_.get(), 0); !emptied.ok()) {
      result_ = emptied;
      return;
    }
  }
  put(std::exchange(waiting_, {}));
}

Result<void> OutputFile::write(Bytes record) {
  const std::lock_guard lock(mutex_);
  if (!result_.ok()) return result_;
  if (is_regular() && record.size() > request_.limit - size_ - waiting_.size()) {
    result_ = Errno{ERANGE};
  } else if (has_begun_) {
    put(record);
  } else {
    waiting_.insert(waiting_.end(), record.begin(), record.end());
    if (waiting_.size() > kMostWaiting) begin_locked();
  }
  return result_;
}

void OutputFile::put(Bytes records) {
  const Result<void> written = write_all(file_.get(), records);
  if (written.ok()) {
    size_ += records.size();
    return;
  }
  result_ = written;
  if (is_replaced_) ignore(host::truncate(file_.get(), size_));
}

Outcome<int> OutputFile::finish(Outcome<int> status) const {
  const std::lock_guard lock(mutex_);
  if (result_.ok() || !has_begun_) return status;
  if (result_.failed_with(ERANGE)) {
    log_line(fmt::format("{} in {} stopped at its limit of {}; --record-limit SIZE sets that",
                         request_.contents, request_.path, spell_size(request_.limit)));
    return status;
  }
  if (result_.failed_with(ETIMEDOUT)) return incomplete(status, "its reader stopped reading");
  return incomplete(status, result_.error().text());
}

Failure OutputFile::incomplete(const Outcome<int>& status, std::string_view reason) const {
  if (!status.ok()) log_line(status.error().message);
  const std::string place = request_.path.empty() ? "on stderr" : "in " + request_.path;
  return Failure{fmt::format("{} {} is incomplete: {}", request_.contents, place, reason)};
}

}  // namespace cordon::cli
