#pragma once

#include "sentry/loader/program.h"

namespace cordon::sentry {

// Makes `task` run `program`. This is past the point where Linux can still return an error: on
// failure the caller kills the task, unless the error is EAGAIN, which leaves it as it was.
Result<void> execute(Task& task, const Program& program);

}  // namespace cordon::sentry
