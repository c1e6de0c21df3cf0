#pragma once

#include "sentry/loader/program.h"
#include "sentry/syscalls/arguments.h"

namespace cordon::sentry {

// Copies execve's two lists into `program`. Either may be null. The charge is for their memory.
Result<Charge> read_exec_strings(Task& task, In<Address> arguments, In<Address> environment,
                                 Program& program);

}  // namespace cordon::sentry
