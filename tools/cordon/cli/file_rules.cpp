#include "tools/cordon/cli/file_rules.h"

#include <algorithm>

#include <fmt/core.h>

#include "gofer/server/rules.h"
#include "tools/cordon/cli/catalog.h"
#include "tools/cordon/layer/layer.h"
#include "tools/cordon/text/text.h"

namespace cordon::cli {
namespace {

using gofer::Rule;
using gofer::Spot;
using Effect = Rule::Effect;
using Origin = Layout::Origin;
using Names = std::vector<std::string>;
using Rules = std::vector<Rule>;

// `names`, and then the way that `path` goes from there.
Names extended(Names names, std::string_view path) {
  for (const std::string_view name : split(path, '/')) {
    if (name == ".." && !names.empty()) names.pop_back();
    if (!name.empty() && name != "." && name != "..") names.emplace_back(name);
  }
  return names;
}

Names literal(std::string_view path) {
  Names names = extended({}, path);
  for (std::string& name : names) name = gofer::literal_pattern(name);
  return names;
}

// The one name that `pattern` matches, if it has no wildcard.
std::optional<std::string> plain_name(std::string_view pattern) {
  std::string name;
  for (size_t at = 0; at < pattern.size(); ++at) {
    if (pattern[at] == '\\' && at + 1 < pattern.size()) {
      ++at;
    } else if (gofer::has_wildcards(pattern.substr(at, 1))) {
      return std::nullopt;
    }
    name += pattern[at];
  }
  return name;
}

// Of rules that start at /, those that matter in the tree at `path`.
Rules rebased(const Rules& rules, std::string_view path) {
  return Spot(rules).descendant(extended({}, path)).rebased();
}

void append(Rules& rules, const Rules& more) {
  for (const Rule& rule : more) {
    if (std::ranges::count(rules, rule) == 0) rules.push_back(rule);
  }
}

bool is_bare(std::string_view glob) {
  const std::string_view first = split(glob, '/')[0];
  return trim(glob, "/") == first && first != "." && first != ".." && first != "~" &&
         !first.empty();
}

bool is_the_users(const Layout::Entry& entry) {
  return entry.host_tree() != nullptr &&
         (entry.origin >= Origin::kWorkspace || entry.mount.path == "/");
}

class RulePlanner {
 public:
  RulePlanner(const SandboxOptions& options, const HostView& host, SafeResolver resolve_safely)
      : options_(options), host_(host), resolve_safely_(resolve_safely) {}

  Outcome<void> plan(Layout& layout, const OwnFiles& own) {
    for (const Layout::Entry& entry : layout.entries()) {
      if (is_the_users(entry)) roots_.push_back(entry.source.path);
    }
    add_defaults();
    add_own_files(own);
    for (const FileRule& rule : options_.file_rules) TRY(add_asked(rule));

    std::vector<std::string> unwanted;
    for (Layout::Entry& entry : layout.entries()) {
      if (entry.host_tree() == nullptr) continue;
      const Outcome<void> given = give_rules(entry);
      if (!given.ok() && is_the_users(entry)) return given.error();
      if (!given.ok()) unwanted.push_back(entry.mount.path);
    }
    std::erase_if(layout.entries(), [&](const Layout::Entry& entry) {
      return std::ranges::count(unwanted, entry.mount.path) != 0;
    });
    return {};
  }

 private:
  void add_defaults() {
    for (const SecretPattern& secret : secret_patterns()) {
      defaults_.push_back(
          {Effect::kHide, extended({}, secret.pattern),
           secret.is_regular ? Rule::Scope::kRegularFiles : Rule::Scope::kAnything});
    }
  }

  void add_own_files(const OwnFiles& own) {
    for (const char* name : {layer::kManifestName, layer::kTreesName}) {
      own_.push_back({Effect::kConceal, {std::string(Rule::kAnyDepth), name}});
    }
    std::vector<std::string> paths = own.registries;
    paths.insert(paths.end(), {own.layer, own.shelf, own.audit, own.pcap, own.trace});
    for (const std::string& path : paths) {
      if (!path.empty()) own_.push_back({Effect::kConceal, literal(path)});
    }
    // The next run would obey what the guest wrote there.
    for (const std::string& path : options_.policy_files) {
      const Result<Resolved> file = host_.resolve(path);
      if (!file.ok() || !file->facts.is_regular()) continue;
      own_.push_back({Effect::kProtect, literal(file->path)});
      for (const Symlink& link : file->followed) {
        own_.push_back({Effect::kProtect, literal(link.path), Rule::Scope::kSymlinks});
      }
    }
  }

  // Where a glob starts from.
  [[nodiscard]] Outcome<std::vector<Names>> anchors_of(std::string_view& glob) const {
    const Caller& caller = host_.caller();
    const std::string_view first = split(glob, '/')[0];
    if (first.empty()) return std::vector<Names>{Names()};
    if (first == "~") {
      glob.remove_prefix(1);
      if (!caller.variable("HOME").starts_with('/'))
        return Failure{"HOME is not set, so ~ means nothing"};
      return std::vector<Names>{literal(caller.variable("HOME"))};
    }
    std::vector<Names> anchors;
    const bool is_local = first == "." || first == "..";
    if (!is_bare(glob) && !caller.directory.empty()) anchors.push_back(literal(caller.directory));
    if (is_local) return anchors;
    for (const std::string& root : roots_) {
      anchors.push_back(literal(root));
      if (is_bare(glob)) anchors.back().emplace_back(Rule::kAnyDepth);
    }
    return anchors;
  }

  Outcome<void> add_asked(const FileRule& asked) {
    std::string_view glob = asked.glob;
    const auto scope = glob.ends_with('/') ? Rule::Scope::kDirectories : Rule::Scope::kAnything;
    const auto anchors = TRY(anchors_of(glob));
    for (const Names& anchor : anchors) {
      const Rule rule{asked.effect, extended(anchor, glob), scope};
      append(asked_, {rule, without_links(rule)});
    }
    // A bare name may be that of a link, here or at the top of a tree.
    if (asked.effect == Effect::kShow || !is_bare(asked.glob)) return {};
    std::vector<std::string> near = roots_;
    if (!host_.caller().directory.empty()) near.push_back(host_.caller().directory);
    for (const std::string& directory : near) {
      const Rule rule{asked.effect, extended(literal(directory), glob), scope};
      if (const Rule real = without_links(rule); real != rule) append(asked_, {real});
    }
    return {};
  }

  // The gofer knows a file only by its real path.
  [[nodiscard]] Rule without_links(Rule rule) const {
    std::vector<std::string> prefixes{"/"};
    for (const std::string& pattern : rule.names) {
      const std::optional<std::string> name = plain_name(pattern);
      if (!name) break;
      prefixes.push_back(join_path(prefixes.back(), *name));
    }
    // A link that bears the name to be shown must not show what it leads to.
    const bool shows = rule.effect == Effect::kShow;
    if (shows && prefixes.size() > rule.names.size()) prefixes.pop_back();
    for (; !prefixes.empty(); prefixes.pop_back()) {
      const std::string real = shows ? resolve_safely_(prefixes.back()).value_or({}).path
                                     : host_.resolve(prefixes.back()).value_or({}).path;
      if (real.empty()) continue;
      Names names = literal(real);
      names.insert(names.end(), rule.names.begin() + std::ssize(prefixes) - 1, rule.names.end());
      rule.names = std::move(names);
      break;
    }
    return rule;
  }

  // Fails if the whole tree is hidden.
  Outcome<void> give_rules(Layout::Entry& entry) const {
    gofer::Export& source = entry.source;
    source.rules = rebased(defaults_, source.path);
    // To name a place of secrets is to ask for it.
    const bool is_named =
        entry.origin == Origin::kWorkspace ? !options_.workspace_root.empty() : is_the_users(entry);
    if (is_named) std::erase_if(source.rules, [](const Rule& rule) { return rule.names.empty(); });
    append(source.rules, rebased(own_, source.path));
    append(source.rules, rebased(asked_, source.path));
    if (entry.mount.path != source.path) append(source.rules, rebased(asked_, entry.mount.path));
    let_be_shown(source);
    source.protects_git = entry.origin == Origin::kWorkspace && !options_.allows_git_files &&
                          entry.host_tree()->sharing == control::Sharing::kReadWrite;

    const Spot root(source.rules);
    if (root.is_concealed()) {
      return Failure{fmt::format(
          "{} cannot be in the sandbox, for it is its layer, audit or capture", source.path)};
    }
    if (!root.is_hidden(host_.examine(source.path).value_or({}).mode & S_IFMT)) return {};
    return Failure{fmt::format("{} is hidden; to mount it, add --show {}", source.path,
                               glob_for(source.path, host_.caller()))};
  }

  // No rule undoes an export's `hidden`.
  static void let_be_shown(gofer::Export& source) {
    Rules added;
    std::erase_if(source.hidden, [&](const std::string& path) {
      if (!Spot(source.rules).descendant(extended({}, path)).is_shown(S_IFDIR)) return false;
      added.push_back({Effect::kHide, literal(path)});
      return true;
    });
    append(source.rules, added);
  }

  const SandboxOptions& options_;
  const HostView& host_;
  SafeResolver resolve_safely_;
  std::vector<std::string> roots_;
  // These start at /.
  Rules defaults_;
  Rules own_;
  Rules asked_;
};

}  // namespace

Outcome<void> add_file_rules(Layout& layout, const SandboxOptions& options, const OwnFiles& own,
                             const HostView& host, SafeResolver resolve_safely) {
  return RulePlanner(options, host, resolve_safely).plan(layout, own);
}

std::string glob_for(const std::string& path, const Caller& caller) {
  const bool is_near =
      caller.directory.size() > 1 && path != caller.directory && is_within(path, caller.directory);
  std::string glob;
  for (const char c :
       gofer::literal_pattern(is_near ? "./" + relative_path(path, caller.directory) : path)) {
    glob.append(c == '{' ? "\\" : "") += c;
  }
  return shell_quoted(glob);
}

}  // namespace cordon::cli
