#include "tools/cordon/oci/runtime/hook_runner.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include <fmt/core.h>

#include "platform/base/ascii.h"
#include "platform/base/function_ref.h"
#include "platform/base/host_io.h"
#include "platform/base/processes.h"
#include "tools/cordon/oci/runtime/attendant.h"

namespace cordon::oci {
namespace {

constexpr size_t kQuoted = 2048;

// Files, so that neither side waits for the other, nor for a hook's children.
struct HookFiles {
  UniqueFd input;
  UniqueFd output;
};

Result<HookFiles> make_files(const std::string& state) {
  HookFiles files;
  files.input = TRY(host::create_memory_file(0));
  files.output = TRY(host::create_memory_file(0));
  TRY(host::write_at(files.input.get(), text_bytes(state), 0));
  return files;
}

// False if the hook's time is up first.
bool await_within(int fd, const Hook& hook) {
  pollfd request{.fd = fd, .events = POLLIN};
  const timespec limit{static_cast<time_t>(hook.seconds.value_or(0))};
  return TEMP_FAILURE_RETRY(ppoll(&request, 1, hook.seconds ? &limit : nullptr, nullptr)) != 0;
}

Failure too_slow(const Hook& hook) {
  return {fmt::format("it ran past its timeout of {} s", hook.seconds.value_or(0))};
}

[[noreturn]] void become(Hook hook, const HookFiles& files, const std::string& bundle,
                         int process) {
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  dup2(files.input.get(), STDIN_FILENO);
  dup2(files.output.get(), STDOUT_FILENO);
  dup2(files.output.get(), STDERR_FILENO);
  // Without root, the container's network belongs to its user namespace.
  const bool is_placed =
      process < 0 || setns(process, CLONE_NEWNET | (geteuid() != 0 ? CLONE_NEWUSER : 0)) == 0;
  // By poststop the bundle may have gone.
  if (is_placed && (chdir(bundle.c_str()) == 0 || chdir("/") == 0)) {
    close_range(STDERR_FILENO + 1, ~0U, 0);
    execve(hook.path.c_str(), host::pointers_to(hook.arguments).data(),
           hook.environment.empty() ? environ : host::pointers_to(hook.environment).data());
  }
  ignore(host::write(STDERR_FILENO, text_bytes(Errno::last().text())));  // Its status still tells.
  _exit(127);
}

Outcome<int> run_one_on_host(const Hook& hook, const HookFiles& files, const std::string& bundle,
                             int process) {
  const pid_t pid = fork();
  if (pid < 0) return failure("cannot fork", Errno::last());
  if (pid == 0) become(hook, files, bundle, process);
  const UniqueFd child = host::open_process(pid);
  const bool is_in_time = !child.valid() || await_within(child.get(), hook);
  if (!is_in_time) kill(pid, SIGKILL);
  const int status = host::reap(pid);
  if (!is_in_time) return too_slow(hook);
  return status;
}

Outcome<int> run_one_inside(Context& context, const Entry& entry, const Hook& hook,
                            const HookFiles& files) {
  constexpr auto kFile = control::Stream::Kind::kHostFile;
  control::Command command =
      TRY(TRY(context.call(entry)).ask<control::Command>(entry.id(), call::Describe{}));
  command.program = hook.path;
  command.arguments = hook.arguments;
  if (!hook.environment.empty()) command.environment = hook.environment;
  const sandbox::Stdio stdio{
      {{kFile, files.input.get()}, {kFile, files.output.get()}, {kFile, files.output.get()}}};
  Caller caller = TRY(context.call(entry));
  TRY(caller.ask(entry.id(), call::Exec{command, stdio}));
  TRY(Attendant(context, caller, {}, command).await_ready());
  // Hanging up kills it.
  while (await_within(caller.fd(), hook)) {
    const std::optional<sandbox::Event> event = TRY(caller.next_event());
    if (event && std::holds_alternative<control::Refused>(*event))
      return Failure{"it cannot be executed"};
    if (const auto* end = event ? std::get_if<control::Exited>(&*event) : nullptr)
      return end->signal != 0 ? kKilledBySignal + end->signal : end->code;
  }
  return too_slow(hook);
}

Outcome<void> run_each(const HookRun& run,
                       FunctionRef<Outcome<int>(const Hook&, const HookFiles&)> run_one) {
  for (const Hook& hook : run.hooks) {
    const std::string what = fmt::format("the {} hook {} failed", run.kind, hook.path);
    const pid_t pid = run.status == Status::kStopped ? 0 : run.entry.pid();
    const HookFiles files =
        TRY(make_files(describe(run.entry.record(), run.status, pid).line()).context(what));
    const Outcome<int> status = run_one(hook, files);
    if (status.value_or(1) == 0) continue;
    std::array<std::byte, kQuoted> output{};
    const size_t size = host::read_at(files.output.get(), output, 0).value_or(0);
    const std::string_view said = trim(as_text(Bytes(output).first(size)));
    return Failure{
        fmt::format("{}: {}{}{}", what,
                    status.ok() ? fmt::format("exit status {}", *status) : status.error().message,
                    said.empty() ? "" : ": ", said)};
  }
  return {};
}

}  // namespace

Outcome<void> run_on_host(const HookRun& run, bool joins_network) {
  return run_each(run, [&](const Hook& hook, const HookFiles& files) -> Outcome<int> {
    const UniqueFd process = joins_network ? run.entry.process() : UniqueFd();
    if (joins_network && !process.valid()) return Failure{call::kNotRunning};
    return run_one_on_host(hook, files, run.entry.record().bundle, process.get());
  });
}

Outcome<void> run_inside(Context& context, const HookRun& run) {
  return run_each(run, [&](const Hook& hook, const HookFiles& files) {
    return run_one_inside(context, run.entry, hook, files);
  });
}

}  // namespace cordon::oci
