#include "tools/cordon/cli/do_options.h"

#include "netstack/gateway/policy/rule_syntax.h"
#include "tools/cordon/cli/quantities.h"
#include "tools/cordon/oci/registry/registry.h"

namespace cordon::cli {
namespace {

// Below these, hardly any program starts.
constexpr uint64_t kLeastMemory = 32 * kMiB;
constexpr uint64_t kLeastDisk = kMiB;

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
  parser.list("-v,--volume", "SRC:DST[:MODE]", "Mount a host path: ro, cow or rw (the default)",
              [&](const std::string& text) -> Outcome<void> {
                options.volumes.push_back(TRY(parse_volume(text)));
                return {};
              });
  parser.option("--rootfs", "DIR", "Use DIR as the root, copy-on-write", options.rootfs);
  parser.option("--image", "PATH", "The same with an OCI layout, or an archive from docker save",
                options.image);
  parser.flag("--read-only", "Make the root read-only", options.read_only);
  parser.option("--layer", "DIR", "Keep changes in DIR, and carry on from there; or none",
                options.layer);
}

void add_network_options(Parser& parser, NetworkOptions& options) {
  parser.option("--network,--net", "MODE", "none (the default), or open: every public address",
                [&](const std::string& word) { return options.set_mode(word); });
  parser.list(
      "--allow-net", "HOST[:PORT]", "Allow a name, *.suffix, address, CIDR range or URL's host",
      [&](const std::string& text) { return options.policy.allow(text); },
      gateway::without_secrets);
  parser.list(
      "--allow-private", "NAME[:PORT]", "Allow a name that leads to a private address",
      [&](const std::string& text) { return options.policy.allow_private(text); },
      gateway::without_secrets);
  parser.list(
      "--host-port", "PORT", "Show a port of the host's loopback on the sandbox's",
      [&](const std::string& text) { return options.add_host_port(text); },
      gateway::without_secrets);
  parser.list("-p,--publish", "[IP:]HOSTPORT:PORT", "Serve PORT, or PORT/udp, on 127.0.0.1 or IP",
              [&](const std::string& text) { return options.publish(text); });
}

void add_process_options(Parser& parser, SandboxOptions& options) {
  parser.list("-e,--env", "NAME[=VALUE]", "Set a variable, or pass on the caller's",
              [&](const std::string& text) -> Outcome<void> {
                options.variables.push_back(TRY(parse_variable(text)));
                return {};
              });
  parser.list("--env-file", "FILE", "Read such variables, one on each line",
              [&](const std::string& path) -> Outcome<void> {
                options.environment_files.push_back(path);
                return {};
              });
  parser.option("-w,--workdir", "DIR", "Start in DIR", options.directory);
  parser.option("-u,--user", "USER[:GROUP]", "Run as this user, by name or number", options.user);
  parser.list("--cap-add", "CAP", "Add a capability, or ALL", [&](const std::string& text) {
    return parse_capabilities(text, options.added_capabilities);
  });
  parser.list("--cap-drop", "CAP", "Drop a capability, or ALL", [&](const std::string& text) {
    return parse_capabilities(text, options.dropped_capabilities);
  });
  parser.option("--hostname", "NAME", "The sandbox's host name (default: cordon)",
                [&](const std::string& text) -> Outcome<void> {
                  options.host_name = TRY(parse_host_name(text));
                  return {};
                });
  parser.option("--name", "NAME", "Show it in `list`, and let `exec` and `kill` reach it",
                [&](const std::string& text) {
                  options.name = text;
                  return oci::check_id(text);
                });
}

void add_rule_options(Parser& parser, SandboxOptions& options) {
  using enum gofer::Rule::Effect;
  const auto rule = [&options](gofer::Rule::Effect effect) {
    return [&options, effect](const std::string& glob) -> Outcome<void> {
      TRY(check_glob(glob));
      options.file_rules.push_back({effect, glob});
      return {};
    };
  };
  parser.list("--hide", "GLOB", "Hide matching host files", rule(kHide));
  parser.list("--show", "GLOB", "Show what is hidden, such as .env", rule(kShow));
  parser.list("--protect", "GLOB", "Make matching host files read-only", rule(kProtect));
  parser.flag("--allow-git-files", "With --workspace rw, let git's hooks and config change",
              options.allows_git_files);
  parser.flag("--ask", "Ask before refusing a connection or a write", options.asks);
  parser.option("--audit", "FILE", "Append what happens to FILE, as JSON Lines",
                [&](const std::string& path) -> Outcome<void> {
                  if (path == "-") return Failure{"name a file, or /dev/stderr"};
                  options.audit = path;
                  return {};
                });
  parser.option("--pcap", "FILE", "Record the sandbox's packets in FILE, for tcpdump or Wireshark",
                [&](const std::string& path) -> Outcome<void> {
                  if (path.empty() || path == "-") return Failure{"name a file or a pipe"};
                  options.pcap = path;
                  return {};
                });
}

void add_limit_options(Parser& parser, sandbox::Limits& limits) {
  parser.option("-m,--memory", "SIZE", "Limit memory, as in 512m or 1.5G",
                [&](const std::string& text) -> Outcome<void> {
                  limits.memory = page_down(TRY(parse_size(text, kLeastMemory)));
                  return {};
                });
  parser.option("--cpus", "N", "Limit CPU time to that of N processors, as in 0.5",
                [&](const std::string& text) -> Outcome<void> {
                  limits.millicpus = TRY(parse_cpus(text));
                  return {};
                });
  parser.option("--pids-limit", "N", "Limit processes and threads (default: 4096)",
                [&](const std::string& text) -> Outcome<void> {
                  limits.tasks = TRY(parse_task_count(text));
                  return {};
                });
  parser.option("--disk", "SIZE", "Limit how much the command's files may grow",
                [&](const std::string& text) -> Outcome<void> {
                  limits.disk = page_down(TRY(parse_size(text, kLeastDisk)));
                  return {};
                });
  parser.option("--timeout", "TIME", "End everything after 90s, 2m or the like, with status 124",
                [&](const std::string& text) -> Outcome<void> {
                  limits.time = TRY(parse_duration(text));
                  return {};
                });
}

}  // namespace

void add_sandbox_options(Parser& parser, SandboxOptions& options) {
  parser.option("--isolation", "TIER", "seccomp (the default), or with /dev/kvm: kvm or microvm",
                [&](const std::string& word) -> Outcome<void> {
                  options.isolation = TRY(sandbox::parse_isolation(word));
                  return {};
                });
  parser.flag("--no-patching", "Do not speed up syscalls by rewriting programs' code in memory",
              options.no_patching);
  add_file_options(parser, options);
  add_network_options(parser, options.network);
  add_rule_options(parser, options);
  add_limit_options(parser, options.limits);
  add_process_options(parser, options);
  add_trace_options(parser, options.strace);
  parser.option("--record-limit", "SIZE",
                "Limit the size of --pcap and --strace-file (default: 1g)",
                [&](const std::string& text) -> Outcome<void> {
                  options.record_limit = TRY(parse_size(text, kKiB));
                  return {};
                });
}

}  // namespace cordon::cli
