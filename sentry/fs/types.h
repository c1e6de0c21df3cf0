// The kinds of file system that a guest may mount.
#pragma once

#include <array>
#include <string_view>

#include "sentry/vfs/dentry.h"

namespace cordon::sentry {

inline constexpr std::array<std::string_view, 7> kFileSystemTypes{
    "sysfs", "tmpfs", "proc", "cgroup2", "devpts", "ramfs", "mqueue"};

// The top of a new one. `options` are mount's, with commas between. ENODEV for another type, EINVAL
// for an option that it does not have, and EPERM if it shows a namespace that is not the task's to
// show.
Result<DentryRef> make_file_system(Task& task, std::string_view type, std::string_view options);

}  // namespace cordon::sentry
