// /proc/cordon: what the sandbox has cost so far.
#include "sentry/fs/proc/files.h"

namespace cordon::sentry::proc {
namespace {

using namespace synthetic;

Result<void> show_counts(const Query& query, Text& out) {
  Kernel& kernel = query.task.kernel();
  const auto exits = TRY(unlocked(query.task, [&] { return kernel.platform().count_exits(); }));
  out.print("syscalls {}\npatched_syscalls {}\nvm_exits {}\nvm_faults {}\n",
            kernel.statistics().syscalls, kernel.statistics().shortcuts, exits.all, exits.faults);
  return {};
}

Result<void> show_lock_time(const Query& query, Text& out) {
  out.print("{}\n", query.task.kernel().lock().time_held().in_nanoseconds());
  return {};
}

constexpr std::array kEntries{
    file("counts", show_counts),
    file("lock_held_ns", show_lock_time),
};

}  // namespace

constexpr Directory kCordonDirectory{kEntries};

}  // namespace cordon::sentry::proc
