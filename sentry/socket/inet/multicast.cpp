#include "sentry/socket/inet/multicast.h"

#include <netinet/in.h>

#include <algorithm>
#include <cstddef>

#include "sentry/socket/inet/addresses.h"

namespace cordon::sentry {
namespace {

struct Request {
  int32_t level;
  int32_t name;
  size_t size;
  size_t group_offset;
  int error;
  bool refuses_streams = false;
};

constexpr size_t kGroup4 = offsetof(group_req, gr_group) + offsetof(SocketAddress4, address);
constexpr size_t kGroup6 = offsetof(group_req, gr_group) + offsetof(SocketAddress6, address);

constexpr auto kRequests = std::to_array<Request>({
    {SOL_IP, IP_ADD_MEMBERSHIP, sizeof(ip_mreq), 0, ENODEV, true},
    {SOL_IP, IP_DROP_MEMBERSHIP, sizeof(ip_mreq), 0, ENODEV, true},
    {SOL_IP, IP_ADD_SOURCE_MEMBERSHIP, sizeof(ip_mreq_source), 0, ENODEV},
    {SOL_IP, IP_DROP_SOURCE_MEMBERSHIP, sizeof(ip_mreq_source), 0, ENODEV},
    {SOL_IP, IP_BLOCK_SOURCE, sizeof(ip_mreq_source), 0, ENODEV},
    {SOL_IP, IP_UNBLOCK_SOURCE, sizeof(ip_mreq_source), 0, ENODEV},
    {SOL_IP, MCAST_JOIN_GROUP, sizeof(group_req), kGroup4, ENODEV},
    {SOL_IP, MCAST_LEAVE_GROUP, sizeof(group_req), kGroup4, ENODEV},
    {SOL_IP, MCAST_JOIN_SOURCE_GROUP, sizeof(group_source_req), kGroup4, ENODEV},
    {SOL_IP, MCAST_LEAVE_SOURCE_GROUP, sizeof(group_source_req), kGroup4, ENODEV},
    {SOL_IPV6, IPV6_JOIN_GROUP, sizeof(ipv6_mreq), 0, ENODEV, true},
    {SOL_IPV6, IPV6_LEAVE_GROUP, sizeof(ipv6_mreq), 0, EADDRNOTAVAIL, true},
    {SOL_IPV6, MCAST_JOIN_GROUP, sizeof(group_req), kGroup6, ENODEV},
    {SOL_IPV6, MCAST_LEAVE_GROUP, sizeof(group_req), kGroup6, EADDRNOTAVAIL},
    {SOL_IPV6, MCAST_JOIN_SOURCE_GROUP, sizeof(group_source_req), kGroup6, ENODEV},
    {SOL_IPV6, MCAST_LEAVE_SOURCE_GROUP, sizeof(group_source_req), kGroup6, ENODEV},
});

Result<net::IpAddress> read_group(const Request& request, Source value) {
  value.skip(request.group_offset);
  if (request.level == SOL_IP) return ip_of(TRY(peek_value<Octets4>(value)));
  return net::IpAddress{TRY(peek_value<Octets6>(value))};
}

}  // namespace

Result<void> refuse_membership(int32_t level, int32_t name, const Source& value, bool is_stream) {
  const auto* request = std::find_if(kRequests.begin(), kRequests.end(), [&](const Request& row) {
    return row.level == level && row.name == name;
  });
  if (request == kRequests.end()) return {};
  const bool is_short = value.remaining() < request->size;
  if (is_short && level == SOL_IPV6) return Errno{EINVAL};
  if (is_stream && request->refuses_streams) return Errno{EPROTO};
  if (is_short || !TRY(read_group(*request, value)).is_multicast()) return Errno{EINVAL};
  return Errno{request->error};
}

}  // namespace cordon::sentry
