#include "tools/cordon/sandbox/sandbox.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <deque>
#include <list>
#include <mutex>

#include "platform/base/channel.h"
#include "platform/base/host_io.h"
#include "platform/base/readiness.h"
#include "platform/jail/role.h"
#include "tools/cordon/sandbox/diagnostics.h"
#include "tools/cordon/sandbox/gofer.h"
#include "tools/cordon/sandbox/handles.h"
#include "tools/cordon/sandbox/ledger.h"
#include "tools/cordon/sandbox/roles.h"
#include "tools/cordon/sandbox/scratch.h"
#include "tools/cordon/sandbox/start_sentry.h"
#include "tools/cordon/sandbox/warden.h"

namespace cordon::sandbox {
namespace {

// How long the sentry may stall in the middle of a message.
constexpr int kPatienceMilliseconds = 30'000;
// A sentry that never stops talking must not keep the caller from its signals.
constexpr int kEventsPerTurn = 64;

void await(int fd) {
  pollfd request{.fd = fd, .events = POLLIN};
  poll(&request, 1, -1);
}

template <class T>
T take_first(std::deque<T>& queue) {
  T first = std::move(queue.front());
  queue.pop_front();
  return first;
}

gofer::Config gofer_config(const Container& container) {
  gofer::Config config{.exports = container.exports,
                       .tells_of_writes = container.tells_of_writes,
                       .asks = container.asks};
  if (container.user_namespace) config.uid = config.gid = 0;
  for (const control::Mount& mount : container.mounts) {
    const auto* tree = std::get_if<control::HostTree>(&mount.source);
    if (tree != nullptr && tree->sharing == control::Sharing::kReadWrite && !mount.read_only) {
      CHECK(tree->export_index < config.exports.size());
      config.exports[tree->export_index].writable = true;
    }
    if (mount.store) config.exports.at(mount.store->export_index).writable = true;
  }
  return config;
}

class Supervisor final : public Sandbox {
 public:
  explicit Supervisor(Isolation isolation) : isolation_(isolation) {}
  // NOLINTNEXTLINE(bugprone-exception-escape): no variant here is ever without a value.
  ~Supervisor() override { kill_all(); }

  Outcome<void> start(const control::Configuration& configuration, const Limits& limits) {
    if (limits.need_cgroup()) cgroup_ = jail::Cgroup::create(ceilings_for(limits, configuration));
    const UniqueFd far_end = TRY(prepare().context("cannot prepare to start " + holder()));
    sentry_.emplace(TRY(start_sentry(isolation_, far_end.get(), surroundings())));
    TRY(watch(sentry_->pidfd()).context("cannot watch " + holder()));
    // If the sentry has gone already, next_event says why.
    ignore(channel_.send(wire::encode(configuration)));
    warden_.emplace(sentry_->pid(), duties_for(limits, configuration));
    return {};
  }

  WaysOut& ways_out() override { return ways_out_; }

  Outcome<control::ContainerId> create_container(const Container& container) override {
    const UniqueFd users = container.user_namespace
                               ? TRY(jail::open_user_namespace(*container.user_namespace))
                               : UniqueFd();
    auto [gofer, near] = TRY(Gofer::start(gofer_config(container), surroundings(), users.get()));
    TRY(watch(gofer.fd()).context("cannot watch the gofer"));
    gofers_.push_back(std::move(gofer));

    std::vector handles{near.fd()};
    UniqueFd scratch;
    if (!container.scratch_directory.empty()) {
      scratch = TRY(add_scratch_server(container.scratch_directory)
                        .context("cannot make a channel for scratch files"));
      handles.push_back(scratch.get());
    }
    const control::ContainerId id{++last_container_};
    TRY(send(control::CreateContainer{id, container.host_name, container.mounts, container.kinship},
             handles)
            .context("cannot send the list of mounts"));
    return id;
  }

  Outcome<control::CommandId> spawn(control::ContainerId container, const control::Command& command,
                                    const Stdio& stdio, bool is_held) override {
    control::Spawn request{.container = container, .command = command, .is_held = is_held};
    const std::vector<int> handles = TRY(describe_stdio(stdio, request));
    const control::CommandId id = request.id =
        ledger_.add_command(stdio.terminal.has_value(), is_held);
    TRY(send(std::move(request), handles).context("cannot send the command"));
    return id;
  }

  void signal(const control::SendSignal& request) override { send_or_fail(request); }
  void resize(const control::Resize& request) override { send_or_fail(request); }
  void order(const Order& order) override {
    if (const auto* question = std::get_if<control::ListChanges>(&order))
      ledger_.add_question(*question);
    if (const auto* question = std::get_if<control::ListProcesses>(&order))
      ledger_.add_question(*question);
    std::visit([this](const auto& request) { this->send_or_fail(request); }, order);
  }
  void start_errand(const control::Errand& request, std::span<const int> sockets) override {
    send_or_fail(request, sockets);
  }
  void reconfigure(const control::Configuration& configuration) override {
    send_or_fail(control::Reconfigure{configuration});
  }

  void answer_gofer(bool allowed) override {
    for (Gofer& gofer : gofers_) gofer.answer(allowed);
  }
  void hold(bool held) override {
    if (warden_) warden_->hold(held);
  }
  void end() override { fail({"the sandbox has ended"}); }
  [[nodiscard]] Overrun overrun() const override { return warden_ ? warden_->overrun() : overrun_; }

  [[nodiscard]] int fd() const override { return epoll_.get(); }

  Outcome<std::optional<Event>> next_event() override {
    const bool has_none = events_.empty() && reports_.empty() && notices_.empty();
    if (has_none && !failure_ && ++turn_length_ <= kEventsPerTurn) gather();
    // A refusal comes before the end of the command that it caused.
    if (!reports_.empty()) return Event(take_first(reports_));
    if (!notices_.empty()) return Event(take_first(notices_));
    if (!events_.empty()) {
      return std::visit([](auto body) { return Event(std::move(body)); }, take_first(events_));
    }
    turn_length_ = 0;
    if (failure_) return *failure_;
    if (ways_out_.take_finished()) return Event(NetworkFinished{});
    return std::nullopt;
  }

 private:
  [[nodiscard]] std::string holder() const {
    return "the " + std::string(holder_of_sentry(isolation_));
  }

  [[nodiscard]] jail::Surroundings surroundings() const {
    return {diagnostics_.writer(), cgroup_ ? cgroup_->entrances() : std::vector<int>()};
  }

  Warden::Duties duties_for(const Limits& limits, const control::Configuration& configuration) {
    Warden::Duties duties{.time = limits.time,
                          .memory = limits.memory,
                          .has_memory_ceiling = cgroup_ && cgroup_->memory().ok(),
                          .cpu_count = configuration.cpu_count};
    if (limits.millicpus && !cgroup_->cpu().ok()) duties.millicpus = configuration.millicpus;
    duties.tell = [this](const control::MemoryUse& request) {
      const std::unique_lock turn(sending_, std::try_to_lock);
      if (!turn || host::poll_now(channel_.fd(), POLLOUT).value_or(0) != POLLOUT) return;
      // The warden asks again for as long as the need lasts.
      ignore(channel_.send(wire::encode(control::Request(request))));
    };
    return duties;
  }

  // Returns the sentry's end of the channel.
  Result<UniqueFd> prepare() {
    epoll_.reset(epoll_create1(EPOLL_CLOEXEC));
    if (!epoll_.valid()) return Errno::last();
    auto [near, far] = TRY(Channel::create_pair());
    channel_ = std::move(near);
    TRY(channel_.limit_patience(kPatienceMilliseconds));
    TRY(diagnostics_.open());
    TRY(watch(channel_.fd()));
    TRY(watch(diagnostics_.reader()));
    return std::move(far).release();
  }

  // Returns the sentry's end of its channel.
  Result<UniqueFd> add_scratch_server(const std::string& directory) {
    auto [near, far] = TRY(Channel::create_pair());
    TRY(near.limit_patience(kPatienceMilliseconds));
    TRY(watch(near.fd()));
    scratch_servers_.emplace_back(directory, std::move(near));
    return std::move(far).release();
  }

  Result<void> watch(int fd) {
    epoll_event interest{.events = EPOLLIN};
    if (epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &interest) != 0) return Errno::last();
    return {};
  }

  // If the sentry has gone, its last words or its end will say more than EPIPE does.
  Result<void> send(const control::Request& request, std::span<const int> handles = {}) {
    const std::lock_guard turn(sending_);
    const Result<void> sent = channel_.send(wire::encode(request), handles);
    return sent.failed_with(EPIPE) ? Result<void>() : sent;
  }

  void send_or_fail(const control::Request& request, std::span<const int> handles = {}) {
    const Outcome<void> sent = send(request, handles).context("the sentry takes no requests");
    if (!sent.ok()) fail(sent.error());
  }

  // What a role said comes before the news of its death.
  void gather() {
    diagnostics_.read_into(events_);
    scratch_servers_.remove_if(
        [](ScratchServer& server) { return host::is_ready(server.fd()) && !server.serve().ok(); });
    const bool sentry_ended = host::is_ready(sentry_->pidfd());
    if (host::is_ready(channel_.fd())) {
      receive();
    } else if (sentry_ended) {
      fail_with_sentry();
    }
    if (!failure_) hear_gofers();
    // Last, since the gateway leaves when the sentry dies, which is then the only news.
    if (ways_out_.gather(reports_)) diagnostics_.read_into(events_);
  }

  void receive() {
    Result<Channel::Message> message = channel_.receive();
    // If the sentry left requests unread, the host tells of that once, ahead of its last words.
    if (message.failed_with(EPIPE)) message = channel_.receive();
    if (message.failed_with(EPIPE)) return fail_with_sentry();
    auto report = message.ok() ? wire::decode<control::Report>(message->bytes) : message.error();
    if (report.ok() && message->fds.empty()) {
      if (auto* words = std::get_if<control::LastWords>(&*report)) return fail({words->text});
      auto& event = std::get<control::Event>(*report);
      if (ledger_.accept(event)) return events_.push_back(std::move(event));
    }
    fail({"the sentry broke the control protocol, so the sandbox was killed"});
  }

  void hear_gofers() {
    for (auto gofer = gofers_.begin(); gofer != gofers_.end();) {
      const Outcome<bool> goes_on = gofer->gather(notices_);
      gofer = goes_on.value_or(false) ? std::next(gofer) : gofers_.erase(gofer);
      if (!goes_on.ok()) return fail(goes_on.error());
    }
  }

  void fail_with_sentry() {
    dismiss_warden();
    const jail::Role::Ending ending = sentry_->reap();
    if (overrun_ == Overrun::kNone && ending.killed && cgroup_ && cgroup_->has_killed()) {
      overrun_ = Overrun::kMemory;
    }
    fail({holder() + " " + ending.text});
  }

  void fail(Failure failure) {
    if (failure_) return;
    failure_ = std::move(failure);
    kill_all();
    while (diagnostics_.read_into(events_)) {
    }
    diagnostics_.end_line(events_);
    // So that `fd` polls readable from now on.
    shutdown(channel_.fd(), SHUT_RDWR);
  }

  void dismiss_warden() {
    if (warden_) overrun_ = warden_->overrun();
    warden_.reset();
  }

  // They die side by side, and are then waited for in turn. Each has a last word, which ends with
  // its channel.
  void kill_all() {
    dismiss_warden();
    if (sentry_) sentry_->kill();
    for (const Gofer& gofer : gofers_) gofer.kill();
    ways_out_.kill();
    sentry_.reset();
    while (hear_last_notice()) {
    }
    for (Gofer& gofer : gofers_) {
      while (gofer.gather(notices_).value_or(false)) await(gofer.fd());
    }
    gofers_.clear();
    ways_out_.reap(reports_);
  }

  // Once the sentry has gone.
  bool hear_last_notice() {
    if (channel_.fd() < 0 || !host::is_ready(channel_.fd())) return false;
    const Result<Channel::Message> message = channel_.receive();
    const auto report =
        message.ok() ? wire::decode<control::Report>(message->bytes) : message.error();
    const auto* event = report.ok() ? std::get_if<control::Event>(&*report) : nullptr;
    if (event != nullptr && std::holds_alternative<control::Notice>(*event) &&
        ledger_.accept(*event)) {
      events_.push_back(*event);
    }
    return report.ok();
  }

  Isolation isolation_;
  std::unique_ptr<jail::Cgroup> cgroup_;
  UniqueFd epoll_;
  Channel channel_;
  std::mutex sending_;  // The warden sends too.
  Diagnostics diagnostics_;
  std::optional<jail::Role> sentry_;  // Or the monitor of its VM.
  std::optional<Warden> warden_;
  Overrun overrun_ = Overrun::kNone;
  std::list<Gofer> gofers_;
  WaysOut ways_out_{
      {.surroundings = [this] { return surroundings(); },
       .watch = [this](int fd) { return watch(fd); },
       .send = [this](const auto& request, auto handles) { return send(request, handles); }}};
  std::list<ScratchServer> scratch_servers_;
  uint32_t last_container_ = 0;
  Ledger ledger_;
  std::deque<control::Event> events_;
  std::deque<gateway::Report> reports_;
  std::deque<gofer::Notice> notices_;
  int turn_length_ = 0;
  std::optional<Failure> failure_;
};

}  // namespace

void Container::mount_host(HostPath source, std::string target, control::Sharing sharing) {
  const control::HostTree tree{static_cast<uint32_t>(exports.size()), sharing};
  exports.push_back(std::move(source));
  mounts.push_back({std::move(target), tree});
}

Outcome<std::unique_ptr<Sandbox>> Sandbox::start(Isolation isolation,
                                                 control::Configuration configuration,
                                                 const Limits& limits) {
  configuration.descriptor_limit =
      descriptors_for_sentry(isolation, configuration.descriptor_limit);
  // In a VM a patched call spins on a second processor, which a ration of one would be charged for.
  if (isolation != Isolation::kSeccomp && configuration.cpu_count < 2)
    configuration.patches_programs = false;
  auto supervisor = std::make_unique<Supervisor>(isolation);
  TRY(supervisor->start(configuration, limits));
  return supervisor;
}

}  // namespace cordon::sandbox
