#include "tools/cordon/cli/keeper.h"

#include <algorithm>

#include <fmt/core.h>

#include "platform/base/log.h"
#include "tools/cordon/layer/runs.h"
#include "tools/cordon/text/text.h"

namespace cordon::cli {
namespace {

using Origin = Layout::Origin;

// /tmp and /dev/shm start out empty each time, as after a boot.
bool can_be_stored(const Layout::Entry& entry) {
  if (const control::HostTree* tree = entry.host_tree())
    return tree->sharing == control::Sharing::kCopyOnWrite;
  return std::holds_alternative<control::Tmpfs>(entry.mount.source) &&
         entry.origin != Origin::kEssential;
}

// Or its git directory.
bool is_private_workspace(const Layout::Entry& entry) {
  return entry.origin == Origin::kWorkspace && entry.host_tree() != nullptr && can_be_stored(entry);
}

layer::StoredTree describe(const Layout::Entry& tree, const Plan& plan) {
  const Layout& layout = plan.layout;
  const gofer::Export& source = tree.source;
  layer::StoredTree stored{tree.mount.path, source.path, source.hidden, source.public_only,
                           source.rules};
  stored.is_git_directory = is_private_workspace(tree) && tree.mount.path != plan.workspace;
  for (const Layout::Entry& entry : layout.entries()) {
    const control::Mount& mount = entry.mount;
    if (layout.is_needed(entry) && mount.path != tree.mount.path &&
        layout.tree_at(parent_path(mount.path)) == &tree) {
      stored.prepared.push_back(relative_path(mount.path, tree.mount.path));
    }
  }
  return stored;
}

}  // namespace

Outcome<Keeper> Keeper::open(Plan& plan, const SandboxOptions& options, bool is_watched) {
  Keeper keeper;
  keeper.is_watched_ = is_watched;
  const bool could_lose_work = std::ranges::any_of(plan.layout.entries(), is_private_workspace);
  if (!plan.own.layer.empty()) {
    layer::Layer layer = TRY(layer::Layer::open_or_create(plan.own.layer, plan.workspace));
    if (!could_lose_work && TRY(layer::count_changes(layer)) != 0) {
      return Failure{
          fmt::format("the layer {} has changes to the workspace, which need --workspace cow; or "
                      "apply them first",
                      layer.path())};
    }
    TRY(keeper.use(std::move(layer), plan));
    return keeper;
  }
  if (!is_watched || !could_lose_work || !options.layer.empty() || plan.own.shelf.empty())
    return keeper;
  keeper.shelf_.emplace(plan.own.shelf);
  const Outcome<void> used = keeper.use(keeper.shelf_->create(plan.workspace), plan);
  if (!used.ok()) plan.warnings.push_back("changes will not be kept: " + used.error().message);
  return keeper;
}

Outcome<void> Keeper::use(Outcome<layer::Layer> opened, Plan& plan) {
  layer::Layer layer = TRY(opened);
  std::vector<Layout::Entry*> entries;
  std::vector<layer::StoredTree> trees;
  for (Layout::Entry& entry : plan.layout.entries()) {
    if (!(shelf_ ? is_private_workspace(entry) : can_be_stored(entry))) continue;
    entries.push_back(&entry);
    trees.push_back(describe(entry, plan));
  }
  const std::vector<std::string> names = TRY(layer::begin_run(layer, trees));
  for (size_t i = 0; i < names.size(); ++i)
    entries[i]->mount.store = control::Store{.name = names[i]};
  layer_.emplace(std::move(layer));
  return {};
}

Outcome<std::optional<std::string>> Keeper::close() {
  if (!layer_) return std::nullopt;
  const std::string workspace = layer_->manifest().workspace;
  const std::string operand = shelf_ ? "" : " " + shell_quoted(layer_->path());
  size_t count = 0;
  if (shelf_) {
    const auto receipt = TRY(shelf_->put_back(*std::exchange(layer_, std::nullopt)));
    for (const std::string& other : receipt.displaced) {
      log_line("to make room, dropped the changes that were set aside for " + shell_quoted(other));
    }
    count = receipt.changes;
  } else {
    TRY(layer::end_run(*layer_));
    if (is_watched_) count = TRY(layer::count_changes(*layer_));
    layer_.reset();
  }
  if (count == 0) return std::nullopt;
  return fmt::format(
      "{0}{1} change{2} to {3} {4} set aside; see cordon diff{5}, then cordon apply{5}",
      count < layer::Shelf::kChangesCounted ? "" : "at least ", count, count == 1 ? "" : "s",
      workspace, count == 1 ? "is" : "are", operand);
}

}  // namespace cordon::cli
