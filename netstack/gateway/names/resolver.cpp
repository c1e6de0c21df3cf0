#include "netstack/gateway/names/resolver.h"

#include <algorithm>

namespace cordon::gateway {
namespace {

using dns::Code;
using Answers = std::map<dns::Type, dns::Answer>;

constexpr uint32_t kHostsFileTtl = 60;

// Of two fruitless answers, about different names of a search, the one to report.
Code more_telling(Code first, Code second) {
  if (first == Code::kNoError || second == Code::kNoError) return Code::kNoError;
  return first == Code::kNoSuchName ? second : first;
}

Addresses addresses_in(const Answers& answers) {
  Addresses addresses{.ttl = UINT32_MAX};
  for (const auto& [type, answer] : answers) {
    (type == dns::Type::kA ? addresses.code4 : addresses.code6) = answer.code;
    for (const dns::Record& record : answer.records) {
      // An AAAA record may hold an IPv4 address, which then counts as one.
      const auto address = net::IpAddress::from_bytes(text_bytes(record.data));
      if (address && std::ranges::count(addresses.list, *address) == 0) {
        addresses.list.push_back(*address);
      }
      addresses.ttl = std::min(addresses.ttl, record.ttl);
    }
  }
  return addresses;
}

}  // namespace

// Asks about each name in turn, until one has records of any of the types.
struct Resolver::Search {
  // Returns whether it is the turn of the next name.
  bool take(dns::Type type, const Result<dns::Answer>& result) {
    if (!finish) return false;
    answers[type] = result.value_or({Code::kServerFailure});
    if (!result.ok()) names.clear();  // The next name would fare no better.
    was_busy = was_busy || result.failed_with(EBUSY);

    const bool has_records =
        std::ranges::any_of(answers, [](const auto& each) { return !each.second.records.empty(); });
    if (answers.size() < types.size() && !(has_records && suffices(answers))) return false;
    if (!has_records) {
      for (const auto& [asked, earlier] : misses) {
        answers[asked].code = more_telling(earlier.code, answers[asked].code);
      }
      if (!names.empty()) {
        misses = std::exchange(answers, {});
        return true;
      }
    }
    std::exchange(finish, nullptr)(*this);
    return false;
  }

  std::vector<std::string> names;  // Those that are left, the next last.
  std::vector<dns::Type> types;
  Nameservers::Deadline deadline;
  std::function<bool(const Answers&)> suffices;  // Asked while some are still to come.
  std::function<void(const Search&)> finish;

  Answers answers;  // About the present name.
  Answers misses;   // About those before it.
  bool was_busy = false;
};

std::shared_ptr<Resolver::Search> Resolver::start(const Lookup& lookup,
                                                  std::vector<dns::Type> types) const {
  auto names = lookup.searches ? settings_.search_names(lookup.name) : std::vector{lookup.name};
  std::ranges::reverse(names);
  return std::make_shared<Search>(Search{std::move(names), std::move(types), lookup.deadline});
}

// The nameservers keep the callbacks, and do not outlive this object.
void Resolver::try_next_name(const std::shared_ptr<Search>& search) {
  const std::string name = std::move(search->names.back());
  search->names.pop_back();
  for (const dns::Type type : search->types) {
    nameservers_->ask(name, type, search->deadline, [this, search, type](const auto& result) {
      if (search->take(type, result)) try_next_name(search);
    });
  }
}

void Resolver::find_addresses(const Lookup& lookup, Suffices suffices, AddressesFound found) {
  if (const auto entry = settings_.hosts.find(lookup.name); entry != settings_.hosts.end()) {
    Addresses addresses{entry->second, kHostsFileTtl, Code::kNoError, Code::kNoError};
    std::stable_partition(addresses.list.begin(), addresses.list.end(),
                          std::mem_fn(&net::IpAddress::is_v4));
    return found(addresses);
  }
  const auto search = start(lookup, {dns::Type::kA, dns::Type::kAaaa});
  search->suffices = [suffices = std::move(suffices)](const Answers& answers) {
    return std::ranges::any_of(addresses_in(answers).list, suffices);
  };
  search->finish = [found = std::move(found)](const Search& done) {
    Addresses addresses = addresses_in(done.answers);
    addresses.was_busy = done.was_busy;
    found(addresses);
  };
  try_next_name(search);
}

void Resolver::find_records(const Lookup& lookup, dns::Type type, RecordsFound found) {
  const bool is_in_hosts = settings_.hosts.contains(lookup.name);
  const auto search = start(lookup, {type});
  search->finish = [is_in_hosts, type, found = std::move(found)](const Search& done) {
    const dns::Answer& answer = done.answers.at(type);
    // A cache would take "no such name" to deny the addresses too.
    found(is_in_hosts && answer.code == Code::kNoSuchName ? dns::Answer{} : answer);
  };
  try_next_name(search);
}

}  // namespace cordon::gateway
