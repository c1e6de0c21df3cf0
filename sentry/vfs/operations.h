// Changing names, as the calls of the same purpose do: with the task's permissions and umask, and
// with Linux's errors. A relative `path` starts at `directory`, which may be kCurrentDirectory.
#pragma once

#include <string_view>

#include "sentry/vfs/resolve.h"

namespace cordon::sentry {

Result<Path> make_directory(Task& task, Fd directory, std::string_view path, uint32_t permissions);
// A regular file, a FIFO, a socket or a device. EEXIST if the name is taken.
Result<Path> make_node(Task& task, Fd directory, std::string_view path, FileType type,
                       uint32_t permissions, uint64_t represented_device = 0);
Result<Path> make_symlink(Task& task, Fd directory, std::string_view path, std::string target);
Result<void> make_link(Task& task, Fd directory, std::string_view path, const Path& existing);

Result<void> remove_file(Task& task, Fd directory, std::string_view path);
Result<void> remove_directory(Task& task, Fd directory, std::string_view path);
Result<void> rename_file(Task& task, Fd old_directory, std::string_view old_path, Fd new_directory,
                         std::string_view new_path, RenameMode mode);

Result<void> change_directory(Task& task, const Path& path);
Result<void> change_root(Task& task, const Path& path);

// For open: makes `name` in `directory`, which the task may search, or gives EEXIST.
Result<Path> create_in(Task& task, const Path& directory, std::string_view name, NewNode node);
// For mq_unlink: removes `name`, which is no directory, from `directory`.
Result<void> remove_from(Task& task, const Path& directory, std::string_view name);
// For O_TMPFILE.
Result<Path> create_unnamed_in(Task& task, const Path& directory, uint32_t permissions);

}  // namespace cordon::sentry
