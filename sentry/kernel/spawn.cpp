#include "sentry/kernel/spawn.h"

#include <fcntl.h>

#include <algorithm>

#include "sentry/ipc/ipc_namespace.h"
#include "sentry/kernel/census.h"
#include "sentry/kernel/exec.h"
#include "sentry/kernel/process_timers.h"
#include "sentry/vfs/fd_table.h"
#include "sentry/vfs/open.h"

namespace cordon::sentry {
namespace {

using Refusal = SpawnRequest::Refusal;

// Where execvp would look, in order.
std::vector<std::string> candidates_for(const SpawnRequest& request) {
  const std::string& name = request.program;
  if (name.empty() || name.find('/') != std::string::npos) return {name};
  std::string_view rest = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
  for (const std::string_view variable : request.environment) {
    if (variable.starts_with("PATH=")) rest = variable.substr(5);
  }
  std::vector<std::string> candidates;
  for (size_t start = 0; start <= rest.size();) {
    const size_t end = std::min(rest.find(':', start), rest.size());
    const std::string_view directory = end == start ? "." : rest.substr(start, end - start);
    candidates.push_back(std::string(directory) + "/" + name);
    start = end + 1;
  }
  return candidates;
}

Result<Program, Refusal> find_command(Task& task, const SpawnRequest& request) {
  Refusal refusal{.error = Errno{ENOENT}, .path = request.program};
  const std::vector<std::string> candidates = candidates_for(request);
  for (const std::string& path : candidates) {
    auto file = open_executable(task, kCurrentDirectory, path, 0);
    if (!file.ok()) {
      // A file that cannot be run says more than a directory that does not have it.
      const bool absent = file.failed_with(ENOENT) || file.failed_with(ENOTDIR);
      const bool out_of_reach = file.failed_with(EACCES) && candidates.size() > 1 &&
                                !open_file(task, kCurrentDirectory, path, O_PATH).ok();
      if (!absent && !out_of_reach) refusal = {.error = file.error(), .path = path};
      continue;
    }
    Program program{
        .name = path, .arguments = request.arguments, .environment = request.environment};
    const Result<void> prepared = prepare_program(task, program, file.take());
    if (prepared.ok()) return program;
    const bool is_interpreter = !program.last_interpreter.empty();
    return Refusal{.error = prepared.error(),
                   .path = is_interpreter ? program.last_interpreter : path,
                   .is_interpreter = is_interpreter};
  }
  return refusal;
}

Result<void, Refusal> start_command(Task& task, SpawnRequest& request) {
  if (request.prepare) {
    const Outcome<void> prepared = request.prepare(task, request.environment);
    if (!prepared.ok()) return Refusal{.preparation = prepared.error()};
  }
  const Program program = TRY(find_command(task, request));
  if (request.before_exec) request.before_exec(task);
  if (task.is_killed()) return {};
  const Result<void> started = execute(task, program);
  // A signal that came this early ends the command like any other.
  if (started.ok() || task.is_killed()) return {};
  return Refusal{.error = started.failed_with(EINVAL) ? Errno{ENOEXEC} : started.error(),
                 .path = program.name};
}

Namespaces complete(Kernel& kernel, Namespaces spaces, std::string host_name) {
  const auto origin = [&] { return Namespace::Origin::outside(kernel); };
  if (!spaces.pids) spaces.pids = std::make_shared<PidNamespace>(origin());
  spaces.pids_for_children = spaces.pids;
  if (!spaces.uts) {
    spaces.uts = std::make_shared<UtsNamespace>(origin());
    spaces.uts->host_name = std::move(host_name);
  }
  if (!spaces.ipc) spaces.ipc = std::make_shared<IpcNamespace>(origin());
  spaces.cgroups = std::make_shared<Namespace>(Namespace::Kind::kCgroups, origin());
  spaces.cohort = std::make_shared<Cohort>();
  return spaces;
}

}  // namespace

std::shared_ptr<Task> create_init(Kernel& kernel, InitOptions options) {
  Charge slot(kernel.task_slots());
  Namespaces spaces = complete(kernel, std::move(options.shared), std::move(options.host_name));
  const std::shared_ptr<PidNamespace> pids = spaces.pids;
  const GlobalPid pid = options.is_hidden ? GlobalPid(pids, {Pid{}}) : pids->allocate();
  const std::shared_ptr<UserNamespace>& users = UserNamespace::first(kernel);
  auto group = std::make_shared<ProcessGroup>(std::make_shared<Session>(pid), pid);
  auto process = std::make_shared<Process>(kernel, pid, std::move(group),
                                           Process::Settings{.home_users = users},
                                           std::make_shared<SignalActions>());
  const Credentials root{
      .effective = kAllCapabilities, .permitted = kAllCapabilities, .user_namespace = users};
  Task::Resources resources{.fds = std::make_shared<FdTable>(kernel),
                            .credentials = std::make_shared<const Credentials>(root),
                            .namespaces = std::move(spaces)};
  auto init = std::make_shared<Task>(kernel, std::move(slot), pid, process, std::move(resources));
  init->settings.name = "init";
  process->add_task(init);
  kernel.subsystem<Census>().inits.push_back(init);
  return init;
}

Result<void> run_as_init(Task& init, std::function<void(Task&)> work) {
  Kernel& kernel = init.kernel();
  // The launcher's requests must be served even when the guest has all the tasks that it may.
  const auto task = std::make_shared<Task>(kernel, Charge(kernel.task_slots()), GlobalPid(),
                                           init.process().shared_from_this(), init.resources);
  return task->start([work = std::move(work)](Task& self) {
    work(self);
    self.request_exit(WaitStatus::exited(0));
  });
}

Result<std::shared_ptr<Process>> spawn(Task& init, SpawnRequest request) {
  if (request.arguments.empty()) return Errno{EINVAL};
  if (init.pids().is_closed()) return Errno{ESRCH};
  Kernel& kernel = init.kernel();
  Charge slot = TRY(Charge::of(kernel.task_slots(), 1));
  const GlobalPid pid = init.pids().allocate();

  auto actions = std::make_shared<SignalActions>();
  for (size_t index = 0; index < actions->size(); ++index) {
    if (((request.ignored_signals & ~kUnblockableSignals).bits >> index & 1) == 0) continue;
    (*actions)[index].handler = SignalAction::kIgnore;
  }
  auto session = request.leads_session ? std::make_shared<Session>(pid) : init.process().session();
  auto process = std::make_shared<Process>(
      kernel, pid, std::make_shared<ProcessGroup>(std::move(session), pid),
      Process::Settings{.limits = request.limits,
                        .home_users = init.credentials().user_namespace,
                        .oom_score_adjustment = request.oom_score_adjustment},
      std::move(actions));
  process->observer = std::move(request.on_change);

  request.credentials.user_namespace = init.credentials().user_namespace;
  Task::Resources resources{.fds = std::make_shared<FdTable>(kernel),
                            .fs = std::make_shared<FsContext>(init.fs()),
                            .credentials = std::make_shared<const Credentials>(request.credentials),
                            .namespaces = init.namespaces()};
  const auto task =
      std::make_shared<Task>(kernel, std::move(slot), pid, process, std::move(resources));
  TRY(task->start([request = std::move(request)](Task& self) mutable {
    const auto started = start_command(self, request);
    if (started.ok()) return;
    self.process().observer = nullptr;
    self.request_exit(WaitStatus::exited(127));
    request.on_refusal(started.error());
  }));
  process->add_task(task);
  init.process().adopt(process);
  if (process->limit(RLIMIT_CPU).soft != kUnlimited) process->timers().enforce_cpu_limit();
  return process;
}

}  // namespace cordon::sentry
