// Connects a sandbox to the network namespace that this process is in.
#pragma once

#include <memory>

#include "tools/cordon/sandbox/sandbox.h"

namespace cordon::oci {

// Destroying it undoes what it has changed in the namespace.
class Network {
 public:
  enum class Tenancy : uint8_t {
    kSole,      // Cordon has made the namespace for the container.
    kBorrowed,  // Somebody else has made it, and no other process is in it.
    kShared,
  };

  // For a namespace that has just been made.
  static Outcome<void> raise_loopback();
  // Reads the interfaces as they are now. Call it once, before any guest code runs.
  // `may_bind_low_ports`: whether a process of the container can have the host's
  // CAP_NET_BIND_SERVICE.
  static Outcome<std::unique_ptr<Network>> attach(sandbox::Sandbox& sandbox, Tenancy tenancy,
                                                  bool may_bind_low_ports);
  virtual ~Network() = default;
};

}  // namespace cordon::oci
