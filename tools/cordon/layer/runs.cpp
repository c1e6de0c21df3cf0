#include "tools/cordon/layer/runs.h"

#include <algorithm>
#include <ctime>

#include <fmt/core.h>

#include "tools/cordon/layer/bases.h"
#include "tools/cordon/layer/repository.h"
#include "tools/cordon/layer/upkeep.h"

namespace cordon::layer {
namespace {

// Files are stamped by a clock that lags by up to a tick. Once that has caught up, whatever
// changes gets a ctime no earlier than `start`.
void await_file_clock(gofer::Time start) {
  constexpr timespec kNap{0, 500'000};
  constexpr int kMostNaps = 100;  // The clock may have been set back.
  for (int naps = 0; naps < kMostNaps; ++naps) {
    timespec now{};
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    if (std::tie(now.tv_sec, now.tv_nsec) >= std::tie(start.seconds, start.nanoseconds)) return;
    nanosleep(&kNap, nullptr);
  }
}

std::string enroll(std::vector<StoredTree>& known, StoredTree tree) {
  auto place = std::ranges::find_if(known, [&](const StoredTree& old) {
    return old.target == tree.target && old.source == tree.source;
  });
  if (place == known.end()) place = known.emplace(known.end());
  // What was made for an earlier sandbox is still there.
  for (const std::string& path : place->prepared) {
    if (std::ranges::count(tree.prepared, path) == 0) tree.prepared.push_back(path);
  }
  *place = std::move(tree);
  return std::to_string(place - known.begin());
}

Outcome<std::optional<View>> view_of_workspace(const Layer& layer) {
  const std::optional<size_t> index = layer.workspace_tree();
  return index ? View::open(layer, *index) : std::nullopt;
}

Outcome<void> renew_bases(Layer& layer) {
  Manifest& manifest = layer.manifest();
  const std::optional<View> view = TRY(view_of_workspace(layer));
  manifest.bases =
      view ? TRY(Bases(manifest, *view).renewed().context("cannot read the layer " + layer.path()))
           : std::vector<Base>();
  manifest.running_since.reset();
  return {};
}

// Rules cover only the host's files, and not the copies that the layer has made of them.
Outcome<void> check_nothing_newly_hidden(const Layer& layer, const View& view) {
  for (const Base& base : layer.manifest().bases) {
    if (!S_ISREG(base.mode) || !view.on_host(base.path).value_or({}).is_hidden) continue;
    return Failure{
        fmt::format("the layer {} has changed {}, which this sandbox would hide; --show it, or "
                    "apply that first",
                    layer.path(), base.path)};
  }
  return {};
}

// The user's editor is likely to have git refresh it while the sandbox runs.
void note_index(Manifest& manifest, const View& view) {
  const std::optional<Status> index = view.on_host(kIndexPath).value_or({}).status;
  if (!index || std::ranges::count(manifest.bases, kIndexPath, &Base::path) != 0) return;
  manifest.bases.push_back(base_for(kIndexPath, *index));
  manifest.bases.back().digest = digest_of(view, kIndexPath, view.open_on_host(kIndexPath));
}

}  // namespace

Outcome<std::vector<std::string>> begin_run(Layer& layer, const std::vector<StoredTree>& trees) {
  Manifest& manifest = layer.manifest();
  // A run is judged by the rules that it had.
  if (manifest.running_since) TRY(renew_bases(layer));
  std::vector<std::string> names;
  names.reserve(trees.size());
  for (const StoredTree& tree : trees) names.push_back(enroll(manifest.trees, tree));

  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  if (const std::optional<size_t> index = layer.workspace_tree()) {
    TRY(layer.provide_tree(*index).context("cannot write to the layer " + layer.path()));
  }
  TRY(renew_bases(layer));
  if (const std::optional<View> view = TRY(view_of_workspace(layer))) {
    TRY(check_nothing_newly_hidden(layer, *view));
    note_index(manifest, *view);
  }
  manifest.running_since = {now.tv_sec, now.tv_nsec};
  TRY(layer.save());
  await_file_clock(*manifest.running_since);
  return names;
}

Outcome<void> end_run(Layer& layer) {
  const std::optional<View> view = TRY(view_of_workspace(layer));
  if (view) TRY(settle_moves(*view));
  TRY(renew_bases(layer));
  return layer.save();
}

}  // namespace cordon::layer
