// How people write a name, an address or a range. No failure quotes the text, which may be a URL
// with a password in it.
#pragma once

#include <variant>

#include "netstack/gateway/policy/policy.h"

namespace cordon::gateway {

using Rule = std::variant<NameRule, Destinations>;

// Takes "scheme://" off the front of `text`, and returns the scheme in lower case.
std::optional<std::string> take_scheme(std::string_view& text);

// NAME, *.NAME, ADDRESS or ADDRESS/PREFIX, each with or without :PORT; or a URL, of which only the
// host and an explicit port count. A range may have bits set after its prefix.
Outcome<Rule> parse_rule(std::string_view text);

// `text` for a message: without a URL's user, password, query and fragment.
std::string without_secrets(std::string_view text);

}  // namespace cordon::gateway
