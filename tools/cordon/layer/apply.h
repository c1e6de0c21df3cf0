// Writes a layer's changes to the real workspace.
#pragma once

#include "tools/cordon/layer/changes.h"

namespace cordon::layer {

struct Consent {
  std::vector<std::string> paths;  // As in a Scope.
  bool overwrites_conflicts = false;
  bool allows_git_files = false;
};

// Why a change stays in the layer. Where several hold, the first of them is given.
enum class Objection : uint8_t {
  kFailed,  // `error` says more.
  kReserved,
  kHidden,     // The host has a hidden file there.
  kNeedsName,  // It is protected, or would be hidden, and the user has not named it.
  kGitFile,
  kConflict,
  kUntracksHidden,
};

struct Applied {
  struct Refused {
    Change change;
    Objection objection;
    bool holds_back_git = false;  // The rest of its git directory stays in the layer too.
  };

  size_t count = 0;
  std::vector<Refused> refused;  // Without what is below a refused directory.
};

// Each file is replaced in one step, and the layer keeps what is not yet on the host's disk. So
// after an interruption, this can be called again.
Outcome<Applied> apply(Layer& layer, const Consent& consent);

}  // namespace cordon::layer
