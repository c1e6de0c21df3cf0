// Starting processes from outside the guest.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "sentry/kernel/task.h"

namespace cordon::sentry {

struct InitOptions {
  std::string host_name;
  // If so it has no pid, as if it were in an outer namespace, and leaves pid 1 to a command.
  bool is_hidden = false;
  // Its pid, UTS and IPC namespaces, where they are not to be new. Only a hidden init shares pids.
  Namespaces shared;
};

// Makes the parent of a container's commands: a root task with every capability, no descriptors,
// and no guest code or host thread of its own. It leads a session, takes no signals and reaps its
// children. Its mount namespace and FsContext are null, for the caller to fill in.
std::shared_ptr<Task> create_init(Kernel& kernel, InitOptions options);

// Runs `work` on a host thread of its own, under the kernel lock, as a nameless task that shares
// `init`'s resources. This is how the event loop gets something done that may wait.
Result<void> run_as_init(Task& init, std::function<void(Task&)> work);

struct SpawnRequest {
  // It is looked for in the environment's PATH if it has no slash.
  std::string program;
  std::vector<std::string> arguments;
  std::vector<std::string> environment;
  Credentials credentials;
  Limits limits = default_limits();
  SignalSet ignored_signals;
  // Runs first, as the new task: opens its descriptors, sets its directory and its terminal, and
  // may add to the environment.
  std::function<Outcome<void>(Task&, std::vector<std::string>& environment)> prepare;

  bool leads_session = false;
  int32_t oom_score_adjustment = 0;
  // Runs once the program has been found, and may wait.
  std::function<void(Task&)> before_exec;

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

// Starts a child of `init`, in a process group of its own, with a copy of init's FsContext. Does
// not wait. ESRCH if pid 1 has ended.
Result<std::shared_ptr<Process>> spawn(Task& init, SpawnRequest request);

}  // namespace cordon::sentry
