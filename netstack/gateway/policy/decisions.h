// The questions that the gateway puts to its policy. Every `name` has come from `normal_name`.
// Ping has port 0, which only a rule without a port covers.
#pragma once

#include "netstack/gateway/policy/address_class.h"
#include "netstack/gateway/policy/config.h"
#include "netstack/gateway/policy/host_name.h"

namespace cordon::gateway {

// Yes, or the reason why not.
using Verdict = Result<void, Refusal::Reason>;

// Whether `name` may be sent to a resolver: some rule covers it, on whatever port.
bool may_look_up(const Policy& policy, std::string_view name);

// Whether a resolver may be asked for the name of `address`. Within a range, the guest's choice of
// address would carry data out, so only an open policy allows it.
bool may_look_up(const Policy& policy, const net::IpAddress& address);

// Whether `name` may be used on `port`, wherever it leads. Refuses with kName or kPort.
Verdict check_name(const Policy& policy, std::string_view name, uint16_t port);

// Whether the narrowing would allow `name` whatever its address, as a proxy does not tell that.
bool may_go_anywhere(const Policy& policy, std::string_view name, uint16_t port);

// Whether the answer to a lookup of `name` may hold `address`: on some port, the name may lead
// there or a range opens it. Refuses with kName, kPrivate, kLinkLocal or kUnusable.
Verdict check_answer(const Policy& policy, std::string_view name, const net::IpAddress& address);

// Whether `destination` may be reached with no name, and so with no check of the site. Refuses with
// kAddress, kPrivate, kLinkLocal or kUnusable.
Verdict check_by_address(const Policy& policy, const net::TransportAddress& destination);

// Whether `destination` may be reached because `name` led to it. Ranges play no part: ask
// `check_by_address` first. Refuses with kName, kPort, kPrivate, kLinkLocal or kUnusable.
Verdict check_by_name(const Policy& policy, std::string_view name,
                      const net::TransportAddress& destination);

// Whether NO_PROXY says to go there directly. With port 0, as for a lookup: on every port.
bool is_excepted(const Proxy& proxy, std::string_view name, uint16_t port);
bool is_excepted(const Proxy& proxy, const net::TransportAddress& destination);

}  // namespace cordon::gateway
