#pragma once

#include <cstdint>
#include <string>

namespace cordon::gateway {

// Where the host keeps what it knows about names. A file that is missing counts as empty.
struct HostFiles {
  std::string hosts = "/etc/hosts";
  std::string resolv_conf = "/etc/resolv.conf";
  uint16_t nameserver_port = 53;
};

}  // namespace cordon::gateway
