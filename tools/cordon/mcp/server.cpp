// cordon mcp: the Model Context Protocol on stdin and stdout, with one JSON-RPC message on each
// line.
#include <sys/signalfd.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <list>

#include <fmt/core.h>

#include "platform/base/ascii.h"
#include "platform/base/host_io.h"
#include "tools/cordon/cli/attendant.h"
#include "tools/cordon/cli/commands.h"
#include "tools/cordon/mcp/tools.h"

namespace cordon::mcp {
namespace {

using guest::Answer;
using guest::Bell;
using oci::Field;
using oci::Json;

constexpr size_t kMaxMessage = 7 * kMiB;  // A file's text must fit in one message to the sentry.
constexpr size_t kMaxCalls = 32;
constexpr size_t kMaxValues = 100'000;
constexpr size_t kMargin = 128;
constexpr Duration kPatience = Duration::seconds(600);
// Newest first. What is used here is the same in all.
constexpr std::string_view kVersions = "2025-11-25 2025-06-18 2025-03-26 2024-11-05";

enum class Fault : int16_t {
  kParse = -32700,
  kRequest = -32600,
  kMethod = -32601,
  kParameters = -32602,
  kInternal = -32603,
};

// Of a message that cannot be parsed, so that its sender need not wait. Clients put it first or
// last.
Json guess_id(std::string_view line) {
  for (std::string_view margin :
       {line.substr(0, kMargin), line.substr(line.size() - std::min(line.size(), kMargin))}) {
    margin.remove_prefix(std::min(margin.find(R"("id":)"), margin.size()));
    const Outcome<Field> member =
        Field::parse(fmt::format("{{{}}}", margin.substr(0, margin.find_first_of(",}"))), "");
    if (member.ok() && (*member)["id"].exists()) return (*member)["id"].copy();
  }
  return Json::literal("null");
}

class Server {
 public:
  Server(const guest::Actor& actor, const cli::Stage& stage)
      : tools_(actor, stage.layer), directory_(stage.plan.command.directory) {}
  Server(const Server&) = delete;
  ~Server() {
    for (Call& call : calls_) call.cancelled.ring();
    for (Call& call : calls_) call.thread.join();
  }

  // Until the input ends and the calls are answered, nobody is left to read the answers, or one of
  // `stops` polls ready.
  void run(std::array<pollfd, 2> stops) {
    std::vector<std::byte> buffer(64 * kKiB);
    for (bool is_open = true; is_open || !calls_.empty(); forget_answered_calls()) {
      std::array polls{stops[0], stops[1], guest::readable(is_open ? STDIN_FILENO : -1),
                       pollfd{.fd = is_open ? -1 : STDOUT_FILENO}};
      guest::await(polls, is_open ? guest::kNever : guest::after(Duration::milliseconds(10)));
      if (polls[0].revents != 0 || polls[1].revents != 0 || polls[3].revents != 0) return;
      if (polls[2].revents == 0) continue;
      const Result<size_t> size = host::read(STDIN_FILENO, buffer);
      is_open = size.value_or(0) != 0 || size.failed_with(EAGAIN);
      hear(is_open ? as_text(Bytes(buffer).first(size.value_or(0))) : "\n");
    }
  }

 private:
  struct Call {
    std::string id;  // As JSON.
    Bell cancelled;
    std::thread thread;
    std::shared_ptr<std::atomic<bool>> is_over = std::make_shared<std::atomic<bool>>();
  };

  void hear(std::string_view text) {
    for (;;) {
      const size_t end = text.find('\n');
      line_ += text.substr(0, end);
      if (line_.size() > kMaxMessage + kMargin)
        line_.erase(kMaxMessage, line_.size() - kMaxMessage - kMargin);
      if (end == std::string_view::npos) return;
      text.remove_prefix(end + 1);
      const std::string line = std::exchange(line_, {});
      if (trim(line).empty()) continue;
      const Outcome<Field> message = Field::parse(line, "the message", {kMaxMessage, kMaxValues});
      if (message.ok()) act_on(*message);
      if (!message.ok()) refuse(guess_id(line), Fault::kParse, message.error().message);
    }
  }

  void act_on(const Field& message) {
    const std::string method = message["method"].text();
    const Field parameters = message["params"];
    const Json id = message["id"].copy();
    if (method == "notifications/cancelled") cancel(parameters["requestId"].copy());
    if (!message["id"].exists()) return;
    if (method.empty()) return refuse(id, Fault::kRequest, "the message has no method");
    if (method == "initialize")
      return send(id, "result", introduction(parameters["protocolVersion"].text()));
    if (method == "ping") return send(id, "result", Json::object());
    if (method == "tools/list")
      return send(id, "result", Json::object().set("tools", Tools::descriptions()));
    if (method != "tools/call") return refuse(id, Fault::kMethod, "there is no method " + method);
    const Answer<void> started = start_call(id, parameters);
    if (!started.ok()) refuse(id, Fault::kInternal, started.error().message);
  }

  [[nodiscard]] Json introduction(const std::string& wanted) const {
    const std::vector<std::string_view> versions = split(kVersions, ' ');
    return Json::object()
        .set("protocolVersion", std::ranges::count(versions, wanted) != 0 ? wanted : versions[0])
        .set("capabilities", Json::object().set("tools", Json::object()))
        .set("serverInfo", Json::object().set("name", "cordon").set("version", CORDON_VERSION))
        .set("instructions",
             fmt::format("These tools act in one Linux sandbox. Relative paths start at {}.",
                         directory_));
  }

  Answer<void> start_call(const Json& id, const Field& parameters) {
    forget_answered_calls();
    if (calls_.size() == kMaxCalls) {
      return guest::Problem{guest::Status::kTooMany,
                            fmt::format("{} calls are running, which is the limit", kMaxCalls)};
    }
    Bell bell = TRY(Bell::create());
    Call call{id.line(), std::move(bell)};
    call.thread = TRY(guest::start_thread(
        [this, id, parameters, cancelled = call.cancelled.rung(), is_over = call.is_over] {
          const std::string name = parameters["name"].text();
          const std::optional<Json> result = tools_.call(name, parameters["arguments"], cancelled);
          if (!result) refuse(id, Fault::kParameters, "there is no tool " + name);
          if (result && !guest::await(cancelled, guest::after({}))) send(id, "result", *result);
          *is_over = true;
        }));
    calls_.push_back(std::move(call));
    return {};
  }

  void cancel(const Json& id) {
    for (const Call& call : calls_) {
      if (call.id == id.line()) call.cancelled.ring();
    }
  }

  void forget_answered_calls() {
    calls_.remove_if([](Call& call) {
      if (!*call.is_over) return false;
      call.thread.join();
      return true;
    });
  }

  void refuse(const Json& id, Fault fault, const std::string& reason) {
    send(id, "error",
         Json::object()
             .set("code", Json::integer(static_cast<int64_t>(fault)))
             .set("message", reason));
  }

  void send(const Json& id, const std::string& key, const Json& value) {
    const std::string line =
        Json::object().set("jsonrpc", "2.0").set("id", id).set(key, value).line();
    const std::lock_guard lock(sending_);
    // A client that has gone ends the input too.
    ignore(guest::write_patiently(STDOUT_FILENO, line, kPatience));
  }

  Tools tools_;
  const std::string directory_;
  std::string line_;
  std::list<Call> calls_;
  std::mutex sending_;
};

// So that the sandbox's changes are put in order first.
Outcome<UniqueFd> intercept_endings() {
  sigset_t endings;
  sigemptyset(&endings);
  for (const int signal : {SIGHUP, SIGINT, SIGTERM}) sigaddset(&endings, signal);
  sigprocmask(SIG_BLOCK, &endings, nullptr);
  std::signal(SIGPIPE, SIG_IGN);
  UniqueFd signals(signalfd(-1, &endings, SFD_CLOEXEC));
  if (!signals.valid()) return failure("cannot receive signals", Errno::last());
  return signals;
}

Answer<Outcome<void>> serve(const cli::Stage& stage, int signals) {
  const auto remote =
      TRY(guest::Remote::create(stage.sandbox, stage.container, stage.plan.command));
  const Bell has_ended = TRY(Bell::create());
  const guest::Actor actor = TRY(guest::Actor::find(remote));
  Server server(actor, stage);
  Answer<void> started;
  std::thread reader = TRY(guest::start_thread([&] {
    started = actor.await_start();
    if (started.ok()) server.run({has_ended.rung(), guest::readable(signals)});
    remote->stop();
  }));
  Outcome<void> end = remote->attend(stage.note);
  stage.sandbox.end();
  has_ended.ring();
  reader.join();
  if (end.ok()) TRY(started);
  return end;
}

}  // namespace
}  // namespace cordon::mcp

namespace cordon::cli {

Outcome<int> run(const McpCommand& command) {
  return run_attended(command.options, [](const Stage& stage) -> Outcome<void> {
    const UniqueFd signals = TRY(mcp::intercept_endings());
    const guest::Answer<Outcome<void>> end = mcp::serve(stage, signals.get());
    return end.ok() ? *end : Failure{end.error().message};
  });
}

}  // namespace cordon::cli
