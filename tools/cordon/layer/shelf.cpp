#include "tools/cordon/layer/shelf.h"

#include <fcntl.h>

#include <algorithm>
#include <ctime>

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
  TRY(renew_bases(layer));
  const size_t count = TRY(count_changes(layer));
  if (count == 0) {
    TRY(std::move(layer).destroy());
    return count;
  }
  const UniqueFd trees(open(layer.trees_path().c_str(), O_PATH | O_CLOEXEC));
  layer.manifest().space = space_of(trees.get()).value_or(Shelf::kMaxSpace);
  TRY(layer.save());
  return count;
}

}  // namespace

Outcome<size_t> count_changes(const Layer& layer) {
  const std::optional<size_t> index = layer.workspace_tree();
  const std::optional<View> view = index ? TRY(View::open(layer, *index)) : std::nullopt;
  if (!view) return size_t{0};
  const auto changes = TRY(list_changes(layer, *view, {.limit = Shelf::kChangesCounted}));
  const bool is_only_refreshed = std::ranges::all_of(changes, [](const Change& change) {
    return change.before && change.after && change.path.starts_with(".git/") &&
           change.path.ends_with("/index");
  });
  return is_only_refreshed ? 0 : changes.size();
}

bool Shelf::holds(const Layer& layer) const { return directory_of(layer.path()) == directory_; }

Outcome<Layer> Shelf::create(const std::string& workspace) const {
  return Layer::open_or_create(child_path(directory_, fresh_name()), workspace);
}

std::vector<Layer> Shelf::idle_layers() const {
  const UniqueFd shelf(open(directory_.c_str(), O_PATH | O_CLOEXEC));
  const std::vector<std::string> names = names_in(shelf.get()).value_or({});
  std::vector<Layer> layers;
  for (auto name = names.rbegin(); name != names.rend(); ++name) {
    // One that cannot be opened may be a later version's, and is left alone.
    auto layer = Layer::open(child_path(directory_, *name), Layer::Access::kWrite);
    if (!layer.ok()) continue;
    const Manifest& manifest = layer->manifest();
    const bool is_closed = !manifest.running_since && !manifest.trees.empty();
    if (is_closed || close(*layer).value_or(1) != 0) layers.push_back(layer.take());
  }
  return layers;
}

Outcome<size_t> Shelf::put_back(Layer layer) const {
  const size_t count = TRY(close(layer));
  if (count == 0) return count;
  size_t kept = 1;
  uint64_t space = layer.manifest().space;
  for (Layer& older : idle_layers()) {
    if (kept < kMaxLayers && space + older.manifest().space <= kMaxSpace) {
      ++kept;
      space += older.manifest().space;
    } else {
      ignore(std::move(older).destroy());  // The next run tries again.
    }
  }
  return count;
}

std::vector<std::string> Shelf::layers_for(const std::string& directory) const {
  std::vector<std::string> paths;
  for (const Layer& layer : idle_layers()) {
    const std::string& workspace = layer.manifest().workspace;
    if (workspace == "/" || is_at_or_below(directory, workspace)) paths.push_back(layer.path());
  }
  return paths;
}

}  // namespace cordon::layer
