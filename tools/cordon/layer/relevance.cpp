#include "tools/cordon/layer/relevance.h"

#include <algorithm>

#include "platform/base/ascii.h"
#include "tools/cordon/layer/repository.h"

namespace cordon::layer {
namespace {

using gofer::Rule;

constexpr uint64_t kMaxIgnoreFileSize = 64 * kKiB;

// At any depth, with all that is below them.
constexpr std::string_view kSelfStarters =
    // Git's hook managers
    ".husky .githooks .git-hooks .lefthook lefthook.yml lefthook.yaml .lefthook.yml "
    "lefthook-local.yml .pre-commit-config.yaml .overcommit.yml "
    // On entering a directory
    ".envrc .autoenv .rvmrc mise.toml .mise.toml mise.local.toml .mise.local.toml .gdbinit "
    // On opening a project
    ".vscode/tasks.json .vscode/settings.json .vscode/launch.json .vscode/mcp.json .mcp.json "
    ".zed/tasks.json .zed/settings.json .idea .run .devcontainer .devcontainer.json "
    ".dir-locals.el .exrc .nvimrc .nvim.lua .lvimrc";

void add_rules(std::string_view text, std::vector<Rule>& rules) {
  for (std::string_view line : split(text, '\n')) {
    line = trim(line);
    if (line.empty() || line[0] == '#') continue;
    Rule rule{line[0] == '!' ? Rule::Effect::kShow : Rule::Effect::kHide};
    if (line[0] == '!') line.remove_prefix(1);
    if (line.ends_with('/')) line.remove_suffix(1);
    if (line.find('/') == std::string_view::npos) rule.names.emplace_back(Rule::kAnyDepth);
    for (const std::string_view name : split(line, '/')) {
      if (!name.empty()) rule.names.emplace_back(name);
    }
    if (!trim(line, "/").empty()) rules.push_back(std::move(rule));
  }
}

gofer::Spot spot_for(const std::vector<Rule>& rules, gofer::Names path) {
  return gofer::Spot(rules, gofer::Case::kCounts).descendant(path);
}

}  // namespace

std::optional<std::string> BulkFinder::bulk_of(const Change& change, const std::string& top) {
  const bool is_tree =
      (change.is_directory() || !change.after) && (change.was_directory() || !change.before);
  std::string directory;
  for (const std::string& name : names_of(is_tree ? change.path : directory_of(change.path))) {
    directory = child_path(directory, name);
    // What is ignored in one that the user has asked about is still of interest.
    const bool ignored = is_bulk(directory);
    if (ignored && is_at_or_below(top, directory)) return std::nullopt;
    if (ignored && name != ".git" && is_excepted(change.path)) return std::nullopt;
    if (ignored) return directory;
  }
  return std::nullopt;
}

bool BulkFinder::is_excepted(const std::string& path) {
  if (!tracked_) tracked_ = tracked_paths(view_);
  if (tracked_->contains(path)) return true;
  std::vector<std::string> rest;
  for (std::string above = path; !above.empty();) {
    rest.insert(rest.begin(), name_of(above));
    above = directory_of(above);
    if (spot_for(rules_of(above, false), rest).is_shown(S_IFREG)) return true;
  }
  return false;
}

bool BulkFinder::is_bulk(const std::string& directory) {
  const auto [verdict, is_new] = verdicts_.emplace(directory, name_of(directory) == ".git");
  if (!is_new || verdict->second) return verdict->second;

  const bool of_guest = !view_.on_host(directory).value_or({}).status;
  // A directory is as good as ignored if everything in it is.
  std::vector<std::string> rest{"\nany file\n"};
  for (std::string above = directory;; above = directory_of(above)) {
    const gofer::Spot spot = spot_for(rules_of(above, of_guest), rest);
    if (spot.is_shown(S_IFDIR)) break;
    verdict->second = spot.is_hidden(S_IFDIR);
    if (verdict->second || above.empty()) break;
    rest.insert(rest.begin(), name_of(above));
  }
  return verdict->second;
}

const std::vector<Rule>& BulkFinder::rules_of(const std::string& directory, bool of_guest) {
  const auto [rules, is_new] = rules_.try_emplace({directory, of_guest});
  if (is_new) {
    add_rules(text_of(child_path(directory, ".gitignore"), of_guest), rules->second);
    if (directory.empty()) add_rules(text_of(".git/info/exclude", false), rules->second);
  }
  return rules->second;
}

std::string BulkFinder::text_of(const std::string& path, bool of_guest) const {
  const std::optional<File> file =
      of_guest ? view_.find(names_of(path)).value_or({}) : std::nullopt;
  if (of_guest && (!file || file->type() != S_IFREG)) return "";
  const Result<UniqueFd> opened = of_guest ? view_.open_contents(*file) : view_.open_on_host(path);
  return opened.ok() ? read_all(opened->get(), kMaxIgnoreFileSize).value_or("") : "";
}

bool runs_by_itself(const std::string& path) {
  const std::string enclosed = "/" + lower_case(path) + "/";
  if (enclosed.ends_with(".code-workspace/")) return true;
  return std::ranges::any_of(split(kSelfStarters, ' '), [&](std::string_view starter) {
    const auto is_at = [&](size_t at) {
      return enclosed[at - 1] == '/' && enclosed[at + starter.size()] == '/';
    };
    for (size_t at = enclosed.find(starter); at != std::string::npos;
         at = enclosed.find(starter, at + 1)) {
      if (is_at(at)) return true;
    }
    // A link could stand for the directory that holds it.
    const size_t slash = starter.find('/');
    return slash != std::string_view::npos &&
           enclosed.ends_with("/" + std::string(starter.substr(0, slash + 1)));
  });
}

}  // namespace cordon::layer
