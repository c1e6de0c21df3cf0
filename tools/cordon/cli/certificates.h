// The authorities that the caller trusts by way of variables such as SSL_CERT_FILE. Behind a proxy
// that opens TLS, nothing works without them.
#pragma once

#include "tools/cordon/cli/host_view.h"
#include "tools/cordon/cli/layout.h"

namespace cordon::cli {

// Puts read-only copies in the sandbox, and returns the variables that name those. A private key
// is often kept in the same file or directory, so only certificates and revocation lists are
// copied. A variable that cannot be passed on gets a line in `warnings`.
Environment add_certificates(Layout& layout, const HostView& host,
                             std::vector<std::string>& warnings);

}  // namespace cordon::cli
