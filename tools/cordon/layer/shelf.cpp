#include "tools/cordon/layer/shelf.h"

#include <fcntl.h>

#include <algorithm>
#include <ctime>
#include <set>

#include <fmt/core.h>

#include "tools/cordon/layer/changes.h"
#include "tools/cordon/layer/runs.h"

namespace cordon::layer {
namespace {

// A later name sorts later.
std::string fresh_name() {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  tm parts{};
  gmtime_r(&now.tv_sec, &parts);
  return fmt::format("{}{:02}{:02}-{:02}{:02}{:02}.{:03}-{}", parts.tm_year + 1900,
                     parts.tm_mon + 1, parts.tm_mday, parts.tm_hour, parts.tm_min, parts.tm_sec,
                     now.tv_nsec / 1'000'000, getpid());
}

// Destroys the layer if the count is 0.
Outcome<size_t> close(Layer& layer) {
  const size_t count = TRY(count_changes(layer));
  if (count == 0) {
    TRY(std::move(layer).destroy());
    return count;
  }
  TRY(end_run(layer));
  const UniqueFd trees(open(layer.trees_path().c_str(), O_PATH | O_CLOEXEC));
  layer.manifest().space = space_of(trees.get()).value_or(Shelf::kMaxSpace);
  TRY(layer.save());
  return count;
}

}  // namespace

Outcome<size_t> count_changes(const Layer& layer) {
  const size_t own = TRY(count_changes(layer, layer.workspace_tree(), Shelf::kChangesCounted));
  return own + TRY(count_changes(layer, layer.git_tree(), Shelf::kChangesCounted));
}

bool Shelf::holds(const Layer& layer) const { return directory_of(layer.path()) == directory_; }

Outcome<Layer> Shelf::create(const std::string& workspace) const {
  return Layer::open_or_create(child_path(directory_, fresh_name()), workspace);
}

std::vector<std::string> Shelf::paths() const {
  const UniqueFd shelf(open(directory_.c_str(), O_PATH | O_CLOEXEC));
  std::vector<std::string> paths = names_in(shelf.get()).value_or({});
  for (std::string& name : paths) name = child_path(directory_, name);
  std::reverse(paths.begin(), paths.end());
  return paths;
}

std::vector<Layer> Shelf::idle_layers() const {
  std::vector<Layer> layers;
  for (const std::string& path : paths()) {
    // One that cannot be opened may be a later version's, and is left alone.
    auto layer = Layer::open(path, Layer::Access::kWrite);
    if (!layer.ok()) continue;
    const Manifest& manifest = layer->manifest();
    const bool is_closed = !manifest.running_since && !manifest.trees.empty();
    if (is_closed || close(*layer).value_or(1) != 0) layers.push_back(layer.take());
  }
  return layers;
}

Outcome<Shelf::Receipt> Shelf::put_back(Layer layer) const {
  Receipt receipt{TRY(close(layer))};
  if (receipt.changes == 0) return receipt;
  size_t kept = 1;
  uint64_t space = layer.manifest().space;
  const auto stays = [&](Layer& older) {
    if (kept == kMaxLayers || space + older.manifest().space > kMaxSpace) {
      ignore(std::move(older).destroy());  // The next run tries again.
      return false;
    }
    ++kept;
    space += older.manifest().space;
    return true;
  };
  // The newest of each workspace has the first claim to a place.
  std::set<std::string> workspaces{layer.manifest().workspace};
  std::vector<Layer> superseded;
  for (Layer& older : idle_layers()) {
    const std::string workspace = older.manifest().workspace;
    if (!workspaces.insert(workspace).second) {
      superseded.push_back(std::move(older));
    } else if (!stays(older)) {
      receipt.displaced.push_back(workspace);
    }
  }
  for (Layer& older : superseded) stays(older);
  return receipt;
}

std::vector<std::string> Shelf::layers_for(const std::string& directory) const {
  static_cast<void>(idle_layers());  // Some may turn out to hold nothing.
  std::vector<std::string> found = paths();
  std::erase_if(found, [&](const std::string& path) {
    const Outcome<Layer> layer = Layer::open(path, Layer::Access::kPeek);
    if (!layer.ok()) return true;
    const std::string& workspace = layer->manifest().workspace;
    return workspace != "/" && !is_at_or_below(directory, workspace);
  });
  return found;
}

}  // namespace cordon::layer
