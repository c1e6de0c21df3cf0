// The commands that change a container that exists.
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include <fmt/core.h>

#include "platform/base/processes.h"
#include "tools/cordon/oci/runtime/context.h"
#include "tools/cordon/oci/runtime/hook_runner.h"

namespace cordon::oci {
namespace {

constexpr int kGraceMilliseconds = 3000;
// The host may have a great deal of memory to free.
constexpr int kDeathMilliseconds = 60'000;

bool ends_within(const UniqueFd& process, int milliseconds) {
  pollfd end{.fd = process.get(), .events = POLLIN};
  return TEMP_FAILURE_RETRY(poll(&end, 1, milliseconds)) == 1;
}

// Asking lets the last output through, and leaves no orphans. But it must not be needed.
Outcome<void> end_process(const Context& context, const Entry& entry) {
  const UniqueFd process = entry.process();
  if (!process.valid()) return {};
  const auto ask = [&]() -> Outcome<call::Done> {
    if (!is_same_program(TRY(context.launcher_of(entry)).pid()))
      return Failure{"it is of another release"};
    return TRY(context.call(entry, kGraceMilliseconds))
        .ask(entry.id(), call::Kill{SIGKILL, /*reaches_all=*/true});
  };
  if (ask().ok() && ends_within(process, kGraceMilliseconds)) return {};
  const Result<void> killed = host::signal_process(process, SIGKILL);
  if (!killed.ok() && !killed.failed_with(ESRCH)) {
    return failure("cannot kill the container's process", killed.error());
  }
  if (!ends_within(process, kDeathMilliseconds))
    return Failure{"the container's process outlasts SIGKILL"};
  return {};
}

Outcome<Entry> lock_in(const Context& context, std::initializer_list<Status> fit,
                       std::string_view verb) {
  Entry entry = TRY(context.entry());
  if (entry.pid() != 0) TRY(context.defer_to_launcher(entry));
  TRY(entry.lock());
  const Status status = entry.status();
  if (std::ranges::count(fit, status) != 0) return entry;
  return Failure{
      fmt::format("cannot {} a container that is {}{}", verb, name_of(status),
                  status == Status::kStopped ? std::string(": ") + call::kNotRunning : "")};
}

// As the specification says, the hooks that come after the fact cannot fail a command.
void run_late_hooks(const Context& context, const HookRun& run) {
  for (const Hook& hook : run.hooks) {
    const Outcome<void> ran = run_on_host({run.kind, {hook}, run.entry, run.status});
    if (!ran.ok()) context.journal.warning(ran.error().message);
  }
}

Outcome<Resources> read_update(const Update& command) {
  if (command.file.empty()) return command.resources;
  const Field document =
      TRY(command.file == "-" ? Field::read(STDIN_FILENO, "stdin") : Field::read(command.file));
  Resources resources = read_resources(document);
  TRY(document.verdict());
  return resources;
}

}  // namespace

Outcome<void> start(Context& context, Entry& entry) {
  const Hooks& hooks = entry.record().hooks;
  const auto release = [&]() -> Outcome<void> {
    TRY(run_inside(context, {"startContainer", hooks.start_container, entry, Status::kCreated}));
    // First, so that a crash cannot leave a program running in a container that seems not to be.
    TRY(entry.set_status(Status::kRunning));
    TRY(TRY(context.call(entry)).ask(entry.id(), call::Start{}));
    return {};
  };
  Outcome<void> released = release();
  if (!released.ok()) ignore(end_process(context, entry));  // The first failure says more.
  entry.unlock();
  if (released.ok())
    run_late_hooks(context, {"poststart", hooks.poststart, entry, Status::kRunning});
  return released;
}

Outcome<void> destroy(Context& context, Entry& entry) {
  TRY(end_process(context, entry));
  TRY(remove_cgroup(entry.record().cgroup));
  TRY(entry.remove());
  entry.unlock();
  run_late_hooks(context, {"poststop", entry.record().hooks.poststop, entry, Status::kStopped});
  return {};
}

Outcome<int> run(Context& context, const Start& /*command*/) {
  Entry entry = TRY(lock_in(context, {Status::kCreated}, "start"));
  TRY(start(context, entry));
  return 0;
}

Outcome<int> run(Context& context, const Kill& command) {
  const Entry entry = TRY(context.entry());
  if (entry.pid() == 0) {
    // Nothing outlives the container's process.
    if (command.reaches_all) return 0;
    return Failure{call::kNotRunning};
  }
  if (command.signal == SIGKILL) {
    TRY(end_process(context, entry));
  } else if (command.signal != 0) {
    TRY(context.defer_to_launcher(entry));
    TRY(TRY(context.call(entry)).ask(entry.id(), call::Kill{command.signal, command.reaches_all}));
  }
  return 0;
}

Outcome<int> run(Context& context, const Delete& command) {
  const Registry registry = TRY(context.registry());
  std::optional<Entry> entry =
      command.force ? TRY(registry.find_remains(context.id)) : TRY(registry.find(context.id));
  if (!entry) return 0;
  // Whoever has the lock may be waiting for that process.
  if (command.force) TRY(end_process(context, *entry));
  const Outcome<void> locked = command.force ? entry->lock_remains() : entry->lock();
  // `run` deletes its own.
  if (!entry->is_present()) return 0;
  if (!locked.ok()) return locked.error();
  if (const Status status = entry->status();
      !command.force && status != Status::kStopped && status != Status::kCreated) {
    return Failure{
        fmt::format("cannot delete container {} that is not stopped: {}; kill it, or use --force",
                    context.id, name_of(status))};
  }
  TRY(destroy(context, *entry));
  return 0;
}

Outcome<int> run(Context& context, const Pause& command) {
  Entry entry = TRY(command.is_paused ? lock_in(context, {Status::kRunning}, "pause")
                                      : lock_in(context, {Status::kPaused}, "resume"));
  // In this order, a crash leaves a container that `resume` takes.
  if (command.is_paused) TRY(entry.set_status(Status::kPaused));
  TRY(TRY(context.call(entry)).ask<control::Event>(entry.id(), call::Pause{command.is_paused}));
  if (!command.is_paused) TRY(entry.set_status(Status::kRunning));
  return 0;
}

Outcome<int> run(Context& context, const Update& command) {
  const Entry entry =
      TRY(lock_in(context, {Status::kCreated, Status::kRunning, Status::kPaused}, "update"));
  const Record& record = entry.record();
  if (record.is_transient)
    return Failure{"the limits of `cordon do` cannot be changed while it runs"};
  const Resources resources = TRY(read_update(command));
  if (record.sandbox != record.id)
    TRY(check_guest_limits(resources, record.annotations, record.sandbox));
  TRY(update_cgroup(record.cgroup, for_host(resources)));
  TRY(TRY(context.call(entry)).ask(entry.id(), Allowance::of(resources)));
  return 0;
}

}  // namespace cordon::oci
