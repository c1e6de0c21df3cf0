#include "netstack/gateway/sites/site.h"

#include <algorithm>

#include "netstack/gateway/policy/host_name.h"
#include "netstack/ip/address.h"

namespace cordon::gateway::sites {

Checked<void> check_host(std::string_view text, const SiteFilter& allows) {
  const auto address = net::IpAddress::parse(text);
  std::string site = address ? address->text() : normal_name(text).value_or("");
  if (site.empty() || !allows(site)) return Refused{std::move(site)};
  return {};
}

Checked<void> check_authority(std::string_view text, const SiteFilter& allows) {
  const size_t last = text.find_last_not_of("0123456789");
  if (last != std::string_view::npos && text[last] == ':') text = text.substr(0, last);
  const bool has_brackets = text.starts_with('[') && text.ends_with(']');
  if (has_brackets != (text.find(':') != std::string_view::npos)) return Refused{};
  return check_host(has_brackets ? text.substr(1, text.size() - 2) : text, allows);
}

Checked<void> check_target(std::string_view text, const SiteFilter& allows) {
  if (text.starts_with('/') || text == "*") return {};
  const size_t scheme = text.find("://");
  if (scheme == std::string_view::npos ||
      !std::ranges::all_of(text.substr(0, scheme), is_token_letter)) {
    return Refused{};
  }
  text.remove_prefix(scheme + 3);
  // Parsers disagree on whether "?" and "#" end it, if an "@" comes later.
  const std::string_view authority = text.substr(0, text.find('/'));
  if (authority.find('@') != std::string_view::npos) return Refused{};
  return check_authority(authority.substr(0, authority.find('?')), allows);
}

bool is_token_letter(char letter) {
  constexpr std::string_view kDelimiters = R"x("(),/:;<=>?@[\]{})x";
  return letter > ' ' && letter < '\x7f' && kDelimiters.find(letter) == std::string_view::npos;
}

std::string_view leading_token(std::string_view text) {
  return {text.begin(), std::ranges::find_if_not(text, is_token_letter)};
}

bool is_web_port(uint16_t port) {
  return port == 80 || port == 443 || port == 8080 || port == 8443;
}

}  // namespace cordon::gateway::sites
