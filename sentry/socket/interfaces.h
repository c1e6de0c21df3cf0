#pragma once

#include "platform/base/result.h"
#include "sentry/abi/types.h"

namespace cordon::sentry {

class Task;

// SIOCGIFCONF and its kind, which a socket of any family answers. ENOTTY for other requests.
Result<uint64_t> interface_ioctl(Task& task, uint32_t request, Address argument);

}  // namespace cordon::sentry
