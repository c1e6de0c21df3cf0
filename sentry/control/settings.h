// A container's sysctls, which go through its own /proc/sys.
#pragma once

#include <string>

#include "platform/base/result.h"

namespace cordon::sentry {

class Task;

// A setting that is fixed can still be given the value that it has.
Result<void> write_setting(Task& task, const std::string& path, const std::string& text);
Failure explain_setting(const std::string& path, Errno error);

}  // namespace cordon::sentry
