// /proc/sys/net. A setting that means nothing in Cordon is left out.
#include <algorithm>
#include <charconv>

#include "platform/base/ascii.h"
#include "sentry/fs/proc/files.h"
#include "sentry/fs/synthetic/interface_series.h"
#include "sentry/socket/inet/sysctls.h"
#include "sentry/socket/network.h"
#include "sentry/socket/unix/unix.h"

namespace cordon::sentry::proc {
namespace {

using namespace synthetic;

constexpr net::Settings kDefaults;
constexpr uint32_t kLongestTime = INT32_MAX / 1000;  // In seconds, as where HZ is 1000.

NetSysctls& sysctls_of(const Query& query) { return Network::of(query.task)->sysctls; }

// Linux also lets root write these without the capability, and runtimes make up for that with a
// read-only mount.
template <size_t Count>
Result<std::array<uint32_t, Count>> accept_numbers(const Query& query, std::string_view text) {
  if (!query.task.credentials().has_in(*Network::of(query.task)->owner, CAP_NET_ADMIN))
    return Errno{EPERM};
  std::array<uint32_t, Count> numbers{};
  for (uint32_t& number : numbers) {
    text = trim(text);
    std::string_view word = text.substr(0, text.find_first_of(" \t\n"));
    text.remove_prefix(word.size());
    int base = word.starts_with('0') ? 8 : 10;
    if (word.starts_with("0x") || word.starts_with("0X")) {
      word.remove_prefix(2);
      base = 16;
    }
    const auto [end, error] = std::from_chars(word.begin(), word.end(), number, base);
    if (error != std::errc() || end != word.end()) return Errno{EINVAL};
  }
  return numbers;
}

template <uint32_t NetSysctls::*Value>
Result<void> show_value(const Query& query, Text& out) {
  out.print("{}\n", sysctls_of(query).*Value);
  return {};
}

template <uint32_t NetSysctls::*Value, uint32_t Least, uint32_t Most>
Result<void> store_value(const Query& query, std::string_view text) {
  const auto [number] = TRY(accept_numbers<1>(query, text));
  if (std::clamp(number, Least, Most) != number) return Errno{EINVAL};
  sysctls_of(query).*Value = number;
  return {};
}

template <uint32_t NetSysctls::*Value, uint32_t Least, uint32_t Most>
constexpr Entry variable(std::string_view name) {
  return setting(name, show_value<Value>, store_value<Value, Least, Most>);
}

template <uint32_t Value>
Result<void> confirm_value(const Query& query, std::string_view text) {
  if (TRY(accept_numbers<1>(query, text)).front() != Value) return Errno{EINVAL};
  return {};
}

// It can be set only to the value that it has, which a container's configuration may well ask for.
template <uint32_t Value>
constexpr Entry fixed(std::string_view name) {
  return setting(name, show_number<Value>, confirm_value<Value>);
}

template <uint32_t NetSysctls::*First, uint32_t NetSysctls::*Last>
Result<void> show_range(const Query& query, Text& out) {
  out.print("{}\t{}\n", sysctls_of(query).*First, sysctls_of(query).*Last);
  return {};
}

Result<void> store_ping_groups(const Query& query, std::string_view text) {
  const auto [first, last] = TRY(accept_numbers<2>(query, text));
  if (first == UINT32_MAX || last == UINT32_MAX) return Errno{EINVAL};
  // Linux has one spelling for the empty range.
  sysctls_of(query).first_ping_group = first <= last ? first : 1;
  sysctls_of(query).last_ping_group = first <= last ? last : 0;
  return {};
}

// These two keep a privileged port from being given to whoever asks for any.
Result<void> store_local_ports(const Query& query, std::string_view text) {
  NetSysctls& sysctls = sysctls_of(query);
  const auto [first, last] = TRY(accept_numbers<2>(query, text));
  if (first == 0 || first < sysctls.first_unprivileged_port || last < first || last > UINT16_MAX) {
    return Errno{EINVAL};
  }
  sysctls.first_local_port = first;
  sysctls.last_local_port = last;
  return {};
}

Result<void> store_unprivileged_port(const Query& query, std::string_view text) {
  const auto [port] = TRY(accept_numbers<1>(query, text));
  if (port > sysctls_of(query).first_local_port) return Errno{EINVAL};
  sysctls_of(query).first_unprivileged_port = port;
  return {};
}

Result<void> show_empty_list(const Query& /*query*/, Text& out) {
  out.append("\n");
  return {};
}

constexpr std::array kCoreEntries{
    fixed<SocketOptions::kDefaultBufferSize>("rmem_default"),
    fixed<SocketOptions::kDefaultBufferSize>("rmem_max"),
    variable<&NetSysctls::max_backlog, 0, INT32_MAX>("somaxconn"),
    fixed<SocketOptions::kDefaultBufferSize>("wmem_default"),
    fixed<SocketOptions::kDefaultBufferSize>("wmem_max"),
};
constexpr Directory kCore{kCoreEntries};

constexpr std::array kIpv4Entries{
    variable<&NetSysctls::default_ttl, 1, UINT8_MAX>("ip_default_ttl"),
    fixed<0>("ip_forward"),
    setting("ip_local_port_range",
            show_range<&NetSysctls::first_local_port, &NetSysctls::last_local_port>,
            store_local_ports),
    file("ip_local_reserved_ports", show_empty_list),
    fixed<kDefaults.free_bind>("ip_nonlocal_bind"),
    setting("ip_unprivileged_port_start", show_value<&NetSysctls::first_unprivileged_port>,
            store_unprivileged_port),
    setting("ping_group_range",
            show_range<&NetSysctls::first_ping_group, &NetSysctls::last_ping_group>,
            store_ping_groups),
    fixed<0>("tcp_fastopen"),
    variable<&NetSysctls::keep_alive_interval, 1, kLongestTime>("tcp_keepalive_intvl"),
    variable<&NetSysctls::keep_alive_count, 1, UINT8_MAX>("tcp_keepalive_probes"),
    variable<&NetSysctls::keep_alive_idle, 1, kLongestTime>("tcp_keepalive_time"),
};
constexpr Directory kIpv4{kIpv4Entries};

constexpr std::array kInterfaceEntries{
    fixed<0>("disable_ipv6"),
    fixed<0>("forwarding"),
    fixed<kDefaults.hop_limit>("hop_limit"),
};
constexpr Directory kInterface{kInterfaceEntries};
constexpr Series kEachInterface = each_interface(directory("", kInterface));
constexpr std::array kConfEntries{directory("all", kInterface), directory("default", kInterface)};
constexpr Directory kConf{kConfEntries, &kEachInterface};

constexpr std::array kIpv6Entries{
    fixed<kDefaults.v6_only>("bindv6only"),
    directory("conf", kConf),
    fixed<kDefaults.free_bind>("ip_nonlocal_bind"),
};
constexpr Directory kIpv6{kIpv6Entries};

constexpr std::array kUnixEntries{fixed<kMaxQueuedDatagrams>("max_dgram_qlen")};
constexpr Directory kUnix{kUnixEntries};

constexpr std::array kEntries{directory("core", kCore), directory("ipv4", kIpv4),
                              directory("ipv6", kIpv6), directory("unix", kUnix)};

}  // namespace

constexpr Directory kNetSysctlDirectory{kEntries};

}  // namespace cordon::sentry::proc
