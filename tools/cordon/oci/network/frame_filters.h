// Classic BPF programs that share an interface between the guest and the host's stack. They read
// frames from the Ethernet header on.
#pragma once

#include <linux/filter.h>

#include <cstdint>
#include <vector>

namespace cordon::oci {

using FrameFilter = std::vector<sock_filter>;

// On each frame that the guest sends, until it leaves the namespace.
inline constexpr uint32_t kGuestMark = 0xc0d0;

// For a packet socket: it gets what is addressed to the interface, and belongs to no VLAN.
FrameFilter guest_input_filter();

// These two are for tc. The host's stack gets what its own conversations need: what comes to its
// ports, ICMP other than requests, and what finds neighbours, routers and groups.
FrameFilter host_input_filter();
// A guest may bind one of the host's ports too, so the host's stack may not say that one is closed.
FrameFilter host_output_filter();

}  // namespace cordon::oci
