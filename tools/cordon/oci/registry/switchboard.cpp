#include "tools/cordon/oci/registry/switchboard.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include <algorithm>

#include "platform/base/readiness.h"

namespace cordon::oci {
namespace {

using Target = control::SendSignal::Target;

// How long a caller may stall in the middle of a message.
constexpr int kPatienceMilliseconds = 5000;

std::optional<control::CommandId> command_of(const sandbox::Event& event) {
  return std::visit(
      [](const auto& body) -> std::optional<control::CommandId> {
        if constexpr (requires { control::CommandId{body.id}; }) return body.id;
        return std::nullopt;
      },
      event);
}

// For one that is the sentry's.
control::Event narrowed(const sandbox::Event& event) {
  return std::visit(
      [](const auto& body) -> control::Event {
        if constexpr (std::is_constructible_v<control::Event, decltype(body)>) return body;
        return {};
      },
      event);
}

Result<void> send(const Channel& channel, const call::Answer& answer) {
  return channel.send(wire::encode(answer));
}

bool has_room(const Channel& channel) {
  return host::poll_now(channel.fd(), POLLOUT).value_or(0) == POLLOUT;
}

}  // namespace

Switchboard::Switchboard(sandbox::Sandbox& sandbox, UniqueFd listener, Owner owner)
    : sandbox_(sandbox),
      listener_(std::move(listener)),
      epoll_(epoll_create1(EPOLL_CLOEXEC)),
      spare_(open("/", O_PATH | O_CLOEXEC)),
      owner_(std::move(owner)),
      tenants_{{owner_.id, owner_.tenant}} {}

Outcome<std::unique_ptr<Switchboard>> Switchboard::create(sandbox::Sandbox& sandbox,
                                                          UniqueFd listener, Owner owner) {
  std::unique_ptr<Switchboard> board(
      new Switchboard(sandbox, std::move(listener), std::move(owner)));
  for (const int fd : {sandbox.fd(), board->listener_.get()})
    TRY(board->watch(fd).context("cannot watch the control socket"));
  return board;
}

Result<void> Switchboard::watch(int fd) {
  epoll_event interest{.events = EPOLLIN, .data = {.fd = fd}};
  if (epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &interest) != 0) return Errno::last();
  return {};
}

Outcome<std::optional<sandbox::Event>> Switchboard::next_event() {
  serve();
  for (;;) {
    std::optional<sandbox::Event> event = TRY(sandbox_.next_event());
    if (!event || !pass_on(*event)) return event;
  }
}

void Switchboard::serve() {
  std::array<epoll_event, 16> ready{};
  const int count = epoll_wait(epoll_.get(), ready.data(), ready.size(), 0);
  for (const epoll_event& event : std::span(ready).first(static_cast<size_t>(std::max(count, 0)))) {
    const int fd = event.data.fd;
    if (fd == listener_.get()) accept_clients();
    const auto client =
        std::ranges::find(clients_, fd, [](const Client& each) { return each.channel.fd(); });
    // Its number may have been another's when that was ready.
    if (client != clients_.end() && host::is_ready(fd) && !hear(*client).ok()) dismiss(*client);
  }
}

void Switchboard::accept_clients() {
  const auto accept_one = [&] {
    return UniqueFd(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
  };
  Channel channel(accept_one());
  if (channel.fd() < 0 && errno == EMFILE) {
    spare_.reset();
    accept_one();
    spare_.reset(open("/", O_PATH | O_CLOEXEC));
  }
  if (channel.fd() >= 0 && channel.limit_patience(kPatienceMilliseconds).ok() &&
      watch(channel.fd()).ok()) {
    clients_.push_back({std::move(channel)});
  }
}

Result<void> Switchboard::hear(Client& client) {
  Channel::Message message = TRY(client.channel.receive());
  if (std::exchange(client.has_called, true)) {
    auto remark = TRY(wire::decode<call::Remark>(message.bytes));
    // The command may have ended while this was on its way.
    if (!client.command) return {};
    std::visit([&](auto& body) { body.id = *client.command; }, remark);
    if (const auto* request = std::get_if<control::SendSignal>(&remark)) signal(*request);
    if (const auto* request = std::get_if<control::Resize>(&remark)) resize(*request);
    return {};
  }
  if (message.fds_lost)
    return send(client.channel, call::Refusal{"the sandbox has too many open files"});
  auto call = TRY(wire::decode<call::Call>(message.bytes));
  Request request{client, call.container, std::move(message.fds)};
  const Reply reply =
      std::visit([&](auto& body) { return this->handle(request, body); }, call.body);
  if (!reply.ok()) return send(client.channel, call::Refusal{reply.error().message});
  return *reply ? send(client.channel, **reply) : Result<void>();
}

void Switchboard::dismiss(Client& client) {
  if (client.command) signal({*client.command, SIGKILL});
  if (client.own_container) evict(*client.own_container);
  // A role that is being started may have a copy of the descriptor, so closing it is not enough.
  epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, client.channel.fd(), nullptr);
  clients_.remove_if([&](const Client& each) { return &each == &client; });
}

void Switchboard::evict(control::ContainerId container) {
  if (std::erase_if(tenants_, [&](const auto& tenant) {
        return tenant.second.container == container;
      }) != 0) {
    sandbox_.order(control::RemoveContainer{container});
  }
}

void Switchboard::note_follower(const Client& client, control::ContainerId container) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(client.channel.fd(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return;
  if (container == owner_.tenant.container) return followers_.add(peer.pid);
  const auto proxy = std::ranges::find(clients_, container, &Client::own_container);
  // If it has gone, that is heard of by itself.
  if (proxy != clients_.end() && has_room(proxy->channel))
    ignore(send(proxy->channel, call::Follower{peer.pid}));
}

void Switchboard::close() {
  listener_.reset();
  clients_.clear();
  followers_.await();
}

bool Switchboard::pass_on(const sandbox::Event& event) {
  if (const auto* list = std::get_if<control::Processes>(&event)) {
    const auto client = std::ranges::find(clients_, list->container, &Client::awaited_list);
    if (client == clients_.end()) return true;
    client->awaited_list.reset();
    if (!send(client->channel, *list).ok()) dismiss(*client);
    return true;
  }
  const std::optional<control::CommandId> command = command_of(event);
  if (!command || *command == owner_.tenant.first) return false;
  const auto client = std::ranges::find(clients_, command, &Client::command);
  if (client != clients_.end()) tell_of_command(*client, narrowed(event));
  return true;
}

void Switchboard::tell_of_command(Client& client, const control::Event& event) {
  const bool is_ready = std::holds_alternative<control::Ready>(event);
  if (is_ready && !client.own_container) sandbox_.order(control::Release{*client.command});
  if (control::is_last(event)) {
    client.command.reset();
    if (client.own_container) evict(*client.own_container);
  } else if (!is_ready && !has_room(client.channel)) {
    // A guest can multiply the others, and must not hold the launcher up through a stopped client.
    return;
  }
  if (!send(client.channel, event).ok()) dismiss(client);
}

Outcome<Switchboard::Tenant*> Switchboard::find(const std::string& id) {
  const auto found = tenants_.find(id);
  if (found == tenants_.end()) return Failure{call::kNotRunning};
  return &found->second;
}

Outcome<void> Switchboard::spawn(Request& request, control::ContainerId container,
                                 call::Exec& exec) {
  const auto translate = [&](int& fd) {
    fd = fd >= 0 && fd < std::ssize(request.fds) ? request.fds[static_cast<size_t>(fd)].get() : -1;
  };
  for (sandbox::Stdio::Stream& stream : exec.stdio.streams) translate(stream.fd);
  translate(exec.stdio.terminal_socket);
  request.client.command =
      TRY(sandbox_.spawn(container, exec.command, exec.stdio, /*is_held=*/true));
  return {};
}

Switchboard::Reply Switchboard::handle(Request& request, call::Exec& exec) {
  const control::ContainerId container = TRY(find(request.id))->container;
  TRY(spawn(request, container, exec));
  note_follower(request.client, container);
  return call::Done{};
}

Switchboard::Reply Switchboard::handle(Request& request, call::Join& join) {
  if (!owner_.before_start) return Failure{"a container cannot join a sandbox of `cordon do`"};
  if (request.id == owner_.id) return Failure{"a container cannot join itself"};
  // Its id is free again, so the process of the last one has gone.
  if (const auto earlier = find(request.id); earlier.ok()) evict((*earlier)->container);
  control::Kinship& kinship = join.container.kinship;
  for (const auto& [id, kin] :
       {std::pair(join.pids_of, &kinship.pids), std::pair(join.uts_of, &kinship.uts),
        std::pair(join.ipc_of, &kinship.ipc)}) {
    if (!id.empty()) *kin = TRY(find(id))->container;
  }
  const control::ContainerId container = TRY(sandbox_.create_container(join.container));
  Tenant& tenant = tenants_[request.id] = {.container = container, .command = join.first.command};
  request.client.own_container = container;
  TRY(spawn(request, container, join.first));
  tenant.first = *request.client.command;
  return call::Done{};
}

Switchboard::Reply Switchboard::handle(Request& request, const call::Start& /*start*/) {
  const Tenant* tenant = TRY(find(request.id));
  if (request.id == owner_.id && owner_.before_start) TRY(owner_.before_start());
  sandbox_.order(control::Release{tenant->first});
  return call::Done{};
}

Switchboard::Reply Switchboard::handle(Request& request, const call::Describe& /*describe*/) {
  return TRY(find(request.id))->command;
}

Switchboard::Reply Switchboard::handle(Request& request, const call::Kill& kill) {
  signal({TRY(find(request.id))->first, kill.signal,
          kill.reaches_all ? Target::kContainer : Target::kProcess});
  return call::Done{};
}

Switchboard::Reply Switchboard::handle(Request& request, const call::Pause& pause) {
  sandbox_.order(control::Pause{TRY(find(request.id))->container, pause.is_paused});
  return handle(request, call::List{});
}

Switchboard::Reply Switchboard::handle(Request& request, const call::List& /*list*/) {
  const control::ContainerId container = TRY(find(request.id))->container;
  request.client.awaited_list = container;
  sandbox_.order(control::ListProcesses{container});
  return std::nullopt;
}

// The limits of the others are on their own processes, which do no work.
Switchboard::Reply Switchboard::handle(Request& request, const Allowance& allowance) {
  TRY(find(request.id));
  if (request.id == owner_.id && owner_.on_update) owner_.on_update(allowance);
  return call::Done{};
}

}  // namespace cordon::oci
