// The lines of a script that stand for well-formed requests.
#pragma once

#include "gofer/protocol/messages.h"
#include "tools/fuzz/common/script/script.h"

namespace cordon::fuzz {

extern const Grammar kGoferGrammar;

// Nothing if the verb is no request's. A handle that ends in "=" expects the file `last_seen`.
std::optional<gofer::Request> read_request(Line& line, gofer::Identity last_seen);

}  // namespace cordon::fuzz
