#pragma once

#include "sentry/socket/socket.h"

namespace cordon::sentry {

Result<SocketRef> create_unix_socket(Kernel& kernel, SocketKind kind);

}  // namespace cordon::sentry
