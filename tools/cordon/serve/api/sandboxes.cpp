// The control plane: the lives of sandboxes.
#include <algorithm>

#include "platform/base/function_ref.h"
#include "tools/cordon/serve/api/listing.h"
#include "tools/cordon/serve/api/routes.h"
#include "tools/cordon/text/text.h"
#include "tools/cordon/text/timestamps.h"

namespace cordon::serve {
namespace {

// The server keeps most of such a request for as long as the sandbox lasts.
constexpr size_t kMaxRequest = 256 * kKiB;
constexpr Duration kDefaultTimeout = Duration::seconds(300);
constexpr uint16_t kNoContent = 204;

Problem not_offered(std::string_view what, std::string_view instead) {
  return {Status::kNotOffered, fmt::format("Cordon does not offer {}; {}", what, instead)};
}

std::optional<Problem> refuse_route(std::string_view name) {
  if (name == "templates")
    return not_offered("template builds", "its operator names templates in the file of --config");
  if (name == "snapshots" || name == "fork")
    return not_offered("snapshots or forks", "pause keeps a sandbox's files");
  if (name == "volumes" || name == "volumecontent")
    return not_offered("volumes", "a template can mount directories");
  if (name == "secrets") return not_offered("secrets", "pass them as variables");
  return std::nullopt;
}

// To pass over any of these would leave a sandbox less confined, or less equipped, than was asked.
Answer<void> refuse_fields(const Field& object, std::string_view names) {
  for (const std::string_view name : split(names, ' ')) {
    if (object[std::string(name)].says_anything()) return not_offered(name, "leave it out");
  }
  return {};
}

bool flag_or_true(const Field& field) { return !field.exists() || field.flag(); }

std::optional<Duration> read_timeout(const Field& request) {
  const std::optional<int64_t> seconds = request["timeout"].integer(0, INT32_MAX);
  return seconds ? std::optional(Duration::seconds(*seconds)) : std::nullopt;
}

Answer<NetworkRules> read_rules(const Field& network, const Field& request) {
  TRY(refuse_fields(network, "rules egressProxy maskRequestHost httpsPorts"));
  return NetworkRules{network["allowOut"].texts(), network["denyOut"].texts(),
                      flag_or_true(request["allow_internet_access"])};
}

Answer<Record> read_record(const Field& request) {
  TRY(refuse_fields(request, "volumeMounts iam"));
  if (request["mcp"].exists()) return not_offered("E2B's MCP gateway", "see cordon mcp");
  Record record{
      .template_name = request["templateID"].exists() ? request["templateID"].text() : "base",
      .is_public = flag_or_true(request["network"]["allowPublicTraffic"]),
      .metadata = read_pairs(request["metadata"]),
      .variables = read_pairs(request["envVars"]),
      .timeout = read_timeout(request).value_or(kDefaultTimeout),
      .pauses_at_end = request["autoPause"].flag(),
      .keeps_memory_at_end = flag_or_true(request["autoPauseMemory"]),
      .resumes_on_demand = request["autoResume"]["enabled"].flag()};
  record.network = TRY(read_rules(request["network"], request));
  TRY(check(request));
  return record;
}

Answer<void> send_metrics(Exchange& exchange, const Lease& lease) {
  Json metrics = Json::array();
  const std::shared_ptr<Instance> instance = lease.instance();
  if (!instance) return reply_json(exchange, metrics);
  if (!lease.record()->is_paused) TRY(instance->take_sample());
  const int64_t start = parse_number(exchange.parameter("start")).value_or(0);
  const int64_t end = parse_number(exchange.parameter("end")).value_or(UINT32_MAX);
  for (const auto& [time, usage, cpu_percent] : instance->samples()) {
    if (time.in_seconds() < start || time.in_seconds() > end) continue;
    metrics.push(Json::object()
                     .set("timestamp", format_time(time))
                     .set("timestampUnix", Json::integer(time.in_seconds()))
                     .set("cpuCount", Json::number(lease.blueprint()->configuration.cpu_count))
                     .set("cpuUsedPct", Json::real(cpu_percent))
                     .set("memUsed", Json::number(usage.memory_used))
                     .set("memTotal", Json::number(usage.memory_size))
                     .set("memCache", Json::number(0))  // The page cache is the host's.
                     .set("diskUsed", Json::number(usage.disk_used))
                     .set("diskTotal", Json::number(usage.disk_size)));
  }
  return reply_json(exchange, metrics);
}

// `route` is the method, and what follows the id.
Answer<void> act_on(Exchange& exchange, const Field& request, Lease& lease,
                    const std::string& route,
                    FunctionRef<Answer<void>(const Lease&, uint16_t status)> describe) {
  const std::optional<Duration> timeout = read_timeout(request);
  const bool keeps_memory = flag_or_true(request["memory"]);
  const NetworkRules rules = TRY(read_rules(request, request));
  if (route == "POST timeout" && !timeout) request["timeout"].refuse("it is required");
  TRY(check(request));

  if (route == "GET ") return describe(lease, 200);
  if (route == "GET metrics") return send_metrics(exchange, lease);
  if (route == "POST connect" || route == "POST resume") {
    return describe(
        lease, TRY(lease.connect(timeout.value_or(kDefaultTimeout), keeps_memory)) ? 201 : 200);
  }
  TRY(route == "DELETE "        ? lease.kill()
      : route == "POST pause"   ? lease.pause(keeps_memory)
      : route == "POST timeout" ? lease.set_timeout(*timeout)
      : route == "PUT network"  ? lease.set_network(rules)
                                : no_such_route(exchange));
  return exchange.reply(kNoContent);
}

}  // namespace

Answer<void> serve_control(Exchange& exchange, Fleet& fleet, const Key& key,
                           const std::string& domain) {
  const std::string& method = exchange.head().method;
  std::vector<std::string_view> path = split(trim(exchange.path(), "/"), '/');
  if (path.size() > 1 && (path[0] == "v2" || path[0] == "v3")) path.erase(path.begin());
  if (const auto refusal = refuse_route(path[0])) return *refusal;
  if (path[0] != "sandboxes" || path.size() > 3) return no_such_route(exchange);

  if (path.size() == 1 && method == "GET") return list_sandboxes(exchange, fleet, key, domain);

  // The key may be revoked at any moment, and above all while the client takes its time over this.
  const Field request = TRY(read_json(exchange, kMaxRequest));
  const auto owns = [&](const Record& record) {
    return record.key_name == key.name && record.key_fingerprint == key.fingerprint();
  };
  const auto describe = [&](const Lease& lease, uint16_t status) -> Answer<void> {
    const auto record = lease.record();
    if (!owns(*record)) return no_such_sandbox(record->id);
    return reply_json(exchange, describe_sandbox(lease, *record, domain), status);
  };
  if (path.size() == 1) {
    if (method != "POST") return no_such_route(exchange);
    return describe(*TRY(fleet.create(key, TRY(read_record(request)))), 201);
  }
  path.resize(3);
  if (const auto refusal = refuse_route(path[2])) return *refusal;
  const auto lease = TRY(fleet.find(std::string(path[1])));
  if (!owns(*lease->record())) return no_such_sandbox(path[1]);
  return act_on(exchange, request, *lease, fmt::format("{} {}", method, path[2]), describe);
}

}  // namespace cordon::serve
