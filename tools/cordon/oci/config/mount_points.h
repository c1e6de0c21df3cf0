#pragma once

#include "tools/cordon/oci/config/mounts.h"

namespace cordon::oci {

// Makes what is missing on the host of each mount point, and of the `directory` to start in. The
// sentry cannot, since its gofer may not write to a read-only root. Links are followed as the
// container would follow them, and so lead nowhere outside it.
Outcome<sandbox::Container> make_mount_points(Files files, const std::string& directory);

}  // namespace cordon::oci
