#pragma once

#include <cstdint>

#include "platform/base/result.h"
#include "platform/base/unique_fd.h"

namespace cordon::oci {

// The socket that packet::Link wants, on the interface of this index. It needs real root.
Result<UniqueFd> open_packet_socket(int32_t interface);

}  // namespace cordon::oci
