// Waiting for any of several files, as poll and select do.
#pragma once

#include <span>

#include "sentry/abi/poll.h"
#include "sentry/kernel/blocking.h"

namespace cordon::sentry {

// Sets each entry's `returned` to the events that hold, of those it wants and those in `always`,
// and gives the number of entries that have some. A descriptor that is not open has POLLNVAL, and a
// negative one nothing.
size_t poll_files(const Task& task, std::span<PollEntry> entries, Events always);

// For when that has found nothing: the same, once some entry has events. Gives 0 at `deadline`, and
// kInterrupted for a signal.
Result<size_t> wait_for_files(Task& task, std::span<PollEntry> entries, Events always,
                              Deadline deadline);

}  // namespace cordon::sentry
