#include "kvm/microvm/monitor/monitor.h"

#include <fcntl.h>
#include <unistd.h>

#include "kvm/microvm/monitor/machine.h"
#include "kvm/microvm/protocol/boot.h"

namespace cordon::microvm {
namespace {

class LoadedMonitor final : public Monitor {
 public:
  LoadedMonitor(std::unique_ptr<Machine> machine, std::shared_ptr<Thread> first)
      : machine_(std::move(machine)), first_(std::move(first)) {}

  void run() override {
    std::exchange(first_, nullptr)->run();
    // The sentry's other threads go on.
    const auto parker = machine_->host.create_parker();
    for (;;) parker->park(Duration::forever());
  }

 private:
  std::unique_ptr<Machine> machine_;
  std::shared_ptr<Thread> first_;
};

Result<void> issue_first_handles(HandleTable& handles, std::vector<UniqueFd> files) {
  // A copy, so that the monitor keeps its own whatever the sentry closes.
  const auto diagnostics =
      std::make_shared<const UniqueFd>(fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0));
  if (!diagnostics->valid()) return Errno::last();
  for (Handle handle = 0; handle < kFirstFile; ++handle) TRY(handles.add(diagnostics));
  for (UniqueFd& file : files) TRY(handles.add_file(std::move(file)));
  return {};
}

}  // namespace

Outcome<std::unique_ptr<Monitor>> Monitor::create(platform::Platform& platform,
                                                  platform::Host& host,
                                                  std::unique_ptr<platform::AddressSpace> space,
                                                  Payload payload, Limits limits) {
  constexpr std::string_view kStarting = "cannot start the microVM's monitor";
  auto events = TRY(EventSet::create(host).context(kStarting));
  std::unique_ptr<Machine> machine(
      new Machine{.platform = platform,
                  .host = host,
                  .memory = {std::move(space), platform.layout().guest},
                  .events = std::move(events),
                  .threads = {limits.threads, Errno{EAGAIN}},
                  .spaces = {limits.spaces, Errno{EAGAIN}},
                  .contexts = {limits.contexts, Errno{EAGAIN}},
                  .buffered = {limits.buffered, Errno{ENOMEM}},
                  .handles = HandleTable(limits.handles)});
  TRY(issue_first_handles(machine->handles, std::move(payload.files)).context(kStarting));
  machine->loaded = TRY(load_payload(machine->memory, platform.layout(), host, payload));

  const Registers registers{.rsp = machine->loaded.stack_pointer.value,
                            .rip = machine->loaded.entry.value};
  auto first = TRY(Thread::create(*machine, registers).context(kStarting));
  return std::make_unique<LoadedMonitor>(std::move(machine), std::move(first));
}

}  // namespace cordon::microvm
