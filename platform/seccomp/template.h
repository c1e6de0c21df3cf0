#pragma once

#include "platform/seccomp/seccomp_platform.h"
#include "platform/seccomp/stub.h"

namespace cordon::platform::seccomp {

// Makes the stub that all others descend from. It starts as a copy of the sentry, since an exec
// would end the sharing of descriptors, and keeps nothing of that but the descriptors.
Result<std::unique_ptr<Stub>> create_template(Family& family, const HostVdso& vdso);

}  // namespace cordon::platform::seccomp
