#pragma once

#include <poll.h>

#include "platform/base/host_io.h"

namespace cordon::host {

// Whether a read would return at once, if only with an error.
inline bool is_ready(int fd) { return poll_now(fd, POLLIN).value_or(POLLERR) != 0; }

}  // namespace cordon::host
