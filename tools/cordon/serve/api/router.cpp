#include "tools/cordon/serve/api/router.h"

#include <algorithm>

#include "platform/base/defer.h"
#include "tools/cordon/digest/digest.h"
#include "tools/cordon/serve/api/encoding.h"
#include "tools/cordon/serve/api/routes.h"
#include "tools/cordon/serve/http/relay.h"
#include "tools/cordon/text/text.h"

namespace cordon::serve {
namespace {

// Where the SDKs expect E2B's daemon and its interpreter. Any other port is the guest's.
constexpr uint16_t kDaemonPort = 49983;
constexpr uint16_t kInterpreterPort = 49999;
constexpr size_t kMaxSignedPath = 4096;
constexpr size_t kMaxSearches = 256;

constexpr std::string_view kToken = "x-access-token";
constexpr std::string_view kTrafficToken = "e2b-traffic-access-token";
constexpr std::string_view kProcessService = "/process.Process/";
constexpr std::string_view kFilesystemService = "/filesystem.Filesystem/";

struct Destination {
  std::string id;
  uint16_t port = 0;
};

// From a host name that starts PORT-ID, or else from the SDKs' headers.
std::optional<Destination> destination_of(const Head& head) {
  const std::string host = lower_case(head.header("host"));
  const std::vector<std::string_view> parts =
      split(std::string_view(host).substr(0, host.find_first_of(".:")), '-');
  const bool is_named = parts.size() == 2 && is_sandbox_id(parts[1]);
  std::string id = is_named ? std::string(parts[1]) : head.header("e2b-sandbox-id");
  if (id.empty()) return std::nullopt;
  const std::string port = is_named ? std::string(parts[0]) : head.header("e2b-sandbox-port");
  const uint32_t number = port.empty() ? kDaemonPort : parse_number(port).value_or(0);
  return Destination{std::move(id), static_cast<uint16_t>(number <= UINT16_MAX ? number : 0)};
}

bool is_signed(const Exchange& exchange) {
  return exchange.path() == "/files" && !exchange.parameter("signature").empty();
}

Answer<void> authorize(const Exchange& exchange, const Record& record, uint16_t port) {
  const Head& head = exchange.head();
  const bool has_traffic_token = is_same_secret(head.header(kTrafficToken), record.traffic_token);
  if (port != kDaemonPort && port != kInterpreterPort) {
    if (record.is_public || has_traffic_token) return {};
    return Problem{Status::kForbidden,
                   "this sandbox's ports need its token, in E2B-Traffic-Access-Token"};
  }
  if (is_same_secret(head.header(kToken), record.token)) return {};
  // E2B's SDK for JavaScript sends only this one there. No code can be run with it.
  if (port == kInterpreterPort && exchange.path().starts_with("/contexts") && has_traffic_token)
    return {};
  if (port == kDaemonPort && is_signed(exchange) && is_signed_with(exchange, record.token))
    return check_signed_terms(exchange);
  return Problem{Status::kUnauthenticated, "the sandbox's token is missing or wrong"};
}

Answer<void> serve_daemon(Exchange& exchange, Instance& instance) {
  const std::string_view path = exchange.path();
  if (path == "/health") return exchange.reply(204);
  if (path == "/files") return serve_files(exchange, instance);
  if (exchange.head().method != "POST") return no_such_route(exchange);
  if (path.starts_with(kProcessService))
    return serve_process(exchange, instance, path.substr(kProcessService.size()));
  if (path.starts_with(kFilesystemService))
    return serve_filesystem(exchange, instance, path.substr(kFilesystemService.size()));
  return no_such_route(exchange);
}

Answer<void> serve_port(Exchange& exchange, const Instance& instance, const Record& record,
                        uint16_t port) {
  if (port == 0) return Problem{Status::kInvalid, "a port is a number from 1 to 65535"};
  guest::Pipe line = TRY(guest::Pipe::create_two_way());
  guest::Errand call =
      TRY(TRY(guest::Actor::find(instance.remote()))
              .send(guest::errand::Call{port}, fmt::format("port {} of the sandbox", port),
                    line.writer.get()));
  line.writer.reset();
  TRY(call.await_done());
  std::vector<std::string_view> withheld{kTrafficToken, "e2b-sandbox-id"};
  // Guests' servers have uses of their own for a header of this name.
  const auto is_token = [&](const Header& header) {
    return header.name == kToken && is_same_secret(header.value, record.token);
  };
  if (std::ranges::any_of(exchange.head().headers, is_token)) withheld.push_back(kToken);
  return relay(exchange, Wire(line.reader.get(), exchange.abandoned()), withheld);
}

}  // namespace

void Router::handle(Exchange& exchange) {
  ++metrics_.open_requests;
  const Defer count([&] {
    --metrics_.open_requests;
    metrics_.count_reply(exchange.status());
  });
  const Answer<void> answer = route(exchange);
  if (answer.ok() || exchange.status() != 0) return;
  const Problem& problem = answer.error();
  const bool is_connect = exchange.path().starts_with(kProcessService) ||
                          exchange.path().starts_with(kFilesystemService);
  // The client may have gone.
  ignore(reply_json(exchange, is_connect ? connect_error(problem) : plain_error(problem),
                    static_cast<uint16_t>(problem.status)));
}

std::string Router::refuse(const Problem& problem) {
  metrics_.count_reply(static_cast<uint16_t>(problem.status));
  return plain_error(problem).line();
}

Answer<void> Router::route(Exchange& exchange) {
  if (const std::optional<Destination> destination = destination_of(exchange.head())) {
    Answer<std::shared_ptr<Lease>> lease = fleet_.find(destination->id);
    // The SDKs know by this status that a sandbox is dead.
    if (!lease.ok() && lease.error().status == Status::kMissing) return Problem::gone();
    return serve_sandbox(exchange, *TRY(lease), destination->port);
  }
  if (is_signed(exchange)) return serve_sandbox(exchange, *TRY(find_signer(exchange)), kDaemonPort);
  if (exchange.path() == "/healthz") return exchange.reply(200, "text/plain", "ok\n");
  const Key key = TRY(authenticate(exchange.head()));
  const auto share = TRY(shares_.admit(exchange, Shares::Kind::kControl, key.name, ""));
  if (exchange.path() == "/metrics")
    return exchange.reply(200, Metrics::kContentType, metrics_.text(fleet_));
  return serve_control(exchange, fleet_, key, domain_);
}

Answer<void> Router::serve_sandbox(Exchange& exchange, Lease& lease, uint16_t port) {
  const auto record = lease.record();
  TRY(authorize(exchange, *record, port));
  const bool is_ours = port == kDaemonPort || port == kInterpreterPort;
  const auto share =
      TRY(shares_.admit(exchange, is_ours ? Shares::Kind::kSandbox : Shares::Kind::kPort,
                        record->key_name, record->id));
  const std::shared_ptr<Instance> instance = TRY(lease.enter());
  if (!is_ours) return serve_port(exchange, *instance, *record, port);
  return port == kDaemonPort ? serve_daemon(exchange, *instance) : serve_code(exchange, *instance);
}

Answer<Key> Router::authenticate(const Head& head) {
  constexpr std::string_view kScheme = "Bearer ";
  std::string shown = head.header("x-api-key");
  if (const std::string other = head.header("authorization");
      shown.empty() && other.starts_with(kScheme)) {
    shown = other.substr(kScheme.size());
  }
  std::optional<Key> found;
  for (Key& key : TRY(guest::or_status(Status::kUnavailable, fleet_.keys().list()))) {
    if (is_same_secret(shown, key.secret)) found = std::move(key);
  }
  if (!found)
    return Problem{Status::kUnauthenticated, "the key in X-API-Key is missing, wrong or revoked"};
  return *found;
}

// Such a URL does not name its sandbox. Anyone can ask for the search, so it gets only one
// processor.
Answer<std::shared_ptr<Lease>> Router::find_signer(const Exchange& exchange) {
  TRY(check_signed_terms(exchange));
  if (exchange.head().target.size() <= kMaxSignedPath) {
    const size_t count = ++searches_;
    const Defer leave([this] { --searches_; });
    if (count > kMaxSearches)
      return Problem{Status::kTooMany, "there are too many signed URLs to check"};
    std::unique_lock turn(searching_);
    for (const std::shared_ptr<Lease>& lease : fleet_.all()) {
      const auto record = lease->record();
      if (!is_signed_with(exchange, record->token)) continue;
      turn.unlock();
      return fleet_.find(record->id);
    }
  }
  return Problem{Status::kUnauthenticated, "the URL's signature is no sandbox's"};
}

}  // namespace cordon::serve
