#include "tools/cordon/cli/container_verbs.h"

#include <algorithm>
#include <climits>
#include <csignal>
#include <cstring>

#include <fmt/core.h>

#include "tools/cordon/cli/quantities.h"
#include "tools/cordon/relay/streams.h"
#include "tools/cordon/text/text.h"

namespace cordon::cli {
namespace {

using Verb = oci::Command::Verb;

// One verb's words, on their way to a command.
struct Reading {
  // Takes the options, and a container's id, and returns up to `most` further operands.
  Outcome<std::vector<std::string>> finish(size_t most = 0) {
    std::vector<std::string> operands = TRY(parser.parse(words));
    if (operands.empty()) return parser.usage_error("name a container");
    id = operands[0];
    operands.erase(operands.begin());
    if (operands.size() > most)
      return parser.usage_error(fmt::format("unexpected argument '{}'", operands[most]));
    return operands;
  }

  // For what engines pass, and what makes no difference in a sandbox.
  void pass_over(const char* names, const char* help) { parser.flag(names, help, unused_flag); }
  void pass_over(const char* names, const char* value_name, const char* help) {
    parser.option(names, value_name, help,
                  [](const std::string& /*value*/) { return Outcome<void>(); });
  }

  Parser parser;
  Words words;
  std::string id;
  bool unused_flag = false;
};

Outcome<uint32_t> parse_id(std::string_view text) {
  const std::optional<uint32_t> id = parse_number(text);
  if (!id || *id == UINT32_MAX) return Failure{"expected a number"};
  return *id;
}

Outcome<int> parse_signal(const std::string& word) {
  if (const auto number = parse_number(word); number && *number < NSIG)
    return static_cast<int>(*number);
  std::string name = lower_case(word);
  if (name.starts_with("sig")) name.erase(0, 3);
  for (int signal = 1; signal < NSIG; ++signal) {
    const char* known = sigabbrev_np(signal);
    if (known != nullptr
            ? name == lower_case(known)
            : signal >= SIGRTMIN && (name == fmt::format("rtmax-{}", SIGRTMAX - signal) ||
                                     name == fmt::format("rtmin+{}", signal - SIGRTMIN)))
      return signal;
  }
  if (name == "rtmin" || name == "rtmax") return name == "rtmin" ? SIGRTMIN : SIGRTMAX;
  return Failure{fmt::format("unknown signal '{}'", word)};
}

void add_format(Parser& parser, bool& as_json) {
  parser.option("-f,--format", "FORMAT", "table (the default) or json",
                [&](const std::string& word) -> Outcome<void> {
                  as_json = word == "json";
                  if (!as_json && word != "table") return Failure{"expected table or json"};
                  return {};
                });
}

void add_attachment(Parser& parser, oci::Attachment& attachment) {
  parser.option("--console-socket", "SOCKET", "Send the master of a new terminal there",
                attachment.console_socket);
  parser.option("--pid-file", "FILE", "Write there the pid that stands for the command",
                attachment.pid_file);
  parser.option(
      "--preserve-fds", "N", "Pass on N descriptors after stderr",
      [&](const std::string& text) -> Outcome<void> {
        attachment.extra_descriptors = TRY(parse_id(text));
        if (attachment.extra_descriptors <= relay::Streams::kMaxExtra) return {};
        return Failure{fmt::format("at most {} can be passed on", relay::Streams::kMaxExtra)};
      });
}

Outcome<Verb> finish_create(Reading& reading, oci::Create& command) {
  reading.parser.option("-b,--bundle", "DIR", "Where config.json is (default: here)",
                        command.bundle);
  add_attachment(reading.parser, command.attachment);
  reading.pass_over("--no-pivot", "Ignored: the root is the sandbox's own");
  reading.pass_over("--no-new-keyring", "Ignored: a sandbox has no keyring");
  TRY(reading.finish());
  return command;
}

Outcome<Verb> parse_create(Reading& reading) {
  oci::Create command{.attachment = {.detaches = true}};
  return finish_create(reading, command);
}

Outcome<Verb> parse_run(Reading& reading) {
  oci::Create command{.starts = true};
  reading.parser.flag("-d,--detach", "Return once it has started", command.attachment.detaches);
  reading.parser.flag("--keep", "Do not delete it when it ends", command.keeps);
  reading.pass_over("--no-subreaper", "Ignored: orphans stay in the sandbox");
  return finish_create(reading, command);
}

void add_identity_options(Parser& parser, oci::Exec& command, CapabilityNames& capabilities) {
  parser.option("-u,--user", "UID[:GID]", "Run as this user",
                [&](const std::string& text) -> Outcome<void> {
                  const size_t colon = text.find(':');
                  command.uid = TRY(parse_id(text.substr(0, colon)));
                  if (colon != std::string::npos)
                    command.gid = TRY(parse_id(text.substr(colon + 1)));
                  return {};
                });
  parser.list("-g,--additional-gids", "GID", "Add a group",
              [&](const std::string& text) -> Outcome<void> {
                command.groups.push_back(TRY(parse_id(text)));
                return {};
              });
  parser.list("-c,--cap", "CAP", "Add a capability",
              [&](const std::string& text) { return parse_capabilities(text, capabilities); });
  parser.flag("--no-new-privs", "Set no_new_privs", command.no_new_privileges);
}

Outcome<Verb> parse_exec(Reading& reading) {
  oci::Exec command;
  CapabilityNames capabilities;
  Parser& parser = reading.parser;
  parser.option("-p,--process", "FILE", "Take the whole process from this JSON",
                command.process_file);
  parser.option("--cwd", "DIR", "Start in DIR", command.directory);
  parser.list("-e,--env", "NAME=VALUE", "Set a variable",
              [&](const std::string& text) -> Outcome<void> {
                if (text.find('=') == std::string::npos || text.starts_with('='))
                  return Failure{"expected NAME=VALUE"};
                command.variables.push_back(text);
                return {};
              });
  add_identity_options(parser, command, capabilities);
  parser.flag("-t,--tty", "Insist on a terminal", command.has_terminal);
  parser.flag("-d,--detach", "Return once it has started", command.attachment.detaches);
  parser.flag("--ignore-paused", "Also in a paused container", command.ignores_pause);
  add_attachment(parser, command.attachment);
  reading.pass_over("-i,--interactive", "Ignored: stdin is always passed on");
  reading.pass_over("--apparmor", "PROFILE", "Ignored: the command makes no host calls");
  reading.pass_over("--process-label", "LABEL", "Ignored, for the same reason");
  command.arguments = TRY(reading.finish(SIZE_MAX));
  if (!command.arguments.empty() && command.arguments[0] == "--")
    command.arguments.erase(command.arguments.begin());
  if (command.arguments.empty() == command.process_file.empty())
    return parser.usage_error("give either a command or --process");
  command.capabilities = capabilities.all ? UINT64_MAX : capabilities.named;
  return command;
}

Outcome<Verb> parse_kill(Reading& reading) {
  oci::Kill command{SIGTERM};
  reading.parser.flag("-a,--all", "To every process of the container", command.reaches_all);
  for (const std::string& word : TRY(reading.finish(1))) command.signal = TRY(parse_signal(word));
  return command;
}

Outcome<Verb> parse_delete(Reading& reading) {
  oci::Delete command;
  reading.parser.flag("-f,--force", "Also if it runs, is half made, or is missing", command.force);
  TRY(reading.finish());
  return command;
}

// -1 lifts a limit.
Parser::Handler limit_into(std::optional<int64_t>& limit, bool is_size) {
  return [&limit, is_size](const std::string& text) -> Outcome<void> {
    if (text == "-1") {
      limit = -1;
    } else if (text != "0") {
      limit = is_size ? TRY(parse_size(text, 1)) : TRY(parse_id(text));
    }
    return {};
  };
}

Parser::Handler number_into(std::optional<uint64_t>& number) {
  return [&number](const std::string& text) -> Outcome<void> {
    if (text != "0") number = TRY(parse_id(text));
    return {};
  };
}

Outcome<Verb> parse_update(Reading& reading) {
  oci::Update command;
  auto& [memory, cpu, block_io, pids, unified] = command.resources;
  Parser& parser = reading.parser;
  parser.option("-r,--resources", "FILE", "Take all limits from this JSON; - is stdin",
                command.file);
  parser.option("--memory", "SIZE", "Limit memory; here and below, -1 lifts a limit",
                limit_into(memory.limit, true));
  parser.option("--memory-reservation", "SIZE", "What the host should leave it",
                limit_into(memory.reservation, true));
  parser.option("--memory-swap", "SIZE", "Limit memory and swap together",
                limit_into(memory.swap, true));
  parser.option("--cpu-quota", "N", "Microseconds of CPU time in each period",
                limit_into(cpu.quota, false));
  parser.option("--cpu-period", "N", "That period, in microseconds", number_into(cpu.period));
  parser.option("--cpu-share", "N", "Its weight against other containers", number_into(cpu.shares));
  parser.option("--cpuset-cpus", "LIST", "The processors that it may use", cpu.cpus);
  parser.option("--cpuset-mems", "LIST", "The memory nodes that it may use", cpu.memory_nodes);
  parser.option("--blkio-weight", "N", "Its weight for disks, from 10 to 1000",
                number_into(block_io.weight));
  parser.option("--pids-limit", "N", "Limit processes and threads", limit_into(pids, false));
  TRY(reading.finish());
  return command;
}

Outcome<Verb> parse_ps(Reading& reading) {
  oci::Ps command;
  add_format(reading.parser, command.as_json);
  TRY(reading.finish());
  return command;
}

Outcome<Verb> parse_list(Reading& reading) {
  oci::List command;
  add_format(reading.parser, command.as_json);
  reading.parser.flag("-q,--quiet", "Only their ids", command.quiet);
  TRY(reading.parser.parse(reading.words));
  return command;
}

Outcome<Verb> parse_events(Reading& reading) {
  oci::Events command;
  reading.parser.flag("--stats", "Print the figures once, and exit", command.once);
  reading.parser.option("--interval", "TIME", "How often to print them (default: 5s)",
                        [&](const std::string& text) -> Outcome<void> {
                          command.interval = TRY(parse_duration(text));
                          return {};
                        });
  TRY(reading.finish());
  return command;
}

Outcome<Verb> parse_spec(Reading& reading) {
  oci::Spec command;
  reading.parser.option("-b,--bundle", "DIR", "Where to write it (default: here)", command.bundle);
  reading.parser.flag("--rootless", "Map the container's root to the caller", command.is_rootless);
  TRY(reading.parser.parse(reading.words));
  return command;
}

Outcome<Verb> parse_features(Reading& reading) {
  TRY(reading.parser.parse(reading.words));
  return oci::Features{};
}

template <auto Plain>
Outcome<Verb> parse_plain(Reading& reading) {
  TRY(reading.finish());
  return Plain;
}

struct Row {
  Parser::Verb verb;
  Outcome<Verb> (*parse)(Reading&);
};

constexpr std::array kRows{
    Row{{"run", "Create and start a container from a bundle, and wait for it", " ID"}, parse_run},
    Row{{"create", "Make a container from a bundle, ready to start", " ID"}, parse_create},
    Row{{"start", "Start a container that has been created", " ID"}, parse_plain<oci::Start{}>},
    Row{{"exec", "Run another command in a container or a named sandbox", " ID [CMD [ARG...]]",
         true},
        parse_exec},
    Row{{"kill", "Send a container a signal, by default TERM", " ID [SIGNAL]"}, parse_kill},
    Row{{"delete", "Remove a container that has stopped", " ID"}, parse_delete},
    Row{{"list", "List the containers and named sandboxes", ""}, parse_list},
    Row{{"state", "Print a container's state as JSON", " ID"}, parse_plain<oci::State{}>},
    Row{{"ps", "List a container's processes", " ID"}, parse_ps},
    Row{{"pause", "Suspend a container's processes", " ID"}, parse_plain<oci::Pause{true}>},
    Row{{"resume", "Let a paused container go on", " ID"}, parse_plain<oci::Pause{false}>},
    Row{{"update", "Change a container's limits", " ID"}, parse_update},
    Row{{"events", "Print a container's use of resources, and kills for memory", " ID"},
        parse_events},
    Row{{"spec", "Write a config.json to start from", ""}, parse_spec},
    Row{{"features", "Print what this runtime supports, as JSON", ""}, parse_features},
};

}  // namespace

void add_global_options(Parser& parser, oci::Globals& globals) {
  parser.option("--root", "DIR", "Keep containers' state in DIR", globals.root);
  parser.option("--isolation", "TIER", "The least tier: seccomp (the default), kvm or microvm",
                [&](const std::string& word) -> Outcome<void> {
                  globals.isolation = TRY(sandbox::parse_isolation(word));
                  return {};
                });
  parser.option("--log", "FILE", "Append a container command's errors and warnings there",
                globals.log);
  parser.option("--log-format", "FORMAT", "text (the default) or json",
                [&](const std::string& word) -> Outcome<void> {
                  globals.logs_json = word == "json";
                  if (!globals.logs_json && word != "text") return Failure{"expected text or json"};
                  return {};
                });
  parser.flag("--debug", "Without --log, print a container's warnings on its stderr",
              globals.debug);
  parser.flag("--systemd-cgroup", "Have systemd make containers' cgroups", globals.uses_systemd);
  parser.option("--rootless", "MODE", "Ignored: Cordon sees for itself whether it is",
                [](const std::string& /*mode*/) { return Outcome<void>(); });
}

std::vector<Parser::Verb> container_verbs() {
  std::vector<Parser::Verb> verbs(kRows.size());
  std::ranges::transform(kRows, verbs.begin(), &Row::verb);
  return verbs;
}

Command parse_container_verb(const Parser::Verb& verb, Words words, oci::Globals globals) {
  const Row& row =
      *std::ranges::find(kRows, verb.name, [](const Row& each) { return each.verb.name; });
  Reading reading{Parser(verb), words};
  Outcome<Verb> parsed = row.parse(reading);
  if (reading.parser.wants_help()) return PrintCommand{reading.parser.help()};
  return oci::Command{std::move(globals), std::move(reading.id),
                      parsed.ok() ? parsed.take() : parsed.error()};
}

}  // namespace cordon::cli
