// Extended attributes, with Linux's rules for who may use which. There are those of users, and
// trusted and security ones. Names that would promise something, such as those of access control
// lists and file capabilities, give EOPNOTSUPP.
#pragma once

#include "sentry/vfs/inode.h"

namespace cordon::sentry {

Result<std::string> get_xattr(Task& task, const Path& path, const std::string& name);
// Those that the task may know of.
Result<std::vector<std::string>> list_xattrs(Task& task, const Path& path);
Result<void> change_xattr(Task& task, const Path& path, const XattrChange& change);

// For a file system's own use. What `to` cannot have is left out.
Result<void> copy_xattrs(Task& task, Inode& from, Inode& to);

}  // namespace cordon::sentry
