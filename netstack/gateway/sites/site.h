// How a request spells the site that it wants, and the verdict on that.
#pragma once

#include "netstack/gateway/sites/site_check.h"
#include "platform/base/result.h"

namespace cordon::gateway::sites {

struct Refused {
  std::string site;  // Empty if the bytes would not show one.
};

template <class T>
using Checked = Result<T, Refused>;

// Each refuses what is not plainly one site, since a server might read that as any.

// A name or an address.
Checked<void> check_host(std::string_view text, const SiteFilter& allows);
// The same as a URL has it: perhaps with a port, and with brackets round an IPv6 address.
Checked<void> check_authority(std::string_view text, const SiteFilter& allows);
// The target of an HTTP request: a path, "*" or a URL.
Checked<void> check_target(std::string_view text, const SiteFilter& allows);

// Whether `letter` may be in the name of an HTTP method or field.
bool is_token_letter(char letter);
// As many of those as `text` starts with.
std::string_view leading_token(std::string_view text);

// Whether servers that share an address listen there.
bool is_web_port(uint16_t port);

}  // namespace cordon::gateway::sites
