// The second half of exec: building the new address space.
#pragma once

#include "sentry/kernel/credentials.h"
#include "sentry/loader/program.h"
#include "sentry/mm/memory.h"

namespace cordon::sentry {

struct LoadedProgram {
  std::shared_ptr<Memory> memory;
  Address entry;
  Address stack;
};

// `credentials` are those that the program will run with.
Result<LoadedProgram> load_program(Task& task, const Program& program,
                                   const Credentials& credentials);

}  // namespace cordon::sentry
