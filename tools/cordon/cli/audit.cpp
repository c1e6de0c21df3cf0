#include "tools/cordon/cli/audit.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <ctime>

#include <fmt/core.h>

#include "platform/base/arithmetic.h"
#include "platform/base/host_io.h"
#include "tools/cordon/cli/output_file.h"
#include "tools/cordon/text/text.h"
#include "tools/cordon/text/timestamps.h"

namespace cordon::cli {
namespace {

uint64_t allowance_for(std::string_view event) {
  return event == "exec" || event == "write" || event == "connect" ? 8 * kMiB : 512 * kKiB;
}

// Programs try what fails again and again.
bool is_told_once(std::string_view event) { return event == "refusal" || event == "unsupported"; }

std::string line_for(const AuditRecord& record) {
  JsonObject object;
  object.text("time", format_time(time_of_day()))
      .text("role", record.role)
      .text("event", record.event);
  return object.text_if_any("reason", record.reason).append(record.details).finish() + "\n";
}

}  // namespace

Outcome<Audit> Audit::open(const std::string& path) {
  Audit audit;
  if (path.empty()) return audit;
  audit.path_ = path;
  const std::string what = fmt::format("--audit '{}'", path);
  // An earlier guest may have left a link or a FIFO there. /dev/stderr is a link too.
  const int follow = is_kernel_tree(path) ? 0 : O_NOFOLLOW;
  const int flags = O_WRONLY | O_APPEND | O_CREAT | O_NOCTTY | O_CLOEXEC;
  audit.file_.reset(::open(path.c_str(), flags | O_NONBLOCK | follow, S_IRUSR | S_IWUSR));
  if (!audit.file_.valid() || fcntl(audit.file_.get(), F_SETFL, O_APPEND) != 0) {
    return failure(what, Errno::last());
  }
  const struct stat status = TRY(host::status(audit.file_.get()).context(what));
  UniqueFd shared = TRY(share_with_caller(path, status).context(what));
  if (shared.valid()) audit.file_ = std::move(shared);
  return audit;
}

void Audit::add(const AuditRecord& record) {
  if (!is_on()) return;
  const Kind kind{record.role, record.event, record.reason};
  Account& account = accounts_[kind];
  const std::string details = record.details.finish();
  if (account.seen.contains(details)) {
    ++account.repeats;
    return;
  }
  if (account.used >= allowance_for(record.event)) {
    // Now and then, in case the launcher is killed.
    if (++account.dropped >= account.next_tally) tally(kind, account);
    return;
  }
  if (is_told_once(record.event)) account.seen.insert(details);
  const std::string line = line_for(record);
  account.used += line.size();
  write(line);
}

void Audit::tally(const Kind& kind, Account& account) {
  const auto& [role, event, reason] = kind;
  AuditRecord record{"launcher", "dropped"};
  record.details.text("of_role", role).text("of_event", event).text_if_any("of_reason", reason);
  record.details.number("count", std::exchange(account.dropped, 0));
  record.details.number("repeats", std::exchange(account.repeats, 0));
  account.next_tally *= 4;
  write(line_for(record));
}

Outcome<void> Audit::finish(const AuditRecord& last) {
  if (!is_on()) return {};
  for (auto& [kind, account] : accounts_) {
    if (account.dropped != 0 || account.repeats != 0) tally(kind, account);
  }
  write(line_for(last));
  if (error_) return failure(fmt::format("the audit in {} is incomplete", path_), *error_);
  return {};
}

void Audit::write(const std::string& line) {
  // A descriptor of the caller's may lack O_APPEND. A pipe has no end to seek.
  ignore(host::seek(file_.get(), 0, SEEK_END));
  for (Bytes rest = text_bytes(line); !rest.empty() && !error_;) {
    const Result<size_t> written = host::write(file_.get(), rest);
    if (!written.ok()) error_ = written.error();
    rest = rest.subspan(written.value_or(0));
  }
}

}  // namespace cordon::cli
