// /proc/sys/net. Nothing can be changed, and a setting that means nothing in Cordon is left out.
#include "sentry/fs/proc/files.h"
#include "sentry/fs/synthetic/interface_series.h"
#include "sentry/socket/unix/unix.h"

namespace cordon::sentry::proc {
namespace {

using namespace synthetic;

constexpr net::Settings kDefaults;

template <uint64_t First, uint64_t Last>
Result<void> show_range(const Query& /*query*/, Text& out) {
  out.print("{}\t{}\n", First, Last);
  return {};
}

Result<void> show_empty_list(const Query& /*query*/, Text& out) {
  out.append("\n");
  return {};
}

constexpr std::array kCoreEntries{
    constant<SocketOptions::kDefaultBufferSize>("rmem_default"),
    constant<SocketOptions::kDefaultBufferSize>("rmem_max"),
    constant<kMaxListenBacklog>("somaxconn"),
    constant<SocketOptions::kDefaultBufferSize>("wmem_default"),
    constant<SocketOptions::kDefaultBufferSize>("wmem_max"),
};
constexpr Directory kCore{kCoreEntries};

constexpr std::array kIpv4Entries{
    constant<kDefaults.hop_limit>("ip_default_ttl"),
    constant<0>("ip_forward"),
    file("ip_local_port_range", show_range<net::kFirstEphemeralPort, net::kLastEphemeralPort>),
    file("ip_local_reserved_ports", show_empty_list),
    constant<kDefaults.free_bind>("ip_nonlocal_bind"),
    constant<0>("ip_unprivileged_port_start"),
    file("ping_group_range", show_range<0, INT32_MAX>),
    constant<0>("tcp_fastopen"),
    constant<kDefaults.keep_alive.interval>("tcp_keepalive_intvl"),
    constant<kDefaults.keep_alive.count>("tcp_keepalive_probes"),
    constant<kDefaults.keep_alive.idle>("tcp_keepalive_time"),
};
constexpr Directory kIpv4{kIpv4Entries};

constexpr std::array kInterfaceEntries{
    constant<0>("disable_ipv6"),
    constant<0>("forwarding"),
    constant<kDefaults.hop_limit>("hop_limit"),
};
constexpr Directory kInterface{kInterfaceEntries};
constexpr Series kEachInterface = each_interface(directory("", kInterface));
constexpr std::array kConfEntries{directory("all", kInterface), directory("default", kInterface)};
constexpr Directory kConf{kConfEntries, &kEachInterface};

constexpr std::array kIpv6Entries{
    constant<kDefaults.v6_only>("bindv6only"),
    directory("conf", kConf),
    constant<kDefaults.free_bind>("ip_nonlocal_bind"),
};
constexpr Directory kIpv6{kIpv6Entries};

constexpr std::array kUnixEntries{constant<kMaxQueuedDatagrams>("max_dgram_qlen")};
constexpr Directory kUnix{kUnixEntries};

constexpr std::array kEntries{directory("core", kCore), directory("ipv4", kIpv4),
                              directory("ipv6", kIpv6), directory("unix", kUnix)};

}  // namespace

constexpr Directory kNetSysctlDirectory{kEntries};

}  // namespace cordon::sentry::proc
