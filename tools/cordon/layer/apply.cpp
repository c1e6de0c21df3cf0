#include "tools/cordon/layer/apply.h"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <cstdio>
#include <set>

#include <fmt/core.h>

#include "tools/cordon/layer/bases.h"
#include "tools/cordon/layer/repository.h"
#include "tools/cordon/layer/runs.h"
#include "tools/cordon/layer/upkeep.h"

namespace cordon::layer {
namespace {

// Stands for a change on the host since the list was made.
constexpr Errno kOvertaken{EALREADY};

// The only code that writes to the workspace. Every path is opened beneath its root, through no
// link.
class Writer {
 public:
  Writer(const View& view, int root) : view_(view), root_(root) {}

  Result<void> remove(const Change& change) const {
    const UniqueFd parent = TRY(open_directory(root_, directory_of(change.path)));
    TRY(check_unchanged(parent.get(), change));
    const int flags = change.was_directory() ? AT_REMOVEDIR : 0;
    return checked(unlinkat(parent.get(), name_of(change.path).c_str(), flags));
  }

  Result<void> put(const Change& change) {
    const UniqueFd parent = TRY(provide_parents(directory_of(change.path)));
    const std::string name = name_of(change.path);
    Result<void> done = draft(parent.get(), change);
    // What a directory replaces has been removed.
    if (done.ok()) {
      done = change.is_directory() ? check_absent(parent.get(), name)
                                   : check_unchanged(parent.get(), change);
    }
    if (done.ok()) done = checked(renameat(parent.get(), kDraftName, parent.get(), name.c_str()));
    if (!done.ok()) remove_draft(parent.get());
    if (done.ok() && !change.after->key.empty()) linked_.emplace(change.after->key, change.path);
    return done;
  }

  Result<void> set_mode(const std::string& path, uint32_t mode) const {
    return set_mode_at(root_, path, mode);
  }

 private:
  // The special bits stay as the host has them.
  static Result<void> set_mode_at(int start, const std::string& path, uint32_t mode) {
    const UniqueFd directory = TRY(open_directory(start, path));
    const uint32_t special = TRY(status_at(directory.get())).mode & (S_ISGID | S_ISVTX);
    return checked(fchmod(directory.get(), special | (mode & ACCESSPERMS)));
  }

  static void remove_draft(int parent) {
    if (unlinkat(parent, kDraftName, 0) != 0) unlinkat(parent, kDraftName, AT_REMOVEDIR);
  }

  static Result<void> check_absent(int parent, const std::string& name) {
    const Result<Status> now = status_at(parent, name);
    if (now.failed_with(ENOENT)) return {};
    return now.ok() ? kOvertaken : now.error();
  }

  // A file that takes the place of a directory comes after its removal.
  static Result<void> check_unchanged(int parent, const Change& change) {
    const Result<Status> now = status_at(parent, name_of(change.path));
    if (now.failed_with(ENOENT))
      return !change.before || change.was_directory() ? Result<void>() : kOvertaken;
    if (!now.ok()) return now.error();
    if (change.was_directory()) return now->type() == S_IFDIR ? Result<void>() : kOvertaken;
    return change.before && is_still(base_for("", *change.before), *now) ? Result<void>()
                                                                         : kOvertaken;
  }

  // When root applies a layer, files stay with those who had them, or who have their directory.
  static void pass_on_owner(int parent, const std::string& name,
                            const std::optional<Status>& before) {
    const Result<Status> model = before ? *before : status_at(parent);
    if (!model.ok() || (!before && geteuid() != 0)) return;
    // Others may not be able to, and then it is theirs.
    ignore(checked(fchownat(parent, name.c_str(), model->uid, model->gid, AT_SYMLINK_NOFOLLOW)));
  }

  static Result<void> make_directory(int parent, const std::string& name, uint32_t mode) {
    TRY(checked(mkdirat(parent, name.c_str(), mode)));
    pass_on_owner(parent, name, std::nullopt);
    return {};
  }

  // One that was made to hold a mount point is not listed as a change.
  Result<UniqueFd> provide_parents(const std::string& path) const {
    auto found = open_directory(root_, path);
    if (!found.failed_with(ENOENT) || path.empty()) return found;
    const UniqueFd parent = TRY(provide_parents(directory_of(path)));
    TRY(make_directory(parent.get(), name_of(path), ACCESSPERMS));
    return open_directory(parent.get(), name_of(path));
  }

  bool link_to_twin(int parent, const File& file) const {
    const auto twin = linked_.find(file.key);
    if (twin == linked_.end()) return false;
    const auto home = open_directory(root_, directory_of(twin->second));
    return home.ok() &&
           linkat(home->get(), name_of(twin->second).c_str(), parent, kDraftName, 0) == 0;
  }

  Result<void> draft(int parent, const Change& change) const {
    const File& file = *change.after;
    remove_draft(parent);
    if (change.is_directory()) {
      TRY(make_directory(parent, kDraftName, S_IRWXU));
      return set_mode_at(parent, kDraftName, file.mode | S_IRWXU);
    }
    if (link_to_twin(parent, file)) return {};
    if (file.type() == S_IFLNK) {
      TRY(checked(symlinkat(file.link_target.c_str(), parent, kDraftName)));
      pass_on_owner(parent, kDraftName, change.before);
      return {};
    }
    const UniqueFd contents = TRY(view_.open_contents(file));
    const UniqueFd copy = TRY(create_file(parent, kDraftName));
    TRY(copy_contents(contents.get(), copy.get()));
    pass_on_owner(parent, kDraftName, change.before);
    ignore(set_modified(copy.get(), file.modified));  // A record's time may be nonsense.
    return checked(fchmod(copy.get(), file.mode & ACCESSPERMS));
  }

  const View& view_;
  int root_;
  std::map<std::string, std::string> linked_;  // Where each stub has been put.
};

class Application {
 public:
  Application(const View& view, int root, const Consent& consent)
      : view_(view), writer_(view, root), consent_(consent) {}

  Applied run(std::vector<Change>& changes) && {
    for (Change& change : changes) screen(change);
    for (auto change = changes.rbegin(); change != changes.rend(); ++change) clear_away(*change);
    for (Change& change : changes) {
      if (change.after && !change.stays_directory() && !is_barred(change.path)) {
        note(change, writer_.put(change));
      }
    }
    for (auto change = changes.rbegin(); change != changes.rend(); ++change) {
      if (change->is_directory() && !is_barred(change->path)) {
        note(*change, writer_.set_mode(change->path, change->after->mode));
      }
    }
    for (const Change& change : changes) {
      if (!is_barred(change.path) && !not_empty_.contains(change.path)) ++applied_.count;
    }
    return std::move(applied_);
  }

 private:
  [[nodiscard]] std::optional<Objection> objection_to(const Change& change) const {
    if (change.error != 0) return Objection::kFailed;
    if (change.is_reserved) return Objection::kReserved;
    if (change.is_hidden) return Objection::kHidden;
    if ((change.is_protected || change.has_hidden_name) && !is_named(change))
      return Objection::kNeedsName;
    if (change.controls_git && !consent_.allows_git_files) return Objection::kGitFile;
    if (change.is_conflict && !consent_.overwrites_conflicts) return Objection::kConflict;
    if (change.untracks_hidden && !consent_.overwrites_conflicts) return Objection::kUntracksHidden;
    return std::nullopt;
  }

  // Naming a file also names the new directories that it needs.
  [[nodiscard]] bool is_named(const Change& change) const {
    return std::ranges::any_of(consent_.paths, [&](const std::string& path) {
      return path == change.path || (change.is_directory() && is_at_or_below(path, change.path));
    });
  }

  void screen(const Change& change) {
    if (is_barred(change.path)) return;
    if (const auto objection = objection_to(change)) refuse(change, *objection);
  }

  void clear_away(Change& change) {
    const bool must_go =
        change.before && (!change.after || change.was_directory() != change.is_directory());
    if (!must_go || is_barred(change.path)) return;
    const Result<void> removed = writer_.remove(change);
    // What is left in it has been refused, or was never the sandbox's to remove.
    if (removed.failed_with(ENOTEMPTY) && !change.after) {
      not_empty_.insert(change.path);
    } else {
      note(change, removed);
    }
  }

  void note(Change& change, const Result<void>& outcome) {
    if (outcome.ok()) return;
    change.error = outcome.error();
    refuse(change, change.error == kOvertaken ? Objection::kConflict : Objection::kFailed);
  }

  void refuse(const Change& change, Objection objection) {
    applied_.refused.push_back({change, objection});
    barred_.emplace(change.path, !change.stays_directory());
    // References, their packed list and the index only make sense together.
    const std::optional<std::string> git = git_directory_of(view_, change.path);
    if (!git || objection == Objection::kGitFile) return;
    applied_.refused.back().holds_back_git = true;
    barred_[*git] = true;
  }

  [[nodiscard]] bool is_barred(const std::string& path) const {
    if (barred_.empty()) return false;
    for (std::string above = path; !above.empty(); above = directory_of(above)) {
      const auto found = barred_.find(above);
      if (found != barred_.end() && (found->second || above == path)) return true;
    }
    return false;
  }

  const View& view_;
  Writer writer_;
  const Consent& consent_;
  std::map<std::string, bool> barred_;  // And whether that holds for what is below.
  std::set<std::string> not_empty_;
  Applied applied_;
};

Outcome<void> check_paths(const std::vector<std::string>& paths,
                          const std::vector<Change>& changes) {
  for (const std::string& path : paths) {
    const auto is_there = [&](const Change& change) { return is_at_or_below(change.path, path); };
    if (path.empty() || std::ranges::any_of(changes, is_there)) continue;
    return Failure{fmt::format("the layer has no change at {}, so nothing was applied", path)};
  }
  return {};
}

Outcome<UniqueFd> lock_workspace(const View& view) {
  const std::string& path = view.description().source;
  UniqueFd root = TRY(open_directory(view.host()->root().fd(), "").context("cannot open " + path));
  if (flock(root.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    return Failure{fmt::format("{} is locked, perhaps by another cordon apply; try again", path)};
  }
  return root;
}

}  // namespace

Outcome<Applied> apply(Layer& layer, const Consent& consent) {
  const std::optional<size_t> index = layer.workspace_tree();
  const std::optional<View> view = index ? TRY(View::open(layer, *index)) : std::nullopt;
  if (!view) {
    TRY(check_paths(consent.paths, {}));
    return Applied{};
  }
  const UniqueFd root = TRY(lock_workspace(*view));
  const auto sync = [](int fd) { return checked(syncfs(fd)).context("cannot write to the disk"); };
  // From here on, the host's ctimes no longer tell whose a change is.
  TRY(end_run(layer));
  TRY(sync(view->upper_fd()));

  std::vector<Change> changes = TRY(list_changes(layer, *view, {consent.paths}));
  TRY(check_paths(consent.paths, changes));
  Applied applied = Application(*view, root.get(), consent).run(changes);
  TRY(sync(root.get()));

  changes = TRY(list_changes(layer, *view));
  TRY(prune(*view, changes).context("cannot write to the layer " + layer.path()));
  TRY(end_run(layer));
  return applied;
}

}  // namespace cordon::layer
