#include "netstack/gateway/names/host_files.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <climits>
#include <utility>

#include <fmt/core.h>

#include "netstack/gateway/policy/host_name.h"
#include "platform/base/function_ref.h"
#include "platform/base/host_io.h"

namespace cordon::gateway {
namespace {

using Words = std::span<const std::string_view>;

constexpr size_t kMaxNameservers = 3;

Result<std::string> read_file(const std::string& path) {
  const UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.valid() && errno != ENOENT) return Errno::last();
  std::string text;
  std::array<std::byte, 4096> buffer{};
  while (file.valid()) {
    const size_t size = TRY(host::read(file.get(), buffer));
    if (size == 0) break;
    text += as_text(Bytes(buffer).first(size));
  }
  return text;
}

// Removes from `text` what comes before the first of the `separators`, and that one.
std::string_view cut(std::string_view& text, std::string_view separators) {
  const std::string_view front = text.substr(0, text.find_first_of(separators));
  text.remove_prefix(std::min(front.size() + 1, text.size()));
  return front;
}

// Visits each line of two words or more.
void for_each_line(std::string_view text, FunctionRef<void(std::string_view, Words)> visit) {
  while (!text.empty()) {
    std::string_view line = cut(text, "\n");
    line = line.substr(0, line.find_first_of("#;"));
    std::vector<std::string_view> words;
    while (!line.empty()) {
      if (const std::string_view word = cut(line, " \t\r"); !word.empty()) words.push_back(word);
    }
    if (words.size() > 1) visit(words.front(), Words(words).subspan(1));
  }
}

std::vector<std::string> normal_names(Words words) {
  std::vector<std::string> names;
  for (const std::string_view word : words) {
    if (auto name = normal_name(word); name.ok()) names.push_back(name.take());
  }
  return names;
}

// ADDRESS or ADDRESS%ZONE. Linux heeds the zone of a link-local address alone.
std::optional<Nameserver> parse_nameserver(std::string_view text) {
  constexpr net::IpRange kLinkLocal{net::IpAddress::v6({0xfe80, 0, 0, 0, 0, 0, 0, 0}), 10};
  const auto address = net::IpAddress::parse(cut(text, "%"));
  if (!address) return std::nullopt;
  return Nameserver{*address, std::string(kLinkLocal.contains(*address) ? text : "")};
}

// The limits are those of resolv.conf(5).
void parse_option(std::string_view text, HostSettings& settings) {
  const std::string_view option = cut(text, ":");
  if (option == "rotate") settings.rotates = true;
  if (option == "use-vc") settings.uses_tcp = true;

  int number = 0;
  if (std::from_chars(text.begin(), text.end(), number).ec != std::errc{}) return;
  if (option == "ndots") settings.ndots = std::clamp(number, 0, 15);
  if (option == "timeout") settings.timeout_seconds = std::clamp(number, 1, 30);
  if (option == "attempts") settings.attempts = std::clamp(number, 1, 5);
}

}  // namespace

Outcome<HostSettings> HostSettings::read(const HostFiles& files) {
  const std::string hosts = TRY(read_file(files.hosts).context("cannot read " + files.hosts));
  const std::string resolv_conf =
      TRY(read_file(files.resolv_conf).context("cannot read " + files.resolv_conf));
  std::array<char, HOST_NAME_MAX + 1> hostname{};
  if (gethostname(hostname.data(), hostname.size()) != 0) hostname = {};

  HostSettings settings{.nameserver_port = files.nameserver_port};
  settings.parse_hosts(hosts);
  settings.parse_resolv_conf(resolv_conf, hostname.data());
  return settings;
}

void HostSettings::parse_hosts(std::string_view text) {
  for_each_line(text, [&](std::string_view first, Words names) {
    const auto address = net::IpAddress::parse(first);
    if (!address) return;
    for (std::string& name : normal_names(names)) {
      auto& addresses = hosts[std::move(name)];
      if (std::ranges::count(addresses, *address) == 0) addresses.push_back(*address);
    }
  });
}

void HostSettings::parse_resolv_conf(std::string_view text, std::string_view hostname) {
  cut(hostname, ".");
  search = normal_names({&hostname, 1});
  for_each_line(text, [&](std::string_view keyword, Words values) {
    if (keyword == "nameserver" && nameservers.size() < kMaxNameservers) {
      if (auto server = parse_nameserver(values[0])) nameservers.push_back(std::move(*server));
    } else if (keyword == "search") {
      search = normal_names(values);
    } else if (keyword == "domain") {
      search = normal_names(values.first(1));
    } else if (keyword == "options") {
      for (const std::string_view option : values) parse_option(option, *this);
    }
  });
  if (nameservers.empty()) nameservers.push_back({net::kLoopback4});
}

std::vector<std::string> HostSettings::skip_zoned_nameservers() {
  std::vector<std::string> warnings;
  for (const auto& [address, zone] : std::exchange(nameservers, {})) {
    if (zone.empty()) {
      nameservers.push_back({address});
    } else {
      warnings.push_back(
          fmt::format("skipped the host's nameserver {}%{}; a zone needs a Cordon that is built "
                      "with c-ares 1.24 or later",
                      address.text(), zone));
    }
  }
  if (nameservers.empty()) nameservers.push_back({net::kLoopback4});
  return warnings;
}

std::vector<std::string> HostSettings::search_names(const std::string& name) const {
  std::vector<std::string> names;
  const std::string prefix = name + '.';
  for (const std::string& domain : search) {
    if (auto longer = normal_name(prefix + domain); longer.ok()) names.push_back(longer.take());
  }
  names.insert(std::ranges::count(name, '.') >= ndots ? names.begin() : names.end(), name);
  return names;
}

}  // namespace cordon::gateway
