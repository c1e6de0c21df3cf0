// The values of HTTPS_PROXY and NO_PROXY.
#include <algorithm>

#include "netstack/gateway/policy/config.h"
#include "netstack/gateway/policy/rule_syntax.h"
#include "platform/base/ascii.h"
#include "platform/base/encodings.h"

namespace cordon::gateway {
namespace {

constexpr uint16_t kHttpPort = 80;

// From USER or USER:PASSWORD.
std::string basic_authorization(std::string_view credentials) {
  const bool has_password = credentials.find(':') != std::string_view::npos;
  return "Basic " + to_base64(percent_decoded(credentials) + (has_password ? "" : ":"));
}

Outcome<void> check_scheme(std::string_view scheme) {
  if (scheme == "http") return {};
  if (scheme == "https") {
    return Failure{"a proxy that is reached by TLS is not supported; give its http:// address"};
  }
  if (scheme.starts_with("socks")) {
    return Failure{"a SOCKS proxy is not supported; give an http:// proxy"};
  }
  return Failure{"only an http:// proxy is supported"};
}

Outcome<Proxy> parse_location(std::string_view text) {
  const Failure malformed{"expected [http://][USER:PASSWORD@]HOST[:PORT]"};
  const auto rule = parse_rule(text.substr(0, text.find('/')));
  if (!rule.ok()) return malformed;
  if (const auto* name = std::get_if<NameRule>(&*rule)) {
    if (name->is_suffix) return malformed;
    return Proxy{.host = name->name, .port = name->port};
  }
  const auto& address = std::get<Destinations>(*rule);
  if (address.range != net::IpRange::of(address.range.address)) return malformed;
  return Proxy{.host = address.range.address.text(), .port = address.port};
}

// As in curl, a name stands for itself and all below it, with or without a dot in front. The list
// is shared with programs that have other dialects, so an entry in one of those is passed over.
void add_exception(Proxy& proxy, std::string_view entry) {
  if (entry.starts_with('.')) entry.remove_prefix(1);
  const auto rule = parse_rule(entry);
  if (!rule.ok()) return;
  if (const auto* name = std::get_if<NameRule>(&*rule)) {
    proxy.excepted_names.push_back({.name = name->name, .is_suffix = true, .port = name->port});
    if (!name->is_suffix) proxy.excepted_names.push_back(*name);
  } else {
    proxy.excepted_ranges.push_back(std::get<Destinations>(*rule));
  }
}

}  // namespace

Outcome<Proxy> Proxy::parse(std::string_view url, std::string_view exceptions) {
  url = trim(url);
  TRY(check_scheme(take_scheme(url).value_or("http")));
  // A proxy has no use for a path, so a password may hold a / or an @ that nobody escaped.
  const size_t at = url.rfind('@');
  const bool has_user = at != std::string_view::npos;
  Proxy proxy = TRY(parse_location(has_user ? url.substr(at + 1) : url));
  if (proxy.port == 0) proxy.port = kHttpPort;
  if (has_user && at != 0) proxy.authorization = basic_authorization(url.substr(0, at));

  proxy.excepts_all = trim(exceptions) == "*";
  while (!exceptions.empty()) {
    const std::string_view entry = exceptions.substr(0, exceptions.find_first_of(", \t\r\n"));
    add_exception(proxy, entry);
    exceptions.remove_prefix(std::min(entry.size() + 1, exceptions.size()));
  }
  return proxy;
}

}  // namespace cordon::gateway
