// The host's side of program/world.h.
#pragma once

#include "sentry/control/protocol.h"
#include "tools/fuzz/machine/memory_gofer.h"

namespace cordon::fuzz {

class HostTrees {
 public:
  HostTrees();

  // Adds an executable to /bin.
  void install(std::string_view name, Bytes contents);
  // Removes, replaces or changes a file of /rw, /ro or the layer of /kept. `number` says which and
  // how.
  void edit(uint32_t number);

  [[nodiscard]] const std::vector<MemoryGofer::Export>& exports() const { return exports_; }
  static std::vector<control::Mount> mounts();

 private:
  std::vector<MemoryGofer::Export> exports_;
};

}  // namespace cordon::fuzz
