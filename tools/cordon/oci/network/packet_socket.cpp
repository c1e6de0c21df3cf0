#include "tools/cordon/oci/network/packet_socket.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include <linux/if_ether.h>
#include <linux/if_packet.h>

#include "tools/cordon/oci/network/frame_filters.h"

namespace cordon::oci {
namespace {

// Linux doubles it. It is a ceiling, and takes no memory while the sentry keeps up.
constexpr int kBufferSize = 4 << 20;

template <class T>
Result<void> set_option(const UniqueFd& socket, int level, int name, const T& value) {
  if (setsockopt(socket.get(), level, name, &value, sizeof value) != 0) return Errno::last();
  return {};
}

}  // namespace

Result<UniqueFd> open_packet_socket(int32_t interface) {
  // With no protocol it receives nothing until it is bound.
  UniqueFd fd(socket(AF_PACKET, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!fd.valid()) return Errno::last();
  TRY(set_option(fd, SOL_PACKET, PACKET_VNET_HDR, 1));
  TRY(set_option(fd, SOL_PACKET, PACKET_IGNORE_OUTGOING, 1));
  TRY(set_option(fd, SOL_SOCKET, SO_RCVBUFFORCE, kBufferSize));
  TRY(set_option(fd, SOL_SOCKET, SO_SNDBUFFORCE, kBufferSize));
  TRY(set_option(fd, SOL_SOCKET, SO_MARK, kGuestMark));
  FrameFilter filter = guest_input_filter();
  TRY(set_option(fd, SOL_SOCKET, SO_ATTACH_FILTER,
                 sock_fprog{static_cast<uint16_t>(filter.size()), filter.data()}));
  TRY(set_option(fd, SOL_SOCKET, SO_LOCK_FILTER, 1));

  const sockaddr_ll own{
      .sll_family = AF_PACKET, .sll_protocol = htons(ETH_P_ALL), .sll_ifindex = interface};
  const auto* address = static_cast<const sockaddr*>(static_cast<const void*>(&own));
  if (bind(fd.get(), address, sizeof own) != 0) return Errno::last();
  return fd;
}

}  // namespace cordon::oci
