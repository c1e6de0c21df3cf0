// Looks names up as the host would: in its hosts file, and then along its search list. The policy
// has had its say by now.
#pragma once

#include "netstack/gateway/names/nameservers.h"

namespace cordon::gateway {

struct Lookup {
  std::string name;  // Normal.
  bool searches = false;
  Nameservers::Deadline deadline = Nameservers::kNoDeadline;
};

struct Addresses {
  std::vector<net::IpAddress> list;  // Of both kinds, those of A records first.
  uint32_t ttl = 0;
  // How the question about each kind ended. One that has not counts as a failure.
  dns::Code code4 = dns::Code::kServerFailure;
  dns::Code code6 = dns::Code::kServerFailure;
  bool was_busy = false;  // A question was not even asked.
};

class Resolver {
 public:
  // Whether, with this address in hand, there is no need to wait for the other kind.
  using Suffices = std::function<bool(const net::IpAddress&)>;
  using AddressesFound = std::function<void(const Addresses&)>;
  using RecordsFound = std::function<void(const dns::Answer&)>;

  Resolver(HostSettings settings, std::unique_ptr<Nameservers> nameservers)
      : settings_(std::move(settings)), nameservers_(std::move(nameservers)) {}

  [[nodiscard]] Nameservers& nameservers() const { return *nameservers_; }

  // Both kinds are asked for together, so that both come from the same name of the search list.
  void find_addresses(const Lookup& lookup, Suffices suffices, AddressesFound found);
  void find_records(const Lookup& lookup, dns::Type type, RecordsFound found);

 private:
  struct Search;
  std::shared_ptr<Search> start(const Lookup& lookup, std::vector<dns::Type> types) const;
  void try_next_name(const std::shared_ptr<Search>& search);

  HostSettings settings_;
  std::unique_ptr<Nameservers> nameservers_;
};

}  // namespace cordon::gateway
