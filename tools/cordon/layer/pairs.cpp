#include "tools/cordon/layer/pairs.h"

#include <climits>

namespace cordon::layer {
namespace {

// There is room left for a draft's name, or a record's.
constexpr size_t kMaxPathSize = PATH_MAX - 64;

bool is_ordinary(uint32_t type) { return type == S_IFDIR || type == S_IFREG || type == S_IFLNK; }

class Walk {
 public:
  Walk(const View& view, FunctionRef<Next(const Pair&)> visit) : view_(view), visit_(visit) {}

  Result<void> enter(const Pair& directory, size_t depth) {
    if (depth >= kMaxDepth) return Errno{ENAMETOOLONG};
    std::map<std::string, Pair> pairs = TRY(list(directory));
    for (auto& [name, pair] : pairs) {
      if (is_stopped_) break;
      pair.path = child_path(directory.path, name);
      if (pair.path.size() > kMaxPathSize) pair.error = {ENAMETOOLONG};
      if (pair.after && !is_ordinary(pair.after->type())) {
        if (pair.before && !is_ordinary(pair.before->type())) continue;
        pair.after.reset();
      }
      if (pair.before || pair.after || pair.is_hidden || pair.error != 0) step(pair, depth);
    }
    return {};
  }

 private:
  void step(Pair& pair, size_t depth) {
    const Next next = visit_(pair);
    is_stopped_ = next == Next::kStop;
    if (next != Next::kEnter || pair.error != 0 || !(pair.was_directory() || pair.is_directory())) {
      return;
    }
    const Result<void> entered = enter(pair, depth + 1);
    if (entered.ok()) return;
    pair.error = entered.error();
    is_stopped_ = visit_(pair) == Next::kStop;
  }

  static void set_before(Pair& pair, const Result<HostEntry>& entry) {
    if (!entry.ok()) {
      pair.error = entry.error();
      return;
    }
    pair.before = entry->status;
    pair.is_hidden = entry->is_hidden;
  }

  // Where a directory is merged with the host's own, what the layer does not name is the same.
  Result<std::map<std::string, Pair>> list(const Pair& directory) const {
    const bool is_in_place =
        directory.stays_directory() && directory.after->lower == directory.path;
    std::map<std::string, Pair> pairs;
    if (directory.is_directory()) {
      auto entries =
          TRY(is_in_place ? view_.own_entries(*directory.after) : view_.entries(*directory.after));
      for (auto& [name, entry] : entries) {
        Pair& pair = pairs[name];
        if (is_in_place) set_before(pair, view_.on_host(child_path(directory.path, name)));
        if (!entry.ok()) pair.error = entry.error();
        if (entry.ok()) pair.after = entry.take();
      }
    }
    if (directory.was_directory() && !is_in_place) {
      const auto entries = TRY(view_.host_entries(directory.path));
      for (const auto& [name, entry] : entries) set_before(pairs[name], entry);
    }
    return pairs;
  }

  const View& view_;
  FunctionRef<Next(const Pair&)> visit_;
  bool is_stopped_ = false;
};

}  // namespace

Result<void> walk_pairs(const View& view, FunctionRef<Next(const Pair&)> visit) {
  Pair root;
  root.after = TRY(view.root());
  root.before = TRY(view.on_host("")).status;
  if (root.is_directory()) return Walk(view, visit).enter(root, 0);
  visit(root);
  return {};
}

Result<bool> differs(const View& view, const Pair& pair) {
  if (!pair.before || !pair.after || pair.before->type() != pair.after->type()) return true;
  const Status& before = *pair.before;
  const File& after = *pair.after;
  if (after.type() != S_IFREG) return before.link_target != after.link_target;
  if (((before.mode ^ after.mode) & ACCESSPERMS) != 0 || before.size != after.size) return true;
  if (!after.upper && after.lower == pair.path) return false;
  const UniqueFd old_contents = TRY(view.open_on_host(pair.path));
  const UniqueFd new_contents = TRY(view.open_contents(after));
  return !TRY(have_same_contents(old_contents.get(), new_contents.get()));
}

}  // namespace cordon::layer
