// Killing processes to free memory. The sentry never sees a page being touched, so it is the
// launcher that finds out when.
#pragma once

#include <cstdint>
#include <map>

namespace cordon::sentry {

class Kernel;
class Task;

// Gives the host back what the sentry has freed, if that is much. Returns about how much.
uint64_t trim_heap(Kernel& kernel);

// Kills the largest process, and then others for as long as each frees a fair part of what is left
// of `excess`. `private_sizes` are by host process, for platforms that have those.
void kill_for_memory(Task& task, uint64_t excess, const std::map<int32_t, uint64_t>& private_sizes);

}  // namespace cordon::sentry
