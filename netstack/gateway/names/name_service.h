// Answers the guest's DNS queries, as far as the policy allows, and remembers where they led.
#pragma once

#include <functional>
#include <memory>

#include "netstack/gateway/names/host_files.h"
#include "netstack/gateway/names/name_memory.h"
#include "netstack/gateway/policy/config.h"

namespace cordon::gateway {

// For one thread. Each callback is called once, perhaps before the call that took it returns,
// unless the service is destroyed first. It may ask again, but not destroy the service.
class NameService {
 public:
  // The message is empty if the query deserves no answer.
  using Reply = std::function<void(Bytes message)>;
  using Found = std::function<void(std::vector<net::IpAddress>)>;

  // Reads the host's files. Nothing else here opens one.
  static Outcome<std::unique_ptr<NameService>> create(const Config& config,
                                                      std::function<void(Refusal)> refused,
                                                      const HostFiles& files = {});
  ~NameService();

  // Is asked before a lookup is refused. If it says yes, it has called `set_policy`.
  void set_appeal(std::function<bool(const Refusal&)> appeal);
  void set_policy(const Policy& policy);

  // What the user should know of how the host's files were taken.
  [[nodiscard]] const std::vector<std::string>& warnings() const { return warnings_; }

  // Call `process` whenever this is readable, which it never is while no lookup is pending.
  [[nodiscard]] int fd() const;
  void process();

  // `query` is one datagram, or one message of a TCP stream without its length.
  void answer(Bytes query, net::Protocol transport, Reply reply);
  // For the gateway's own use: the policy has no say and nothing is remembered. `host` may be an
  // address. A failure finds none.
  void look_up(std::string_view host, Found found);

  // The allowed names that led the guest to an address or a stand-in, the latest first. Asking
  // counts as use, and what is in use is the last to be forgotten.
  std::vector<std::string> names_of(const net::IpAddress& address);
  std::optional<StandIn> stand_in(const net::IpAddress& address);

 private:
  class Parts;
  NameService(std::unique_ptr<Parts> parts, std::vector<std::string> warnings);

  std::unique_ptr<Parts> parts_;
  std::vector<std::string> warnings_;
};

}  // namespace cordon::gateway
