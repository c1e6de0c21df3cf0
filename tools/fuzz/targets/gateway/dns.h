// DNS messages, made and read with none of the gateway's code.
#pragma once

#include <vector>

#include "tools/fuzz/targets/gateway/script.h"

namespace cordon::fuzz::gateway {

std::string make_query(Script& script);
// `query` is one of the gateway's.
std::string make_reply(Script& script, std::string_view query);

// Of a query of the gateway's, in lower case. It checks that the name is a plain one.
std::string name_in(std::string_view query);
// Of a reply of the gateway's. It checks that the reply is well formed.
std::vector<net::IpAddress> addresses_in(std::string_view reply);

}  // namespace cordon::fuzz::gateway
