// `exec`.
#include <unistd.h>

#include "tools/cordon/oci/runtime/attendant.h"
#include "tools/cordon/oci/runtime/console.h"
#include "tools/cordon/oci/runtime/deputy.h"
#include "tools/cordon/relay/job.h"

namespace cordon::oci {
namespace {

Outcome<Process> read_process_file(const std::string& path, const control::Command& first) {
  const Field document = TRY(Field::read(path));
  Process process = read_process(document);
  control::Command& command = process.command;
  if (!document["rlimits"].says_anything()) command.limits = first.limits;
  if (!document["capabilities"].exists()) {
    command.capabilities = first.capabilities;
    command.bounding_capabilities = first.bounding_capabilities;
    command.inheritable_capabilities = first.inheritable_capabilities;
    command.ambient_capabilities = first.ambient_capabilities;
  }
  TRY(document.verdict());
  return process;
}

Process vary(control::Command command, const Exec& options) {
  command.arguments = options.arguments;
  command.leads_session = true;
  command.ignored_signals = 0;
  for (const std::string& variable : options.variables) set_variable(command, variable);
  if (!options.directory.empty()) command.directory = options.directory;
  if (options.uid && *options.uid != command.uid) {
    command.uid = *options.uid;
    command.groups.clear();
    command.capabilities = command.uid == 0 ? command.bounding_capabilities : 0;
  }
  command.gid = options.gid.value_or(command.gid);
  command.groups.insert(command.groups.end(), options.groups.begin(), options.groups.end());
  command.capabilities |= options.capabilities;
  command.bounding_capabilities |= options.capabilities;
  // Only so does anyone but root keep one through the exec that starts the program.
  if (command.uid != 0) {
    command.inheritable_capabilities |= options.capabilities;
    command.ambient_capabilities |= options.capabilities;
  }
  command.no_new_privileges |= options.no_new_privileges;
  return {std::move(command)};
}

Outcome<Process> plan_process(const Context& context, const Entry& entry, const Exec& options) {
  const auto first =
      TRY(TRY(context.call(entry)).ask<control::Command>(entry.id(), call::Describe{}));
  if (options.process_file.empty()) return vary(first, options);
  return read_process_file(options.process_file, first);
}

// `once_ready` is called when the program has been found.
Outcome<int> stand_for_command(Context& context, const Entry& entry, const Process& process,
                               const Attachment& attachment, int signals,
                               FunctionRef<Outcome<void>()> once_ready) {
  relay::Streams streams = TRY(open_streams(context, attachment, process));
  Caller caller = TRY(context.call(entry));
  TRY(caller.ask(entry.id(), call::Exec{process.command, streams.guest_side()}));
  streams.hand_over();
  Attendant attendant(context, caller, {}, process.command);
  TRY(attendant.await_ready());
  TRY(once_ready());
  Outcome<int> status = attendant.attend(streams, signals);
  streams.flush();
  return status;
}

}  // namespace

Outcome<int> run(Context& context, const Exec& command) {
  constexpr int kFailed = 255;  // As runc's, which sets it apart from most commands' own.
  context.failure_status = kFailed;
  const Attachment& attachment = command.attachment;
  const Entry entry = TRY(context.entry());
  const Status status = entry.status();
  if (status == Status::kStopped || status == Status::kCreating)
    return Failure{"cannot exec in a stopped container"};
  if (status == Status::kPaused && !command.ignores_pause)
    return Failure{"cannot exec in a paused container; resume it, or use --ignore-paused"};
  TRY(context.defer_to_launcher(entry));
  Process process = TRY(plan_process(context, entry, command));
  process.has_terminal |= command.has_terminal;
  TRY(check_attachment(attachment, process));
  if (!entry.record().is_transient) TRY(check_user(process.command));

  if (!attachment.detaches) {
    const UniqueFd signals = TRY(relay::intercept_signals().context("cannot receive signals"));
    return stand_for_command(context, entry, process, attachment, signals.get(),
                             [&] { return write_pid_file(attachment.pid_file, getpid()); });
  }
  Deputy deputy =
      TRY(Deputy::start(context, /*detaches=*/true, [&](Principal& principal) -> Outcome<int> {
        // It does no work, and ends with the container wherever it is.
        ignore(join_cgroup(entry.record().cgroup));
        return stand_for_command(context, entry, process, attachment, principal.signals(),
                                 [&] { return principal.take_over(); });
      }));
  TRY(deputy.await_report());
  TRY(write_pid_file(attachment.pid_file, deputy.pid()));
  deputy.proceed();
  deputy.dismiss();
  return 0;
}

}  // namespace cordon::oci
