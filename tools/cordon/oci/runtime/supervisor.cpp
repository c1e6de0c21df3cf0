#include "tools/cordon/oci/runtime/supervisor.h"

#include <linux/capability.h>

#include "platform/base/kernel_text.h"
#include "tools/cordon/oci/config/mount_points.h"
#include "tools/cordon/oci/registry/switchboard.h"
#include "tools/cordon/oci/runtime/attendant.h"
#include "tools/cordon/oci/runtime/console.h"

namespace cordon::oci {
namespace {

// The sentry checks each caller. This is the bound for a sentry that has fallen.
bool may_bind_low_ports(const Config& config) {
  return !config.space("user") &&
         (config.process.command.bounding_capabilities >> CAP_NET_BIND_SERVICE & 1) != 0;
}

class Supervisor {
 public:
  Supervisor(Context& context, Principal& principal, Entry& entry, Config config,
             const Placement& placement, const Attachment& attachment)
      : context_(context),
        principal_(principal),
        entry_(entry),
        config_(std::move(config)),
        placement_(placement),
        attachment_(attachment) {}

  Outcome<int> run() {
    entry_.unlock();
    TRY(entry_.stand_for());
    TRY(enter_cgroup(entry_.record().cgroup, for_host(config_.resources)));
    adjust_oom_score();
    TRY(placement_.enter());
    return placement_.launcher ? stand_in() : launch();
  }

 private:
  [[nodiscard]] const control::Command& command() const { return config_.process.command; }

  void adjust_oom_score() const {
    if (command().oom_score_adjustment == 0) return;
    const Outcome<void> set =
        host::write_text("/proc/self/oom_score_adj", std::to_string(command().oom_score_adjustment))
            .context("cannot apply process.oomScoreAdj");
    if (!set.ok()) context_.journal.warning(set.error().message);
  }

  // Hooks may still mount things in the root.
  Outcome<sandbox::Container> await_hooks() {
    TRY(principal_.report());
    return make_mount_points(std::move(config_.files), command().directory);
  }

  Outcome<int> launch() {
    Allowance allowance = config_.pod.allowance;
    allowance.change(Allowance::of(config_.resources));
    control::Configuration configuration = allowance.configuration();
    configuration.patches_programs = config_.allows_patching;
    const auto sandbox = TRY(sandbox::Sandbox::start(placement_.isolation, configuration));
    const control::ContainerId container = TRY(sandbox->create_container(TRY(await_hooks())));
    relay::Streams streams = TRY(open_streams(context_, attachment_, config_.process));
    const control::CommandId id =
        TRY(sandbox->spawn(container, command(), streams.guest_side(), /*is_held=*/true));
    streams.hand_over();

    std::unique_ptr<Network> network;
    const auto before_start = [&]() -> Outcome<void> {
      if (!network)
        network = TRY(
            Network::attach(*sandbox, placement_.present_tenancy(), may_bind_low_ports(config_)));
      return {};
    };
    const auto on_update = [&](const Allowance& changes) {
      allowance.change(changes);
      sandbox->reconfigure(allowance.configuration());
    };
    UniqueFd listener = TRY(entry_.listen());
    auto board = TRY(
        Switchboard::create(*sandbox, std::move(listener),
                            {entry_.id(), {container, id, command()}, before_start, on_update}));
    Attendant attendant(context_, *board, id, command());
    TRY(attendant.await_ready());
    TRY(principal_.take_over());
    Outcome<int> status = attendant.attend(streams, principal_.signals());

    // On Linux, what a program has written to a socket is still delivered after it exits. The
    // command's status matters more than a failure here.
    sandbox->ways_out().finish();
    ignore(attendant.await<sandbox::NetworkFinished>());
    sandbox->end();
    board->close();
    streams.flush();
    return status;
  }

  Outcome<int> stand_in() {
    call::Join join{
        TRY(await_hooks()), {command()}, placement_.pids_of, placement_.uts_of, placement_.ipc_of};
    relay::Streams streams = TRY(open_streams(context_, attachment_, config_.process));
    join.first.stdio = streams.guest_side();
    Caller caller = TRY(Caller::connect(*placement_.launcher));
    TRY(caller.ask(entry_.id(), std::move(join)));
    streams.hand_over();

    Attendant attendant(context_, caller, {}, command());
    TRY(attendant.await_ready());
    TRY(principal_.take_over());
    Outcome<int> status = attendant.attend(streams, principal_.signals());
    caller.followers().await();
    streams.flush();
    return status;
  }

  Context& context_;
  Principal& principal_;
  Entry& entry_;
  Config config_;
  const Placement& placement_;
  const Attachment& attachment_;
};

}  // namespace

Outcome<int> supervise(Context& context, Principal& principal, Entry& entry, Config config,
                       const Placement& placement, const Attachment& attachment) {
  return Supervisor(context, principal, entry, std::move(config), placement, attachment).run();
}

}  // namespace cordon::oci
