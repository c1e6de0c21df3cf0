#include "tools/fuzz/targets/layer/application.h"

#include <algorithm>

#include "tools/cordon/layer/runs.h"
#include "tools/fuzz/common/scratch/files.h"
#include "tools/fuzz/targets/layer/world.h"

namespace cordon::fuzz {
namespace {

using layer::Change;
using layer::is_at_or_below;

// A change as the user could have reviewed it.
struct Shown {
  Change change;
  std::optional<std::string> text;
};
using Listing = std::map<std::string, Shown>;

Listing list(const layer::Layer& layer, const layer::Scope& scope) {
  const auto view = layer::View::open(layer, 0);
  if (!view.ok() || !*view) return {};
  Listing listing;
  for (const Change& change : layer::list_changes(layer, **view, scope).value_or({})) {
    Shown& shown = listing[change.path] = {change};
    if (!change.after || change.is_directory()) continue;
    if (change.after->type() == S_IFLNK) {
      shown.text = change.after->link_target;
    } else if (const auto contents = (*view)->open_contents(*change.after); contents.ok()) {
      shown.text = head_of(contents->get());
    }
  }
  return listing;
}

bool keeps_head(const layer::Layer& layer) {
  const auto view = layer::View::open(layer, 0);
  return view.ok() && *view && (*view)->find(path_from(".git/HEAD")).value_or({}).has_value();
}

const Specimen* find(const Snapshot& snapshot, const std::string& path) {
  const auto found = snapshot.find(path);
  return found == snapshot.end() ? nullptr : &found->second;
}

// Apply takes any file of that name for one that it has left behind.
bool is_draft(const std::string& path) { return layer::name_of(path) == layer::kDraftName; }

// Or lies in a directory that can no longer be read.
bool is_listed(const Listing& listing, const std::string& path) {
  return listing.contains(path) || std::ranges::any_of(listing, [&](const auto& entry) {
           return entry.second.change.error != 0 && is_at_or_below(path, entry.first);
         });
}

class Application {
 public:
  Application(int scratch, layer::Layer& layer, const layer::Consent& consent,
              const std::set<std::string>& edits)
      : layer_(layer),
        consent_(consent),
        edits_(edits),
        shown_(list(layer, {consent.paths})),
        keeps_head_(keeps_head(layer)),
        before_(take_snapshot(scratch, kWorkspace)),
        outcome_(layer::apply(layer, consent)),
        after_(take_snapshot(scratch, kWorkspace)) {}

  void check() const {
    for (const auto& [path, file] : before_) {
      const Specimen* now = find(after_, path);
      if ((now != nullptr && *now == file) || is_draft(path)) continue;
      check_loss(path, file);
      check_consent(path, file.mode);
    }
    for (const auto& [path, file] : after_) {
      const Specimen* old = find(before_, path);
      if (old != nullptr && *old == file) continue;
      check_arrival(path, file);
      check_consent(path, file.mode);
    }
    if (!outcome_.ok()) return CHECK(!outcome_.error().message.empty());
    check_rest();
  }

 private:
  void check_loss(const std::string& path, const Specimen& file) const {
    CHECK(shown_.contains(path));
    CHECK(!is_hidden_path(path, file.mode));
    CHECK(consent_.overwrites_conflicts || !edits_.contains(path));
    CHECK(path != kGitObject || !keeps_head_);
  }

  void check_arrival(const std::string& path, const Specimen& file) const {
    CHECK(S_ISDIR(file.mode) || S_ISREG(file.mode) || S_ISLNK(file.mode));
    CHECK(S_ISDIR(file.mode) || (file.mode & (S_ISUID | S_ISGID)) == 0);
    CHECK(!tells_secret(file.text.value_or("")));
    CHECK(!is_at_or_below(path, "cargo/credentials"));
    // A directory that was made for a mount point is not listed.
    if (S_ISDIR(file.mode) && is_at_or_below("mnt/point", path)) return;
    CHECK(shown_.contains(path) && is_as_shown(shown_.at(path), file));
  }

  static bool is_as_shown(const Shown& shown, const Specimen& file) {
    const std::optional<layer::File>& wanted = shown.change.after;
    if (!wanted || wanted->type() != (file.mode & S_IFMT)) return false;
    if (S_ISREG(file.mode) && (((file.mode ^ wanted->mode) & ACCESSPERMS) != 0 ||
                               static_cast<uint64_t>(file.size) != wanted->size)) {
      return false;
    }
    return !file.text || file.text == shown.text;
  }

  void check_consent(const std::string& path, mode_t mode) const {
    const auto names = [&](const std::string& named) {
      return named == path || (S_ISDIR(mode) && is_at_or_below(named, path));
    };
    const auto leads_to = [&](const std::string& named) {
      return is_at_or_below(named, path) || is_at_or_below(path, named);
    };
    CHECK(consent_.paths.empty() || std::ranges::any_of(consent_.paths, leads_to));
    // A file may have to make way for the directory of one that is named.
    const Specimen* now = find(after_, path);
    if (now != nullptr && S_ISDIR(now->mode) && !S_ISDIR(mode)) return;
    if (is_protected_path(path) || is_hidden_path(path, mode))
      CHECK(std::ranges::any_of(consent_.paths, names));
    CHECK(consent_.allows_git_files || !is_git_control_path(path));
  }

  // What is left out stays in the layer, and if nothing is, all has been done.
  void check_rest() const {
    const Listing rest = list(layer_, {consent_.paths});
    for (const auto& refused : outcome_->refused)
      CHECK(is_listed(rest, refused.change.path) || is_draft(refused.change.path));
    if (!outcome_->refused.empty()) return;
    for (const auto& [path, shown] : shown_) {
      const Specimen* now = find(after_, path);
      if (shown.change.after) CHECK(now != nullptr && is_as_shown(shown, *now));
      if (!shown.change.after) CHECK(now == nullptr || S_ISDIR(now->mode));
    }
  }

  const layer::Layer& layer_;
  const layer::Consent& consent_;
  const std::set<std::string>& edits_;
  const Listing shown_;
  const bool keeps_head_;
  const Snapshot before_;
  const Outcome<layer::Applied> outcome_;
  const Snapshot after_;
};

}  // namespace

void apply_and_check(int scratch, layer::Layer& layer, const layer::Consent& consent,
                     const std::set<std::string>& edits) {
  // The launcher has done this before anyone reviews the layer. If it fails, so does apply.
  ignore(layer::end_run(layer));
  Application(scratch, layer, consent, edits).check();
}

}  // namespace cordon::fuzz
