#pragma once

#include "tools/cordon/cli/host_view.h"
#include "tools/cordon/sandbox/isolation.h"

namespace cordon::cli {

// Unpacks an archive that may be hostile, with the host's tar, in a sandbox that can write only to
// `target`, and only `room` bytes. The archive is `source`, or if there is a `member`, that file
// beneath it.
Outcome<void> extract(const std::string& source, const std::string& member,
                      const std::string& target, sandbox::Isolation isolation, uint64_t room,
                      const HostView& host);

}  // namespace cordon::cli
