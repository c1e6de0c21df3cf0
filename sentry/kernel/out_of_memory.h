// Killing processes to free memory. The sentry never sees a page being touched, so it is the
// launcher that finds out when.
#pragma once

#include <cstdint>
#include <span>

namespace cordon::sentry {

class Task;

// Kills those whose memory is in one of these host processes. If none is named, it kills the
// largest, and then others for as long as each frees a fair part of what is left of `excess`.
void kill_for_memory(Task& task, std::span<const int32_t> host_processes, uint64_t excess);

}  // namespace cordon::sentry
