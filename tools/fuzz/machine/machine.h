// Runs a program on a fresh kernel, in this process. It makes no host call for the guest, cannot
// block, and does the same each time.
#pragma once

#include "platform/platform.h"
#include "tools/fuzz/program/script.h"

namespace cordon::fuzz {

struct RunOptions {
  // Each is installed in /bin, by its name.
  std::vector<std::pair<std::string_view, Bytes>> executables;
  // Mounting is much of a run's time, so a tree such as /proc is there only if this says so. The
  // terminal comes with /dev.
  std::function<bool(std::string_view path)> wants_tree = [](std::string_view /*path*/) {
    return true;
  };
  bool traces = false;  // As --strace does, to the log.
  std::function<void(std::string_view line)> log;
  std::function<void(const program::Step& step)> on_start;
  std::function<void(const program::Step& step, uint64_t result, platform::AddressSpace& space)>
      on_return;
};

struct Ending {
  bool copied_too_much;  // So the machine began to fail copies, to bound the run's time.
};

// What the sentry must never do ends the process: besides what the sanitizers see, a failed CHECK,
// a task that cannot be killed, a broken precondition of the platform's, or anything left behind.
Ending run(std::span<const program::Step> steps, const RunOptions& options);

inline bool is_error(uint64_t result) { return result > -uint64_t{4096}; }

}  // namespace cordon::fuzz
