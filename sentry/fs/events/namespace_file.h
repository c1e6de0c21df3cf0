// The files that stand for namespaces, as /proc/PID/ns leads to them.
#pragma once

#include "sentry/kernel/namespace.h"
#include "sentry/vfs/file.h"

namespace cordon::sentry {

// Two stand for the same namespace if they have the same device and number.
Result<Path> namespace_path(Kernel& kernel, std::shared_ptr<Namespace> space);
// Null for another kind of file.
std::shared_ptr<Namespace> namespace_of(const File& file);

}  // namespace cordon::sentry
