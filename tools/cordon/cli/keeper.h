// Decides whether a sandbox's changes are kept in a layer, and tells the user where they are.
#pragma once

#include "tools/cordon/cli/plan.h"
#include "tools/cordon/layer/shelf.h"

namespace cordon::cli {

class Keeper {
 public:
  // Gives the plan's trees their stores. Without --layer, the workspace gets one if `is_watched`.
  static Outcome<Keeper> open(Plan& plan, const SandboxOptions& options, bool is_watched);

  // What the stores are in. Empty if there are none.
  [[nodiscard]] std::string store_directory() const { return layer_ ? layer_->trees_path() : ""; }
  [[nodiscard]] const layer::Layer* layer() const { return layer_ ? &*layer_ : nullptr; }
  // Call it once the sandbox has gone. Returns a line for the user, if there is news.
  Outcome<std::optional<std::string>> close();

 private:
  Outcome<void> use(Outcome<layer::Layer> opened, Plan& plan);

  std::optional<layer::Layer> layer_;
  std::optional<layer::Shelf> shelf_;
  bool is_watched_ = false;
};

}  // namespace cordon::cli
