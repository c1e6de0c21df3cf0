// The parts of E2B's API. Each is given a request whose credentials have been checked.
#pragma once

#include "tools/cordon/serve/fleet/fleet.h"
#include "tools/cordon/serve/http/exchange.h"

namespace cordon::serve {

// sandboxes.cpp. `domain` is the one under which ports have their names.
Answer<void> serve_control(Exchange& exchange, Fleet& fleet, const Key& key,
                           const std::string& domain);

// These are E2B's daemon in the sandbox, which the server stands in for.
Answer<void> serve_process(Exchange& exchange, Instance& instance, std::string_view method);
Answer<void> serve_filesystem(Exchange& exchange, Instance& instance, std::string_view method);
// transfers.cpp
Answer<void> serve_files(Exchange& exchange, Instance& instance);
// Whether the URL bears the signature that this token gives it.
bool is_signed_with(const Exchange& exchange, const std::string& token);
// Refuses a URL that no signature can make good, such as one that has expired.
Answer<void> check_signed_terms(const Exchange& exchange);

// code.cpp
Answer<void> serve_code(Exchange& exchange, Instance& instance);

}  // namespace cordon::serve
