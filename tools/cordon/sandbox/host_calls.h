#pragma once

#include <string_view>
#include <vector>

#include "platform/jail/seccomp.h"

namespace cordon::sandbox {

// What a role may ask of the host, by the filters that it is given.
struct RoleCalls {
  std::string_view role;
  std::string_view description;
  std::vector<std::string_view> calls;  // In alphabetical order.
};

std::vector<RoleCalls> host_calls();

}  // namespace cordon::sandbox
