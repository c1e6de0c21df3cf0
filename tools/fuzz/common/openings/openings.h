// What a client opens with, and whether that names a forbidden site, judged with none of the
// gateway's own parsers.
#pragma once

#include <string>
#include <vector>

namespace cordon::fuzz {

// `bytes` after their length, which takes `width` bytes.
std::string with_length(size_t width, std::string_view bytes);

// In records of at most `record_size` bytes. `extensions` come before the server's name.
std::string client_hello(std::string_view site, size_t record_size = 1 << 14,
                         std::string_view extensions = {});
std::string server_hello(bool asks_again);
std::string http_request(std::string_view site);

// The sites that a plain server would find in the first ClientHello; or in the targets and Host
// fields of requests, up to the first that may have a body or end HTTP. They are in lower case,
// with no port and no final dot.
std::vector<std::string> sites_named(std::string_view stream);

}  // namespace cordon::fuzz
