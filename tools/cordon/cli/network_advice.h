// The lines that say what the network refused. Each ends with the option that would allow it, if
// one would, ready to be pasted into a shell.
#pragma once

#include <string>

#include "netstack/gateway/policy/policy.h"

namespace cordon::cli {

// Trusts nothing in `refusal`.
std::string explain(const gateway::Refusal& refusal);

// Just the option, unless it would give away more than was asked for.
std::string harmless_option_for(const gateway::Refusal& refusal);
// For --ask.
std::string question_about(const gateway::Refusal& refusal);

// For a sandbox with no gateway, whose guest has tried to reach `wanted`.
std::string explain_no_network(const net::TransportAddress& wanted);

}  // namespace cordon::cli
