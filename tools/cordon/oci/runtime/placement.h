// Which sandbox a new container goes in, and which of the host's namespaces.
#pragma once

#include "tools/cordon/oci/network/network.h"
#include "tools/cordon/oci/registry/registry.h"

namespace cordon::oci {

struct Placement {
  // Changes nothing. `least` is the tier that the runtime was asked for.
  static Outcome<Placement> choose(const Config& config, const Registry& registry,
                                   sandbox::Isolation least);

  // Moves this process, which has one thread, to the container's network.
  [[nodiscard]] Outcome<void> enter() const;

  // After that: other processes may have come since.
  [[nodiscard]] Network::Tenancy present_tenancy() const;

  sandbox::Isolation isolation{};
  std::optional<Entry> launcher;  // The first container of the sandbox that it joins, if any.
  // The containers there whose namespaces it shares.
  std::string pids_of;
  std::string uts_of;
  std::string ipc_of;

  bool makes_network = false;
  UniqueFd network;  // One to join.
  Network::Tenancy tenancy = Network::Tenancy::kShared;
};

}  // namespace cordon::oci
