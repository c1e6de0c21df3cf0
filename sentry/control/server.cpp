#include "sentry/control/server.h"

#include <map>

#include "platform/base/host_io.h"
#include "sentry/control/command.h"
#include "sentry/control/container.h"
#include "sentry/control/links.h"
#include "sentry/kernel/event_loop.h"
#include "sentry/kernel/out_of_memory.h"
#include "sentry/mm/machine_memory.h"

namespace cordon::sentry {
namespace {

// The kernel lock keeps senders apart. If the launcher has gone, the server will hear of it.
Result<void> send(const Channel& channel, const control::Report& report) {
  return channel.send(wire::encode(report));
}

class Server final : public ControlServer, public std::enable_shared_from_this<Server> {
 public:
  Server(Kernel& kernel, Channel& channel, uint64_t descriptor_limit)
      : kernel_(kernel),
        channel_(channel),
        links_(kernel, descriptor_limit,
               [&channel](const control::Event& event) { ignore(send(channel, event)); }) {}

  Result<void> listen() {
    watch_ = TRY(HostWatch::create(kernel_, channel_.fd(), [this](Events) { serve(); }));
    watch_->expect(kReadable);
    return {};
  }

 private:
  using Handles = std::vector<UniqueFd>;

  struct Running {
    std::shared_ptr<Container> container;
    std::shared_ptr<Command> command;
  };

  void serve() {
    while (host::poll_now(channel_.fd(), kReadable).value_or(0) != 0) {
      if (const Result<void> served = serve_one(); !served.ok()) {
        send_last_words(channel_, failure("the sentry cannot serve a request", served.error()));
        return kernel_.event_loop().stop();
      }
    }
    watch_->expect(kReadable);
  }

  Result<void> serve_one() {
    Channel::Message message = TRY(channel_.receive());
    auto request = TRY(wire::decode<control::Request>(message.bytes));
    if (message.fds_lost) return turn_down(std::move(request));
    return std::visit(
        [&](auto& body) { return this->handle(std::move(body), std::move(message.fds)); }, request);
  }

  // Guests can use up the sentry's descriptors, and a pod must outlast an exec at such a time.
  Result<void> turn_down(control::Request request) {
    const Failure reason{"the sandbox has too many open files"};
    if (const auto* spawn = std::get_if<control::Spawn>(&request)) {
      return send(channel_, control::Refused{spawn->id, reason.message});
    }
    // The launcher finds its channel closed.
    if (std::holds_alternative<control::Errand>(request)) return {};
    auto* creation = std::get_if<control::CreateContainer>(&request);
    if (creation == nullptr) return Errno{EMFILE};
    TRY(add_container(*creation))->finish(reason);
    return {};
  }

  Result<std::shared_ptr<Container>> add_container(const control::CreateContainer& request) {
    if (containers_.contains(request.container)) return Errno{EINVAL};
    InitOptions options{request.host_name, !request.kinship.has_built_in_init};
    if (const auto id = request.kinship.pids) options.shared.pids = TRY(find(*id))->spaces().pids;
    if (const auto id = request.kinship.uts) options.shared.uts = TRY(find(*id))->spaces().uts;
    if (const auto id = request.kinship.ipc) options.shared.ipc = TRY(find(*id))->spaces().ipc;
    return containers_[request.container] = std::make_shared<Container>(
               request.container, create_init(kernel_, std::move(options)), sender());
  }

  Result<void> handle(control::CreateContainer request, Handles handles) {
    if (handles.empty() || handles.size() > 2) return Errno{EINVAL};
    TRY(add_container(request))
        ->build(std::move(handles), std::move(request.mounts), shared_trees_);
    return {};
  }

  Result<void> handle(const control::RemoveContainer& request, const Handles& /*none*/) {
    TRY(find(request.container))->remove();
    containers_.erase(request.container);
    return {};
  }

  Result<void> handle(const control::Pause& request, const Handles& /*none*/) {
    TRY(find(request.container))->pause(request.is_paused);
    return {};
  }

  Result<void> handle(const control::ListProcesses& request, const Handles& /*none*/) {
    TRY(find(request.container))->list_processes();
    return {};
  }

  Result<void> handle(control::Reconfigure request, const Handles& /*none*/) {
    kernel_.resize(kernel_options(std::move(request.configuration), channel_));
    return {};
  }

  Result<void> handle(control::Spawn request, Handles handles) {
    const control::CommandId id = request.id;
    const auto container = TRY(find(request.container));
    if (commands_.contains(id) || (request.terminal && handles.empty())) return Errno{EINVAL};

    const Command::Send send = [weak = weak_from_this(), id](const control::Event& event) {
      if (const auto self = weak.lock()) self->pass_on(id, event);
    };
    const auto command = std::make_shared<Command>(std::move(request), std::move(handles), send);
    commands_[id] = {container, command};
    container->when_built([&built = *container, command, id, send] {
      if (built.failure()) return send(control::Refused{id, built.failure()->message});
      command->start(built.init());
    });
    return {};
  }

  Result<void> handle(const control::SendSignal& request, const Handles& /*none*/) {
    with_command(request.id, [request](Command& command) { command.signal(request); });
    return {};
  }

  Result<void> handle(const control::Release& request, const Handles& /*none*/) {
    with_command(request.id, [](Command& command) { command.release(); });
    return {};
  }

  Result<void> handle(const control::Resize& request, const Handles& /*none*/) {
    with_command(request.id, [request](Command& command) { command.resize(request.size); });
    return {};
  }

  Result<void> handle(const control::ListChanges& request, const Handles& /*none*/) {
    TRY(find(request.container))->list_changes(request);
    return {};
  }

  Result<void> handle(control::Errand request, Handles handles) {
    if (handles.empty()) return Errno{EINVAL};
    const auto container = TRY(find(request.container));
    container->run_errand(std::move(request), std::move(handles));
    return {};
  }

  Result<void> handle(control::NetworkRequest request, Handles handles) {
    return links_.handle(std::move(request), std::move(handles));
  }

  Result<void> handle(const control::MemoryUse& use, const Handles& /*none*/) {
    MachineMemory::note_use(kernel_, use.total);
    if (use.excess <= trim_heap(kernel_) || containers_.empty()) return {};
    std::map<int32_t, uint64_t> sizes;
    for (const auto& [host_process, size] : use.holders) sizes[host_process] = size;
    // The launcher asks again for as long as the need lasts.
    ignore(run_as_init(
        containers_.begin()->second->init(),
        [sizes, excess = use.excess](Task& task) { kill_for_memory(task, excess, sizes); }));
    return {};
  }

  [[nodiscard]] Container::Send sender() const {
    return [&channel = channel_](const control::Event& event) { return send(channel, event); };
  }

  [[nodiscard]] Result<std::shared_ptr<Container>> find(control::ContainerId id) const {
    const auto found = containers_.find(id);
    if (found == containers_.end()) return Errno{ENOENT};
    return found->second;
  }

  // The command may have ended while the request was on its way.
  void with_command(control::CommandId id, const std::function<void(Command&)>& action) {
    const auto found = commands_.find(id);
    if (found == commands_.end()) return;
    const Running running = found->second;
    running.container->when_built([command = running.command, action] { action(*command); });
  }

  void pass_on(control::CommandId id, const control::Event& event) {
    const auto found = commands_.find(id);
    if (found == commands_.end()) return;
    ignore(send(channel_, event));
    if (control::is_last(event)) {
      kernel_.release_later(found->second.command);
      commands_.erase(found);
    }
  }

  Kernel& kernel_;
  Channel& channel_;
  std::unique_ptr<HostWatch> watch_;
  Links links_;
  std::shared_ptr<SharedTrees> shared_trees_ = std::make_shared<SharedTrees>();
  std::map<control::ContainerId, std::shared_ptr<Container>> containers_;
  std::map<control::CommandId, Running> commands_;
};

}  // namespace

Kernel::Options kernel_options(control::Configuration configuration, const Channel& channel) {
  return {.cpu_count = configuration.cpu_count,
          .memory_size = configuration.memory_size,
          .heap_limit = configuration.heap_limit,
          .disk_limit = configuration.disk_limit,
          .task_limit = configuration.task_limit,
          .cpu_description = std::move(configuration.cpu_description),
          .log =
              [&channel](std::string_view line) {
                ignore(send(channel, control::LogLine{std::string(line)}));
              },
          .millicpus = configuration.millicpus,
          .is_memory_limited = configuration.is_memory_limited,
          .notices_programs = configuration.notices_programs,
          .patches_programs = configuration.patches_programs,
          .notify = [&channel](const control::Notice& notice) { ignore(send(channel, notice)); }};
}

void send_last_words(const Channel& channel, const Failure& failure) {
  ignore(send(channel, control::LastWords{failure.message}));
}

Result<std::shared_ptr<ControlServer>> ControlServer::create(Kernel& kernel, Channel& channel,
                                                             uint64_t descriptor_limit) {
  auto server = std::make_shared<Server>(kernel, channel, descriptor_limit);
  TRY(server->listen());
  return server;
}

}  // namespace cordon::sentry
