#pragma once

#include "sentry/loader/program.h"

namespace cordon::sentry {

// Makes `task` run `program`. This is past the point where Linux can still return an error: on
// failure the task is as it was, and the caller kills it.
Result<void> execute(Task& task, const Program& program);

}  // namespace cordon::sentry
