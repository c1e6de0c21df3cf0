#pragma once

#include <string>
#include <vector>

namespace cordon::sentry {

class Task;

// Unless `environment` sets HOME, sets it to what /etc/passwd says of the task's user, or to "/".
// The image is as hostile as the guest, so its files are read here and not by the launcher.
void add_home(Task& task, std::vector<std::string>& environment);

}  // namespace cordon::sentry
