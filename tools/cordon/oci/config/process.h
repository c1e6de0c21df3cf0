#pragma once

#include "sentry/control/protocol.h"
#include "tools/cordon/oci/json/json.h"

namespace cordon::oci {

// A configuration's `process`, which is also what `exec --process` reads.
struct Process {
  control::Command command;
  bool has_terminal = false;
  control::WindowSize size;
};

Process read_process(const Field& process);

// Without root a container has only one id, and another user could not own its own files.
Outcome<void> check_user(const control::Command& command);

// Gives a variable its value, in place of any that it had. `variable` is NAME=VALUE.
void set_variable(control::Command& command, const std::string& variable);

}  // namespace cordon::oci
