#include "tools/cordon/cli/advice.h"

#include <algorithm>

#include <fmt/core.h>

#include "tools/cordon/cli/text.h"

namespace cordon::cli {
namespace {

// Linux reads this much of a script.
constexpr size_t kInterpreterLineSize = 256;

// What the command's own search would have found, if it had run on the host.
std::optional<Resolved> find_on_host(std::string_view name, const Plan& plan,
                                     const HostView& host) {
  std::vector<std::string_view> directories{""};
  for (const std::string_view variable : plan.command.environment) {
    if (variable.starts_with("PATH=") && name.find('/') == std::string_view::npos) {
      directories = split(variable.substr(5), ':');
    }
  }
  for (const std::string_view directory : directories) {
    auto found = host.resolve(join_path(join_path(plan.command.directory, directory), name));
    if (found.ok() && found->facts.is_regular() && (found->facts.mode & 0111) != 0) {
      return found.take();
    }
  }
  return std::nullopt;
}

// A program in PREFIX/bin needs PREFIX/lib. But never advise what holds everything else as well.
std::string tree_to_mount(const std::string& file, const Plan& plan) {
  const auto is_narrow = [&](const std::string& path) {
    return !is_within(plan.home, path) && path != plan.home + "/.local" &&
           !plan.layout.has_entry_at(path);
  };
  const std::string directory = parent_path(file);
  const bool in_prefix = directory.ends_with("/bin") || directory.ends_with("/sbin");
  if (in_prefix && is_narrow(parent_path(directory))) return parent_path(directory);
  return is_narrow(directory) ? directory : file;
}

// The options that would put `name` in the sandbox; empty if none would.
std::string missing_volumes(std::string_view name, const Plan& plan, const HostView& host) {
  const auto program = plan.home.empty() ? std::nullopt : find_on_host(name, plan, host);
  if (!program) return "";
  std::vector<std::string> trees;
  const auto need = [&](const std::string& path, const std::string& tree) {
    const auto holds = [&](const std::string& other) { return is_within(path, other); };
    if (plan.layout.mirrors(path) || plan.layout.has_entry_at(path)) return;
    if (std::none_of(trees.begin(), trees.end(), holds)) trees.push_back(tree);
  };
  need(program->path, tree_to_mount(program->path, plan));
  for (const Symlink& link : program->followed) need(link.path, tree_to_mount(link.path, plan));

  std::string options;
  for (const std::string& tree : trees) {
    options += " -v " + shell_quoted(fmt::format("{0}:{0}:ro", tree));
  }
  return options;
}

std::string not_mounted(std::string_view what, std::string_view volumes) {
  return fmt::format("{} is on the host but not in the sandbox; add{}", what, volumes);
}

bool is_watched(const Layout::Entry& entry) {
  return entry.origin >= Layout::Origin::kWorkspace && entry.host_tree() != nullptr &&
         entry.host_tree()->sharing == control::Sharing::kCopyOnWrite;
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
  if (name.find('/') != std::string::npos) return {kNotFound, failure(name, error).message};
  return {kNotFound, name + ": command not found"};
}

std::optional<std::string> explain_missing_interpreter(const Plan& plan, const HostView& host) {
  const std::string& name = plan.command.arguments[0];
  const auto script = find_on_host(name, plan, host);
  if (!script) return std::nullopt;
  const std::string start = host.read(script->path, kInterpreterLineSize).value_or("");
  if (!start.starts_with("#!")) return std::nullopt;

  auto words = split(lines(start)[0].substr(2), ' ');
  std::erase_if(words, [](std::string_view word) { return word.empty() || word[0] == '-'; });
  if (words.size() < 2 || !words[0].ends_with("/env")) return std::nullopt;
  const std::string volumes = missing_volumes(words[1], plan, host);
  if (volumes.empty()) return std::nullopt;
  return not_mounted(fmt::format("{}: its interpreter {}", name, words[1]), volumes);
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
    const std::string cure =
        entry.origin == Layout::Origin::kWorkspace
            ? " --workspace rw"
            : " -v " + shell_quoted(fmt::format("{}:{}:rw", entry.source.path, entry.mount.path));
    if (cures.find(cure) == std::string::npos) cures += cure;
  }
  if (count == 0) return std::nullopt;
  return fmt::format("discarded {}{} change{} in {}; to keep changes, use{}",
                     is_exact ? "" : "at least ", count, count == 1 ? "" : "s", places, cures);
}

}  // namespace cordon::cli
