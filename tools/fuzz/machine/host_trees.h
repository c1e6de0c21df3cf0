// The host's side of program/world.h.
#pragma once

#include "platform/base/function_ref.h"
#include "sentry/control/protocol.h"
#include "tools/fuzz/machine/memory_gofer.h"

namespace cordon::fuzz {

class HostTrees {
 public:
  // Of the trees below the root, it has only those that `is_wanted` by their path.
  explicit HostTrees(FunctionRef<bool(std::string_view)> is_wanted);

  // Adds an executable to /bin.
  void install(std::string_view name, Bytes contents);
  // Removes, replaces or changes a file of /rw, /ro or the layer of /kept. `number` says which and
  // how.
  void edit(uint32_t number);

  [[nodiscard]] const std::vector<MemoryGofer::Export>& exports() const { return exports_; }
  [[nodiscard]] const std::vector<control::Mount>& mounts() const { return mounts_; }
  [[nodiscard]] bool has(std::string_view path) const;

 private:
  std::vector<MemoryGofer::Export> exports_;
  std::vector<control::Mount> mounts_;
};

}  // namespace cordon::fuzz
