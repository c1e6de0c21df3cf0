#include "netstack/gateway/policy/decisions.h"

#include <algorithm>

namespace cordon::gateway {
namespace {

using Reason = Refusal::Reason;
using std::ranges::any_of;

bool covers(const NameRule& rule, std::string_view name) {
  return rule.is_suffix ? is_below(name, rule.name) : name == rule.name;
}

bool covers(const NameRule& rule, std::string_view name, uint16_t port) {
  return covers(rule, name) && (rule.port == 0 || rule.port == port);
}

// Whoever writes 0.0.0.0/0 means the internet, so a range opens a protected address only if it lies
// within that address's block.
bool opens(const net::IpRange& range, const net::IpAddress& address, const AddressBlock& block) {
  if (block.kind == AddressClass::kUnusable || !range.contains(address)) return false;
  return block.kind == AddressClass::kPublic || block.range.contains(range);
}

Reason reason_to_refuse(AddressClass kind) {
  switch (kind) {
    case AddressClass::kPublic: return Reason::kAddress;
    case AddressClass::kPrivate: return Reason::kPrivate;
    case AddressClass::kLinkLocal: return Reason::kLinkLocal;
    case AddressClass::kUnusable: break;
  }
  return Reason::kUnusable;
}

// For a name that is allowed.
Verdict check_lead(AddressClass kind, bool may_be_private) {
  if (kind == AddressClass::kPublic) return {};
  if (kind == AddressClass::kPrivate && may_be_private) return {};
  return reason_to_refuse(kind);
}

bool spares(const Narrowing& narrowing, const net::TransportAddress& destination) {
  const auto has_it = [&](const Destinations& rule) { return rule.contain(destination); };
  return !any_of(narrowing.denied, has_it) || any_of(narrowing.excepted_ranges, has_it);
}

bool spares(const Narrowing& narrowing, std::string_view name, uint16_t port) {
  return any_of(narrowing.excepted_names,
                [&](const NameRule& rule) { return covers(rule, name, port); });
}

}  // namespace

bool may_look_up(const Policy& policy, std::string_view name) {
  const auto has_it = [&](const NameRule& rule) { return covers(rule, name); };
  if (policy.narrowing.denies_all() && !any_of(policy.narrowing.excepted_names, has_it))
    return false;
  return policy.is_open || any_of(policy.names, has_it);
}

bool may_look_up(const Policy& policy, const net::IpAddress& address) {
  return policy.is_wide_open() && classify(address) == AddressClass::kPublic;
}

Verdict check_name(const Policy& policy, std::string_view name, uint16_t port) {
  const auto allows = [&](const NameRule& rule) { return covers(rule, name, port); };
  if (policy.is_open || any_of(policy.names, allows)) return {};
  return may_look_up(policy, name) ? Reason::kPort : Reason::kName;
}

bool may_go_anywhere(const Policy& policy, std::string_view name, uint16_t port) {
  return policy.narrowing.denied.empty() || spares(policy.narrowing, name, port);
}

Verdict check_answer(const Policy& policy, std::string_view name, const net::IpAddress& address) {
  if (!may_look_up(policy, name)) return Reason::kName;
  const AddressBlock block = block_of(address);
  const auto opens_it = [&](const Destinations& rule) { return opens(rule.range, address, block); };
  if (any_of(policy.ranges, opens_it)) return {};
  const auto trusts = [&](const NameRule& rule) {
    return rule.may_be_private && covers(rule, name);
  };
  return check_lead(block.kind, any_of(policy.names, trusts));
}

Verdict check_by_address(const Policy& policy, const net::TransportAddress& destination) {
  const AddressBlock block = block_of(destination.ip);
  if (!spares(policy.narrowing, destination)) return reason_to_refuse(block.kind);
  if (policy.is_open && block.kind == AddressClass::kPublic) return {};
  const auto allows = [&](const Destinations& rule) {
    return rule.contain(destination) && opens(rule.range, destination.ip, block);
  };
  if (any_of(policy.ranges, allows)) return {};
  return reason_to_refuse(block.kind);
}

Verdict check_by_name(const Policy& policy, std::string_view name,
                      const net::TransportAddress& destination) {
  TRY(check_name(policy, name, destination.port));
  if (!spares(policy.narrowing, destination) && !spares(policy.narrowing, name, destination.port)) {
    return Reason::kName;
  }
  const auto trusts = [&](const NameRule& rule) {
    return rule.may_be_private && covers(rule, name, destination.port);
  };
  return check_lead(classify(destination.ip), any_of(policy.names, trusts));
}

bool is_excepted(const Proxy& proxy, std::string_view name, uint16_t port) {
  const auto excepts = [&](const NameRule& rule) { return covers(rule, name, port); };
  return proxy.excepts_all || any_of(proxy.excepted_names, excepts);
}

bool is_excepted(const Proxy& proxy, const net::TransportAddress& destination) {
  const auto excepts = [&](const Destinations& rule) { return rule.contain(destination); };
  return proxy.excepts_all || any_of(proxy.excepted_ranges, excepts);
}

}  // namespace cordon::gateway
