#include "tools/cordon/oci/runtime/journal.h"

#include <fcntl.h>
#include <unistd.h>

#include <fmt/core.h>

#include "platform/base/host_io.h"
#include "platform/base/log.h"
#include "tools/cordon/oci/registry/record.h"

namespace cordon::oci {
namespace {

constexpr int kMaxWarnings = 200;
constexpr size_t kLongestWarning = 1024;

}  // namespace

Outcome<void> Journal::open(const Globals& globals) {
  is_json_ = globals.logs_json;
  is_watched_ = globals.debug || isatty(STDERR_FILENO) != 0;
  if (globals.log.empty()) return {};
  file_.reset(
      ::open(globals.log.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY, 0644));
  if (!file_.valid()) return failure("cannot open the log " + globals.log, Errno::last());
  return {};
}

void Journal::error(std::string_view message) const {
  log_line(message);
  if (file_.valid()) append("error", message);
}

void Journal::warning(std::string_view message) {
  if (warnings_ > kMaxWarnings) return;
  message = ++warnings_ > kMaxWarnings ? "further warnings are left out"
                                       : message.substr(0, kLongestWarning);
  if (file_.valid()) return append("warning", message);
  if (is_watched_) log_line(message);
}

// Engines show the message to people, so it is made printable even inside JSON.
void Journal::append(const char* level, std::string_view message) const {
  const Json text = printable(message);
  const std::string line =
      is_json_ ? Json::object().set("level", level).set("msg", text).set("time", timestamp()).line()
               : fmt::format("time=\"{}\" level={} msg={}", timestamp(), level, text.line());
  // There is nowhere to report a failure to report.
  ignore(host::write(file_.get(), text_bytes(line)));
}

}  // namespace cordon::oci
