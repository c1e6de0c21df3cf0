#include "sentry/control/settings.h"

#include <fcntl.h>

#include <algorithm>

#include <fmt/core.h>

#include "platform/base/ascii.h"
#include "sentry/control/small_file.h"
#include "sentry/vfs/file.h"
#include "sentry/vfs/open.h"

namespace cordon::sentry {

Result<void> write_setting(Task& task, const std::string& path, const std::string& text) {
  std::string present = TRY(read_small_file(task, path, 4096));
  std::ranges::replace(present, '\t', ' ');
  if (trim(present) == trim(text)) return {};
  const FileRef file = TRY(open_file(task, kCurrentDirectory, path, O_WRONLY));
  Source source(text_bytes(text));
  TRY(file->write(task, source));
  return {};
}

Failure explain_setting(const std::string& path, Errno error) {
  std::string name = path.substr(std::min(path.size(), std::string_view("/proc/sys/").size()));
  std::ranges::replace(name, '/', '.');
  const std::string reason = error == ENOENT ? "Cordon's kernel has no such setting"
                             : error.code == EINVAL || error.code == EACCES || error.code == EPERM
                                 ? "Cordon's kernel does not take that value"
                                 : error.text();
  return {fmt::format("cannot set the sysctl {}: {}", name, reason)};
}

}  // namespace cordon::sentry
