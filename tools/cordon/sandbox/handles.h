#pragma once

#include <vector>

#include "tools/cordon/sandbox/sandbox.h"

namespace cordon::sandbox {

// Fills in the streams and the terminal of `request`, and returns the descriptors to send with it.
// Refuses any that would give the sentry more than a stream: a directory, a device, a terminal, or
// a socket that could reach anything but its pair.
Outcome<std::vector<int>> describe_stdio(const Stdio& stdio, control::Spawn& request);

}  // namespace cordon::sandbox
