// SHA-256, by libmd, and secrets.
#pragma once

#include <string>
#include <string_view>

#include "platform/base/result.h"

namespace cordon {

// These give its 32 bytes.
std::string sha256(std::string_view bytes);
Result<std::string> sha256_of_file(int fd);

// So many random bytes, in hex.
std::string make_secret(size_t size);
// Its time does not depend on where they differ.
bool is_same_secret(std::string_view one, std::string_view other);

}  // namespace cordon
