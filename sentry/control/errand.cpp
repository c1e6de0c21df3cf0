#include "sentry/control/errand.h"

#include "sentry/kernel/cpu_usage.h"
#include "sentry/mm/machine_memory.h"
#include "sentry/vfs/path.h"

namespace cordon::sentry {

namespace errand = control::errand;

Errand::Errand(std::vector<UniqueFd> sockets) : channel_(std::move(sockets.front())) {
  if (sockets.size() > 1) stream_ = std::move(sockets[1]);
}

void Errand::run(Task& task, const errand::Identity& identity, const errand::Action& action) {
  Credentials credentials = task.credentials();
  credentials.uid = Credentials::Ids::all(identity.uid);
  credentials.gid = Credentials::Ids::all(identity.gid);
  credentials.groups = GroupList(identity.groups);
  credentials.effective = credentials.permitted = identity.capabilities & kAllCapabilities;
  task.resources.credentials = std::make_shared<const Credentials>(std::move(credentials));
  task.resources.fs = std::make_shared<FsContext>(FsContext{task.fs().root, task.fs().root});

  const Result<void> done =
      std::visit([&](const auto& what) { return this->carry_out(task, what); }, action);
  // What it had open is closed before the launcher goes on.
  task.kernel().release_doomed();
  // The launcher may have hung up.
  ignore(reply(task, errand::Done{done.ok() ? 0 : std::min(done.error().code, EHWPOISON)}));
}

void Errand::refuse(errand::Done reason) const {
  // The channel is empty, and the launcher may have hung up.
  ignore(channel_.send(wire::encode(errand::Reply(std::move(reason)))));
}

Result<void> Errand::reply(Task& task, const errand::Reply& reply) const {
  return unlocked(task, [&] { return channel_.send(wire::encode(reply)); });
}

Result<void> Errand::carry_out(Task& task, const errand::Measure& /*action*/) {
  const MachineMemory memory = MachineMemory::measure(task);
  const platform::CpuTime time = cpu_time_of(task.pids().processes());
  const Budget& disk = task.kernel().disk();
  return reply(task, errand::Usage{time.total(), memory.total - memory.free, memory.total,
                                   disk.used(), disk.limit()});
}

}  // namespace cordon::sentry
