#include "tools/cordon/cli/plan.h"

#include <algorithm>

#include <fmt/core.h>

#include "sentry/kernel/credentials.h"
#include "tools/cordon/cli/accounts.h"
#include "tools/cordon/cli/catalog.h"
#include "tools/cordon/cli/certificates.h"
#include "tools/cordon/cli/git.h"
#include "tools/cordon/cli/network_plan.h"
#include "tools/cordon/text/text.h"

namespace cordon::cli {
namespace {

using control::Sharing;
using Origin = Layout::Origin;

constexpr const char* kStandardPath =
    "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
constexpr size_t kMaxEnvironmentFileSize = 1 << 20;

// Service accounts have homes such as / and /usr/sbin, which must stay what they are.
bool can_be_emptied(const std::string& home) {
  const auto system = system_paths();
  return !is_kernel_tree(home) && parent_path(home) != "/usr" &&
         std::none_of(system.begin(), system.end(),
                      [&](const std::string& path) { return is_within(path, home); });
}

class Planner {
 public:
  Planner(const SandboxOptions& options, const HostView& host)
      : options_(options), host_(host), caller_(host.caller()) {}

  Outcome<Plan> plan(std::vector<std::string> arguments) {
    auto gateway = TRY(plan_gateway(options_.network, options_.host_name, caller_));
    if (gateway) gateway->tells_of_flows = !options_.audit.empty();
    add_essentials();
    const Resolved home = find_home();
    home_ = home.path;
    TRY(options_.rootfs.empty() ? borrow_from_host(home) : use_rootfs());
    TRY(add_volumes());
    add_network_files();
    OwnFiles own = TRY(find_own_files());
    TRY(add_file_rules(layout_, options_, behind_descriptors(own), host_,
                       [&](const std::string& path) { return follow(path, path); }));
    warn_of_what_is_left_out();
    if (options_.read_only) make_read_only();
    TRY(add_requested_variables());

    control::Command command{.arguments = std::move(arguments),
                             .directory = starting_directory(),
                             .uid = account_.uid,
                             .gid = account_.gid,
                             .groups = account_.groups,
                             .capabilities = capabilities(account_.uid == 0),
                             .bounding_capabilities = capabilities(true)};
    // Only so does anyone but root keep a capability through the exec that starts the program.
    if (command.uid != 0)
      command.ambient_capabilities = command.inheritable_capabilities = command.capabilities;
    for (const auto& [name, value] : environment_) {
      command.environment.push_back(fmt::format("{}={}", name, value));
    }
    return Plan{std::move(layout_),   std::move(command), options_.rootfs.empty() ? home_ : "",
                std::move(warnings_), std::move(gateway), workspace_,
                std::move(own)};
  }

 private:
  // What the user may expect in the sandbox, but gets only by asking.
  struct LeftOut {
    std::string path;
    std::string warning;
  };

  void add_essentials() {
    using enum control::KernelTree;
    layout_.add({"/proc", kProc}, Origin::kEssential);
    layout_.add({"/sys", kSys}, Origin::kEssential);
    layout_.add({"/sys/fs/cgroup", kCgroup}, Origin::kEssential);
    layout_.add({"/dev", kDev}, Origin::kEssential);
    layout_.add({"/dev/pts", kDevpts}, Origin::kEssential);
    layout_.add({"/dev/shm", control::Tmpfs{}}, Origin::kEssential);
    // Programs look up their own host's name, which no resolver knows.
    const std::string& name = options_.host_name;
    layout_.add({"/etc/hostname", control::TextFile{name + "\n"}});
    layout_.add(
        {"/etc/hosts", control::TextFile{fmt::format(
                           "127.0.0.1\tlocalhost\n::1\tlocalhost\n127.0.1.1\t{}\n", name)}});
  }

  // The tree around `directory` that may have come from a stranger, links and all. Empty if none.
  [[nodiscard]] std::string project_around(const std::string& directory) const {
    const auto repository = find_repository(host_, directory);
    // /etc is often kept in git, and its links are the system's.
    if (repository && !is_wide(repository->work_tree) && repository->work_tree != "/etc") {
      return repository->work_tree;
    }
    return directory == caller_.directory && !is_wide(directory) ? directory : "";
  }

  // Where a path in an option leads. A project's links must not choose what else the sandbox gets:
  // neither the host's files, nor the project's own .git, whose hooks run on the host.
  Outcome<Resolved> follow(const std::string& what, const std::string& path) const {
    Resolved found = TRY(host_.resolve(path).context(what));
    for (const Symlink& link : found.followed) {
      for (const std::string& project :
           {project_around(caller_.directory), project_around(parent_path(link.path))}) {
        if (project.empty() || !is_within(link.path, project)) continue;
        if (found.path != project && is_within(found.path, project) &&
            !is_within(found.path, project + "/.git")) {
          continue;
        }
        return Failure{fmt::format("{0}: {1} is a link to {2}; name {2} if you mean it", what, path,
                                   found.path)};
      }
    }
    return found;
  }

  Outcome<std::string> find_directory(std::string_view option, const std::string& path) const {
    const std::string what = fmt::format("{} '{}'", option, path);
    const Resolved found = TRY(follow(what, path));
    if (!found.facts.is_directory()) return failure(what, Errno{ENOTDIR});
    return found.path;
  }

  // The same for a path whose end need not exist yet.
  Outcome<std::string> locate(const std::string& what, const std::string& path) const {
    if (!host_.resolve(path).failed_with(ENOENT)) return TRY(follow(what, path)).path;
    if (caller_.directory.empty() && !path.starts_with('/')) return failure(what, Errno{ENOENT});
    const std::string whole = normal_path(join_path(caller_.directory, path));
    if (whole != path) return locate(what, whole);
    return join_path(TRY(locate(what, parent_path(whole))),
                     relative_path(whole, parent_path(whole)));
  }

  Outcome<std::string> locate_output(std::string_view option, const std::string& path) const {
    if (path.empty()) return path;
    // /dev/stderr and /dev/fd/N may lead to a pipe, which has no path.
    if (path.starts_with('/') && is_kernel_tree(normal_path(path))) return normal_path(path);
    return locate(fmt::format("{} '{}'", option, path), expanded(path));
  }

  Outcome<OwnFiles> find_own_files() const {
    OwnFiles own;
    if (const std::string shelf = shelf_directory(host_); !shelf.empty())
      own.shelf = locate(shelf, shelf).value_or("");
    if (const std::string& path = options_.layer;
        !path.empty() && path != SandboxOptions::kNoLayer) {
      own.layer = TRY(locate(fmt::format("--layer '{}'", path), expanded(path)));
    }
    own.audit = TRY(locate_output("--audit", options_.audit));
    own.pcap = TRY(locate_output("--pcap", options_.pcap));
    own.trace = TRY(locate_output("--strace-file", options_.strace.file));
    for (const std::string& path : {options_.root, options_.default_root, options_.server_state}) {
      if (!path.empty()) own.registries.push_back(locate(path, path).value_or(""));
    }
    return own;
  }

  // What must be hidden for /dev/fd/N is the file that it leads to.
  [[nodiscard]] OwnFiles behind_descriptors(OwnFiles own) const {
    for (std::string* path : {&own.audit, &own.pcap, &own.trace}) {
      if (path->empty() || !is_kernel_tree(*path)) continue;
      const Result<Resolved> target = host_.resolve(*path);
      if (target.ok() && target->facts.is_regular()) *path = target->path;
    }
    return own;
  }

  Outcome<void> use_rootfs() {
    if (options_.workspace || !options_.workspace_root.empty()) {
      return Failure{"--rootfs has no workspace; mount what the command needs with -v SRC:DST"};
    }
    root_ = TRY(find_directory("--rootfs", options_.rootfs));
    layout_.add_host({root_}, "/", Sharing::kCopyOnWrite);
    if (options_.read_only) {
      layout_.add({"/tmp", control::Tmpfs{}}, Origin::kEssential);
    } else {
      layout_.add({"/tmp", control::Directory{{01777}}});
    }
    account_ = TRY(find_account(host_, root_, options_.user.empty() ? "0" : options_.user));
    // Only root can unpack an image with its owners, and its user must be able to work in it.
    if (!options_.image.empty() && caller_.uid != 0) {
      std::get<control::HostTree>(layout_.entries().front().mount.source).owner = {account_.uid,
                                                                                   account_.gid};
    }
    environment_ = {{"PATH", kStandardPath}, {"HOME", account_.home}};
    if (!options_.is_for_others) pass_on("TERM");
    return {};
  }

  Outcome<void> borrow_from_host(const Resolved& home) {
    account_ = {.uid = caller_.uid, .gid = caller_.gid, .groups = caller_.groups};
    if (!options_.user.empty()) account_ = TRY(find_account(host_, "/", options_.user));
    secrets_ = secret_paths(host_, home_);
    if (can_be_emptied(home_)) secrets_.push_back(home_);
    add_system();
    if (options_.is_for_others) {
      environment_ = {{"PATH", kStandardPath}};
      return {};
    }

    has_own_home_ = can_be_emptied(home_);
    add_home(home);
    const auto repository = find_repository(host_, caller_.directory);
    TRY(add_workspace(repository));

    environment_.merge(git_identity(host_, home_, repository));
    environment_["PATH"] = kStandardPath;
    for (const char* name : {"PATH", "TERM", "LANG"}) pass_on(name);
    return {};
  }

  void pass_on(const std::string& name) {
    const auto found = caller_.environment.find(name);
    if (found != caller_.environment.end()) environment_[name] = found->second;
    // The caller's own value would name a file that is not in the sandbox.
    if (certificate_variables_.contains(name)) environment_[name] = certificate_variables_[name];
  }

  // Sets HOME as well.
  Resolved find_home() {
    const auto own = find_account(host_, "/", std::to_string(caller_.uid));
    const std::string listed = own.ok() ? own->home : "/";
    listed_home_ = host_.resolve(listed).value_or({}).path;
    const std::string home =
        caller_.variable("HOME").starts_with('/') ? caller_.variable("HOME") : listed;
    environment_["HOME"] = home;
    return host_.resolve(home).value_or({.path = normal_path(home)});
  }

  // Home is hidden only as a whole: toolchains and workspaces lie in it.
  [[nodiscard]] bool is_secret(const std::string& path) const {
    return std::any_of(secrets_.begin(), secrets_.end(), [&](const std::string& secret) {
      return secret == home_ ? path == home_ : is_within(path, secret);
    });
  }

  // `path`, less the secrets in it. If it is a secret itself, the user must have asked for it.
  [[nodiscard]] sandbox::HostPath guarded(const std::string& path, bool public_only) const {
    sandbox::HostPath source{.path = path, .public_only = public_only};
    for (const std::string& secret : secrets_) {
      if (secret != path && is_within(secret, path)) {
        source.hidden.push_back(relative_path(secret, path));
      }
    }
    return source;
  }

  // Puts whatever `path` leads to at its own path, if there is such a thing.
  void borrow(const std::string& path, Origin origin) {
    const bool is_system = origin == Origin::kDefault;
    const auto found = host_.resolve(path);
    if (!found.ok() || found->path == "/" || is_kernel_tree(found->path)) return;
    if (is_secret(found->path)) return;
    if (!is_system && is_within(home_, found->path)) return;
    if (!found->facts.is_directory() && !found->facts.is_regular()) return;
    layout_.add_links_to(*found, origin);
    own_parents(path);
    // A toolchain gets a mount even in a system tree, which would hide what only its owner may
    // read.
    if (is_system ? layout_.mirrors(found->path) : layout_.has_entry_at(found->path)) return;
    layout_.add_host(guarded(found->path, is_system), found->path, Sharing::kCopyOnWrite, origin);
  }

  void add_system() {
    layout_.add({"/", control::Tmpfs{{0755}}});
    layout_.add({"/tmp", control::Tmpfs{}}, Origin::kEssential);
    layout_.add({"/var/tmp", control::Directory{{01777}}});
    layout_.add({"/run/lock", control::Directory{{01777}}});
    layout_.add({"/var/run", control::Symlink{"/run"}});
    layout_.add({"/var/lock", control::Symlink{"/run/lock"}});
    for (const std::string& path : system_paths()) borrow(path, Origin::kDefault);
  }

  void add_home(const Resolved& home) {
    if (has_own_home_) {
      layout_.add_links_to(home);
      layout_.add({home_, control::Tmpfs{{0755, account_.uid, account_.gid}}}, Origin::kHome);
    }
    Toolchains toolchains = find_toolchains(host_, home_);
    environment_.merge(toolchains.variables);
    for (const std::string& path : toolchains.paths) borrow(path, Origin::kHome);
  }

  // ~/.local, say, must be the user's to write in, even if it is only there to hold ~/.local/bin.
  void own_parents(const std::string& path) {
    const std::string parent = parent_path(path);
    if (!has_own_home_ || !is_within(parent, home_) || layout_.has_entry_at(parent) ||
        layout_.tree_at(parent)->host_tree() != nullptr) {
      return;
    }
    layout_.add({parent, control::Directory{{0755, account_.uid, account_.gid}}});
    own_parents(parent);
  }

  [[nodiscard]] bool needs_asking(const std::string& directory) const {
    return directory == "/" || directory == home_ || directory == listed_home_ ||
           is_kernel_tree(directory) || is_secret(directory);
  }

  [[nodiscard]] bool is_wide(const std::string& directory) const {
    return needs_asking(directory) || is_within(home_, directory) ||
           is_within(listed_home_, directory);
  }

  // Empty if there is to be none.
  Outcome<std::string> choose_workspace(const std::optional<Repository>& repository) {
    if (!options_.workspace_root.empty()) {
      if (options_.no_workspace) return Failure{"--workspace none contradicts --workspace-root"};
      return find_directory("--workspace-root", options_.workspace_root);
    }
    if (options_.no_workspace) return "";
    if (caller_.directory.empty()) {
      return Failure{"the current directory is gone; change to another, or use --workspace none"};
    }
    const bool whole = repository && !needs_asking(repository->work_tree);
    std::string root = whole ? repository->work_tree : caller_.directory;
    // Only a private layer can have an empty home put in place of the hidden one.
    const bool exposes_home =
        has_own_home_ && is_within(home_, root) && workspace_sharing() != Sharing::kCopyOnWrite;
    if (!needs_asking(root) && !exposes_home) return root;
    const std::string reason =
        fmt::format("{} is too wide to be the workspace unasked; add --workspace-root {}", root,
                    shell_quoted(root));
    if (options_.workspace) return Failure{reason};
    left_out_.push_back({root, "there is no workspace: " + reason});
    return "";
  }

  [[nodiscard]] Sharing workspace_sharing() const {
    return options_.workspace.value_or(Sharing::kCopyOnWrite);
  }

  Outcome<void> add_workspace(const std::optional<Repository>& enclosing) {
    workspace_ = TRY(choose_workspace(enclosing));
    if (workspace_.empty()) return {};
    const bool asked = !options_.workspace_root.empty();
    if (asked) std::erase(secrets_, home_);
    if (asked || !is_within(home_, workspace_)) layout_.remove(workspace_, Origin::kHome);

    share(workspace_);
    const auto repository = asked ? find_repository(host_, workspace_) : enclosing;
    if (repository && repository->work_tree == workspace_) add_git_directory(*repository);
    // Arguments such as "$PWD/x" spell the shell's name for the current directory.
    const auto named = host_.resolve(caller_.variable("PWD"));
    if (named.ok() && named->path == caller_.directory) layout_.add_links_to(*named);
    return {};
  }

  void share(const std::string& path, const std::vector<std::string>& hidden = {}) {
    const bool is_system = is_within(path, "/etc") || path == "/var" || path == "/var/lib";
    sandbox::HostPath source = guarded(path, is_system);
    source.hidden.insert(source.hidden.end(), hidden.begin(), hidden.end());
    layout_.add_host(std::move(source), path, workspace_sharing(), Origin::kWorkspace);
    own_parents(path);
  }

  // The repository's files name these directories, and whoever wrote those may want the host's.
  void add_git_directory(const Repository& repository) {
    const auto is_eligible = [&](const std::string& path) {
      return !path.empty() && !is_within(path, workspace_) && !is_wide(path) &&
             !layout_.has_entry_at(path) &&
             // A work tree in such a place, as with ~/.config/nvim, has its git directory there.
             (!is_sensitive(host_, home_, path) ||
              (is_sensitive(host_, home_, workspace_) && !is_within(workspace_, path)));
    };
    const auto advise = [&](const std::string& path, Sharing sharing) {
      if (!is_eligible(path) || is_within(workspace_, path)) return;
      left_out_.push_back(
          {path, fmt::format("git needs {}, which is not in the sandbox; to show it, add {}", path,
                             spell({path, path, sharing}))});
    };
    const std::string& common = repository.common_directory;
    if (is_eligible(common)) {
      const auto foreign = foreign_entries(host_, repository);
      if (foreign.ok()) {
        share(common, *foreign);
      } else {
        left_out_.push_back({common, fmt::format("git needs {0}, which holds too much else; to "
                                                 "show it all, add --workspace-root {0}",
                                                 shell_quoted(common))});
      }
    }
    advise(repository.unconfirmed, workspace_sharing());
    const std::string& used = common.empty() ? repository.unconfirmed : common;
    if (used.empty()) return;
    for (const std::string& store : alternates(host_, used)) advise(store, Sharing::kReadOnly);
  }

  void warn_of_what_is_left_out() {
    for (const auto& [path, warning] : left_out_) {
      if (!shows(path)) warnings_.push_back(warning);
    }
  }

  // A shell expands ~ only at the start of a word.
  [[nodiscard]] std::string expanded(const std::string& path) const {
    const std::string home = caller_.variable("HOME");
    return path.starts_with("~/") && home.starts_with('/') ? join_path(home, path.substr(2)) : path;
  }

  Outcome<void> add_volumes() {
    std::vector<std::string> targets;
    for (const Volume& volume : options_.volumes) {
      const std::string what = fmt::format("--volume '{}:{}'", volume.source, volume.target);
      const Resolved source = TRY(follow(what, expanded(volume.source)));
      if (!source.facts.is_directory() && !source.facts.is_regular()) {
        return Failure{what + ": only directories and regular files can be mounted"};
      }
      const std::string target = normal_path(expanded(volume.target));
      if (target == "/") return Failure{what + ": to replace the root, use --rootfs"};
      if (std::count(targets.begin(), targets.end(), target) != 0) {
        return Failure{fmt::format("{}: another volume is at {}", what, target)};
      }
      targets.push_back(target);
      layout_.remove(target, Origin::kHome);
      layout_.add_host({source.path}, target, volume.sharing, Origin::kVolume);
      own_parents(target);
    }
    return {};
  }

  void add_network_files() {
    add_resolver_files(layout_, options_.network, host_, root_);
    if (!options_.network.may_lead_out()) return;
    certificate_variables_ = add_certificates(layout_, host_, warnings_);
    for (const auto& [name, copy] : certificate_variables_) environment_[name] = copy;
  }

  void make_read_only() {
    for (Layout::Entry& entry : layout_.entries()) {
      entry.mount.read_only = entry.origin <= Origin::kHome;
    }
  }

  Outcome<void> add_requested_variables() {
    const auto set = [&](const std::vector<Variable>& variables) {
      for (const auto& [name, value] : variables) {
        environment_.erase(name);
        if (value) environment_[name] = *value;
        if (!value) pass_on(name);
      }
    };
    set(options_.image_variables);
    for (const std::string& path : options_.environment_files) {
      const std::string what = fmt::format("--env-file '{}'", path);
      // /dev/stdin and /dev/fd/N may lead to a pipe, which has no path.
      if (!is_kernel_tree(normal_path(join_path(caller_.directory, path))) ||
          host_.resolve(path).ok()) {
        TRY(follow(what, path));
      }
      const std::string text = TRY(host_.read(path, kMaxEnvironmentFileSize + 1).context(what));
      if (text.size() > kMaxEnvironmentFileSize) return Failure{what + ": it is over 1 MiB"};
      const auto variables = parse_environment_file(text);
      if (!variables.ok()) return Failure{what + ": " + variables.error().message};
      set(*variables);
      warn_of_shell_syntax(what, *variables);
    }
    set(options_.variables);
    return {};
  }

  void warn_of_shell_syntax(const std::string& file, const std::vector<Variable>& variables) {
    for (const auto& [name, value] : variables) {
      if (!looks_like_shell_syntax(value.value_or(""))) continue;
      warnings_.push_back(
          fmt::format("{}: as in Docker, quotes and # are part of the value of {}", file, name));
      return;
    }
  }

  [[nodiscard]] std::string starting_directory() const {
    const std::string& current = caller_.directory;
    std::string start = "/";
    if (!options_.workspace_root.empty() && !is_within(current, workspace_)) {
      start = workspace_;
    } else if (options_.is_for_others) {
      start = "/";
    } else if (!workspace_.empty() || (options_.rootfs.empty() && is_visible(current))) {
      start = current;
    } else if (options_.rootfs.empty() && layout_.has_entry_at(home_)) {
      start = home_;
    }
    return join_path(start, options_.directory);
  }

  [[nodiscard]] bool is_visible(const std::string& path) const {
    return !path.empty() && (shows(path) || layout_.has_entry_at(path));
  }

  [[nodiscard]] bool shows(const std::string& path) const {
    return layout_.mirrors(path) &&
           (!is_secret(path) || layout_.tree_at(path)->origin == Origin::kVolume);
  }

  // As in Docker, a name outweighs ALL, and adding outweighs dropping.
  [[nodiscard]] uint64_t capabilities(bool all_by_default) const {
    const CapabilityNames& added = options_.added_capabilities;
    const CapabilityNames& dropped = options_.dropped_capabilities;
    const bool all = added.all || (all_by_default && !dropped.all);
    return ((all ? sentry::kAllCapabilities : 0) & ~dropped.named) | added.named;
  }

  const SandboxOptions& options_;
  const HostView& host_;
  const Caller& caller_;
  Layout layout_;
  Account account_;
  Environment environment_;
  Environment certificate_variables_;
  std::string root_ = "/";
  std::string home_;
  std::string listed_home_;  // In /etc/passwd, if HOME says otherwise.
  bool has_own_home_ = false;
  std::string workspace_;
  std::vector<std::string> secrets_;
  std::vector<LeftOut> left_out_;
  std::vector<std::string> warnings_;
};

}  // namespace

Outcome<Plan> make_plan(const SandboxOptions& options, std::vector<std::string> arguments,
                        const HostView& host) {
  return Planner(options, host).plan(std::move(arguments));
}

}  // namespace cordon::cli
