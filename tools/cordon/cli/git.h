// What Cordon needs to know of git, read from its files. Running git would take longer than
// starting the sandbox, and would obey the configuration of a repository that nobody trusts.
#pragma once

#include <optional>
#include <string>

#include "tools/cordon/cli/host_view.h"

namespace cordon::cli {

struct Repository {
  std::string work_tree;
  // Both are empty if `.git` points to a directory that does not point back. A file in the work
  // tree must not be able to choose what else the sandbox gets.
  std::string git_directory;
  std::string common_directory;  // Holds `git_directory`, or is the same.
};

// The innermost repository whose work tree holds `directory`, which must be free of symlinks.
std::optional<Repository> find_repository(const HostView& host, std::string directory);

// The GIT_AUTHOR_* and GIT_COMMITTER_* variables that name whom git would name on the host.
Environment git_identity(const HostView& host, const std::string& home,
                         const std::optional<Repository>& repository);

}  // namespace cordon::cli
