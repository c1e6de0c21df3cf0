#include "sentry/control/home.h"

#include <algorithm>

#include "platform/base/ascii.h"
#include "sentry/control/small_file.h"
#include "sentry/kernel/task.h"

namespace cordon::sentry {
namespace {

std::string find_home(Task& task) {
  constexpr size_t kUidField = 2;
  constexpr size_t kHomeField = 5;
  const std::string uid = std::to_string(task.credentials().uid.real);
  const std::string text = read_small_file(task, "/etc/passwd", kMiB).value_or("");
  for (const std::string_view line : split(text, '\n')) {
    const auto fields = split(trim(line), ':');
    if (fields.size() <= kHomeField || fields[kUidField] != uid) continue;
    const std::string_view home = fields[kHomeField].substr(0, fields[kHomeField].find('\0'));
    if (!home.empty()) return std::string(home);
  }
  return "/";
}

}  // namespace

void add_home(Task& task, std::vector<std::string>& environment) {
  std::erase(environment, "HOME=");
  const auto sets_home = [](const std::string& variable) { return variable.starts_with("HOME="); };
  if (std::ranges::none_of(environment, sets_home))
    environment.push_back("HOME=" + find_home(task));
}

}  // namespace cordon::sentry
