// `create` and `run`.
#include <climits>
#include <cstdlib>

#include <fmt/core.h>

#include "platform/base/defer.h"
#include "tools/cordon/oci/runtime/console.h"
#include "tools/cordon/oci/runtime/hook_runner.h"
#include "tools/cordon/oci/runtime/supervisor.h"
#include "tools/cordon/relay/job.h"

namespace cordon::oci {
namespace {

Outcome<std::string> find_bundle(const std::string& path) {
  std::array<char, PATH_MAX> absolute{};
  if (realpath(path.c_str(), absolute.data()) == nullptr)
    return failure("cannot find the bundle " + path, Errno::last());
  return absolute.data();
}

// Another root may have the same id, and deleting that container would kill this one.
std::string default_cgroup_name(const Context& context) {
  if (context.globals.root.empty()) return context.id;
  std::array<char, PATH_MAX> root{};
  const bool is_found = realpath(context.globals.root.c_str(), root.data()) != nullptr;
  const size_t hash = std::hash<std::string>()(is_found ? root.data() : context.globals.root);
  return fmt::format("{}-{:08x}", context.id, static_cast<uint32_t>(hash));
}

Outcome<Record> plan_record(const Context& context, const std::string& bundle, const Config& config,
                            const Placement& placement) {
  Cgroup cgroup = TRY(
      plan_cgroup(config.cgroup_path, default_cgroup_name(context), context.globals.uses_systemd));
  return Record{.id = context.id,
                .bundle = bundle,
                .rootfs = config.files.container.exports[0].path,
                .annotations = config.annotations,
                .isolation = placement.isolation,
                .sandbox = placement.launcher ? placement.launcher->id() : context.id,
                .cgroup = std::move(cgroup),
                .hooks = config.hooks};
}

Outcome<void> see_to_creation(Deputy& deputy, Entry& entry, const Hooks& hooks,
                              const Attachment& attachment) {
  TRY(deputy.await_report());
  TRY(run_on_host({"prestart", hooks.prestart, entry, Status::kCreating}));
  TRY(run_on_host({"createRuntime", hooks.create_runtime, entry, Status::kCreating}));
  TRY(run_on_host({"createContainer", hooks.create_container, entry, Status::kCreating},
                  /*joins_network=*/true));
  deputy.proceed();
  TRY(deputy.await_report());
  TRY(entry.set_status(Status::kCreated));
  TRY(write_pid_file(attachment.pid_file, deputy.pid()));
  deputy.proceed();
  return {};
}

void clean_up(Context& context, Entry& entry) {
  // Somebody else may have deleted it.
  if (!entry.lock().ok()) return;
  const Outcome<void> destroyed = destroy(context, entry);
  if (!destroyed.ok()) context.journal.warning(destroyed.error().message);
}

}  // namespace

Outcome<int> run(Context& context, const Create& command) {
  const Attachment& attachment = command.attachment;
  TRY(check_id(context.id));
  const std::string bundle = TRY(find_bundle(command.bundle));
  Config config = TRY(Config::read(bundle));
  TRY(check_attachment(attachment, config.process));
  TRY(check_user(config.process.command));
  const Registry registry = TRY(context.registry());
  TRY(registry.check_free(context.id));
  const Placement placement = TRY(Placement::choose(config, registry, context.globals.isolation));
  if (placement.launcher) TRY(context.defer_to_launcher(*placement.launcher));
  Record record = TRY(plan_record(context, bundle, config, placement));

  // From here on, `run` is not to be stopped halfway by a signal that is meant for the command.
  const UniqueFd signals = attachment.detaches
                               ? UniqueFd()
                               : TRY(relay::intercept_signals().context("cannot receive signals"));
  Entry entry = TRY(registry.claim(std::move(record)));
  Defer removal([&] { clean_up(context, entry); });
  Deputy deputy = TRY(Deputy::start(context, attachment.detaches, [&](Principal& principal) {
    return supervise(context, principal, entry, std::move(config), placement, attachment);
  }));
  TRY(see_to_creation(deputy, entry, config.hooks, attachment));
  if (command.starts) TRY(start(context, entry));
  if (attachment.detaches || command.keeps) removal.cancel();
  if (!attachment.detaches) return deputy.wait(signals.get());
  deputy.dismiss();
  return 0;
}

}  // namespace cordon::oci
