// Namespaces for a test to change without touching the host's.
#pragma once

#include "tests/syscalls/harness.h"

namespace cordon::conformance {

// Whether the file took all of `text`.
bool write_setting(const std::string& path, const std::string& text);

// Whether loopback could be brought up.
bool raise_loopback();

// Makes the caller root of a new user namespace, and unshares `kinds` there. Skips the test on a
// host that does not allow that.
void enter_namespaces(int kinds);

}  // namespace cordon::conformance
