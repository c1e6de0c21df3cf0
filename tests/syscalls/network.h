// Gives a test a network of its own.

#pragma once

#include "tests/syscalls/harness.h"

namespace cordon::conformance {

// Moves the test to a new network namespace, where only loopback is up and ping sockets are
// allowed. Ids and capabilities stay as they were. Call it before starting any thread.
//
// Where no namespace can be made, the test stays where it is. Returns whether the network is
// private, as a sandbox's is even then: no route leads out, and no stranger holds a port.
bool enter_private_network();

// The same, but skips the test unless the network is private.
inline void need_private_network() { need(enter_private_network(), "a private network"); }

}  // namespace cordon::conformance
