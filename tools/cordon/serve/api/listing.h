// How the control plane describes sandboxes, and picks a page of them.
#pragma once

#include "tools/cordon/serve/api/encoding.h"
#include "tools/cordon/serve/fleet/fleet.h"

namespace cordon::serve {

// With its tokens.
Json describe_sandbox(const Lease& lease, const Record& record, const std::string& domain);

// Without them. The first version of the route lists only those that run, and has no pages.
Answer<void> list_sandboxes(Exchange& exchange, const Fleet& fleet, const Key& key,
                            const std::string& domain);

}  // namespace cordon::serve
