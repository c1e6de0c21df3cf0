#pragma once

#include "sentry/vfs/file.h"

namespace cordon::sentry {

// F_NOTIFY: signals the owner of `directory` at the DN_* `events`, and at those that were asked for
// before. With none, it stops.
Result<void> notify_by_signal(Task& task, File& directory, Fd fd, uint32_t events);

}  // namespace cordon::sentry
