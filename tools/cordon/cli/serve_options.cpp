#include "tools/cordon/cli/serve_options.h"

#include <algorithm>

#include <fmt/core.h>

#include "tools/cordon/cli/do_options.h"
#include "tools/cordon/cli/quantities.h"
#include "tools/cordon/text/text.h"

namespace cordon::cli {
namespace {

constexpr size_t kMaxFileSize = kMiB;
// What E2B's SDKs ask for unless they are told otherwise.
constexpr const char* kDefaultTemplate = "base";
constexpr const char* kInterpreterTemplate = "code-interpreter-v1";
// These need a terminal, or name something that sandboxes cannot share.
constexpr auto kNotForTemplates =
    std::to_array<std::string_view>({"allow-git-files", "ask", "audit", "layer", "name", "pcap",
                                     "publish", "record-limit", "workspace", "workspace-root"});

Outcome<uint32_t> parse_count(std::string_view text, uint32_t least) {
  if (const auto count = parse_number(text); count && *count >= least) return *count;
  return Failure{fmt::format("expected a whole number from {}", least)};
}

Outcome<net::TransportAddress> parse_address(std::string_view text) {
  const size_t colon = text.rfind(':');
  const bool has_ip = colon != std::string_view::npos;
  const auto port = parse_number(has_ip ? text.substr(colon + 1) : text);
  const auto ip =
      has_ip ? net::IpAddress::parse(trim(text.substr(0, colon), "[]")) : net::kLoopback4;
  if (!ip || !port || *port > UINT16_MAX)
    return Failure{"expected [IP:]PORT, as in 127.0.0.1:7432"};
  return net::TransportAddress{*ip, static_cast<uint16_t>(*port)};
}

Outcome<std::string> parse_domain(std::string_view text) {
  std::string domain = lower_case(text);
  if (domain.empty() ||
      domain.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-.:") != std::string::npos) {
    return Failure{"expected a name, with or without a port, as in sandboxes.example.com"};
  }
  return domain;
}

void add_state_option(Parser& parser, std::string& directory) {
  parser.option("--state", "DIR",
                "Keep keys and files in DIR (default: ~/.local/state/cordon/serve)", directory);
}

Outcome<void> settle_state(std::string& directory, const Caller& caller) {
  if (directory.empty()) {
    std::string base = caller.variable("XDG_STATE_HOME");
    if (!base.starts_with('/')) base = caller.variable("HOME") + "/.local/state";
    if (base == "/.local/state") return Failure{"HOME is not set; name a directory with --state"};
    directory = base + "/cordon/serve";
  }
  directory = normal_path(join_path(caller.directory, directory));
  return {};
}

void add_server_options(Parser& parser, ServeCommand& command) {
  parser.option("--listen", "[IP:]PORT", "Where to listen (default: 127.0.0.1:7432)",
                [&](const std::string& text) -> Outcome<void> {
                  command.address = TRY(parse_address(text));
                  return {};
                });
  parser.option("--domain", "NAME", "Give sandboxes' ports names under NAME (default: localhost)",
                [&](const std::string& text) -> Outcome<void> {
                  command.domain = TRY(parse_domain(text));
                  return {};
                });
  add_state_option(parser, command.state_directory);
  parser.option("--max-sandboxes", "N", "Limit them, running or paused (default: 1000)",
                [&](const std::string& text) -> Outcome<void> {
                  command.max_sandboxes = TRY(parse_count(text, 1));
                  return {};
                });
  parser.option("--keep-paused", "TIME", "Remove a paused sandbox after this long (default: 168h)",
                [&](const std::string& text) -> Outcome<void> {
                  command.keeps_paused = TRY(parse_duration(text));
                  return {};
                });
  parser.option("--spares", "N", "Start N of each template in use ahead of need (default: 1)",
                [&](const std::string& text) -> Outcome<void> {
                  command.spares = TRY(parse_count(text, 0));
                  return {};
                });
}

Outcome<void> apply_all(Parser& parser, const std::vector<Setting>& settings) {
  for (const Setting& setting : settings) {
    const Outcome<void> applied = parser.apply(setting);
    if (!applied.ok())
      return Failure{fmt::format("line {}: {}", setting.line, applied.error().message)};
  }
  return {};
}

Outcome<SandboxOptions> read_template(const std::vector<Setting>& settings) {
  for (const Setting& setting : settings) {
    if (std::ranges::count(kNotForTemplates, setting.key) != 0 ||
        setting.key.starts_with("strace")) {
      return Failure{
          fmt::format("line {}: a template cannot have '{}'", setting.line, setting.key)};
    }
  }
  SandboxOptions options;
  Parser parser({"serve"});
  add_sandbox_options(parser, options);
  TRY(apply_all(parser, settings));
  TRY(options.network.check());
  return options;
}

Outcome<void> read_settings(const std::string& path, const HostView& host, ServeCommand& command) {
  const std::string text = TRY(host.read(path, kMaxFileSize + 1).context("cannot read it"));
  if (text.size() > kMaxFileSize) return Failure{"it is over 1 MiB"};
  const ServerSettings settings = TRY(parse_server_settings(text));
  Parser parser({"serve"});
  add_server_options(parser, command);
  TRY(apply_all(parser, settings.own));
  for (const auto& [name, list] : settings.templates) {
    command.templates[name] = TRY(read_template(list));
    command.templates[name].policy_files = {path};
  }
  return {};
}

// The options that are not in the file.
struct Extras {
  void add_to(Parser& parser) {
    parser.option("--config", "FILE", "Read these options, and templates, from a TOML file", file);
    parser.option("--image", "PATH", "The default template's root: see do --image", image);
    parser.option("--isolation", "TIER",
                  "The lowest tier of every template: seccomp, kvm or microvm",
                  [this](const std::string& word) -> Outcome<void> {
                    isolation = TRY(sandbox::parse_isolation(word));
                    return {};
                  });
  }

  std::string file;
  std::string image;
  sandbox::Isolation isolation = sandbox::Isolation::kSeccomp;
};

}  // namespace

Outcome<void> parse_serve_options(Parser& parser, Words words, const HostView& host,
                                  ServeCommand& command) {
  Extras extras;
  add_server_options(parser, command);
  extras.add_to(parser);
  TRY(parser.parse(words));
  if (parser.wants_help()) return {};
  if (!extras.file.empty()) {
    if (const Outcome<void> read = read_settings(extras.file, host, command); !read.ok()) {
      return Failure{fmt::format("--config '{}': {}", extras.file, read.error().message)};
    }
    // The command line outweighs the file.
    Parser again({"serve"});
    add_server_options(again, command);
    extras.add_to(again);
    TRY(again.parse(words));
  }

  SandboxOptions& base = command.templates[kDefaultTemplate];
  if (!extras.image.empty()) {
    base.image = extras.image;
    base.rootfs.clear();
  }
  command.templates.try_emplace(kInterpreterTemplate, base);
  // Clients choose among them, so the weakest is what counts.
  for (auto& [name, options] : command.templates)
    options.isolation = std::max(options.isolation, extras.isolation);
  return settle_state(command.state_directory, host.caller());
}

Outcome<void> parse_keys_options(Parser& parser, Words words, const HostView& host,
                                 KeysCommand& command) {
  constexpr auto kVerbs = std::to_array<std::string_view>({"list", "add", "show", "revoke"});
  add_state_option(parser, command.state_directory);
  parser.option("--max-sandboxes", "N", "With add: limit this key's sandboxes, running or paused",
                [&](const std::string& text) -> Outcome<void> {
                  command.max_sandboxes = TRY(parse_count(text, 0));
                  return {};
                });
  const std::vector<std::string> operands = TRY(parser.parse(words));
  if (parser.wants_help()) return {};
  const auto* verb = operands.empty() ? kVerbs.begin() : std::ranges::find(kVerbs, operands[0]);
  if (verb == kVerbs.end() ||
      (verb == kVerbs.begin() ? operands.size() > 1 : operands.size() != 2)) {
    return parser.usage_error("expected list, add NAME, show NAME or revoke NAME");
  }
  command.verb = static_cast<KeysCommand::Verb>(verb - kVerbs.begin());
  if (command.max_sandboxes && command.verb != KeysCommand::Verb::kAdd) {
    return parser.usage_error("--max-sandboxes goes with add");
  }
  if (operands.size() == 2) command.name = operands[1];
  return settle_state(command.state_directory, host.caller());
}

}  // namespace cordon::cli
