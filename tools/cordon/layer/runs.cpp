#include "tools/cordon/layer/runs.h"

#include <algorithm>
#include <ctime>

#include "tools/cordon/layer/bases.h"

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

}  // namespace

Outcome<void> renew_bases(Layer& layer) {
  Manifest& manifest = layer.manifest();
  const std::optional<size_t> index = layer.workspace_tree();
  const std::optional<View> view = index ? TRY(View::open(layer, *index)) : std::nullopt;
  manifest.bases =
      view ? TRY(Bases(manifest).renewed(*view).context("cannot read the layer " + layer.path()))
           : std::vector<Base>();
  manifest.running_since.reset();
  return {};
}

Outcome<std::vector<std::string>> begin_run(Layer& layer, const std::vector<StoredTree>& trees) {
  Manifest& manifest = layer.manifest();
  // A run is judged by the rules that it had.
  if (manifest.running_since) TRY(renew_bases(layer));
  std::vector<std::string> names;
  names.reserve(trees.size());
  for (const StoredTree& tree : trees) names.push_back(enroll(manifest.trees, tree));

  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  TRY(renew_bases(layer));
  manifest.running_since = {now.tv_sec, now.tv_nsec};
  TRY(layer.save());
  await_file_clock(*manifest.running_since);
  return names;
}

Outcome<void> end_run(Layer& layer) {
  TRY(renew_bases(layer));
  return layer.save();
}

}  // namespace cordon::layer
