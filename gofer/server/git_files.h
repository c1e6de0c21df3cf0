// Which files tell git what to run, or where else to look for that: hooks, settings and pointers.
#pragma once

#include "gofer/server/rules.h"
#include "platform/base/function_ref.h"

namespace cordon::gofer {

// Whether the directory at these names has an entry HEAD, as every git directory does.
using HasHead = FunctionRef<bool(Names)>;

// Whether a file of this type at `path` is one, or would turn its directory into a git directory.
bool controls_git(Names path, uint32_t type, HasHead has_head);

// Whether `path` is named .git, or lies in a git directory.
bool belongs_to_git(Names path, HasHead has_head);

}  // namespace cordon::gofer
