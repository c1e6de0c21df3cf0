#pragma once

#include <map>

#include "netstack/gateway/policy/config.h"
#include "tools/fuzz/targets/gateway/script.h"

namespace cordon::fuzz::gateway {

using namespace cordon::gateway;

inline constexpr std::string_view kHostsFile = "192.0.2.10 hosted.test\n127.0.0.1 hosted.test\n";
// No policy allows these name servers, so only c-ares may call them.
inline constexpr std::string_view kResolvConf =
    "nameserver 0.0.0.53\nnameserver ::53\nsearch corp.test\noptions attempts:1\n";

// A configuration, and what docs/network.md says that it allows. It uses none of the gateway's
// decisions, and errs only toward allowing.
class Promises {
 public:
  // `password` is the proxy's.
  Promises(Script& script, const std::string& password);

  [[nodiscard]] const Config& config() const { return config_; }

  // The user has said yes.
  void grant(const Refusal& refusal);
  // Any address whose bytes are in `reply` is one that the name may have led to.
  void note_reply(std::string name, std::string_view reply);

  [[nodiscard]] bool may_ask_for(const std::string& name) const;
  [[nodiscard]] bool is_nameserver(const net::TransportAddress& address) const;
  [[nodiscard]] bool is_proxy(const net::TransportAddress& address) const;
  [[nodiscard]] bool allows_address(const net::TransportAddress& address) const;
  [[nodiscard]] bool allows_name(std::string_view name, uint16_t port) const;
  // By its address, or by a name that has led there.
  [[nodiscard]] bool may_reach(net::Protocol protocol, const net::TransportAddress& address) const;

 private:
  [[nodiscard]] bool has_led(const std::string& name, const net::IpAddress& address) const;

  Config config_;
  Policy granted_;  // With the configuration's own.
  std::map<std::string, std::string> replies_;
};

}  // namespace cordon::fuzz::gateway
