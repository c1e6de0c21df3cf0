// Names of hosts, in the one spelling that rules are compared in.
#pragma once

#include <string>
#include <string_view>

#include "platform/base/result.h"

namespace cordon::gateway {

// `text` in lower case and without a final dot, if it is a name: at most 253 characters, in labels
// of 1 to 63 ASCII letters, digits, hyphens and underscores. The last label is not a number, so no
// resolver takes the result for an address. It is safe in a terminal, a header and a shell.
//
// A failure says what is wrong with the text, and does not quote it.
Outcome<std::string> normal_name(std::string_view text);

// Whether `name` is one or more labels followed by those of `parent`. Both are normal.
bool is_below(std::string_view name, std::string_view parent);

}  // namespace cordon::gateway
