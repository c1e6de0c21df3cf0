// Who may do what to a file.
#pragma once

#include "sentry/kernel/credentials.h"
#include "sentry/vfs/inode.h"

namespace cordon::sentry {

// A set of these, which have the values of X_OK, W_OK and R_OK.
using Access = uint32_t;
inline constexpr Access kMayExecute = 1;
inline constexpr Access kMayWrite = 2;
inline constexpr Access kMayRead = 4;

// By the mode, or by a capability that overrides it.
bool permits(const Credentials& who, FileType type, const Attributes& file, Access access);
// The owner, or one with CAP_FOWNER.
bool acts_as_owner(const Credentials& who, const Attributes& file);

// EACCES unless the task is permitted. Takes no account of mount flags.
Result<void> check_access(Task& task, Inode& inode, Access access);
Result<void> check_access(Task& task, const Credentials& who, Inode& inode, Access access);

// Whether `who` may take the name of `file` out of `directory`: EACCES, or EPERM if it is sticky.
Result<void> check_removal(const Credentials& who, const Attributes& directory,
                           const Attributes& file);

// Whether `who` may give `file` another name. As the distributions set Linux
// (fs.protected_hardlinks), nobody can keep hold of another user's file that they could not have
// rewritten.
bool may_link(const Credentials& who, FileType type, const Attributes& file);

// Gives a new file its owner and group, which a set-group-id directory passes on.
void assign_ownership(const Credentials& who, const Attributes& directory, NewNode& node);

// Whether `who` may leave the set-group-id bit on `file`, or on a new one in that directory.
bool may_keep_setgid(const Credentials& who, const Attributes& file);
// The permissions of `file` once a write or a change of owner has cleared its set-id bits.
uint32_t without_set_ids(const Credentials& who, const Attributes& file);

}  // namespace cordon::sentry
