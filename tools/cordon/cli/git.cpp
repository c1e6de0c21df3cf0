#include "tools/cordon/cli/git.h"

#include <fnmatch.h>

#include <algorithm>

#include "platform/base/ascii.h"
#include "tools/cordon/text/text.h"

namespace cordon::cli {
namespace {

// What work trees share, from gitrepository-layout(5).
constexpr std::string_view kCommonEntries =
    "HEAD branches common config config.worktree description hooks info lfs logs modules objects "
    "packed-refs refs reftable remotes rr-cache shallow worktrees";
// The gofer keeps a descriptor for each file that it hides.
constexpr size_t kMaxForeignEntries = 128;
constexpr size_t kMaxAlternates = 8;

struct Setting {
  std::string section;  // In lower case, as is the name.
  std::string subsection;
  std::string name;
  std::string value;
};

// Reads the syntax of git-config(1), and passes over what it cannot make out.
class ConfigParser {
 public:
  explicit ConfigParser(std::string_view text) : lines_(lines(text)) {}

  std::vector<Setting> parse() {
    std::vector<Setting> settings;
    Setting current;
    while (next_line()) {
      rest_ = trim(rest_);
      if (rest_.starts_with('[')) read_header(current);
      const size_t end = rest_.find_first_of("=#;");
      if (end == std::string_view::npos || rest_[end] != '=') continue;
      current.name = lower_case(trim(rest_.substr(0, end)));
      rest_.remove_prefix(end + 1);
      current.value = read_text("#;");
      settings.push_back(current);
    }
    return settings;
  }

 private:
  static constexpr size_t kMaxHeaderSize = 1024;

  bool next_line() {
    if (line_ == lines_.size()) return false;
    rest_ = lines_[line_++];
    return true;
  }

  char take() {
    const char c = rest_.front();
    rest_.remove_prefix(1);
    return c;
  }

  void read_header(Setting& setting) {
    take();
    const std::string header = read_text("]").substr(0, kMaxHeaderSize);
    const size_t space = header.find(' ');
    setting.section = lower_case(header.substr(0, space));
    setting.subsection = space == std::string::npos ? "" : trim(header.substr(space));
  }

  // Up to the end of the line or an unquoted terminator, without quotes or the blanks around it.
  std::string read_text(std::string_view terminators) {
    std::string text;
    size_t significant = 0;
    bool quoted = false;
    while (!rest_.empty()) {
      const char c = take();
      if (c == '"') {
        quoted = !quoted;
      } else if (c == '\\' && rest_.empty()) {
        next_line();
      } else if (c == '\\') {
        const char escaped = take();
        text += escaped == 'n' ? '\n' : escaped == 't' ? '\t' : escaped;
        significant = text.size();
      } else if (!quoted && terminators.find(c) != std::string_view::npos) {
        break;
      } else if (!quoted && (c == ' ' || c == '\t')) {
        if (!text.empty()) text += ' ';
      } else if (c != '\0') {
        text += c;
        significant = text.size();
      }
    }
    return text.substr(0, significant);
  }

  std::vector<std::string_view> lines_;
  size_t line_ = 0;
  std::string_view rest_;
};

// The last value of each "section.name" in the files given, and in those that they include.
class Config {
 public:
  Config(const HostView& host, std::string home, std::string git_directory)
      : host_(host), home_(std::move(home)), git_directory_(std::move(git_directory)) {}

  // A repository's own file must not bring in another of the host's, by an include or a link.
  void load_untrusted(const std::string& path) {
    const auto file = host_.resolve(path);
    if (!file.ok() || !file->followed.empty()) return;
    const std::string text = host_.text_of(path);
    for (const Setting& setting : ConfigParser(text).parse()) keep(setting);
  }

  void load(const std::string& path) {
    const std::string text = host_.text_of(path);
    for (const Setting& setting : ConfigParser(text).parse()) {
      if (setting.name == "path" && includes(setting, path) && ++included_ <= kMaxIncluded) {
        load(join_path(parent_path(path), expanded(setting.value)));
      } else {
        keep(setting);
      }
    }
  }

  std::string get(const std::string& key) { return values_[key]; }

 private:
  static constexpr int kMaxIncluded = 64;  // Ends a cycle of includes.

  void keep(const Setting& setting) {
    if (setting.subsection.empty()) values_[setting.section + "." + setting.name] = setting.value;
  }

  [[nodiscard]] std::string expanded(const std::string& path) const {
    return path.starts_with("~/") ? join_path(home_, path.substr(2)) : path;
  }

  [[nodiscard]] bool includes(const Setting& setting, const std::string& file) const {
    if (setting.section == "include") return true;
    if (setting.section != "includeif" || git_directory_.empty()) return false;
    const bool any_case = setting.subsection.starts_with("gitdir/i:");
    if (!any_case && !setting.subsection.starts_with("gitdir:")) return false;

    std::string pattern = expanded(setting.subsection.substr(setting.subsection.find(':') + 1));
    if (pattern.starts_with("./")) pattern = join_path(parent_path(file), pattern.substr(2));
    if (!pattern.starts_with('/')) pattern.insert(0, "*/");
    if (pattern.ends_with('/')) pattern += '*';
    return fnmatch(pattern.c_str(), git_directory_.c_str(), any_case ? FNM_CASEFOLD : 0) == 0;
  }

  const HostView& host_;
  std::string home_;
  std::string git_directory_;
  int included_ = 0;
  std::map<std::string, std::string> values_;
};

// Where `path` leads from `directory`; empty if nowhere.
std::string follow(const HostView& host, const std::string& directory, std::string_view path) {
  if (trim(path).empty()) return "";
  const auto found = host.resolve(join_path(directory, trim(path)));
  return found.ok() ? found->path : "";
}

bool is_git_directory(const HostView& host, const std::string& path) {
  return !path.empty() && host.examine(path + "/HEAD").ok() && host.examine(path + "/objects").ok();
}

// A linked worktree's or a submodule's `.git` is a file that names the real directory.
Repository follow_git_file(const HostView& host, const std::string& work_tree,
                           std::string_view target) {
  const std::string directory = follow(host, work_tree, target);
  if (directory.empty()) return {work_tree};

  const std::string common = follow(host, directory, host.text_of(directory + "/commondir"));
  if (is_git_directory(host, common) && parent_path(directory) == common + "/worktrees" &&
      follow(host, directory, host.text_of(directory + "/gitdir")) == work_tree + "/.git") {
    return {work_tree, directory, common};
  }
  if (is_git_directory(host, common)) return {.work_tree = work_tree, .unconfirmed = common};
  // No submodule lies inside its own git directory.
  if (!is_git_directory(host, directory) || is_within(work_tree, directory)) return {work_tree};
  Config config(host, "/", "");
  config.load_untrusted(directory + "/config");
  if (follow(host, directory, config.get("core.worktree")) != work_tree) {
    return {.work_tree = work_tree, .unconfirmed = directory};
  }
  return {work_tree, directory, directory};
}

std::optional<Repository> repository_at(const HostView& host, const std::string& directory) {
  const std::string path = join_path(directory, ".git");
  const auto entry = host.examine(path);
  if (!entry.ok()) return std::nullopt;
  // Anybody can put a .git in /tmp, and would so widen everybody else's workspace.
  const auto parent = host.examine(directory);
  if (!parent.ok() || (entry->owner != parent->owner && entry->owner != host.caller().uid)) {
    return std::nullopt;
  }
  if (is_git_directory(host, path)) return Repository{directory, path, path};

  constexpr std::string_view kPrefix = "gitdir:";
  const std::string text = host.text_of(path);
  if (!text.starts_with(kPrefix)) return std::nullopt;
  return follow_git_file(host, directory, std::string_view(text).substr(kPrefix.size()));
}

std::vector<std::string> config_files(const Caller& caller, const std::string& home) {
  const auto variable_or = [&](std::string_view name, const std::string& usual) {
    return caller.variable(name).empty() ? usual : caller.variable(name);
  };
  std::vector<std::string> files;
  if (caller.variable("GIT_CONFIG_NOSYSTEM").empty()) {
    files.push_back(variable_or("GIT_CONFIG_SYSTEM", "/etc/gitconfig"));
  }
  if (caller.variable("GIT_CONFIG_GLOBAL").empty()) {
    files.push_back(variable_or("XDG_CONFIG_HOME", home + "/.config") + "/git/config");
  }
  files.push_back(variable_or("GIT_CONFIG_GLOBAL", home + "/.gitconfig"));
  return files;
}

}  // namespace

std::optional<Repository> find_repository(const HostView& host, std::string directory) {
  for (; !directory.empty(); directory = directory == "/" ? "" : parent_path(directory)) {
    if (auto repository = repository_at(host, directory)) return repository;
  }
  return std::nullopt;
}

Result<std::vector<std::string>> foreign_entries(const HostView& host,
                                                 const Repository& repository) {
  const auto own = split(kCommonEntries, ' ');
  const std::string& common = repository.common_directory;
  std::vector<std::string> foreign;
  for (std::string way = repository.work_tree; way != common && is_within(way, common);
       way = parent_path(way)) {
    const std::string directory = parent_path(way);
    const std::vector<std::string> names = TRY(host.list(directory));
    for (const std::string& name : names) {
      const std::string path = join_path(directory, name);
      std::string entry = relative_path(path, common);
      if (path == way || std::count(own.begin(), own.end(), split(entry, '/')[0]) != 0) continue;
      if (foreign.size() == kMaxForeignEntries) return Errno{E2BIG};
      foreign.push_back(std::move(entry));
    }
  }
  return foreign;
}

std::vector<std::string> alternates(const HostView& host, const std::string& git_directory) {
  std::vector<std::string> stores{git_directory + "/objects"};
  size_t tried = 0;
  for (size_t i = 0; i < stores.size(); ++i) {
    const std::string text = host.text_of(stores[i] + "/info/alternates");
    for (const std::string_view line : lines(text)) {
      if (line.empty() || line.starts_with('#') || ++tried > kMaxAlternates) continue;
      std::string store = follow(host, stores[i], line);
      if (store.ends_with("/objects") && is_git_directory(host, parent_path(store)) &&
          std::count(stores.begin(), stores.end(), store) == 0) {
        stores.push_back(std::move(store));
      }
    }
  }
  stores.erase(stores.begin());
  return stores;
}

Environment git_identity(const HostView& host, const std::string& home,
                         const std::optional<Repository>& repository) {
  Config config(host, home, repository ? repository->git_directory : "");
  for (const auto& file : config_files(host.caller(), home)) config.load(file);
  if (repository && !repository->common_directory.empty()) {
    config.load_untrusted(repository->common_directory + "/config");
    config.load_untrusted(repository->git_directory + "/config.worktree");
  }

  Environment identity;
  for (const std::string role : {"AUTHOR", "COMMITTER"}) {
    for (const std::string field : {"NAME", "EMAIL"}) {
      const std::string name = std::string("GIT_").append(role).append("_").append(field);
      std::string value = host.caller().variable(name);
      if (value.empty()) value = config.get(lower_case(role) + "." + lower_case(field));
      if (value.empty()) value = config.get("user." + lower_case(field));
      if (!value.empty()) identity[name] = value;
    }
  }
  return identity;
}

}  // namespace cordon::cli
