#pragma once

#include <set>

#include "tools/cordon/oci/json/json.h"
#include "tools/cordon/sandbox/sandbox.h"

namespace cordon::oci {

inline constexpr size_t kMaxMounts = 1024;

// What a configuration says of a container's files.
struct Files {
  sandbox::Container container;  // Its first export is the root.
  // The mounts, by index, that are a tmpfs with the mode of the directory that it covers.
  std::set<size_t> inherit_mode;
};

// Looks at the host's files, and changes none. `bundle` is absolute.
Files read_files(const Field& config, const std::string& bundle, bool is_in_pod);

}  // namespace cordon::oci
