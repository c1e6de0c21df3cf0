// What the host's hosts file and resolv.conf say. They are read once, before the jail closes.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "netstack/ip/address.h"
#include "platform/base/result.h"

namespace cordon::gateway {

// A file that is missing counts as empty.
struct HostFiles {
  std::string hosts = "/etc/hosts";
  std::string resolv_conf = "/etc/resolv.conf";
  uint16_t nameserver_port = 53;
};

struct Nameserver {
  bool operator==(const Nameserver&) const = default;

  net::IpAddress address;
  std::string zone;  // The interface of a link-local address, by name or number.
};

// Like the C library, it passes over what it does not understand.
struct HostSettings {
  static Outcome<HostSettings> read(const HostFiles& files);

  void parse_hosts(std::string_view text);
  // If the text has no search list, the domain of `hostname` is one.
  void parse_resolv_conf(std::string_view text, std::string_view hostname);
  // Removes those that have a zone, and returns a sentence about each.
  std::vector<std::string> skip_zoned_nameservers();

  // What the host would ask its nameservers for `name`, in order.
  [[nodiscard]] std::vector<std::string> search_names(const std::string& name) const;

  std::map<std::string, std::vector<net::IpAddress>> hosts;
  std::vector<Nameserver> nameservers;
  uint16_t nameserver_port = 53;
  std::vector<std::string> search;
  int ndots = 1;
  // Less than the C library's 5 s, so that the next nameserver is tried while the guest still
  // waits.
  int timeout_seconds = 3;
  int attempts = 2;
  bool rotates = false;
  bool uses_tcp = false;
};

}  // namespace cordon::gateway
