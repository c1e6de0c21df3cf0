// The whole gateway, with c-ares, between a fallen sentry and a hostile outside.
//
// Its Internet sockets and its clock are mocks (host.h), and the kernel refuses this process any
// real socket. An input is three bytes that pick the policy, the proxy and the published ports, and
// then steps, each a byte for its kind (`Step`) and its choices. A step is taken whenever the
// gateway has nothing to do. Beyond memory safety it checks:
//
// - No address is called, no name is looked up, and no tunnel is asked for, unless the policy
// allows
//   it (promises.h). No hello or request for another site reaches a server that was allowed by
//   name.
// - The proxy's credentials reach only the proxy.
// - Notices, reports and DNS answers are well formed, and no request is answered twice.
// - The gateway never spins, ends once the sentry has gone, and leaves no descriptor open.
#include <fcntl.h>
#include <sys/socket.h>

#include "netstack/gateway/server/server.h"
#include "platform/base/log.h"
#include "platform/base/readiness.h"
#include "tools/fuzz/targets/gateway/outside.h"
#include "tools/fuzz/targets/gateway/sentry.h"

namespace cordon::fuzz::gateway {
namespace {

enum class Step : uint8_t {
  kOpen,
  kLookUp,
  kAnswerQuestions,
  kSendFrame,
  kSpeak,
  kRequest,
  kDisturbFlow,
  kDisturbRemote,
  kPlanTrouble,
  kCallPort,
  kWait,
  kLauncher,
  kCount,
};

constexpr size_t kMostSteps = 200;
// The longest that the gateway may take to end, with time to spare.
constexpr Duration kTimeToEnd = Duration::seconds(600);
// Small, so that inputs reach them.
constexpr server::Limits kLimits{.flows = 6, .callers = 2, .mirrors = 3};

std::string memory_file(std::string_view text) {
  const int fd = host::create_memory_file(0).take().release();
  host::write(fd, text_bytes(text)).take();
  return "/proc/self/fd/" + std::to_string(fd);
}

const HostFiles& host_files() {
  static const HostFiles kFiles{memory_file(kHostsFile), memory_file(kResolvConf)};
  return kFiles;
}

std::vector<int> open_descriptors(int last) {
  std::vector<int> found;
  for (int fd = 0; fd <= last; ++fd) {
    if (fcntl(fd, F_GETFD) >= 0) found.push_back(fd);
  }
  return found;
}

// It plays the launcher too.
class Run final : public Host {
 public:
  // No input can hold a password that is its own hash.
  explicit Run(Bytes input)
      : script_(input),
        promises_(script_, std::to_string(std::hash<std::string_view>()(as_text(input)))),
        options_(script_.u8()) {}

  void play() {
    Config config = promises_.config();
    server::Server::Resources resources{.files = host_files(), .limits = kLimits};
    if ((options_ & 1) != 0) {
      for (const auto protocol : {net::Protocol::kTcp, net::Protocol::kUdp}) {
        config.publications.push_back({protocol, {net::kLoopback4, 8000}, 80});
        resources.ports.push_back(outside_.open_port(protocol));
      }
    }
    auto [control, sentrys_end] = PacketSocket::create_pair().take();
    const int least = 0;  // So that a few notices fill it.
    CHECK(setsockopt(control.get(), SOL_SOCKET, SO_SNDBUF, &least, sizeof least) == 0);
    resources.control = std::move(control);
    sentry_.emplace(std::move(sentrys_end), promises_.config());
    if (config.scope != Scope::kPolicy) {
      auto [near, far] = PacketSocket::create_pair().take();
      binder_.emplace(std::move(near));
      resources.binder = std::move(far);
    }
    auto [near, far] = Channel::create_pair().take();
    launcher_ = std::move(near);
    host::stop_blocking(far.fd()).take();
    server::Server::create(config, far, std::move(resources)).take()->serve().take();
    while (outside_.listen()) {
    }
    hear_reports();
  }

  Result<void> on_connect(int near, Remote& remote) override {
    return outside_.take_call(near, remote);
  }

  void on_blocked() override { hear_reports(); }

  void on_idle(Duration time) override {
    hear_reports();
    const bool has_news = sentry_->listen();
    if (outside_.listen() || has_news || bind_port()) return;
    time = std::min(time, until_alarm());
    if (!wait_left_.is_zero()) {
      time = std::min(time, wait_left_);
      wait_left_ = wait_left_ - time;
      return advance(time);
    }
    CHECK(!has_left_);
    if (script_.rest().empty() || steps_ > kMostSteps) return leave();
    // Some steps come before the gateway has seen the one before.
    for (uint8_t code = UINT8_MAX; code >= 192 && ++steps_ <= kMostSteps + 1;) {
      code = script_.u8();
      take(static_cast<Step>(code % static_cast<uint8_t>(Step::kCount)));
    }
  }

 private:
  void take(Step step) {
    switch (step) {
      case Step::kOpen: return sentry_->open(script_);
      case Step::kLookUp: return sentry_->look_up(script_);
      case Step::kAnswerQuestions: return outside_.answer_questions(script_);
      case Step::kSendFrame: return sentry_->send_frame(script_);
      case Step::kSpeak: return outside_.speak(script_);
      case Step::kRequest: return sentry_->request(script_);
      case Step::kDisturbFlow: return sentry_->disturb(script_);
      case Step::kDisturbRemote: return outside_.disturb(script_);
      case Step::kPlanTrouble: return outside_.plan_trouble(script_);
      case Step::kCallPort: return outside_.call_port(script_);
      case Step::kWait: wait_left_ = Duration::milliseconds(100) * (1 << script_.u8() % 12); return;
      default: return act_as_launcher(script_.u8());
    }
  }

  void leave() {
    has_left_ = true;
    wait_left_ = kTimeToEnd;
    sentry_->leave((options_ & 2) != 0);
    if ((options_ & 4) == 0) outside_.hang_up();
  }

  void act_as_launcher(uint8_t choice) {
    mood_ = choice;
    if (choice >= 240 && !std::exchange(has_asked_to_finish_, true)) launcher_.send({}).take();
  }

  void hear_reports() {
    while (host::is_ready(launcher_.fd())) {
      const auto message = launcher_.receive().take();
      const auto& proxy = promises_.config().proxy;
      CHECK(!proxy || as_text(message.bytes).find(proxy->authorization) == std::string_view::npos);
      const Report report = wire::decode<Report>(message.bytes).take();
      const auto* question = std::get_if<Question>(&report);
      if (question == nullptr) continue;
      const auto answer = static_cast<Answer>(mood_ % 3);
      if (answer != Answer::kNo) promises_.grant(question->refusal);
      launcher_.send(wire::encode(answer)).take();
    }
  }

  // Says whether it was asked to.
  bool bind_port() {
    if (!binder_) return false;
    const auto request = binder_->receive_message<HostPort>();
    if (!request.ok()) return false;
    const auto& [protocol, address] = request->body;
    CHECK(protocol != net::Protocol::kPing && address.port != 0);
    CHECK(promises_.config().scope == Scope::kNamespace || address.ip.is_loopback());
    const int32_t error = std::array{0, EADDRINUSE, EACCES, EAFNOSUPPORT}[mood_ % 4];
    const UniqueFd socket = error == 0 ? outside_.open_port(protocol) : UniqueFd();
    binder_->send_message(Bound{error}, socket.get()).take();
    return true;
  }

  Script script_;
  Promises promises_;
  uint8_t options_;
  Outside outside_{*this, promises_};
  std::optional<Sentry> sentry_;
  std::optional<PacketSocket> binder_;
  Channel launcher_;
  uint8_t mood_ = 0;  // How the launcher answers.
  size_t steps_ = 0;
  Duration wait_left_;
  bool has_asked_to_finish_ = false;
  bool has_left_ = false;
};

}  // namespace
}  // namespace cordon::fuzz::gateway

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  using namespace cordon;
  const Outcome<void> confined =
      fuzz::gateway::Host::forbid_sockets().context("cannot cut the fuzzer off from the network");
  if (!confined.ok()) {
    log_line(confined.error().message);
    _exit(1);
  }
  fuzz::gateway::host_files();
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace cordon::fuzz::gateway;
  constexpr int kLastChecked = 40;
  const std::vector<int> before = open_descriptors(kLastChecked);
  Run(std::as_bytes(std::span(data, size))).play();
  CHECK(open_descriptors(kLastChecked) == before);
  return 0;
}
