#include "tools/cordon/sandbox/sandbox.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <algorithm>
#include <deque>
#include <list>

#include "gofer/server/config.h"
#include "platform/base/channel.h"
#include "platform/base/host_io.h"
#include "platform/base/readiness.h"
#include "platform/jail/role.h"
#include "tools/cordon/sandbox/gateway.h"
#include "tools/cordon/sandbox/handles.h"
#include "tools/cordon/sandbox/ledger.h"
#include "tools/cordon/sandbox/roles.h"
#include "tools/cordon/sandbox/scratch.h"
#include "tools/cordon/sandbox/start_sentry.h"

namespace cordon::sandbox {
namespace {

// How long the sentry may stall in the middle of a message.
constexpr int kPatienceMilliseconds = 30'000;
// A sentry that never stops talking must not keep the caller from its signals.
constexpr int kEventsPerTurn = 64;
constexpr size_t kMaxDiagnosticSize = 4 * kKiB;

template <class T>
T take_first(std::deque<T>& queue) {
  T first = std::move(queue.front());
  queue.pop_front();
  return first;
}

gofer::Config gofer_config(const Container& container) {
  gofer::Config config;
  for (const HostPath& source : container.exports) {
    config.exports.push_back(
        {.path = source.path, .hidden = source.hidden, .public_only = source.public_only});
  }
  for (const control::Mount& mount : container.mounts) {
    const auto* tree = std::get_if<control::HostTree>(&mount.source);
    if (tree != nullptr && tree->sharing == control::Sharing::kReadWrite && !mount.read_only) {
      CHECK(tree->export_index < config.exports.size());
      config.exports[tree->export_index].writable = true;
    }
  }
  return config;
}

// The pipe that is every role's stderr.
class Diagnostics {
 public:
  Result<void> open() {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) return Errno::last();
    reader_.reset(ends[0]);
    writer_.reset(ends[1]);
    return {};
  }

  [[nodiscard]] int reader() const { return reader_.get(); }
  [[nodiscard]] int writer() const { return writer_.get(); }

  // Reads once, if there is something to read, and adds each line that is then complete.
  bool read_into(std::deque<control::Event>& events) {
    if (!host::is_ready(reader())) return false;
    std::array<std::byte, kMaxDiagnosticSize> chunk{};
    const size_t size = host::read(reader(), chunk).value_or(0);
    for (const char next : as_text(Bytes(chunk).first(size))) {
      if (next != '\n') line_ += next;
      if (next == '\n' || line_.size() == kMaxDiagnosticSize) end_line(events);
    }
    return size != 0;
  }

  void end_line(std::deque<control::Event>& events) {
    constexpr std::string_view kPrefix = "cordon: ";  // The launcher's log adds it again.
    if (line_.starts_with(kPrefix)) line_.erase(0, kPrefix.size());
    if (!line_.empty()) events.emplace_back(control::LogLine{std::exchange(line_, {})});
  }

 private:
  UniqueFd reader_;
  UniqueFd writer_;
  std::string line_;
};

class Supervisor final : public Sandbox {
 public:
  explicit Supervisor(Isolation isolation) : isolation_(isolation) {}
  ~Supervisor() override { kill_all(); }

  Outcome<void> start(const control::Configuration& configuration) {
    const UniqueFd far_end = TRY(prepare().context("cannot prepare to start " + holder()));
    sentry_.emplace(TRY(start_sentry(isolation_, far_end.get(), diagnostics_.writer())));
    TRY(watch(sentry_->pidfd()).context("cannot watch " + holder()));
    // If the sentry has gone already, next_event says why.
    ignore(channel_.send(wire::encode(configuration)));
    return {};
  }

  Outcome<void> attach_gateway(const gateway::Config& config) override {
    CHECK(!gateway_);
    auto [started, socket] = TRY(Gateway::start(config, diagnostics_.writer()));
    for (const int fd : started.fds()) TRY(watch(fd).context("cannot watch the gateway"));
    gateway_.emplace(std::move(started));
    const int handle = socket.get();
    return send(control::AttachGateway{config.policy.loopback_ranges()}, {&handle, 1})
        .context("cannot give the sentry its gateway");
  }

  void finish_network() override {
    is_finishing_ = true;
    if (gateway_) gateway_->finish();
  }

  Outcome<control::ContainerId> create_container(const Container& container) override {
    auto [near, far] = TRY(Channel::create_pair().context("cannot make a channel for the gofer"));
    const int handle = far.fd();
    gofers_.push_back(TRY(jail::Role::start(
        {kGoferRole, diagnostics_.writer(), {&handle, 1}, /*keeps_identity=*/true})));
    far = {};
    TRY(watch(gofers_.back().pidfd()).context("cannot watch the gofer"));
    // This is ahead of anything that the sentry can send.
    TRY(near.send(wire::encode(gofer_config(container))).context("cannot configure the gofer"));

    std::vector handles{near.fd()};
    UniqueFd scratch;
    if (!container.scratch_directory.empty()) {
      scratch = TRY(add_scratch_server(container.scratch_directory)
                        .context("cannot make a channel for scratch files"));
      handles.push_back(scratch.get());
    }
    const control::ContainerId id{++last_container_};
    TRY(send(control::CreateContainer{id, container.host_name, container.mounts}, handles)
            .context("cannot send the list of mounts"));
    return id;
  }

  Outcome<control::CommandId> spawn(control::ContainerId container, const control::Command& command,
                                    const Stdio& stdio) override {
    control::Spawn request{.container = container, .command = command};
    const std::vector<int> handles = TRY(describe_stdio(stdio, request));
    const control::CommandId id = request.id = ledger_.add_command(stdio.terminal.has_value());
    TRY(send(std::move(request), handles).context("cannot send the command"));
    return id;
  }

  void signal(const control::SendSignal& request) override { send_or_fail(request); }
  void resize(const control::Resize& request) override { send_or_fail(request); }
  void list_changes(const control::ListChanges& request) override {
    ledger_.add_question(request);
    send_or_fail(request);
  }

  [[nodiscard]] int fd() const override { return epoll_.get(); }

  Outcome<std::optional<Event>> next_event() override {
    if (events_.empty() && reports_.empty() && !failure_ && ++turn_length_ <= kEventsPerTurn) {
      gather();
    }
    // A refusal comes before the end of the command that it caused.
    if (!reports_.empty()) return Event(take_first(reports_));
    if (!events_.empty()) {
      return std::visit([](auto body) { return Event(std::move(body)); }, take_first(events_));
    }
    turn_length_ = 0;
    if (failure_) return *failure_;
    if (!gateway_ && std::exchange(is_finishing_, false)) return Event(NetworkFinished{});
    return std::nullopt;
  }

  Outcome<control::Event> wait_for_event() override {
    while (events_.empty()) {
      if (failure_) return *failure_;
      pollfd request{.fd = fd(), .events = POLLIN};
      if (poll(&request, 1, -1) < 0 && errno != EINTR) return failure("poll", Errno::last());
      gather();
    }
    return take_first(events_);
  }

 private:
  [[nodiscard]] std::string holder() const {
    return "the " + std::string(holder_of_sentry(isolation_));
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
    const Result<void> sent = channel_.send(wire::encode(request), handles);
    return sent.failed_with(EPIPE) ? Result<void>() : sent;
  }

  void send_or_fail(const control::Request& request) {
    const Outcome<void> sent = send(request).context("the sentry takes no requests");
    if (!sent.ok() && !failure_) fail(sent.error());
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
    if (!failure_) check_gofers();
    // Last, since the gateway leaves when the sentry dies, which is then the only news.
    if (gateway_ && !gateway_->gather(reports_)) {
      gateway_.reset();
      diagnostics_.read_into(events_);
    }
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

  // A gofer that exits has lost its sentry, or has told it why it could not start.
  void check_gofers() {
    for (auto gofer = gofers_.begin(); gofer != gofers_.end();) {
      if (!host::is_ready(gofer->pidfd())) {
        ++gofer;
        continue;
      }
      const jail::Role::Ending ending = gofer->reap();
      gofer = gofers_.erase(gofer);
      if (ending.killed) return fail({"the gofer " + ending.text});
    }
  }

  void fail_with_sentry() { fail({holder() + " " + sentry_->reap().text}); }

  void fail(Failure failure) {
    failure_ = std::move(failure);
    kill_all();
    while (diagnostics_.read_into(events_)) {
    }
    diagnostics_.end_line(events_);
    // So that `fd` polls readable from now on.
    shutdown(channel_.fd(), SHUT_RDWR);
  }

  // They die side by side, and are then waited for in turn.
  void kill_all() {
    if (sentry_) sentry_->kill();
    for (const jail::Role& gofer : gofers_) gofer.kill();
    gateway_.reset();
    sentry_.reset();
    gofers_.clear();
  }

  Isolation isolation_;
  UniqueFd epoll_;
  Channel channel_;
  Diagnostics diagnostics_;
  std::optional<jail::Role> sentry_;  // Or the monitor of its VM.
  std::list<jail::Role> gofers_;
  std::optional<Gateway> gateway_;
  bool is_finishing_ = false;
  std::list<ScratchServer> scratch_servers_;
  uint32_t last_container_ = 0;
  Ledger ledger_;
  std::deque<control::Event> events_;
  std::deque<gateway::Report> reports_;
  int turn_length_ = 0;
  std::optional<Failure> failure_;
};

// The lines of /proc/cpuinfo for the first processor, or none.
std::string describe_processor() {
  const UniqueFd file(open("/proc/cpuinfo", O_RDONLY | O_CLOEXEC));
  std::string text;
  std::array<std::byte, kKiB> chunk{};
  while (const size_t size = host::read(file.get(), chunk).value_or(0)) {
    text += as_text(Bytes(chunk).first(size));
    if (const size_t end = text.find("\n\n"); end != std::string::npos) {
      return text.substr(0, end + 1);
    }
  }
  return text;
}

}  // namespace

control::Configuration configuration_for_this_host() {
  control::Configuration configuration{.cpu_description = describe_processor()};
  cpu_set_t cpus;
  configuration.cpu_count = static_cast<uint32_t>(
      sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : get_nprocs());
  if (struct sysinfo machine{}; sysinfo(&machine) == 0) {
    configuration.memory_size = uint64_t{machine.totalram} * machine.mem_unit;
  }
  // A role starts with its soft limit raised to the hard one.
  if (rlimit limit{}; getrlimit(RLIMIT_NOFILE, &limit) == 0) {
    configuration.descriptor_limit = limit.rlim_max;
  }
  return configuration;
}

void Container::mount_host(HostPath source, std::string target, control::Sharing sharing) {
  const control::HostTree tree{static_cast<uint32_t>(exports.size()), sharing};
  exports.push_back(std::move(source));
  mounts.push_back({std::move(target), tree});
}

Outcome<std::unique_ptr<Sandbox>> Sandbox::start(Isolation isolation,
                                                 control::Configuration configuration) {
  configuration.descriptor_limit =
      descriptors_for_sentry(isolation, configuration.descriptor_limit);
  auto supervisor = std::make_unique<Supervisor>(isolation);
  TRY(supervisor->start(configuration));
  return supervisor;
}

}  // namespace cordon::sandbox
