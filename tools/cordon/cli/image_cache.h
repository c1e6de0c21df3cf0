// --image: each is unpacked once, into ~/.cache/cordon/images.
#pragma once

#include "tools/cordon/cli/host_view.h"
#include "tools/cordon/cli/options.h"

namespace cordon::cli {

// If the options name an image, puts its root in their place, and its variables, directory and user
// beneath theirs.
Outcome<void> use_image(SandboxOptions& options, const HostView& host);

}  // namespace cordon::cli
