#pragma once

#include <string>

#include "tools/cordon/oci/network/netlink.h"

namespace cordon::oci {

// Keeps the host's stack from answering for a guest that has the same addresses, until this is
// destroyed. The addresses stay, since engines read them, and the stack can still call out, as
// Docker's resolver does. It takes over whatever an earlier one has left behind.
class Muzzle {
 public:
  explicit Muzzle(Netlink netlink) : netlink_(std::move(netlink)) {}
  Muzzle(const Muzzle&) = delete;
  Muzzle& operator=(const Muzzle&) = delete;
  ~Muzzle();

  // Moves the ports that the host's stack picks out of the guest's way.
  Result<void> move_ports();
  // Filters the interface of this index with tc, which comes after packet sockets on the way in.
  Result<void> cover(int32_t interface);

 private:
  struct Covered {
    int32_t interface = 0;
    bool had_qdisc = false;
  };

  Netlink netlink_;
  std::vector<Covered> covered_;
  std::string former_ports_;  // Empty unless they were moved.
};

}  // namespace cordon::oci
