#pragma once

#include <string>

#include "platform/base/result.h"

namespace cordon::sentry {

class Task;

// At most the first `limit` bytes. EINVAL unless it is a regular file, so this never waits long.
Result<std::string> read_small_file(Task& task, std::string_view path, size_t limit);

}  // namespace cordon::sentry
