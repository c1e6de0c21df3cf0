#include "netstack/gateway/server/appeals.h"

#include "netstack/gateway/policy/host_name.h"

namespace cordon::gateway::server {
namespace {

// The narrowest rule that would allow it. No question is asked about a metadata service or a forged
// site, since one careless key would give away too much.
std::optional<Rule> rule_for(const Refusal& refusal) {
  using enum Refusal::Reason;
  const auto& [address, port] = refusal.destination;
  if (refusal.reason > kPrivate) return std::nullopt;
  if (refusal.name.empty()) {
    if (kStandIns.contains(address)) return std::nullopt;
    return Destinations{net::IpRange::of(address), port};
  }
  if (normal_name(refusal.name).value_or("") != refusal.name) return std::nullopt;
  return NameRule{.name = refusal.name, .may_be_private = refusal.reason == kPrivate, .port = port};
}

void add(Policy& policy, const Rule& rule) {
  if (const auto* name = std::get_if<NameRule>(&rule)) return policy.names.push_back(*name);
  policy.ranges.push_back(std::get<Destinations>(rule));
}

}  // namespace

bool Appeals::appeal(const Refusal& refusal) {
  const std::optional<Rule> rule = rule_for(refusal);
  if (is_closed_ || !rule || !launcher_.send(wire::encode(Report(Question{refusal}))).ok()) {
    return false;
  }
  const Result<Channel::Message> message = launcher_.receive();
  const auto answer = message.ok() ? wire::decode<Answer>(message->bytes) : message.error();
  if (!answer.ok()) listener_.on_finish();
  if (answer.value_or(Answer::kNo) == Answer::kNo) return false;
  *answer == Answer::kAlways ? add(lasting_, *rule) : passing_.push_back(*rule);
  publish();
  return true;
}

void Appeals::note_use(const Route& route) {
  const size_t count = std::erase_if(passing_, [&](const Rule& rule) {
    if (const auto* name = std::get_if<NameRule>(&rule)) return name->name == route.name;
    return std::get<Destinations>(rule).contain(route.real_destination());
  });
  if (count != 0) publish();
}

void Appeals::publish() const {
  Policy policy = lasting_;
  for (const Rule& rule : passing_) add(policy, rule);
  listener_.on_policy(policy);
}

}  // namespace cordon::gateway::server
