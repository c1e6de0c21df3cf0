// cordon diff: what a layer holds, for people, for patch, or for programs.
#include "tools/cordon/cli/diff.h"

#include <unistd.h>

#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "platform/base/log.h"
#include "tools/cordon/cli/commands.h"
#include "tools/cordon/cli/json.h"
#include "tools/cordon/cli/layer_choice.h"
#include "tools/cordon/layer/patch.h"
#include "tools/cordon/layer/relevance.h"
#include "tools/cordon/text/text.h"

namespace cordon::cli {
namespace {

using layer::Change;

constexpr const char* kNoLayer = "{\"layer\": null, \"workspace\": null, \"changes\": []}\n";

enum Kind : uint8_t { kAdded, kChanged, kDeleted };
constexpr std::array<std::string_view, 3> kKindWords{"added", "changed", "deleted"};

Kind kind_of(const Change& change) {
  if (change.is_removal()) return kDeleted;
  return change.before || change.is_hidden || !change.after ? kChanged : kAdded;
}

struct Mark {
  std::string_view key;
  std::string_view phrase;
};

// A change, as it is shown.
struct Item {
  const Change& change;
  std::string name;  // Relative in the workspace, and elsewhere the path in the sandbox.
  std::vector<Mark> marks;
  std::optional<std::string> bulk;  // The name of the tree that sums it up.
  bool is_implied = false;          // It is a directory, and what is in it is listed.

  [[nodiscard]] bool has_line() const { return !is_implied && (!bulk || !marks.empty()); }
};

std::vector<Mark> marks_of(const Change& change) {
  std::vector<Mark> marks;
  if (change.after && layer::runs_by_itself(change.path))
    marks.push_back({"runs-on-host", "runs by itself on the host"});
  if (change.controls_git) marks.push_back({"git-file", "git obeys it"});
  if (change.is_conflict && !change.is_hidden)
    marks.push_back({"conflict", "the host's has changed meanwhile"});
  if (change.is_hidden || change.is_reserved) {
    marks.push_back({"hidden", "hidden"});
  } else if (change.has_hidden_name) {
    marks.push_back({"secret-name", "a name for secrets"});
  }
  if (change.untracks_hidden)
    marks.push_back({"untracks-hidden", "records a hidden file as deleted"});
  if (change.is_protected) marks.push_back({"protected", "protected"});
  if (change.error != 0) marks.push_back({"unreadable", "cannot be read"});
  return marks;
}

// No two names look alike, and none can pass for more of its line.
std::string shown(std::string_view name) {
  const bool is_plain = name.find_first_of("\\'(") == std::string_view::npos && trim(name) == name;
  return printable(is_plain ? std::string(name) : shell_quoted(name));
}

std::string line_for(const Item& item) {
  const Change& change = item.change;
  const bool is_directory = change.after ? change.is_directory() : change.was_directory();
  std::string notes;
  const auto note = [&](std::string_view text) {
    notes.append(notes.empty() ? "  (" : "; ").append(text);
  };
  if (change.after && change.after->type() == S_IFLNK)
    note("a link to " + shown(change.after->link_target));
  if (change.before && change.after && change.before->type() == change.after->type()) {
    const uint32_t before = change.before->mode & ACCESSPERMS;
    const uint32_t after = change.after->mode & ACCESSPERMS;
    if (before != after) note(fmt::format("mode {:o} to {:o}", before, after));
  }
  for (const Mark& mark : item.marks) note(mark.phrase);
  return fmt::format("{} {}{}{}{}\n", "AMD"[kind_of(change)], shown(item.name),
                     is_directory ? "/" : "", notes, notes.empty() ? "" : ")");
}

std::vector<std::string> bulk_lines(const std::vector<Item>& items) {
  std::map<std::string, std::array<size_t, 3>> counts;
  for (const Item& item : items) {
    if (item.bulk && !item.is_implied) ++counts[*item.bulk][kind_of(item.change)];
  }
  std::vector<std::string> lines;
  for (const auto& [name, count] : counts) {
    std::string numbers;
    for (const Kind kind : {kAdded, kChanged, kDeleted}) {
      if (count[kind] != 0)
        numbers +=
            fmt::format("{}{} {}", numbers.empty() ? "" : ", ", count[kind], kKindWords[kind]);
    }
    lines.push_back(fmt::format("* {}/  ({}: {})\n", shown(name),
                                layer::name_of(name) == ".git" ? "git's own" : "ignored by git",
                                numbers));
  }
  return lines;
}

std::string json_for(const Item& item) {
  const Change& change = item.change;
  const uint32_t mode = change.after ? change.after->mode : change.before ? change.before->mode : 0;
  JsonObject object;
  object.text("path", item.name).text("change", kKindWords[kind_of(change)]);
  object.text("type", S_ISDIR(mode)   ? "directory"
                      : S_ISLNK(mode) ? "symlink"
                      : S_ISREG(mode) ? "file"
                                      : "other");
  if (change.after) {
    if (S_ISLNK(mode)) object.text("target", change.after->link_target);
    if (!S_ISLNK(mode)) object.text("mode", fmt::format("{:03o}", mode & ACCESSPERMS));
    if (S_ISREG(mode)) object.number("size", static_cast<int64_t>(change.after->size));
  }
  std::vector<std::string> marks;
  marks.reserve(item.marks.size());
  for (const Mark& mark : item.marks) marks.emplace_back(mark.key);
  return object.text_if_any("tree", item.bulk.value_or("")).texts("marks", marks).finish();
}

// Leaves tabs and line feeds.
std::string for_terminal(std::string_view text) {
  std::string safe;
  for (size_t end = text.find_first_of("\t\n"); end != std::string_view::npos;
       end = text.find_first_of("\t\n")) {
    safe += printable(text.substr(0, end)) + text[end];
    text.remove_prefix(end + 1);
  }
  return safe + printable(text);
}

class Report {
 public:
  Report(const DiffCommand& command, const layer::Layer& layer,
         const std::vector<std::string>& paths, const DiffWriter& write)
      : command_(command), layer_(layer), paths_(paths), write_(write) {}

  Outcome<void> print() {
    if (command_.as_json) {
      pending_ = fmt::format(R"({{"layer": {}, "workspace": {}, "changes": [)",
                             json_string(layer_.path()), json_string(layer_.manifest().workspace));
    }
    const std::optional<size_t> workspace = layer_.workspace_tree();
    if (workspace) TRY(add_tree(*workspace, true));
    // Without a workspace, there is nothing else that could be meant.
    const bool is_everywhere = command_.everywhere || layer_.manifest().workspace.empty();
    for (size_t index = 0; is_everywhere && index < layer_.manifest().trees.size(); ++index) {
      if (index != workspace) TRY(add_tree(index, false));
    }
    for (const std::string& path : paths_) {
      if (!found_.contains(path))
        log_line(fmt::format("no change at {}", shell_quoted(path.empty() ? "." : path)));
    }
    if (command_.as_json) pending_ += "\n]}\n";
    return flush();
  }

 private:
  Outcome<void> add_tree(size_t index, bool is_workspace) {
    const std::optional<layer::View> view = TRY(layer::View::open(layer_, index));
    if (!view) return {};
    const layer::Scope scope{is_workspace ? paths_ : std::vector<std::string>()};
    const std::vector<Change> changes = TRY(layer::list_changes(layer_, *view, scope));
    const std::vector<Item> items =
        items_for(*view, changes, is_workspace ? "" : view->description().target);
    if (command_.as_json) {
      for (const Item& item : items)
        TRY(add((std::exchange(has_items_, true) ? ",\n  " : "\n  ") + json_for(item)));
      return {};
    }
    // Readers of patches pass over what comes before a file's header.
    const std::string lead = command_.as_patch ? "# " : "";
    for (const Item& item : items) {
      if (item.has_line() && (!command_.as_patch || !item.marks.empty()))
        TRY(add(lead + line_for(item)));
    }
    for (const std::string& line : bulk_lines(items)) TRY(add(lead + line));
    return command_.as_patch ? add_patches(*view, items) : Outcome<void>();
  }

  std::vector<Item> items_for(const layer::View& view, const std::vector<Change>& changes,
                              const std::string& top) {
    const auto name_for = [&](const std::string& path) {
      return top.empty() ? path : normal_path(join_path(top, path));
    };
    layer::BulkFinder finder(view);
    std::vector<Item> items;
    for (const Change& change : changes) {
      std::string asked;
      for (const std::string& path : paths_) {
        if (!top.empty() || !layer::is_at_or_below(change.path, path)) continue;
        found_.insert(path);
        asked = std::max(asked, path);
      }
      if (!items.empty() && layer::directory_of(change.path) == items.back().change.path) {
        const Change& parent = items.back().change;
        items.back().is_implied = !parent.before || !parent.after;
      }
      const std::optional<std::string> bulk = finder.bulk_of(change, asked);
      items.push_back(
          {change, name_for(change.path), marks_of(change), bulk ? name_for(*bulk) : bulk});
    }
    return items;
  }

  Outcome<void> add_patches(const layer::View& view, const std::vector<Item>& items) {
    const bool is_on_terminal = isatty(STDOUT_FILENO) != 0;
    for (const Item& item : items) {
      // Git refuses a whole patch that reaches into its directory.
      if (!item.has_line() || item.change.error != 0 ||
          (item.bulk && layer::name_of(*item.bulk) == ".git"))
        continue;
      const std::string name(trim(item.name, "/"));
      const std::string patch =
          TRY(layer::patch_for(view, item.change, name).context("cannot read " + item.name));
      TRY(add(is_on_terminal ? for_terminal(patch) : patch));
    }
    return {};
  }

  Outcome<void> add(const std::string& text) {
    pending_ += text;
    return pending_.size() < 64 * kKiB ? Outcome<void>() : flush();
  }

  Outcome<void> flush() { return write_(std::exchange(pending_, {})); }

  const DiffCommand& command_;
  const layer::Layer& layer_;
  const std::vector<std::string>& paths_;
  const DiffWriter& write_;
  std::string pending_;
  bool has_items_ = false;
  std::set<std::string> found_;
};

}  // namespace

Outcome<void> write_diff(const DiffCommand& command, const layer::Layer& layer,
                         const std::vector<std::string>& paths, const DiffWriter& write) {
  return Report(command, layer, paths, write).print();
}

Outcome<int> run(const DiffCommand& command) {
  const std::optional<LayerChoice> choice =
      TRY(choose_layer(command.operands, layer::Layer::Access::kRead, RealHost()));
  if (!choice) return run(PrintCommand{command.as_json ? kNoLayer : ""});
  TRY(write_diff(command, choice->layer, choice->paths,
                 [](const std::string& text) -> Outcome<void> {
                   TRY(run(PrintCommand{text}));
                   return {};
                 }));
  TRY(tell_of_commits(choice->layer));
  if (isatty(STDERR_FILENO) == 0) return 0;
  for (const std::string& path : choice->older)
    log_line("an earlier run's changes are in " + shell_quoted(path));
  return 0;
}

}  // namespace cordon::cli
