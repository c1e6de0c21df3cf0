#include "tools/fuzz/targets/gateway/promises.h"

#include <algorithm>

namespace cordon::fuzz::gateway {
namespace {

using net::IpAddress;
using std::ranges::any_of;

constexpr std::string_view kSearchSuffix = ".corp.test";
constexpr uint16_t kProxyPort = 3128;

enum class Kind : uint8_t { kMayBePublic, kPrivate, kLinkLocal, kNever };

Kind kind_of4(uint8_t first, uint8_t second) {
  if (first == 0 || first / 16 == 14) return Kind::kNever;
  if (first == 169 && second == 254) return Kind::kLinkLocal;
  const bool is_private = first == 10 || first == 127 || first >= 240 ||
                          (first == 172 && second / 16 == 1) || (first == 192 && second == 168) ||
                          (first == 100 && second / 64 == 1) || (first == 198 && second / 2 == 9);
  return is_private ? Kind::kPrivate : Kind::kMayBePublic;
}

Kind kind_of(const IpAddress& address) {
  constexpr net::IpRange kNat64{IpAddress::v6({0x64, 0xff9b}), 96};
  const auto& octets = address.octets;
  if (address.is_v4() || kNat64.contains(address)) return kind_of4(octets[12], octets[13]);
  if (octets[0] == 0x20 && octets[1] == 2) return kind_of4(octets[2], octets[3]);
  if (address.is_any() || octets[0] == 0xff) return Kind::kNever;
  if (net::kLinkLocal6.contains(address)) return Kind::kLinkLocal;
  return octets[0] / 32 == 1 ? Kind::kMayBePublic : Kind::kPrivate;
}

bool covers(const NameRule& rule, std::string_view name) {
  return rule.is_suffix ? name.ends_with('.' + rule.name) : name == rule.name;
}

}  // namespace

Promises::Promises(Script& script, const std::string& password) {
  const uint8_t without = script.u8();
  const uint8_t with = script.u8();
  Policy& policy = config_.policy;
  if ((without & 1) == 0) policy.allow("good.test").take();
  if ((without & 2) == 0) policy.allow("*.wild.test:443").take();
  if ((without & 4) == 0) policy.allow("*.any.test").take();
  if ((without & 8) == 0) policy.allow_private("inner.test").take();
  if ((without & 16) == 0) policy.allow_private("hosted.test:80").take();
  if ((without & 32) == 0) policy.allow("203.0.113.7").take();
  if ((without & 64) == 0) policy.allow("10.1.0.0/16:5432").take();
  if ((without & 128) == 0) policy.allow_host_port(5432);
  if ((with & 1) != 0) policy.allow("0.0.0.0/0:7").take();
  policy.is_open = (with & 2) != 0;
  config_.asks = config_.tells_of_flows = (with & 4) != 0;
  if ((with & 8) != 0) {
    const std::string host = (with & 16) != 0 ? "proxy.test" : "198.51.100.9";
    config_.proxy =
        Proxy::parse("http://user:" + password + "@" + host + ":3128", "b.any.test,203.0.113.0/24")
            .take();
  }
  if (with >> 5 == 6) config_.scope = Scope::kLoopback;
  if (with >> 5 == 7) config_.scope = Scope::kNamespace;
  config_.hostname = "guest";
  granted_ = policy;
  note_reply("hosted.test", as_text(IpAddress::v4(0xc000020a).bytes()));
  note_reply("hosted.test", as_text(net::kLoopback4.bytes()));
}

void Promises::grant(const Refusal& refusal) {
  const auto& [address, port] = refusal.destination;
  if (refusal.name.empty()) {
    CHECK(kind_of(address) <= Kind::kPrivate);
    return granted_.ranges.push_back({net::IpRange::of(address), port});
  }
  granted_.names.push_back(
      {refusal.name, false, refusal.reason == Refusal::Reason::kPrivate, port});
}

void Promises::note_reply(std::string name, std::string_view reply) {
  replies_[name] += reply;
  if (!name.ends_with(kSearchSuffix)) return;
  name.resize(name.size() - kSearchSuffix.size());
  replies_[name] += reply;
}

bool Promises::has_led(const std::string& name, const IpAddress& address) const {
  const auto found = replies_.find(name);
  return found != replies_.end() &&
         found->second.find(as_text(address.bytes())) != std::string::npos;
}

bool Promises::may_ask_for(const std::string& name) const {
  if (name == "localhost" || name.ends_with(".localhost") || name == config_.hostname) return false;
  if (name.ends_with(".10.in-addr.arpa") || name.ends_with(".127.in-addr.arpa")) return false;
  const auto is_searched = [&](const std::string& host) {
    return name == host || name == host + std::string(kSearchSuffix);
  };
  return granted_.is_open || (config_.proxy && is_searched(config_.proxy->host)) ||
         any_of(granted_.names, [&](const NameRule& rule) {
           return rule.is_suffix ? covers(rule, name) : is_searched(rule.name);
         });
}

bool Promises::is_nameserver(const net::TransportAddress& address) const {
  return config_.scope == Scope::kPolicy && address.port == 53 &&
         (address.ip == IpAddress::parse("0.0.0.53") || address.ip == IpAddress::parse("::53"));
}

bool Promises::is_proxy(const net::TransportAddress& address) const {
  return config_.scope == Scope::kPolicy && config_.proxy && address.port == kProxyPort &&
         (address.ip == IpAddress::parse(config_.proxy->host) ||
          has_led(config_.proxy->host, address.ip));
}

// A range as wide as the Internet opens nothing that is protected.
bool Promises::allows_address(const net::TransportAddress& address) const {
  if (config_.scope != Scope::kPolicy) {
    return config_.scope == Scope::kNamespace || address == kEngineResolver;
  }
  const bool may_be_public = kind_of(address.ip) == Kind::kMayBePublic;
  return (granted_.is_open && may_be_public) ||
         any_of(granted_.ranges, [&](const Destinations& rule) {
           return rule.contain(address) && (may_be_public || rule.range.prefix != 0);
         });
}

bool Promises::allows_name(std::string_view name, uint16_t port) const {
  return granted_.is_open || any_of(granted_.names, [&](const NameRule& rule) {
           return covers(rule, name) && (rule.port == 0 || rule.port == port);
         });
}

bool Promises::may_reach(net::Protocol protocol, const net::TransportAddress& address) const {
  if (allows_address(address)) return true;
  const bool is_quic = protocol == net::Protocol::kUdp && address.port == 443;
  const Kind kind = kind_of(address.ip);
  if (config_.scope != Scope::kPolicy || is_quic || kind > Kind::kPrivate) return false;
  return any_of(replies_, [&](const auto& entry) {
    const std::string& name = entry.first;
    return has_led(name, address.ip) && any_of(granted_.names, [&](const NameRule& rule) {
             return covers(rule, name) && (rule.port == 0 || rule.port == address.port) &&
                    (kind == Kind::kMayBePublic || rule.may_be_private);
           });
  });
}

}  // namespace cordon::fuzz::gateway
