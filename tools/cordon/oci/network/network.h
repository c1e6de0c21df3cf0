// Connects a sandbox to the network namespace that this process is in.
#pragma once

#include <memory>

#include "tools/cordon/sandbox/sandbox.h"

namespace cordon::oci {

// Destroying it undoes what it has changed in the namespace.
class Network {
 public:
  // Whether the namespace was made for the container, or other processes use it too.
  enum class Tenancy : uint8_t { kSole, kShared };

  // For a namespace that has just been made.
  static Outcome<void> raise_loopback();
  // Reads the interfaces as they are now. Call it once, before any guest code runs.
  // `may_bind_low_ports`: whether the container has CAP_NET_BIND_SERVICE.
  static Outcome<std::unique_ptr<Network>> attach(sandbox::Sandbox& sandbox, Tenancy tenancy,
                                                  bool may_bind_low_ports);
  virtual ~Network() = default;
};

}  // namespace cordon::oci
