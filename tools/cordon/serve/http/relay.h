#pragma once

#include "tools/cordon/serve/http/exchange.h"

namespace cordon::serve {

// Passes a request, less the `withheld` headers, to `server`, and its reply back. After an upgrade,
// as to WebSocket, it relays bytes until either side ends.
//
// The server is not trusted. Each message is parsed and framed anew, so it neither sees the
// client's next request nor can answer it.
Answer<void> relay(Exchange& exchange, Wire server, std::span<const std::string_view> withheld);

}  // namespace cordon::serve
