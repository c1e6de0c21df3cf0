#include "tools/cordon/cli/command_line.h"

#include <array>

#include <fmt/core.h>

#include "tools/cordon/cli/container_verbs.h"
#include "tools/cordon/cli/do_options.h"
#include "tools/cordon/oci/registry/registry.h"

namespace cordon::cli {
namespace {

constexpr size_t kMaxPolicySize = kMiB;

Outcome<void> apply_policy(Parser& parser, const std::string& path, const HostView& host) {
  const std::string what = fmt::format("--policy '{}'", path);
  const std::string text = TRY(host.read(path, kMaxPolicySize + 1).context(what));
  if (text.size() > kMaxPolicySize) return Failure{what + ": it is over 1 MiB"};
  const auto settings = parse_policy(text);
  if (!settings.ok()) return Failure{what + ": " + settings.error().message};
  for (const Setting& setting : *settings) {
    const Outcome<void> applied = setting.key == "policy"
                                      ? Failure{"one policy cannot name another; repeat --policy"}
                                      : parser.apply(setting);
    if (applied.ok()) continue;
    return Failure{fmt::format("{}: line {}: {}", what, setting.line, applied.error().message)};
  }
  return {};
}

// Policies come first, so that the command line outweighs them.
Outcome<Command> parse_do_over(const Parser::Verb& verb, Words words, const HostView& host,
                               Words policies) {
  DoCommand command;
  SandboxOptions& options = command.options;
  Parser parser(verb);
  add_sandbox_options(parser, options);
  for (const std::string& path : policies) TRY(apply_policy(parser, path, host));
  parser.list("--policy", "FILE", "Read options from a TOML file",
              [&](const std::string& path) -> Outcome<void> {
                options.policy_files.push_back(path);
                return {};
              });
  command.arguments = TRY(parser.parse(words));
  if (parser.wants_help()) return PrintCommand{parser.help()};
  if (command.arguments.empty() && verb.runs_a_command)
    return parser.usage_error("no command to run");
  if (policies.size() != options.policy_files.size()) {
    return parse_do_over(verb, words, host, options.policy_files);
  }
  options.network.asks = options.asks && !options.network.says_none;
  TRY(options.network.check());
  return command;
}

Outcome<Command> parse_do(const Parser::Verb& verb, Words words, const HostView& host) {
  return parse_do_over(verb, words, host, {});
}

Outcome<Command> parse_mcp(const Parser::Verb& verb, Words words, const HostView& host) {
  Command parsed = TRY(parse_do(verb, words, host));
  const auto* command = std::get_if<DoCommand>(&parsed);
  if (command == nullptr) return parsed;
  if (command->options.asks) return Failure{"--ask needs a terminal, which mcp does not have"};
  if (!command->options.name.empty())
    return Failure{"--name is for a command, which mcp does not have"};
  return McpCommand{command->options};
}

Outcome<Command> parse_serve(const Parser::Verb& verb, Words words, const HostView& host) {
  ServeCommand command;
  Parser parser(verb);
  TRY(parse_serve_options(parser, words, host, command));
  if (parser.wants_help()) return PrintCommand{parser.help()};
  return command;
}

Outcome<Command> parse_keys(const Parser::Verb& verb, Words words, const HostView& host) {
  KeysCommand command;
  Parser parser(verb);
  TRY(parse_keys_options(parser, words, host, command));
  if (parser.wants_help()) return PrintCommand{parser.help()};
  return command;
}

Outcome<Command> parse_diff(const Parser::Verb& verb, Words words, const HostView& /*host*/) {
  DiffCommand command;
  Parser parser(verb);
  parser.flag("-p,--patch", "As a unified diff", command.as_patch);
  parser.flag("--json", "As JSON, with each file of a tree that is summed up", command.as_json);
  parser.flag("--all", "Also what has changed outside the workspace", command.everywhere);
  command.operands = TRY(parser.parse(words));
  if (parser.wants_help()) return PrintCommand{parser.help()};
  if (command.as_patch && command.as_json) {
    return parser.usage_error("choose one of --patch and --json");
  }
  return command;
}

Outcome<Command> parse_apply(const Parser::Verb& verb, Words words, const HostView& /*host*/) {
  ApplyCommand command;
  Parser parser(verb);
  parser.flag("--force", "Also where the host's file has changed meanwhile", command.force);
  parser.flag("--allow-git-files", "Also git's hooks, config and pointer files",
              command.allows_git_files);
  command.operands = TRY(parser.parse(words));
  if (parser.wants_help()) return PrintCommand{parser.help()};
  return command;
}

Outcome<Command> parse_discard(const Parser::Verb& verb, Words words, const HostView& /*host*/) {
  Parser parser(verb);
  DiscardCommand command{TRY(parser.parse(words))};
  if (parser.wants_help()) return PrintCommand{parser.help()};
  if (command.operands.size() > 1) return parser.usage_error("a layer is discarded as a whole");
  return command;
}

Outcome<Command> parse_replay(const Parser::Verb& verb, Words words, const HostView& /*host*/) {
  ReplayCommand command;
  Parser parser(verb);
  parser.option("--isolation", "TIER", "seccomp (the default), or with /dev/kvm: kvm or microvm",
                [&](const std::string& word) -> Outcome<void> {
                  command.isolation = TRY(sandbox::parse_isolation(word));
                  return {};
                });
  parser.flag("--compare", "Run it on Linux too, confined, and show what differs",
              command.compares);
  parser.flag("--print-c", "Print it as a C program, and run nothing", command.prints_c);
  const std::vector<std::string> operands = TRY(parser.parse(words));
  if (parser.wants_help()) return PrintCommand{parser.help()};
  if (operands.size() != 1) return parser.usage_error("name one program");
  if (command.compares && command.prints_c) {
    return parser.usage_error("choose one of --compare and --print-c");
  }
  command.path = operands[0];
  return command;
}

Outcome<Command> parse_syscalls(const Parser::Verb& verb, Words words, const HostView& /*host*/) {
  using enum SyscallsCommand::Format;
  bool json = false;
  bool markdown = false;
  bool of_host = false;
  Parser parser(verb);
  parser.flag("--json", "As a list of {number, name, support, note}", json);
  parser.flag("--markdown", "As the page docs/syscalls.md", markdown);
  parser.flag("--host", "List those that each of Cordon's roles may ask of the host", of_host);
  TRY(parser.parse(words));
  if (parser.wants_help()) return PrintCommand{parser.help()};
  if (json && markdown) return parser.usage_error("choose one of --json and --markdown");
  if (of_host && markdown) return parser.usage_error("choose one of --host and --markdown");
  return SyscallsCommand{json ? kJson : markdown ? kMarkdown : kText, of_host};
}

Outcome<Command> parse_doctor(const Parser::Verb& verb, Words words, const HostView& /*host*/) {
  Parser parser(verb);
  TRY(parser.parse(words));
  if (parser.wants_help()) return PrintCommand{parser.help()};
  return DoctorCommand{};
}

Outcome<Command> parse_install(const Parser::Verb& verb, Words words, const HostView& /*host*/) {
  InstallCommand command;
  Parser parser(verb);
  TRY(parse_install_options(parser, words, command));
  if (parser.wants_help()) return PrintCommand{parser.help()};
  return command;
}

struct Row {
  Parser::Verb verb;
  Outcome<Command> (*parse)(const Parser::Verb&, Words, const HostView&);
};

constexpr std::array kVerbs{
    Row{{"do", "Run a command in a new sandbox", " [--] CMD [ARG...]", true}, parse_do},
    Row{{"diff", "Show what a sandbox has changed", " [DIR] [PATH...]"}, parse_diff},
    Row{{"apply", "Write those changes to the real workspace", " [DIR] [PATH...]"}, parse_apply},
    Row{{"discard", "Throw those changes away", " [DIR]"}, parse_discard},
    Row{{"serve", "Offer sandboxes to agents, through E2B's API", ""}, parse_serve},
    Row{{"keys", "List, add, show or revoke that server's keys",
         " [list | add NAME | show NAME | revoke NAME]"},
        parse_keys},
    Row{{"mcp", "Offer one sandbox as MCP tools, on stdin and stdout", ""}, parse_mcp},
    Row{{"replay", "Run a program of syscalls, as the fuzzer writes them", " PROGRAM"},
        parse_replay},
    Row{{"syscalls", "List the syscalls, and how well each is supported", ""}, parse_syscalls},
    Row{{"doctor", "Check what this host offers, and say how to fix what it lacks", ""},
        parse_doctor},
    Row{{"install", "Register this program with Docker as a runtime", ""}, parse_install},
};

constexpr Parser::Verb kProgram{"", "", " COMMAND", true};

PrintCommand overview(const Parser& global_options) {
  const auto line = [](const Parser::Verb& verb) {
    return fmt::format("  {:10} {}\n", verb.name, verb.summary);
  };
  std::string text =
      "Usage: cordon [options] COMMAND [options]\n\n"
      "Runs untrusted Linux programs on a kernel of their own.\n\n"
      "Commands:\n";
  for (const Row& row : kVerbs) text += line(row.verb);
  text += "\nContainer commands:\n";
  for (const Parser::Verb& verb : container_verbs()) text += line(verb);
  return {text + "\nOptions:\n" + global_options.option_lines()};
}

// Of the options before the verb, these two mean something to every new sandbox, and one to
// `replay`.
Outcome<Command> with_globals(Command command, const oci::Globals& globals) {
  const auto pass_to = [&](SandboxOptions& options) {
    options.root = globals.root;
    options.default_root = oci::default_root();
    options.isolation = std::max(options.isolation, globals.isolation);
  };
  if (auto* run = std::get_if<DoCommand>(&command)) pass_to(run->options);
  if (auto* tools = std::get_if<McpCommand>(&command)) pass_to(tools->options);
  if (auto* server = std::get_if<ServeCommand>(&command)) {
    for (auto& [name, options] : server->templates) pass_to(options);
  }
  if (auto* replay = std::get_if<ReplayCommand>(&command)) {
    replay->isolation = std::max(replay->isolation, globals.isolation);
  }
  return command;
}

}  // namespace

Outcome<Command> parse_command_line(Words words, const HostView& host) {
  oci::Globals globals{.words = {words.begin(), words.end()}};
  bool wants_version = false;
  Parser parser(kProgram);
  parser.flag("-v,--version", "Print the version", wants_version);
  add_global_options(parser, globals);
  const std::vector<std::string> rest = TRY(parser.parse(words));
  const std::string first = rest.empty() ? "" : rest[0];
  if (wants_version || first == "version") return PrintCommand{"cordon " CORDON_VERSION "\n"};
  if (first == "help" && rest.size() > 1 && rest[1] != "help") {
    return parse_command_line(std::array<std::string, 2>{rest[1], "-h"}, host);
  }
  if (parser.wants_help() || first == "help") return overview(parser);
  if (rest.empty()) return Failure{"no command given; try 'cordon do -- CMD' or 'cordon --help'"};

  for (const auto& [verb, parse] : kVerbs) {
    if (verb.name == first)
      return with_globals(TRY(parse(verb, Words(rest).subspan(1), host)), globals);
  }
  for (const Parser::Verb& verb : container_verbs()) {
    if (verb.name == first) return parse_container_verb(verb, Words(rest).subspan(1), globals);
  }
  return Failure{fmt::format("unknown command '{}'; see 'cordon --help'", first)};
}

}  // namespace cordon::cli
