// What becomes of a container's limits and its cgroup's path, on a host that is made up.
#pragma once

#include "tools/cordon/oci/cgroup/resources.h"

namespace cordon::fuzz {

// Takes them to the files of each version of cgroups, to systemd's properties, and to the sentry.
void check_resources(const oci::Resources& resources);
void check_cgroup_path(const std::string& path);

}  // namespace cordon::fuzz
