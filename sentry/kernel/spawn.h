// Starting processes from outside the guest.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "sentry/kernel/task.h"

namespace cordon::sentry {

// Makes pid 1 of a new set of namespaces: a root task with every capability, no descriptors, and no
// guest code or host thread of its own. It leads a session, takes no signals and reaps its
// children. Its mount namespace and FsContext are null, for the caller to fill in.
Result<std::shared_ptr<Task>> create_init(Kernel& kernel, std::string host_name);

// Runs `work` on a host thread of its own, under the kernel lock, as a nameless task that shares
// `init`'s resources. This is how the event loop gets something done that may wait.
Result<void> run_as_init(Task& init, std::function<void(Task&)> work);

struct SpawnRequest {
  // The first is the program, which is looked for in the environment's PATH if it has no slash.
  std::vector<std::string> arguments;
  std::vector<std::string> environment;
  Credentials credentials;
  Limits limits = default_limits();
  SignalSet ignored_signals;
  // Runs first, as the new task: opens its descriptors, sets its directory and its terminal.
  std::function<Outcome<void>(Task&)> prepare;

  // Why the program did not start.
  struct Refusal {
    std::optional<Failure> preparation;  // If set, the rest means nothing.
    Errno error;
    std::string path;  // The file at fault: the program, or an interpreter that it names.
    bool is_interpreter = false;
  };
  // Either this is called once, or `on_change` is called up to and including the process's end.
  std::function<void(const Refusal&)> on_refusal;
  std::function<void(WaitStatus)> on_change;
};

// Starts a child of `init`, in init's session and a process group of its own, with a copy of init's
// FsContext. Does not wait.
Result<std::shared_ptr<Process>> spawn(Task& init, SpawnRequest request);

}  // namespace cordon::sentry
