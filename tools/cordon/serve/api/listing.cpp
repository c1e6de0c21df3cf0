#include "tools/cordon/serve/api/listing.h"

#include <algorithm>

#include "platform/base/encodings.h"
#include "tools/cordon/text/text.h"
#include "tools/cordon/text/timestamps.h"

namespace cordon::serve {
namespace {

// The SDKs choose their features by it. Later versions have metadata on files.
constexpr const char* kDaemonVersion = "0.5.7";
constexpr uint32_t kMaxPage = 100;

Json summary_of(const Lease& lease, const Record& record, const std::string& domain) {
  const control::Configuration sizes =
      lease.blueprint() != nullptr ? lease.blueprint()->configuration : control::Configuration{};
  return Json::object()
      .set("sandboxID", record.id)
      .set("templateID", record.template_name)
      .set("alias", record.template_name)
      .set("clientID", "cordon")
      .set("envdVersion", kDaemonVersion)
      .set("domain", domain)
      .set("state", record.is_paused ? "paused" : "running")
      .set("startedAt", format_time(record.started))
      .set("endAt", format_time(record.ends))
      .set("cpuCount", Json::number(sizes.cpu_count))
      .set("memoryMB", Json::number(sizes.memory_size / kMiB))
      .set("diskSizeMB", Json::number(sizes.disk_limit / kMiB))
      .set("metadata", json_of(record.metadata));
}

// Its place in the order, which is also the token for the page after it.
std::string rank_of(const Record& record) {
  return fmt::format("{:019}-{}", record.started.in_nanoseconds(), record.id);
}

struct Filter {
  static Answer<Filter> read(const Exchange& exchange, bool is_paged) {
    Filter filter{.template_name = exchange.parameter("template"), .wants_paused = is_paged};
    // The SDKs encode each name and value once more than the query needs.
    for (const auto& [name, value] : parse_query(exchange.parameter("metadata"))) {
      filter.metadata[percent_decoded(name)] = percent_decoded(value);
    }
    if (const std::string text = exchange.parameter("startedAfter"); !text.empty()) {
      const std::optional<Duration> time = parse_time(text);
      if (!time)
        return Problem{Status::kInvalid,
                       "startedAfter: expected a time such as 2030-01-31T12:00:00Z"};
      filter.started = *time;
    }
    const std::string text = exchange.parameter("state");
    if (text.empty()) return filter;
    filter.wants_running = filter.wants_paused = false;
    for (const std::string_view state : split(text, ',')) {
      if (state != "running" && state != "paused")
        return Problem{Status::kInvalid, "state: expected running or paused"};
      (state == "running" ? filter.wants_running : filter.wants_paused) = true;
    }
    return filter;
  }

  [[nodiscard]] bool passes(const Record& record) const {
    return (record.is_paused ? wants_paused : wants_running) && record.started >= started &&
           (template_name.empty() || template_name == record.template_name) &&
           std::ranges::includes(record.metadata, metadata);
  }

  cli::Environment metadata;
  std::string template_name;
  Duration started;
  bool wants_running = true;
  bool wants_paused = true;
};

}  // namespace

Json describe_sandbox(const Lease& lease, const Record& record, const std::string& domain) {
  const NetworkRules& network = record.network;
  const bool has_network =
      lease.blueprint() != nullptr && lease.blueprint()->options.network.may_lead_out();
  return summary_of(lease, record, domain)
      .set("envdAccessToken", record.token)
      .set("trafficAccessToken", record.traffic_token)
      .set("allowInternetAccess", Json::truth(has_network && network.allows_internet))
      .set("network", Json::object()
                          .set("allowOut", network.allowed)
                          .set("denyOut", network.denied)
                          .set("allowPublicTraffic", Json::truth(record.is_public)))
      .set("lifecycle", Json::object()
                            .set("onTimeout", record.pauses_at_end ? "pause" : "kill")
                            .set("autoResume", Json::truth(record.resumes_on_demand)));
}

Answer<void> list_sandboxes(Exchange& exchange, const Fleet& fleet, const Key& key,
                            const std::string& domain) {
  const bool is_paged = exchange.path().starts_with("/v2/");
  const Filter filter = TRY(Filter::read(exchange, is_paged));
  const std::string order = exchange.parameter("order");
  if (!order.empty() && order != "asc" && order != "desc")
    return Problem{Status::kInvalid, "order: expected asc or desc"};
  const std::string limit_text = exchange.parameter("limit");
  const uint32_t limit = limit_text.empty() ? kMaxPage : parse_number(limit_text).value_or(0);
  if (limit == 0 || limit > kMaxPage)
    return Problem{Status::kInvalid,
                   fmt::format("limit: expected a number from 1 to {}", kMaxPage)};

  const auto precedes = [&](const std::string& one, const std::string& other) {
    return order == "asc" ? one < other : other < one;
  };
  std::map<std::string, std::shared_ptr<Lease>, decltype(precedes)> found(precedes);
  const std::string last = exchange.parameter("nextToken");
  for (const std::shared_ptr<Lease>& lease : fleet.all()) {
    const auto record = lease->record();
    const std::string rank = rank_of(*record);
    if (record->key_name == key.name && filter.passes(*record) &&
        (last.empty() || precedes(last, rank)))
      found[rank] = lease;
  }

  std::vector<std::shared_ptr<Lease>> page;
  for (const auto& [rank, lease] : found) {
    page.push_back(lease);
    if (!is_paged || page.size() < limit) continue;
    if (found.size() > limit) exchange.add_header("x-next-token", rank);
    break;
  }
  return reply_list(exchange, "", page.size(), [&](size_t index) {
    return summary_of(*page[index], *page[index]->record(), domain);
  });
}

}  // namespace cordon::serve
