// Operations on the directories of a cgroup file system.
#pragma once

#include <string>
#include <string_view>

#include "platform/base/function_ref.h"
#include "tools/cordon/oci/cgroup/cgroup.h"

namespace cordon::oci {

// Without the newline. Empty if there is no such file.
std::string read_cgroup_file(const std::string& directory, std::string_view file);
Result<void> write_cgroup_file(const std::string& directory, std::string_view file,
                               std::string_view text);

// Fails unless `directory` is missing, or has neither processes nor cgroups in it.
Outcome<void> check_vacant(const std::string& directory);
// Whether the caller could make `directory`, and move there from `own`.
bool may_enter(const Cgroup::Directory& directory, const std::string& own);

// With its ancestors. It may exist.
Outcome<void> make_directory(const Cgroup::Directory& directory);
// Version 2: has each ancestor pass on those that it can of `wanted`, which has blanks between.
void enable_controllers(const std::string& directory, std::string_view wanted);

// The caller must have one thread.
Result<void> move_into(const Cgroup::Directory& directory);
bool holds_caller(const std::string& directory);

// Kills all that is in or beneath them, but for the caller, and removes them.
Outcome<void> destroy_directories(const std::vector<Cgroup::Directory>& directories);

// Asks again and again, soon at first, until it is true. Gives up after about a minute.
bool wait_until(FunctionRef<bool()> is_done);

}  // namespace cordon::oci
