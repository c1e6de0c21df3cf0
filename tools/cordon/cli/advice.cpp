#include "tools/cordon/cli/advice.h"

#include <algorithm>

#include <fmt/core.h>

#include "tools/cordon/cli/catalog.h"
#include "tools/cordon/text/text.h"

namespace cordon::cli {
namespace {

// Linux reads this much of a script.
constexpr size_t kInterpreterLineSize = 256;

// The paths that the command's own search tries, in order.
std::vector<std::string> search_paths(std::string_view name, const Plan& plan) {
  std::vector<std::string_view> directories{""};
  for (const std::string_view variable : plan.command.environment) {
    if (variable.starts_with("PATH=") && name.find('/') == std::string_view::npos) {
      directories = split(variable.substr(5), ':');
    }
  }
  std::vector<std::string> paths;
  paths.reserve(directories.size());
  for (const std::string_view directory : directories) {
    paths.push_back(join_path(join_path(plan.command.directory, directory), name));
  }
  return paths;
}

std::optional<Resolved> program_at(const std::string& path, const HostView& host) {
  auto found = host.resolve(path);
  if (!found.ok() || !found->facts.is_regular() || (found->facts.mode & 0111) == 0) {
    return std::nullopt;
  }
  return found.take();
}

// Whether the user has put some other file of the host's at `path`.
bool is_replaced(const std::string& path, const Plan& plan, const HostView& host) {
  const Layout::Entry* tree = plan.layout.tree_at(path);
  return tree != nullptr && tree->origin == Layout::Origin::kVolume && !plan.layout.mirrors(path) &&
         host.examine(join_path(tree->source.path, relative_path(path, tree->mount.path))).ok();
}

// What the search would have found on the host, unless a volume gives it something else first.
std::optional<Resolved> find_on_host(std::string_view name, const Plan& plan,
                                     const HostView& host) {
  if (plan.home.empty()) return std::nullopt;
  for (const std::string& path : search_paths(name, plan)) {
    if (is_replaced(normal_path(path), plan, host)) break;
    if (auto program = program_at(path, host)) return program;
  }
  return std::nullopt;
}

// A program in PREFIX/bin needs PREFIX/lib. Any other gets no more than itself, because a
// stranger's script can name any file as its interpreter.
std::string tree_to_mount(const std::string& file, const Plan& plan, const HostView& host) {
  const std::string directory = parent_path(file);
  const std::string prefix = parent_path(directory);
  const bool is_prefix = (directory.ends_with("/bin") || directory.ends_with("/sbin")) &&
                         !plan.layout.has_entry_at(prefix) &&
                         !is_sensitive(host, plan.home, prefix);
  return is_prefix ? prefix : file;
}

// The options that would put `program` in the sandbox, under the name that led to it.
std::string missing_volumes(const Resolved& program, const Plan& plan, const HostView& host) {
  std::vector<Volume> volumes;
  const auto lacks = [&](const std::string& path) {
    const auto& entries = plan.layout.entries();
    const auto gives = [&](const Layout::Entry& entry) {
      return is_within(entry.mount.path, path);
    };
    const auto holds = [&](const Volume& volume) { return is_within(path, volume.target); };
    return !plan.layout.mirrors(path) && !is_replaced(path, plan, host) &&
           std::none_of(entries.begin(), entries.end(), gives) &&
           std::none_of(volumes.begin(), volumes.end(), holds);
  };
  const auto add = [&](const std::string& source, const std::string& target) {
    volumes.push_back({source, target, control::Sharing::kReadOnly});
  };
  if (lacks(program.path)) {
    const std::string tree = tree_to_mount(program.path, plan, host);
    add(tree, tree);
  }
  // From the last, so that what lies behind a link is known.
  for (auto link = program.followed.rbegin(); link != program.followed.rend(); ++link) {
    if (!lacks(link->path)) continue;
    const std::string tree = tree_to_mount(link->path, plan, host);
    if (tree != link->path) {
      add(tree, tree);
      continue;
    }
    // A link may lead to any directory, so it stands only for what is needed of that.
    const std::string end = host.resolve(link->path).value_or(program).path;
    std::vector<Volume> needed = volumes;
    if (needed.empty()) needed.push_back({program.path, program.path});
    for (const Volume& volume : needed) {
      if (!lacks(link->path)) break;
      if (is_within(end, volume.source)) {
        add(end, link->path);
      } else if (is_within(volume.target, end)) {
        add(volume.source, join_path(link->path, relative_path(volume.target, end)));
      }
    }
  }

  std::string options;
  for (const Volume& volume : volumes) options += " " + spell(volume);
  return options;
}

// Empty if no option would put `name` in the sandbox.
std::string missing_volumes(std::string_view name, const Plan& plan, const HostView& host) {
  const auto program = find_on_host(name, plan, host);
  return program ? missing_volumes(*program, plan, host) : "";
}

// NAME, if the command is a script that starts with "#!/usr/bin/env NAME".
std::optional<std::string> searched_interpreter(const Plan& plan, const HostView& host) {
  const auto script = find_on_host(plan.command.arguments[0], plan, host);
  if (!script) return std::nullopt;
  const std::string start = host.read(script->path, kInterpreterLineSize).value_or("");
  if (!start.starts_with("#!")) return std::nullopt;

  auto words = split(lines(start)[0].substr(2), ' ');
  std::erase_if(words, [](std::string_view word) { return word.empty() || word[0] == '-'; });
  if (words.size() < 2 || !words[0].ends_with("/env")) return std::nullopt;
  return std::string(words[1]);
}

std::string not_mounted(std::string_view what, std::string_view volumes) {
  return fmt::format("{} is on the host but not in the sandbox; add{}", what, volumes);
}

// Says so if the search for `name` would pass over the host's choice, and run another program.
std::optional<std::string> substitution(const std::string& name, const Plan& plan,
                                        const HostView& host) {
  const auto meant = find_on_host(name, plan, host);
  const std::string volumes = meant ? missing_volumes(*meant, plan, host) : "";
  if (!meant || volumes.empty()) return std::nullopt;
  // A virtual environment's python is a link to the system's, but has other packages.
  const bool is_virtual =
      std::any_of(meant->followed.begin(), meant->followed.end(), [&](const Symlink& link) {
        return host.examine(join_path(parent_path(parent_path(link.path)), "pyvenv.cfg")).ok();
      });
  for (const std::string& path : search_paths(name, plan)) {
    const auto other = program_at(path, host);
    if (!other || !missing_volumes(*other, plan, host).empty()) continue;
    if (other->path == meant->path && !is_virtual) break;
    return fmt::format("{}, or name {} to run that one", not_mounted(name, volumes),
                       shell_quoted(path));
  }
  return std::nullopt;
}

bool is_watched(const Layout::Entry& entry) {
  return entry.origin >= Layout::Origin::kWorkspace && entry.host_tree() != nullptr &&
         entry.host_tree()->sharing == control::Sharing::kCopyOnWrite && !entry.mount.store;
}

}  // namespace

Verdict explain_refusal(const control::Refused& refusal, const Plan& plan, const HostView& host) {
  if (!refusal.preparation.empty()) return {kOwnFailure, refusal.preparation};
  const std::string& name = plan.command.arguments[0];
  const std::string subject =
      refusal.is_interpreter ? fmt::format("{}: its interpreter {}", name, refusal.path) : name;
  const Errno error{refusal.error};

  if (error == ENOEXEC && !refusal.is_interpreter) {
    return {kNotExecutable,
            subject + ": neither an x86-64 program nor a script that starts with #!"};
  }
  if (error != ENOENT)
    return {kNotExecutable, failure(subject + ": cannot execute", error).message};
  if (refusal.is_interpreter && refusal.path.ends_with('\r')) {
    return {kNotFound, subject + " does not exist; the script has Windows line endings"};
  }
  const std::string volumes =
      missing_volumes(refusal.is_interpreter ? refusal.path : name, plan, host);
  if (!volumes.empty()) return {kNotFound, not_mounted(subject, volumes)};
  if (refusal.is_interpreter) return {kNotFound, subject + " does not exist"};
  std::string message = name.find('/') == std::string::npos ? name + ": command not found"
                                                            : failure(name, error).message;
  if (plan.command.arguments.size() == 1 && name.find_first_of(" |;&<>") != std::string::npos) {
    message += "; for a shell's command line, use sh -c " + shell_quoted(name);
  }
  return {kNotFound, message};
}

std::optional<std::string> explain_missing_interpreter(const Plan& plan, const HostView& host) {
  const auto interpreter = searched_interpreter(plan, host);
  if (!interpreter) return std::nullopt;
  const std::string volumes = missing_volumes(*interpreter, plan, host);
  if (volumes.empty()) return std::nullopt;
  return not_mounted(fmt::format("{}: its interpreter {}", plan.command.arguments[0], *interpreter),
                     volumes);
}

std::optional<std::string> explain_substitution(const Plan& plan, const HostView& host) {
  const std::string& name = plan.command.arguments[0];
  if (auto advice = substitution(name, plan, host)) return advice;
  const auto interpreter = searched_interpreter(plan, host);
  const auto advice = interpreter ? substitution(*interpreter, plan, host) : std::nullopt;
  if (!advice) return std::nullopt;
  return fmt::format("{}: its interpreter {}", name, *advice);
}

std::vector<std::string> watched_trees(const Plan& plan) {
  std::vector<std::string> trees;
  for (const Layout::Entry& entry : plan.layout.entries()) {
    if (is_watched(entry)) trees.push_back(entry.mount.path);
  }
  return trees;
}

std::optional<std::string> describe_discarded(const Plan& plan, const control::Changes& changes,
                                              uint32_t count_limit) {
  uint64_t count = 0;
  bool is_exact = true;
  std::string places;
  std::string cures;
  auto tree = changes.trees.begin();
  for (const Layout::Entry& entry : plan.layout.entries()) {
    if (!is_watched(entry) || tree == changes.trees.end()) continue;
    const control::TreeChanges& changed = *tree++;
    if (changed.count == 0) continue;
    count += changed.count;
    is_exact = is_exact && changed.count < count_limit && changed.error == 0;
    places += (places.empty() ? "" : ", ") + entry.mount.path;
    const std::string cure = entry.origin == Layout::Origin::kWorkspace
                                 ? " --workspace rw"
                                 : " " + spell({entry.source.path, entry.mount.path});
    if (cures.find(cure) == std::string::npos) cures += cure;
  }
  if (count == 0) return std::nullopt;
  return fmt::format("discarded {}{} change{} in {}; to keep changes, use{}",
                     is_exact ? "" : "at least ", count, count == 1 ? "" : "s", places, cures);
}

}  // namespace cordon::cli
