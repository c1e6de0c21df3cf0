// What the operator asks of `cordon serve` and `cordon keys`.
#pragma once

#include <map>

#include "tools/cordon/cli/host_view.h"
#include "tools/cordon/cli/options.h"
#include "tools/cordon/cli/parser.h"

namespace cordon::cli {

struct ServeCommand {
  net::TransportAddress address{net::kLoopback4, 7432};
  std::string domain;  // For the ports of sandboxes. If empty, localhost with the server's port.
  std::string state_directory;
  uint32_t max_sandboxes = 1000;
  Duration keeps_paused = Duration::seconds(604'800);
  uint32_t spares = 1;  // For each template that is in use.
  std::map<std::string, SandboxOptions> templates;
};

struct KeysCommand {
  enum class Verb : uint8_t { kList, kAdd, kShow, kRevoke };

  Verb verb = Verb::kList;
  std::string name;
  std::optional<uint32_t> max_sandboxes;
  std::string state_directory;
};

// Neither fills in anything if the parser `wants_help`.
Outcome<void> parse_serve_options(Parser& parser, Words words, const HostView& host,
                                  ServeCommand& command);
Outcome<void> parse_keys_options(Parser& parser, Words words, const HostView& host,
                                 KeysCommand& command);

}  // namespace cordon::cli
