#include "tools/cordon/layer/changes.h"

#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "gofer/server/git_files.h"
#include "tools/cordon/layer/bases.h"
#include "tools/cordon/layer/repository.h"

namespace cordon::layer {
namespace {

using Effect = gofer::Rule::Effect;

// A few records can make the same large directory of the host's appear in any number of places.
constexpr uint64_t kMaxMemory = kGiB;

size_t footprint(const Change& change) {
  size_t size = sizeof change + 2 * change.path.size();
  if (change.before) size += change.before->link_target.size();
  if (change.after)
    size += change.after->link_target.size() + change.after->lower.value_or("").size();
  return size;
}

class Survey {
 public:
  Survey(const Layer& layer, const View& view, const Scope& scope) : view_(view), scope_(scope) {
    if (layer.is_workspace(view.description())) bases_.emplace(layer.manifest(), view);
    for (const std::string& path : view.description().prepared) {
      prepared_.insert(path);
      for (std::string above = directory_of(path); !above.empty(); above = directory_of(above)) {
        prepared_directories_.insert(above);
      }
    }
  }

  Next visit(const Pair& pair) {
    const bool is_included = scope_.includes(pair.path);
    if (!is_included && !scope_.leads_through(pair.path)) return Next::kPassOver;
    if (!changes_.empty() && changes_.back().path == pair.path) {
      changes_.back().error = pair.error;
    } else if (is_included || !pair.was_directory() || pair.error != 0) {
      consider(pair);
    }
    return changes_.size() >= scope_.limit || is_too_large() ? Next::kStop : Next::kEnter;
  }

  [[nodiscard]] bool is_too_large() const { return memory_ > kMaxMemory; }

  std::vector<Change> finish() && {
    std::erase_if(changes_, [&](const Change& change) {
      return change.is_removal() && still_needed_.contains(change.path);
    });
    return std::move(changes_);
  }

 private:
  void consider(const Pair& pair) {
    Change change{pair};
    const Base base = bases_ ? bases_->of(pair) : plain_base(pair);
    if (pair.is_removal() && is_unseen(base, pair)) return spare(pair.path);
    // The host may have come to need an object that the sandbox's git found no use for. A
    // directory that cannot be read may hold new ones.
    if (pair.before && pair.error == 0 && is_git_object(view_, pair.path)) return spare(pair.path);
    if (change.error == 0) {
      const Result<bool> changed = is_change(base, pair);
      if (!changed.value_or(true)) return;
      if (!changed.ok()) change.error = changed.error();
    }
    change.is_conflict = change.error == 0 && is_conflict(base, pair);
    if (bases_) judge(change);
    memory_ += footprint(change);
    changes_.push_back(std::move(change));
  }

  static Base plain_base(const Pair& pair) {
    return pair.before ? base_for(pair.path, *pair.before) : Base{};
  }

  [[nodiscard]] Result<bool> is_change(const Base& base, const Pair& pair) const {
    if (pair.stays_directory()) return has_new_mode(base, pair);
    if (pair.after && prepared_.contains(pair.path)) return false;
    if (!pair.before && pair.is_directory() && prepared_directories_.contains(pair.path))
      return false;
    return is_refreshed_index(base, pair) ? false : differs(view_, pair);
  }

  // Git rewrites its index whenever it looks at the files.
  [[nodiscard]] bool is_refreshed_index(const Base& base, const Pair& pair) const {
    if (!pair.before || !pair.after || !is_index(view_, pair.path)) return false;
    const uint64_t staged = digest_of(view_, pair.path, view_.open_contents(*pair.after));
    return staged != 0 && (staged == base.digest ||
                           staged == digest_of(view_, pair.path, view_.open_on_host(pair.path)));
  }

  // The file stays, and so must the directories that hold it.
  void spare(const std::string& path) {
    for (std::string above = directory_of(path); !above.empty(); above = directory_of(above)) {
      if (!still_needed_.insert(above).second) break;
    }
  }

  void judge(Change& change) const {
    const gofer::Tree& host = *view_.host();
    const std::vector<std::string> names = names_of(change.path);
    const gofer::Spot spot = host.spot(names);
    change.is_reserved = spot.is_concealed() || name_of(change.path) == kDraftName;
    if (change.before) {
      const uint32_t type = change.before->type();
      change.is_protected = spot.is_protected(type) || host.protects(*change.before);
      change.controls_git = controls_git(names, type);
    }
    if (!change.after) return;
    const uint32_t type = change.after->type();
    const auto diverts = [&](Effect effect) { return type == S_IFLNK && spot.leads_to(effect); };
    change.is_reserved |= diverts(Effect::kConceal);
    change.has_hidden_name =
        spot.is_hidden(type == S_IFDIR ? S_IFDIR : S_IFREG) || diverts(Effect::kHide);
    change.is_protected |= spot.is_protected(type) || diverts(Effect::kProtect);
    change.controls_git |= controls_git(names, type);
    change.untracks_hidden = change.path == kIndexPath && forgets_hidden_file(view_, *change.after);
  }

  // As the host is now, which catches the making of a git directory, or as it would be.
  [[nodiscard]] bool controls_git(gofer::Names path, uint32_t type) const {
    const auto has_head = [&](gofer::Names directory) {
      return view_.host()->has_entry(directory, "HEAD");
    };
    const auto will_have_head = [&](gofer::Names directory) {
      std::vector<std::string> head(directory.begin(), directory.end());
      head.emplace_back("HEAD");
      const auto found = view_.find(head);
      return has_head(directory) || !found.ok() || found->has_value();
    };
    return gofer::controls_git(path, type, has_head) ||
           gofer::controls_git(path, type, will_have_head);
  }

  const View& view_;
  const Scope& scope_;
  std::optional<Bases> bases_;
  std::set<std::string> prepared_;
  std::set<std::string> prepared_directories_;
  std::set<std::string> still_needed_;
  std::vector<Change> changes_;
  uint64_t memory_ = 0;
};

}  // namespace

bool Scope::includes(const std::string& path) const {
  return paths.empty() || std::ranges::any_of(paths, [&](const std::string& top) {
           return is_at_or_below(path, top);
         });
}

bool Scope::leads_through(const std::string& path) const {
  return std::ranges::any_of(paths,
                             [&](const std::string& top) { return is_at_or_below(top, path); });
}

Outcome<std::vector<Change>> list_changes(const Layer& layer, const View& view,
                                          const Scope& scope) {
  Survey survey(layer, view, scope);
  TRY(walk_pairs(view, [&](const Pair& pair) {
        return survey.visit(pair);
      }).context("cannot read the layer " + layer.path()));
  if (survey.is_too_large()) {
    return Failure{fmt::format("the layer {} has too many changes to list; name some of its paths",
                               layer.path())};
  }
  return std::move(survey).finish();
}

Outcome<size_t> count_changes(const Layer& layer, std::optional<size_t> tree, size_t limit) {
  const std::optional<View> view = tree ? TRY(View::open(layer, *tree)) : std::nullopt;
  return view ? TRY(list_changes(layer, *view, {.limit = limit})).size() : 0;
}

}  // namespace cordon::layer
