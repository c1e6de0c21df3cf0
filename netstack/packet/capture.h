#pragma once

#include <vector>

#include "netstack/endpoints/tap.h"
#include "netstack/packet/ip.h"

namespace cordon::packet {

// Turns what a tap is shown into the packets that a wire would have carried. It fills in checksums,
// and makes the reset or the ICMP error that stands for a failure.
class Capture : public net::Tap {
 public:
  bool see(Bytes packet) final;
  bool see_failure(Bytes packet, Errno error) final;
  bool see_failure(net::Protocol protocol, const net::Fault& fault) final;

 private:
  // Takes a whole IP packet, and says whether it wants more.
  virtual bool record(Bytes packet) = 0;

  // Both are good until either is next called.
  MutableBytes make(const Parcel& parcel);
  MutableBytes copy(Bytes packet);
  bool record_error(Bytes packet, Errno error);

  std::vector<std::byte> buffer_ = std::vector<std::byte>(kLargestFrame);
};

}  // namespace cordon::packet
