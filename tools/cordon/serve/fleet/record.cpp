#include "tools/cordon/serve/fleet/record.h"

#include <fmt/core.h>

#include "tools/cordon/digest/digest.h"
#include "tools/cordon/text/timestamps.h"

namespace cordon::serve {
namespace {

using oci::Field;
using oci::Json;

constexpr size_t kTokenSize = 24;
constexpr size_t kMaxRules = 256;

Duration read_time(const Field& field) {
  const std::optional<Duration> time = parse_time(field.text());
  if (!time) field.refuse("expected a time");
  return time.value_or(Duration());
}

std::string read_token(const Field& field) {
  if (field.text().size() < 2 * kTokenSize) field.refuse("it is too short");
  return field.text();
}

}  // namespace

cli::Environment read_pairs(const Field& field) {
  cli::Environment pairs;
  for (const auto& [name, value] : field.members()) pairs[name] = value.text();
  return pairs;
}

Json json_of(const cli::Environment& pairs) {
  Json object = Json::object();
  for (const auto& [name, value] : pairs) object.append(name, value);
  return object;
}

Outcome<gateway::Narrowing> NetworkRules::narrowing() const {
  if (allowed.size() + denied.size() > kMaxRules)
    return Failure{fmt::format("there are over {} network rules", kMaxRules)};
  gateway::Narrowing narrowing;
  const auto named = [](std::string_view list, const std::string& rule,
                        const Outcome<void>& added) -> Outcome<void> {
    if (added.ok()) return {};
    return Failure{fmt::format("{} '{}': {}", list, rule, added.error().message)};
  };
  for (const std::string& rule : allowed) TRY(named("allowOut", rule, narrowing.except(rule)));
  for (const std::string& rule : denied) TRY(named("denyOut", rule, narrowing.deny(rule)));
  // Whoever lists only what is allowed means that the rest is not.
  if (!allows_internet || (denied.empty() && !allowed.empty())) TRY(narrowing.deny("0.0.0.0/0"));
  return narrowing;
}

Outcome<Record> Record::read(const Field& document) {
  Record record{.key_name = document["key_name"].text(),
                .key_fingerprint = document["key_fingerprint"].text(),
                .template_name = document["template"].text(),
                .token = read_token(document["token"]),
                .traffic_token = read_token(document["traffic_token"]),
                .is_public = document["is_public"].flag(),
                .metadata = read_pairs(document["metadata"]),
                .variables = read_pairs(document["variables"]),
                .network = {document["allow_out"].texts(), document["deny_out"].texts(),
                            document["allows_internet"].flag()},
                .started = read_time(document["started"]),
                .timeout = Duration::seconds(document["timeout"].integer(0).value_or(0)),
                .is_paused = true,
                .pauses_at_end = document["pauses_at_end"].flag(),
                .keeps_memory_at_end = document["keeps_memory_at_end"].flag(),
                .resumes_on_demand = document["resumes_on_demand"].flag()};
  if (document["added_id"].exists()) record.added_id = document["added_id"].id();
  if (document["waits_since"].exists()) record.waits_since = read_time(document["waits_since"]);
  TRY(document.verdict());
  return record;
}

Json Record::json() const {
  Json document = Json::object()
                      .set("key_name", key_name)
                      .set("key_fingerprint", key_fingerprint)
                      .set("template", template_name)
                      .set("token", token)
                      .set("traffic_token", traffic_token)
                      .set("is_public", Json::truth(is_public))
                      .set("metadata", json_of(metadata))
                      .set("variables", json_of(variables))
                      .set("allow_out", network.allowed)
                      .set("deny_out", network.denied)
                      .set("allows_internet", Json::truth(network.allows_internet))
                      .set("started", format_time(started))
                      .set("timeout", Json::integer(timeout.in_seconds()))
                      .set("pauses_at_end", Json::truth(pauses_at_end))
                      .set("keeps_memory_at_end", Json::truth(keeps_memory_at_end))
                      .set("resumes_on_demand", Json::truth(resumes_on_demand));
  if (added_id) document.set("added_id", Json::number(*added_id));
  if (waits_since) document.set("waits_since", format_time(*waits_since));
  return document;
}

void Record::renew_tokens() {
  token = make_secret(kTokenSize);
  traffic_token = make_secret(kTokenSize);
}

}  // namespace cordon::serve
