#include "tools/cordon/cli/network_options.h"

#include <fmt/core.h>

#include "platform/base/ascii.h"
#include "tools/cordon/text/text.h"

namespace cordon::cli {
namespace {

using gateway::Publication;

// Takes the last `separator` and all that follows off `text`, and returns what followed.
std::optional<std::string_view> take_last(std::string_view& text, char separator) {
  const size_t position = text.rfind(separator);
  if (position == std::string_view::npos) return std::nullopt;
  const std::string_view last = text.substr(position + 1);
  text = text.substr(0, position);
  return last;
}

Outcome<uint16_t> parse_one_port(std::string_view text) {
  if (text.find_first_of("-,") != std::string_view::npos) {
    return Failure{"lists and ranges of ports are not supported; repeat the option for each port"};
  }
  return gateway::parse_port(text);
}

Outcome<net::Protocol> parse_protocol(std::string_view word) {
  if (lower_case(word) == "tcp") return net::Protocol::kTcp;
  if (lower_case(word) == "udp") return net::Protocol::kUdp;
  return Failure{"the protocol must be tcp or udp; for both, repeat the option"};
}

Outcome<net::IpAddress> parse_listening_address(std::string_view text) {
  if (text.starts_with('[') && text.ends_with(']')) text = text.substr(1, text.size() - 2);
  const auto address = net::IpAddress::parse(text);
  if (!address || address->is_multicast() || *address == net::kBroadcast) {
    return Failure{
        "in IP:HOSTPORT:PORT, IP must be an address of this host, such as 127.0.0.1 or [::1], or "
        "0.0.0.0 or [::] for all"};
  }
  return *address;
}

Outcome<Publication> parse_publication(std::string_view text) {
  if (text.find(',') != std::string_view::npos) {
    return Failure{"this is a list; repeat the option for each port"};
  }
  Publication publication{.host = {.ip = net::kLoopback4}};
  publication.protocol = TRY(parse_protocol(take_last(text, '/').value_or("tcp")));
  const auto guest_port = take_last(text, ':');
  publication.port = TRY(parse_one_port(guest_port.value_or(text)));
  const auto after_address = take_last(text, ':');
  const std::string_view host_port = after_address.value_or(text);
  // Docker would pick a port, and has a command that tells which.
  if (!guest_port || host_port.empty() || host_port == "0") {
    return Failure{fmt::format("name the host's port too, as in -p {0}:{0}", publication.port)};
  }
  if (host_port.find_first_of(".]") != std::string_view::npos) {
    return Failure{"expected two ports after the address: IP:HOSTPORT:PORT"};
  }
  publication.host.port = TRY(parse_one_port(host_port));
  if (after_address) publication.host.ip = TRY(parse_listening_address(text));
  return publication;
}

bool collide(const Publication& one, const Publication& other) {
  const net::IpAddress& a = one.host.ip;
  const net::IpAddress& b = other.host.ip;
  return one.protocol == other.protocol && one.host.port == other.host.port &&
         a.is_v4() == b.is_v4() && (a == b || a.is_any() || b.is_any());
}

}  // namespace

Outcome<void> NetworkOptions::set_mode(std::string_view word) {
  if (word == "host") {
    return Failure{
        "a sandbox never shares the host's network; use --network open for the internet, "
        "--host-port PORT to reach a service on the host, and -p to serve one"};
  }
  if (word == "bridge" || word == "default") {
    return Failure{
        "use --network open for the internet, and --allow-net RANGE for a private network"};
  }
  if (word != "none" && word != "open") {
    return Failure{"expected none or open; to allow only some hosts, use --allow-net HOST"};
  }
  says_none = word == "none";
  policy.is_open = word == "open";
  return {};
}

Outcome<void> NetworkOptions::add_host_port(std::string_view text) {
  policy.allow_host_port(TRY(parse_one_port(text)));
  return {};
}

Outcome<void> NetworkOptions::publish(std::string_view text) {
  const Publication publication = TRY(parse_publication(trim(text)));
  for (const Publication& earlier : publications) {
    if (!collide(earlier, publication)) continue;
    return Failure{fmt::format("an earlier -p has taken {}; choose another port of the host's",
                               earlier.host.text())};
  }
  publications.push_back(publication);
  return {};
}

Outcome<void> NetworkOptions::check() const {
  if (!says_none || policy.is_closed()) return {};
  return Failure{
      "--network none contradicts --allow-net, --allow-private and --host-port; leave it out, and "
      "only what they name is allowed"};
}

}  // namespace cordon::cli
