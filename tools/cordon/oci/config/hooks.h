#pragma once

#include <string>
#include <vector>

#include "tools/cordon/oci/json/json.h"

namespace cordon::oci {

struct Hook {
  std::string path;
  std::vector<std::string> arguments;  // Never empty.
  std::vector<std::string> environment;
  std::optional<uint64_t> seconds;
};

// In the order in which they run.
struct Hooks {
  static Hooks read(const Field& hooks);
  // Those that run after `create`, as `read` takes them.
  [[nodiscard]] Json later_ones() const;

  std::vector<Hook> prestart;
  std::vector<Hook> create_runtime;
  std::vector<Hook> create_container;
  std::vector<Hook> start_container;
  std::vector<Hook> poststart;
  std::vector<Hook> poststop;
};

}  // namespace cordon::oci
