#include "sentry/control/command.h"

#include <fcntl.h>

#include <algorithm>

#include <fmt/core.h>

#include "platform/base/defer.h"
#include "sentry/control/home.h"
#include "sentry/control/host_streams.h"
#include "sentry/kernel/cohort.h"
#include "sentry/vfs/fd_table.h"
#include "sentry/vfs/open.h"
#include "sentry/vfs/operations.h"

namespace cordon::sentry {
namespace {

Credentials credentials_for(const control::Command& command) {
  Credentials credentials;
  credentials.uid = Credentials::Ids::all(command.uid);
  credentials.gid = Credentials::Ids::all(command.gid);
  credentials.groups = GroupList(command.groups);

  credentials.bounding = command.bounding_capabilities & kAllCapabilities;
  credentials.effective = credentials.permitted = command.capabilities & credentials.bounding;
  credentials.inheritable = command.inheritable_capabilities & credentials.bounding;
  credentials.ambient =
      command.ambient_capabilities & credentials.inheritable & credentials.permitted;
  credentials.no_new_privileges = command.no_new_privileges;
  return credentials;
}

Limits limits_for(const control::Command& command) {
  Limits limits = default_limits();
  for (const auto [resource, soft, hard] : command.limits) {
    if (resource >= limits.size()) continue;  // A newer host's, which no guest can ask about.
    const uint64_t ceiling = std::min(hard, resource == RLIMIT_NOFILE ? kMaxOpenFiles : kUnlimited);
    limits[resource] = {std::min(soft, ceiling), ceiling};
  }
  return limits;
}

Result<void> enter_directory(Task& task, const control::Command& command) {
  const CredentialsRef own = task.resources.credentials;
  const Defer restore([&] { task.resources.credentials = own; });
  if (command.enters_directory_as_root) {
    Credentials strong = *own;
    strong.effective = kAllCapabilities;
    task.resources.credentials = std::make_shared<const Credentials>(std::move(strong));
  }
  return change_directory(task, TRY(resolve(task, kCurrentDirectory, command.directory)));
}

control::Event event_for(control::CommandId id, WaitStatus status) {
  switch (status.kind) {
    case WaitStatus::Kind::kExited: return control::Exited{id, status.value, 0};
    case WaitStatus::Kind::kKilled: return control::Exited{id, 0, status.value};
    case WaitStatus::Kind::kStopped: return control::Stopped{id, status.value};
    case WaitStatus::Kind::kContinued: break;
  }
  return control::Continued{id};
}

}  // namespace

Command::Command(control::Spawn request, std::vector<UniqueFd> handles, Send send)
    : request_(std::move(request)), handles_(std::move(handles)), send_(std::move(send)) {}

void Command::start(Task& init) {
  if (request_.terminal) {
    CHECK(!handles_.empty());
    terminal_ = std::make_unique<TerminalRelay>(init.kernel(), request_.id, *request_.terminal,
                                                std::move(handles_.back()), send_);
  }
  control::Command& command = request_.command;
  if (command.program.empty() && !command.arguments.empty()) command.program = command.arguments[0];
  const std::weak_ptr<Command> weak = weak_from_this();
  const auto reporter = [weak](const auto& news) {
    if (const auto self = weak.lock()) self->report(news);
  };
  const auto prepare = [weak](Task& task, std::vector<std::string>& environment) -> Outcome<void> {
    if (const auto self = weak.lock()) return self->prepare(task, environment);
    return Failure{"the launcher has gone"};
  };
  const auto before_exec = [weak](Task& task) {
    if (const auto self = weak.lock()) self->await_release(task);
  };
  const auto process = spawn(init, {.program = std::move(command.program),
                                    .arguments = std::move(command.arguments),
                                    .environment = std::move(command.environment),
                                    .credentials = credentials_for(command),
                                    .limits = limits_for(command),
                                    .ignored_signals = {command.ignored_signals},
                                    .prepare = prepare,
                                    .leads_session = command.leads_session,
                                    .oom_score_adjustment = command.oom_score_adjustment,
                                    .before_exec = before_exec,
                                    .on_refusal = reporter,
                                    .on_change = reporter});
  if (!process.ok()) return report({failure("cannot start a process", process.error())});
  process_ = *process;
}

void Command::await_release(Task& task) {
  if (!request_.is_held) return;
  send_(control::Ready{request_.id, task.process().global_pid().outermost().value});
  while (!is_released_ && !task.is_killed()) task.sleep();
}

void Command::release() {
  is_released_ = true;
  const std::shared_ptr<Process> process = process_.lock();
  if (process && !process->is_reaped()) process->leader().wake();
}

void Command::signal(const control::SendSignal& request) {
  using Target = control::SendSignal::Target;
  const std::shared_ptr<Process> process = process_.lock();
  const Result<Signal> signal = Signal::from(request.signal);
  if (!process || !signal.ok()) return;

  if (terminal_ && *signal == Signal(SIGCONT)) terminal_->forget_uses();
  if (request.target == Target::kProcess) return raise_signal(*process, *signal);
  if (request.target == Target::kForeground && terminal_ && terminal_->signal_foreground(*signal)) {
    return;
  }
  if (request.target == Target::kContainer) {
    if (process->is_reaped()) return;
    for (const auto& each : cohort_of(process->leader())) raise_signal(*each, *signal);
    return;
  }
  const std::shared_ptr<ProcessGroup> group = process->group();
  raise_signal(*group, *signal);
}

void Command::resize(const control::WindowSize& size) {
  if (terminal_) terminal_->resize(size);
}

Outcome<void> Command::prepare(Task& task, std::vector<std::string>& environment) {
  const std::string& directory = request_.command.directory;
  TRY(enter_directory(task, request_.command)
          .context(fmt::format("cannot start in {}", directory)));
  task.fs().umask = request_.command.umask & 0777;
  if (request_.command.finds_home) add_home(task, environment);

  FileRef terminal;
  if (terminal_) terminal = TRY(terminal_->attach(task).context("cannot make a terminal"));
  return open_streams(task, terminal).context("cannot open the standard streams");
}

Result<void> Command::open_streams(Task& task, const FileRef& terminal) {
  const auto& streams = request_.streams;
  std::vector<FileRef> files(streams.size());
  for (size_t fd = 0; fd < streams.size(); ++fd) {
    const auto first = static_cast<size_t>(std::find(streams.begin(), streams.end(), streams[fd]) -
                                           streams.begin());
    files[fd] = first < fd ? files[first] : TRY(open_stream(task, streams[fd], terminal));
    if (files[fd]) TRY(task.fds().replace(task, Fd{static_cast<int32_t>(fd)}, files[fd], {}));
  }
  return {};
}

// Null for a closed one.
Result<FileRef> Command::open_stream(Task& task, const control::Stream& stream,
                                     const FileRef& terminal) {
  using Kind = control::Stream::Kind;
  if (stream.kind == Kind::kClosed) return FileRef();
  if (stream.kind == Kind::kNull) {
    return open_file(task, kCurrentDirectory, "/dev/null", stream.flags);
  }
  if (stream.kind == Kind::kTerminal) {
    if (!terminal) return Errno{ENOTTY};
    return open_path(task, terminal->path(), stream.flags | O_NOCTTY);
  }
  if (stream.handle >= handles_.size()) return Errno{EBADF};
  const auto adopt = stream.kind == Kind::kHostFile ? adopt_host_file : adopt_host_pipe;
  return adopt(task, std::move(handles_[stream.handle]), stream.flags);
}

void Command::report(const SpawnRequest::Refusal& refusal) {
  send_(control::Refused{request_.id, refusal.preparation ? refusal.preparation->message : "",
                         refusal.error.code, refusal.path, refusal.is_interpreter});
}

void Command::report(WaitStatus status) {
  control::Event event = event_for(request_.id, status);
  if (terminal_) return terminal_->send_after_output(std::move(event));
  send_(event);
}

}  // namespace cordon::sentry
