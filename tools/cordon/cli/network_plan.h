// The part of a plan that is about the network.
#pragma once

#include "tools/cordon/cli/host_view.h"
#include "tools/cordon/cli/layout.h"
#include "tools/cordon/cli/network_options.h"

namespace cordon::cli {

// Nothing if the sandbox is to have only its loopback.
Outcome<std::optional<gateway::Config>> plan_gateway(const NetworkOptions& options,
                                                     std::string_view host_name,
                                                     const Caller& caller);

// The files in /etc that say how to look up a name. `root` is the host directory that the sandbox's
// /etc is in.
void add_resolver_files(Layout& layout, const NetworkOptions& options, const HostView& host,
                        const std::string& root);

}  // namespace cordon::cli
