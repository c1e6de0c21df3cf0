#include "tools/cordon/cli/network_plan.h"

#include <fmt/core.h>

#include "platform/base/ascii.h"
#include "tools/cordon/text/text.h"

namespace cordon::cli {
namespace {

// A resolver that sends to nobody, as musl's does, would wait for five seconds.
constexpr const char* kNoResolver =
    "# This sandbox has no network.\n"
    "options timeout:1 attempts:1\n";

bool has_value(const Caller& caller, std::string_view name) {
  return !trim(caller.variable(name)).empty();
}

bool leads_past_the_host(const gateway::Policy& policy) {
  return policy.is_open || !policy.names.empty() ||
         policy.ranges.size() > policy.loopback_ranges().size();
}

Outcome<std::optional<gateway::Proxy>> find_proxy(const Caller& caller) {
  const char* name = has_value(caller, "HTTPS_PROXY") ? "HTTPS_PROXY" : "https_proxy";
  const std::string exceptions =
      caller.variable(has_value(caller, "NO_PROXY") ? "NO_PROXY" : "no_proxy");
  if (!has_value(caller, name) || trim(exceptions) == "*") return std::nullopt;
  auto proxy = gateway::Proxy::parse(caller.variable(name), exceptions);
  if (proxy.ok()) return proxy.take();
  return Failure{
      fmt::format("{}: {}, or unset it to connect directly", name, proxy.error().message)};
}

// Other sources of names, such as mdns and resolve, need services that are not in the sandbox, and
// may end the search before it comes to DNS.
std::string with_plain_lookups(std::string_view settings) {
  std::string text;
  for (const std::string_view line : lines(settings)) {
    if (line.empty() || trim(split(line, ':')[0]) == "hosts") continue;
    text.append(line) += '\n';
  }
  return text + "hosts: files dns\n";
}

}  // namespace

Outcome<std::optional<gateway::Config>> plan_gateway(const NetworkOptions& options,
                                                     std::string_view host_name,
                                                     const Caller& caller) {
  if (!options.need_gateway()) return std::nullopt;
  gateway::Config config{.policy = options.policy,
                         .publications = options.publications,
                         .hostname = lower_case(host_name),
                         .asks = options.asks};
  if (options.asks || leads_past_the_host(options.policy)) config.proxy = TRY(find_proxy(caller));
  return config;
}

void add_resolver_files(Layout& layout, const NetworkOptions& options, const HostView& host,
                        const std::string& root) {
  // The host's own would tell the guest its resolvers and its search domains.
  if (!options.need_gateway()) {
    layout.add({"/etc/resolv.conf", control::TextFile{kNoResolver}});
    return;
  }
  // A lookup has to outwait the user.
  const char* patience = options.asks ? "options timeout:30 attempts:5\n" : "";
  layout.add(
      {"/etc/resolv.conf", control::TextFile{fmt::format("nameserver {}\n{}",
                                                         gateway::kResolver.ip.text(), patience)}});
  layout.add({"/etc/nsswitch.conf",
              control::TextFile{with_plain_lookups(host.text_of("/etc/nsswitch.conf", root))}});
}

}  // namespace cordon::cli
