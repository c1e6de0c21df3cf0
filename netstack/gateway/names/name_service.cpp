#include "netstack/gateway/names/name_service.h"

#include <algorithm>

#include "netstack/gateway/names/resolver.h"
#include "netstack/gateway/policy/decisions.h"

namespace cordon::gateway {
namespace {

using dns::Code;
using dns::Type;
using Respond = std::function<void(const dns::Answer&)>;

// Behind a proxy, the host's nameservers may know nothing of the outside, and not say so.
constexpr std::chrono::seconds kPatienceBehindProxy{2};
// A client that honours it looks a name up again from time to time, which keeps it in the memory.
constexpr uint32_t kMaxTtl = 300;

dns::Record address_record(const net::IpAddress& address, uint32_t ttl) {
  return {std::min(ttl, kMaxTtl), std::string(as_text(address.bytes()))};
}

// Whether a proxy would take it for a host of its own network, or complete it from its search list.
bool is_local(std::string_view name) {
  constexpr std::array kZones{"localdomain", "localhost", "local", "internal", "home.arpa"};
  const auto holds_it = [&](std::string_view zone) { return name == zone || is_below(name, zone); };
  return name.find('.') == std::string_view::npos || std::ranges::any_of(kZones, holds_it);
}

// The guest's question about the addresses of an allowed name.
struct AddressQuestion {
  [[nodiscard]] NameMemory::Rank rank() const {
    return is_spelled_out ? NameMemory::Rank::kSpelledOut : NameMemory::Rank::kLookedUp;
  }

  std::string name;
  bool wants_v4 = false;
  bool is_spelled_out = false;
  bool may_be_proxied = false;
};

// The addresses that a name led to, as the policy sees them.
struct Sorted {
  std::vector<net::IpAddress> usable;
  std::vector<net::IpAddress> on_loopback;  // The host's, which in the guest would be its own.
  std::optional<Refusal> refusal;           // Of the first of the rest.
};

}  // namespace

// The resolver keeps callbacks that point here, and goes when this does.
class NameService::Parts {
 public:
  Parts(Config config, std::function<void(Refusal)> refused, Resolver resolver)
      : resolver(std::move(resolver)), config_(std::move(config)), refused_(std::move(refused)) {}

  void answer(const dns::Query& query, const Respond& respond);

  void set_policy(const Policy& policy) { config_.policy = policy; }

  std::function<bool(const Refusal&)> appeal = [](const Refusal&) { return false; };
  NameMemory memory;
  Resolver resolver;

 private:
  [[nodiscard]] bool is_spelled_out(std::string_view name) const;
  [[nodiscard]] bool is_guests_own(std::string_view name) const;
  [[nodiscard]] bool admit(const std::string& name) const;
  [[nodiscard]] Sorted sort(const std::string& name, std::span<const net::IpAddress> list) const;
  [[nodiscard]] dns::Answer refuse(const Refusal& refusal) const;

  void find_addresses(const AddressQuestion& question, const Respond& respond);
  dns::Answer answer_for_proxy(const AddressQuestion& question, const Addresses& found);
  dns::Answer answer_directly(const AddressQuestion& question, const Addresses& found);
  dns::Record stand_in_record(const AddressQuestion& question, StandIn target);

  Config config_;
  std::function<void(Refusal)> refused_;
};

bool NameService::Parts::is_spelled_out(std::string_view name) const {
  return std::ranges::any_of(config_.policy.names, [&](const NameRule& rule) {
    return !rule.is_suffix && rule.name == name;
  });
}

bool NameService::Parts::is_guests_own(std::string_view name) const {
  return name == "localhost" || is_below(name, "localhost") || name == config_.hostname;
}

// Whether the name may be looked up. Programs ask about addresses and about their own host
// unprompted, so those refusals are not worth the user's attention.
bool NameService::Parts::admit(const std::string& name) const {
  const Policy& policy = config_.policy;
  if (is_spelled_out(name) && may_look_up(policy, name)) return true;
  if (name.empty() || is_guests_own(name)) return false;
  if (dns::is_reverse(name)) {
    const auto address = dns::reversed_address(name);
    return address && may_look_up(policy, *address);
  }
  if (normal_name(name).ok() && may_look_up(policy, name)) return true;
  // All that an open policy turns down is what is no name at all.
  if (policy.is_wide_open()) return false;
  const Refusal refusal{.reason = Refusal::Reason::kName, .name = name};
  if (appeal(refusal)) return true;
  refused_(refusal);
  return false;
}

void NameService::Parts::answer(const dns::Query& query, const Respond& respond) {
  if (query.code != Code::kNoError) return respond({query.code});
  if (!admit(query.name)) return respond({Code::kNoSuchName});

  // The search list would turn a name of the guest's own making into one that no rule allows, send
  // that to a zone of the host's, and tell the guest what is there. So it serves only the user's.
  const bool spelled_out = is_spelled_out(query.name);
  if (query.type == Type::kA || query.type == Type::kAaaa) {
    const bool may_be_proxied = config_.proxy && !is_excepted(*config_.proxy, query.name, 0);
    return find_addresses({query.name, query.type == Type::kA, spelled_out, may_be_proxied},
                          respond);
  }
  // These hold keys with which to hide the site, and addresses that the memory would not know of.
  const bool binds_service = query.type == Type::kHttps || query.type == Type::kSvcb;
  if (binds_service && (!config_.policy.is_wide_open() || config_.proxy)) return respond({});
  resolver.find_records({query.name, spelled_out}, query.type, respond);
}

Sorted NameService::Parts::sort(const std::string& name,
                                std::span<const net::IpAddress> list) const {
  const bool may_be_private = std::ranges::any_of(config_.policy.names, [&](const NameRule& rule) {
    return rule.may_be_private && rule.name == name;
  });
  Sorted sorted;
  for (const net::IpAddress& address : list) {
    // A real address that looked like a stand-in would take the place of another name's.
    const Verdict verdict = kStandIns.contains(address)
                                ? Refusal::Reason::kUnusable
                                : check_answer(config_.policy, name, address);
    if (verdict.ok()) {
      (may_be_private && address.is_loopback() ? sorted.on_loopback : sorted.usable)
          .push_back(address);
    } else if (!sorted.refusal) {
      sorted.refusal = {.reason = verdict.error(), .destination = {address}, .name = name};
    }
  }
  return sorted;
}

dns::Answer NameService::Parts::refuse(const Refusal& refusal) const {
  refused_(refusal);
  return {Code::kNoSuchName};
}

void NameService::Parts::find_addresses(const AddressQuestion& question, const Respond& respond) {
  Lookup lookup{question.name, question.is_spelled_out};
  if (question.may_be_proxied) lookup.deadline = Nameservers::Clock::now() + kPatienceBehindProxy;
  const auto suffices = [this, question](const net::IpAddress& address) {
    return !question.may_be_proxied && address.is_v4() == question.wants_v4 &&
           !sort(question.name, {&address, 1}).usable.empty();
  };
  resolver.find_addresses(lookup, suffices, [this, question, respond](const Addresses& found) {
    respond(question.may_be_proxied ? answer_for_proxy(question, found)
                                    : answer_directly(question, found));
  });
}

// The proxy looks the name up again and takes whichever address it likes, so all must be public.
dns::Answer NameService::Parts::answer_for_proxy(const AddressQuestion& question,
                                                 const Addresses& found) {
  // Otherwise a flood would get a name to the proxy unchecked.
  if (found.was_busy) return {Code::kServerFailure};

  Sorted sorted = sort(question.name, found.list);
  const auto is_protected = [](const net::IpAddress& address) {
    return classify(address) != AddressClass::kPublic;
  };
  if (!sorted.on_loopback.empty() || std::ranges::any_of(sorted.usable, is_protected)) {
    return answer_directly(question, found);
  }
  if (sorted.refusal) return refuse(*sorted.refusal);
  if (!question.is_spelled_out && is_local(question.name)) {
    if (found.list.empty())
      return refuse({.reason = Refusal::Reason::kName, .name = question.name});
    return answer_directly(question, found);
  }
  if (!question.wants_v4) return {};
  return {.records = {stand_in_record(question, {question.name, std::move(sorted.usable), true})}};
}

dns::Answer NameService::Parts::answer_directly(const AddressQuestion& question,
                                                const Addresses& found) {
  const Code code = question.wants_v4 ? found.code4 : found.code6;
  if (found.list.empty()) return {code};
  Sorted sorted = sort(question.name, found.list);
  const bool is_complete =
      found.code4 != Code::kServerFailure && found.code6 != Code::kServerFailure;
  const auto is_refused = [&] { return sorted.usable.empty() && sorted.on_loopback.empty(); };
  if (is_refused() && appeal(*sorted.refusal)) sorted = sort(question.name, found.list);
  if (is_refused()) {
    const dns::Answer refusal = refuse(*sorted.refusal);
    return is_complete ? refusal : dns::Answer{Code::kServerFailure};
  }

  dns::Answer answer;
  for (const net::IpAddress& address : sorted.usable) {
    if (address.is_v4() != question.wants_v4) continue;
    memory.remember(question.name, address, question.rank());
    answer.records.push_back(address_record(address, found.ttl));
  }
  if (question.wants_v4 && !sorted.on_loopback.empty()) {
    answer.records.push_back(
        stand_in_record(question, {question.name, std::move(sorted.on_loopback)}));
  }
  if (answer.records.empty() && code == Code::kServerFailure) answer.code = code;
  return answer;
}

dns::Record NameService::Parts::stand_in_record(const AddressQuestion& question, StandIn target) {
  return address_record(memory.assign_stand_in(std::move(target), question.rank()), kMaxTtl);
}

Outcome<std::unique_ptr<NameService>> NameService::create(const Config& config,
                                                          std::function<void(Refusal)> refused,
                                                          const HostFiles& files) {
  HostSettings settings = TRY(HostSettings::read(files));
  std::vector<std::string> warnings;
  if (!Nameservers::takes_zones()) warnings = settings.skip_zoned_nameservers();
  auto nameservers = TRY(Nameservers::create(settings));
  auto parts = std::make_unique<Parts>(config, std::move(refused),
                                       Resolver(std::move(settings), std::move(nameservers)));
  return std::unique_ptr<NameService>(new NameService(std::move(parts), std::move(warnings)));
}

NameService::NameService(std::unique_ptr<Parts> parts, std::vector<std::string> warnings)
    : parts_(std::move(parts)), warnings_(std::move(warnings)) {}
NameService::~NameService() = default;

void NameService::set_appeal(std::function<bool(const Refusal&)> appeal) {
  parts_->appeal = std::move(appeal);
}

void NameService::set_policy(const Policy& policy) { parts_->set_policy(policy); }

int NameService::fd() const { return parts_->resolver.nameservers().fd(); }

void NameService::process() { parts_->resolver.nameservers().process(); }

void NameService::answer(Bytes query, net::Protocol transport, Reply reply) {
  const auto parsed = dns::parse_query(query);
  if (!parsed) return reply({});
  parts_->answer(*parsed,
                 [query = *parsed, transport, reply = std::move(reply)](const dns::Answer& answer) {
                   reply(text_bytes(dns::write_reply(query, answer, transport)));
                 });
}

void NameService::look_up(std::string_view host, Found found) {
  if (const auto address = net::IpAddress::parse(host)) return found({*address});
  auto name = normal_name(host);
  if (!name.ok()) return found({});
  parts_->resolver.find_addresses(
      {.name = name.take(), .searches = !host.ends_with('.')}, &net::IpAddress::is_v4,
      [found = std::move(found)](const Addresses& addresses) { found(addresses.list); });
}

std::vector<std::string> NameService::names_of(const net::IpAddress& address) {
  return parts_->memory.names_of(address);
}

std::optional<StandIn> NameService::stand_in(const net::IpAddress& address) {
  return parts_->memory.stand_in(address);
}

}  // namespace cordon::gateway
