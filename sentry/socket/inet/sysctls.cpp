#include "sentry/socket/inet/sysctls.h"

#include "sentry/kernel/kernel.h"

namespace cordon::sentry {

NetSysctls& NetSysctls::of(Kernel& kernel) { return kernel.subsystem<NetSysctls>(); }

}  // namespace cordon::sentry
