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
  std::string unconfirmed;       // The git directory that does not point back, if there is one.
};

// The innermost repository whose work tree holds `directory`, which must be free of symlinks.
std::optional<Repository> find_repository(const HostView& host, std::string directory);

// A bare repository may hold its work trees, and anything else. These are the paths in its common
// directory, relative to that, which are neither git's own nor on the way to this work tree.
Result<std::vector<std::string>> foreign_entries(const HostView& host,
                                                 const Repository& repository);

// The object directories of other repositories that `git_directory` borrows from.
std::vector<std::string> alternates(const HostView& host, const std::string& git_directory);

// The GIT_AUTHOR_* and GIT_COMMITTER_* variables that name whom git would name on the host.
Environment git_identity(const HostView& host, const std::string& home,
                         const std::optional<Repository>& repository);

}  // namespace cordon::cli
