#include "netstack/gateway/policy/policy.h"

#include <algorithm>

#include <fmt/core.h>

#include "netstack/gateway/policy/address_class.h"
#include "netstack/gateway/policy/rule_syntax.h"

namespace cordon::gateway {
namespace {

Outcome<void> check(const NameRule& rule) {
  if (rule.name != "localhost") return {};
  return Failure{fmt::format(
      "localhost is the sandbox's own, and always works; for a service on the host's, use "
      "--host-port {}",
      rule.port == 0 ? "PORT" : std::to_string(rule.port))};
}

Outcome<void> check(const net::IpRange& range) {
  if (range.first() != range.address) {
    return Failure{
        fmt::format("bits are set after the prefix; write {} for the range, or {} for the address",
                    net::IpRange{range.first(), range.prefix}.text(), range.address.text())};
  }
  const AddressBlock block = block_of(range.address);
  if (block.kind != AddressClass::kUnusable || !block.range.contains(range)) return {};
  if (range.address.is_any()) {
    return Failure{
        "that address names no host; use --network open for every public one, or --host-port PORT "
        "for a service on this host"};
  }
  return Failure{"multicast, broadcast and unspecified addresses cannot be reached from a sandbox"};
}

bool is_all_of_ipv4(const Destinations& rule) {
  return rule.range.prefix == 0 && rule.range.address.is_v4();
}

void add_to(std::vector<Destinations>& list, const Destinations& rule) {
  list.push_back(rule);
  if (is_all_of_ipv4(rule)) list.push_back({{net::IpAddress::v6({}), 0}, rule.port});
}

}  // namespace

Outcome<void> Narrowing::deny(std::string_view text) {
  const Rule rule = TRY(parse_rule(text));
  const auto* range = std::get_if<Destinations>(&rule);
  if (range == nullptr) return Failure{"only an address or a range can be denied"};
  add_to(denied, *range);
  return {};
}

Outcome<void> Narrowing::except(std::string_view text) {
  const Rule rule = TRY(parse_rule(text));
  if (const auto* name = std::get_if<NameRule>(&rule)) {
    excepted_names.push_back(*name);
  } else {
    add_to(excepted_ranges, std::get<Destinations>(rule));
  }
  return {};
}

bool Narrowing::denies_all() const {
  const auto is_all = [](const Destinations& rule) {
    return is_all_of_ipv4(rule) && rule.port == 0;
  };
  return std::ranges::any_of(denied, is_all) &&
         std::ranges::none_of(excepted_ranges, is_all_of_ipv4);
}

Outcome<void> Policy::allow(std::string_view text) {
  const Rule rule = TRY(parse_rule(text));
  if (const auto* name = std::get_if<NameRule>(&rule)) {
    TRY(check(*name));
    names.push_back(*name);
  } else {
    const auto& destinations = std::get<Destinations>(rule);
    TRY(check(destinations.range));
    ranges.push_back(destinations);
  }
  return {};
}

Outcome<void> Policy::allow_private(std::string_view text) {
  Rule rule = TRY(parse_rule(text));
  auto* name = std::get_if<NameRule>(&rule);
  if (name == nullptr) return Failure{"expected a name; give an address or a range to --allow-net"};
  if (name->is_suffix) {
    return Failure{
        "expected one exact name; repeat the option for each, or give the private range to "
        "--allow-net"};
  }
  TRY(check(*name));
  name->may_be_private = true;
  names.push_back(*name);
  return {};
}

void Policy::allow_host_port(uint16_t port) {
  ranges.push_back({net::IpRange::of(net::kLoopback4), port});
  ranges.push_back({net::IpRange::of(net::kLoopback6), port});
}

std::vector<Destinations> Policy::loopback_ranges() const {
  std::vector<Destinations> found;
  for (const Destinations& rule : ranges) {
    const net::IpAddress& address = rule.range.address;
    if (address.is_loopback() && block_of(address).range.contains(rule.range))
      found.push_back(rule);
  }
  return found;
}

}  // namespace cordon::gateway
