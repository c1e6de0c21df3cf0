// A cgroup's limits as systemd's properties. Whenever it reloads, systemd writes the files from
// those, and so would undo a limit that it had not been told of.
#pragma once

#include <string>
#include <vector>

#include "tools/cordon/oci/cgroup/settings.h"

namespace cordon::oci {

// As busctl takes it: the name, the signature, and the words of the value.
using UnitProperty = std::vector<std::string>;

// Those that stand for what is now in `files`. systemd has none for some files.
std::vector<UnitProperty> unit_properties(const std::vector<std::string>& files,
                                          const CgroupView& cgroup);

}  // namespace cordon::oci
