// The only file that includes CLI11, which is slow to compile.
#include "tools/cordon/cli/command_line.h"

#include <algorithm>
#include <array>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <fmt/core.h>

#include "netstack/gateway/policy/rule_syntax.h"

namespace cordon::cli {
namespace {

using Words = std::span<const std::string>;

bool is_dockers_habit(std::string_view word) {
  return word == "--rm" || word == "--interactive" || word == "--tty" ||
         word.find_first_not_of("it", 1) == std::string_view::npos;
}

bool is_dockers_way_to_publish(std::string_view name) {
  return name == "-P" || name == "--publish-all" || name == "--expose";
}

// The options of one command. They come first; the first other word, or "--", ends them.
class Parser {
 public:
  using Handler = std::function<Outcome<void>(const std::string&)>;
  using Censor = std::string (*)(std::string_view);

  Parser(std::string_view name, std::string_view summary, std::string_view operands)
      : app_(std::string(summary), fmt::format("cordon {}", name)), operands_(operands) {
    app_.set_help_flag();
    flag("-h,--help", "Print this help", wants_help_);
  }

  void flag(const char* names, const char* help, bool& is_set) {
    app_.add_flag(names, is_set, help);
  }

  // Calls `handler` each time that the option is given. An error quotes the value, or what `censor`
  // leaves of it.
  void option(const char* names, const char* value_name, const char* help, const Handler& handler,
              Censor censor = nullptr) {
    CLI::Option* option = app_.add_option(names)->description(help)->type_name(value_name);
    option->take_all()->each([option, handler, censor](const std::string& value) {
      const auto outcome = handler(value);
      if (outcome.ok()) return;
      const std::string shown = censor != nullptr ? censor(value) : value;
      throw CLI::ParseError(
          fmt::format("{} '{}': {}", option->get_name(), shown, outcome.error().message), 1);
    });
  }

  void option(const char* names, const char* value_name, const char* help, std::string& text) {
    option(names, value_name, help, [&text](const std::string& value) -> Outcome<void> {
      if (value.empty()) return Failure{"the value is empty"};
      text = value;
      return {};
    });
  }

  // Returns the words that follow the options. CLI11 never sees those, because it would find
  // options, lists and separators in them.
  Outcome<Words> parse(Words words) {
    std::vector<std::string> options;
    while (!words.empty() && words[0].size() > 1 && words[0].starts_with('-')) {
      const std::string& word = words[0];
      words = words.subspan(1);
      if (word == "--") break;
      TRY(take_option(word, words, options));
    }
    std::reverse(options.begin(), options.end());
    try {
      app_.parse(options);
    } catch (const CLI::Error& error) {
      return Failure{error.what()};
    }
    if (operands_.empty() && !words.empty()) {
      return usage_error(fmt::format("unexpected argument '{}'", words[0]));
    }
    return words;
  }

  [[nodiscard]] bool wants_help() const { return wants_help_; }

  [[nodiscard]] PrintCommand help() const {
    std::string text = fmt::format("Usage: {} [options]{}\n\n{}.\n\nOptions:\n", app_.get_name(),
                                   operands_, app_.get_description());
    for (const CLI::Option* option : app_.get_options()) {
      const auto& letters = option->get_snames();
      const std::string spelling =
          fmt::format("{:4}{} {}", letters.empty() ? "" : "-" + letters[0] + ",",
                      option->get_name(), takes_value(*option) ? option->get_type_name() : "");
      text += fmt::format("  {:32} {}\n", spelling, option->get_description());
    }
    return {text};
  }

  [[nodiscard]] Failure usage_error(std::string_view what) const {
    return {fmt::format("{}; see '{} --help'", what, app_.get_name())};
  }

 private:
  static bool takes_value(const CLI::Option& option) { return option.get_items_expected_max() > 0; }

  // Takes --name=VALUE, --name VALUE, -nVALUE, -n=VALUE and -n VALUE, as Docker does.
  Outcome<void> take_option(const std::string& word, Words& rest, std::vector<std::string>& out) {
    const std::string name = word.substr(0, word.starts_with("--") ? word.find('=') : 2);
    const CLI::Option* option = app_.get_option_no_throw(name);
    if (option == nullptr && !operands_.empty() && is_dockers_habit(word)) {
      return Failure{fmt::format(
          "{} is not needed: stdin and the terminal are always passed on, and no sandbox is kept",
          word)};
    }
    if (option == nullptr && !operands_.empty() && is_dockers_way_to_publish(name)) {
      return Failure{
          fmt::format("{} is not supported; name each port with -p HOSTPORT:PORT", name)};
    }
    if (option == nullptr) return usage_error(fmt::format("unknown option '{}'", name));
    if (!takes_value(*option)) {
      out.push_back(word);
      return {};
    }
    out.push_back(name);
    if (word != name) {
      out.push_back(word.substr(name.size() + (word[name.size()] == '=' ? 1 : 0)));
      return {};
    }
    if (rest.empty() || rest[0] == "--") {
      return usage_error(fmt::format("{} needs a value, {}", name, option->get_type_name()));
    }
    out.push_back(rest[0]);
    rest = rest.subspan(1);
    return {};
  }

  CLI::App app_;
  std::string operands_;
  bool wants_help_ = false;
};

void add_file_options(Parser& parser, SandboxOptions& options) {
  parser.option("--workspace", "MODE", "ro, cow (the default), rw or none",
                [&](const std::string& mode) -> Outcome<void> {
                  options.workspace = parse_sharing(mode);
                  options.no_workspace = mode == "none";
                  if (options.workspace || options.no_workspace) return {};
                  return Failure{"expected ro, cow, rw or none"};
                });
  parser.option("--workspace-root", "DIR", "The workspace, in place of the git repository",
                options.workspace_root);
  parser.option("-v,--volume", "SRC:DST[:MODE]", "Mount a host path: ro, cow or rw (the default)",
                [&](const std::string& text) -> Outcome<void> {
                  options.volumes.push_back(TRY(parse_volume(text)));
                  return {};
                });
  parser.option("--rootfs", "DIR", "Use DIR as the root, copy-on-write", options.rootfs);
  parser.flag("--read-only", "Make the root read-only", options.read_only);
}

void add_network_options(Parser& parser, NetworkOptions& options) {
  parser.option("--network,--net", "MODE", "none (the default), or open: every public address",
                [&](const std::string& word) { return options.set_mode(word); });
  parser.option(
      "--allow-net", "HOST[:PORT]", "Allow a name, *.suffix, address, CIDR range or URL's host",
      [&](const std::string& text) { return options.policy.allow(text); },
      gateway::without_secrets);
  parser.option(
      "--allow-private", "NAME[:PORT]", "Allow a name that leads to a private address",
      [&](const std::string& text) { return options.policy.allow_private(text); },
      gateway::without_secrets);
  parser.option(
      "--host-port", "PORT", "Show a port of the host's loopback on the sandbox's",
      [&](const std::string& text) { return options.add_host_port(text); },
      gateway::without_secrets);
  parser.option("-p,--publish", "[IP:]HOSTPORT:PORT", "Serve PORT, or PORT/udp, on 127.0.0.1 or IP",
                [&](const std::string& text) { return options.publish(text); });
}

void add_process_options(Parser& parser, SandboxOptions& options) {
  parser.option("-e,--env", "NAME[=VALUE]", "Set a variable, or pass on the caller's",
                [&](const std::string& text) -> Outcome<void> {
                  options.variables.push_back(TRY(parse_variable(text)));
                  return {};
                });
  parser.option("--env-file", "FILE", "Read such variables, one on each line",
                [&](const std::string& path) -> Outcome<void> {
                  options.environment_files.push_back(path);
                  return {};
                });
  parser.option("-w,--workdir", "DIR", "Start in DIR", options.directory);
  parser.option("-u,--user", "USER[:GROUP]", "Run as this user, by name or number", options.user);
  parser.option("--cap-add", "CAP", "Add a capability, or ALL", [&](const std::string& text) {
    return parse_capabilities(text, options.added_capabilities);
  });
  parser.option("--cap-drop", "CAP", "Drop a capability, or ALL", [&](const std::string& text) {
    return parse_capabilities(text, options.dropped_capabilities);
  });
  parser.option("--hostname", "NAME", "The sandbox's host name (default: cordon)",
                [&](const std::string& text) -> Outcome<void> {
                  options.host_name = TRY(parse_host_name(text));
                  return {};
                });
  parser.flag("--strace", "Print each syscall on stderr", options.strace);
}

Outcome<Command> parse_do(Parser& parser, Words words) {
  DoCommand command;
  parser.option("--isolation", "TIER", "seccomp (the default), or with /dev/kvm: kvm or microvm",
                [&](const std::string& word) -> Outcome<void> {
                  command.options.isolation = TRY(parse_isolation(word));
                  return {};
                });
  add_file_options(parser, command.options);
  add_network_options(parser, command.options.network);
  add_process_options(parser, command.options);
  const Words arguments = TRY(parser.parse(words));
  if (parser.wants_help()) return parser.help();
  if (arguments.empty()) return parser.usage_error("no command to run");
  TRY(command.options.network.check());
  command.arguments.assign(arguments.begin(), arguments.end());
  return command;
}

Outcome<Command> parse_syscalls(Parser& parser, Words words) {
  using enum SyscallsCommand::Format;
  bool json = false;
  bool markdown = false;
  parser.flag("--json", "As a list of {number, name, support, note}", json);
  parser.flag("--markdown", "As the page docs/syscalls.md", markdown);
  TRY(parser.parse(words));
  if (parser.wants_help()) return parser.help();
  if (json && markdown) return parser.usage_error("choose one of --json and --markdown");
  return SyscallsCommand{json ? kJson : markdown ? kMarkdown : kText};
}

Outcome<Command> parse_doctor(Parser& parser, Words words) {
  TRY(parser.parse(words));
  if (parser.wants_help()) return parser.help();
  return DoctorCommand{};
}

struct Verb {
  std::string_view name;
  std::string_view summary;
  std::string_view operands;
  Outcome<Command> (*parse)(Parser&, Words);
};

constexpr std::array kVerbs{
    Verb{"do", "Run a command in a new sandbox", " [--] CMD [ARG...]", parse_do},
    Verb{"syscalls", "List the syscalls, and how well each is supported", "", parse_syscalls},
    Verb{"doctor", "Check what this host offers, and say how to fix what it lacks", "",
         parse_doctor},
};

PrintCommand overview() {
  std::string text =
      "Usage: cordon COMMAND [options]\n\n"
      "Runs untrusted Linux programs on a kernel of their own.\n\n"
      "Commands:\n";
  for (const Verb& verb : kVerbs) text += fmt::format("  {:10} {}\n", verb.name, verb.summary);
  return {text +
          "\nOptions:\n"
          "  -h, --help  Print this help; after a command, that command's\n"
          "  --version   Print the version\n"};
}

}  // namespace

Outcome<Command> parse_command_line(Words words) {
  if (words.empty()) return Failure{"no command given; try 'cordon do -- CMD' or 'cordon --help'"};
  const std::string& first = words[0];
  if (first == "--version" || first == "version")
    return PrintCommand{"cordon " CORDON_VERSION "\n"};
  if (first == "help" && words.size() > 1) {
    return parse_command_line(
        std::array<std::string, 2>{words[1] == "help" ? "-h" : words[1], "-h"});
  }
  if (first == "--help" || first == "-h" || first == "help") return overview();

  for (const Verb& verb : kVerbs) {
    if (verb.name != first) continue;
    Parser parser(verb.name, verb.summary, verb.operands);
    return verb.parse(parser, words.subspan(1));
  }
  return Failure{fmt::format("unknown {} '{}'; see 'cordon --help'",
                             first.starts_with('-') ? "option" : "command", first)};
}

}  // namespace cordon::cli
