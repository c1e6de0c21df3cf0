// The layers that are kept unasked, so that nobody loses work for want of an option.
#pragma once

#include "platform/base/arithmetic.h"
#include "tools/cordon/layer/layer.h"

namespace cordon::layer {

class Shelf {
 public:
  // The newest layer stays whatever its size, and so does any that is in use.
  static constexpr size_t kMaxLayers = 10;
  static constexpr uint64_t kMaxSpace = 4 * kGiB;
  // Counting a whole node_modules would keep the user waiting for a number that nobody needs.
  static constexpr size_t kChangesCounted = 1000;

  struct Receipt {
    size_t changes = 0;
    std::vector<std::string> displaced;  // Workspaces whose newest layer has had to make room.
  };

  explicit Shelf(std::string directory) : directory_(std::move(directory)) {}

  [[nodiscard]] bool holds(const Layer& layer) const;
  [[nodiscard]] Outcome<Layer> create(const std::string& workspace) const;
  // Ends the run. Keeps the layer if the workspace has changed.
  Outcome<Receipt> put_back(Layer layer) const;
  // Those whose workspace holds `directory`, in use or not. The newest is first.
  [[nodiscard]] std::vector<std::string> layers_for(const std::string& directory) const;

 private:
  // Both have the newest first. Layers that a killed launcher left are put back on the way.
  [[nodiscard]] std::vector<std::string> paths() const;
  [[nodiscard]] std::vector<Layer> idle_layers() const;

  std::string directory_;
};

// Of the workspace and its git directory, each up to Shelf::kChangesCounted.
Outcome<size_t> count_changes(const Layer& layer);

}  // namespace cordon::layer
