#include "netstack/gateway/policy/rule_syntax.h"

#include <algorithm>
#include <charconv>

#include <fmt/core.h>

#include "netstack/gateway/policy/host_name.h"
#include "platform/base/ascii.h"

namespace cordon::gateway {
namespace {

constexpr size_t kNowhere = std::string_view::npos;
constexpr std::string_view kBlanks = " \t\r\n";
constexpr unsigned kMappedPrefix = 96;

bool has_any(std::string_view text, std::string_view characters) {
  return text.find_first_of(characters) != kNowhere;
}

bool starts_with_digit(std::string_view text) {
  return !text.empty() && text[0] >= '0' && text[0] <= '9';
}

std::optional<unsigned> parse_decimal(std::string_view text) {
  unsigned number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return number;
}

// Takes the first `separator` and all that follows off `text`, and returns what followed.
std::optional<std::string_view> take_tail(std::string_view& text, char separator) {
  const size_t position = text.find(separator);
  if (position == kNowhere) return std::nullopt;
  const std::string_view tail = text.substr(position + 1);
  text = text.substr(0, position);
  return tail;
}

// Any other comma may be the path's own.
bool has_second_url(std::string_view path) {
  const size_t comma = path.rfind(',', path.rfind("://"));
  if (comma == kNowhere) return false;
  std::string_view rest = trim(path.substr(comma + 1));
  return take_scheme(rest).has_value();
}

struct Parts {
  std::string_view host;
  bool is_v6 = false;  // By its brackets or its colons.
  std::optional<std::string_view> prefix;
  std::optional<std::string_view> port;
};

// HOST, HOST:PORT, a bare IPv6 address, or one in brackets with or without :PORT.
Outcome<Parts> split_authority(std::string_view text) {
  Parts parts{.host = text};
  if (!text.starts_with('[')) {
    parts.is_v6 = std::ranges::count(text, ':') > 1;
    if (!parts.is_v6) parts.port = take_tail(parts.host, ':');
    return parts;
  }
  parts = {.host = text.substr(1), .is_v6 = true};
  const auto rest = take_tail(parts.host, ']');
  if (!rest || (!rest->empty() && !rest->starts_with(':'))) {
    return Failure{"expected [ADDRESS] or [ADDRESS]:PORT, such as [2001:db8::1]:443"};
  }
  if (!rest->empty()) parts.port = rest->substr(1);
  parts.prefix = take_tail(parts.host, '/');
  return parts;
}

// `text` has no scheme, query or fragment left.
Outcome<Parts> split(std::string_view text, bool is_url) {
  // The slash in [2001:db8::/32]:443 starts no path.
  const size_t slash = text.find('/', text.starts_with('[') ? text.find(']') : 0);
  std::string_view authority = text.substr(0, slash);
  std::string_view path = slash == kNowhere ? "" : text.substr(slash + 1);
  // Browsers end the host at a backslash, and other programs do not.
  if (has_any(authority, "\\")) return Failure{"there is a backslash; write a URL with slashes"};
  const size_t at = authority.rfind('@');
  const bool has_user = at != kNowhere;
  if (has_user) authority.remove_prefix(at + 1);
  if (has_any(authority, ",") || (is_url ? has_second_url(path) : has_any(path, ","))) {
    return Failure{"this is a list; repeat the option for each destination"};
  }

  Parts parts = TRY(split_authority(authority));
  if (is_url) return parts;
  if (has_user) {
    // As git and scp write it: USER@HOST:PATH.
    if (parts.port && !starts_with_digit(*parts.port)) parts.port.reset();
  } else if (starts_with_digit(path)) {
    if (parts.port || parts.prefix) return Failure{"write a range's port last: 10.0.0.0/8:443"};
    parts.port = take_tail(path, ':');
    parts.prefix = path;
  }
  return parts;
}

Outcome<net::IpRange> parse_range(const net::IpAddress& address, const Parts& parts) {
  if (!parts.prefix) return net::IpRange::of(address);
  // The prefix of ::ffff:10.0.0.0/104 counts the bits before the IPv4 address too.
  const unsigned least = parts.is_v6 && address.is_v4() ? kMappedPrefix : 0;
  const unsigned most = least + net::IpRange::of(address).prefix;
  const auto prefix = parse_decimal(*parts.prefix);
  if (!prefix || *prefix < least || *prefix > most) {
    return Failure{
        fmt::format("after the slash, expected a number of bits from {} to {}", least, most)};
  }
  return net::IpRange{address, static_cast<uint8_t>(*prefix - least)};
}

Outcome<NameRule> parse_name_rule(std::string_view text, uint16_t port) {
  if (text == "*") return Failure{"to allow every public name and address, use --network open"};
  const bool is_suffix = text.starts_with("*.");
  if (is_suffix) text.remove_prefix(2);
  if (has_any(text, "*")) {
    return Failure{
        "a * can only be the whole first label, as in *.example.com; for addresses, write a range "
        "such as 192.0.2.0/24"};
  }
  if (!is_suffix && text.starts_with('.')) {
    const std::string parent = TRY(normal_name(text.substr(1)));
    return Failure{
        fmt::format("write '*.{0}' for the names below {0}, and {0} for itself", parent)};
  }
  return NameRule{.name = TRY(normal_name(text)), .is_suffix = is_suffix, .port = port};
}

Outcome<Rule> interpret(const Parts& parts) {
  if (parts.is_v6 && has_any(parts.host, "%")) {
    return Failure{"an address cannot have a zone; remove the % and what follows it"};
  }
  std::string_view literal = parts.host;
  if (!parts.is_v6 && literal.ends_with('.')) literal.remove_suffix(1);
  const auto address = net::IpAddress::parse(literal);
  if (parts.is_v6 && !(address && has_any(literal, ":"))) {
    return Failure{"expected HOST, HOST:PORT, an IPv6 address, or [IPv6 address]:PORT"};
  }
  const uint16_t port = parts.port ? TRY(parse_port(*parts.port)) : 0;
  if (address) return Destinations{TRY(parse_range(*address, parts)), port};

  NameRule rule = TRY(parse_name_rule(parts.host, port));
  if (parts.prefix)
    return Failure{"only an address can start a range; remove the slash and the rest"};
  return rule;
}

}  // namespace

std::optional<std::string> take_scheme(std::string_view& text) {
  const size_t end = text.find("://");
  if (end == kNowhere) return std::nullopt;
  std::string scheme = lower_case(text.substr(0, end));
  if (scheme.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789+-.") != kNowhere) {
    return std::nullopt;
  }
  text.remove_prefix(end + 3);
  return scheme;
}

Outcome<uint16_t> parse_port(std::string_view text) {
  const auto port = parse_decimal(trim(text));
  if (!port || *port == 0 || *port > UINT16_MAX) {
    return Failure{"the port must be one number from 1 to 65535"};
  }
  return static_cast<uint16_t>(*port);
}

Outcome<Rule> parse_rule(std::string_view text) {
  text = trim(text);
  const bool is_url = take_scheme(text).has_value();
  const Parts parts = TRY(split(text.substr(0, text.find_first_of("?#")), is_url));
  if (has_any(text, kBlanks)) {
    return Failure{"there is a blank inside; give one destination, and repeat the option for more"};
  }
  return interpret(parts);
}

std::string without_secrets(std::string_view text) {
  std::string_view rest = trim(text);
  const auto scheme = take_scheme(rest);
  std::string shown = scheme ? *scheme + "://" : "";
  const size_t query = rest.find_first_of("?#");
  // In a malformed URL, any @ may be the end of a password, and any ? the start of a token.
  if (const size_t at = rest.rfind('@'); at != kNowhere) {
    if (query < at) return shown + "...";
    shown += "...";
    shown += rest.substr(at, query - at);
  } else {
    shown += rest.substr(0, query);
  }
  return query == kNowhere ? shown : shown + "...";
}

}  // namespace cordon::gateway
