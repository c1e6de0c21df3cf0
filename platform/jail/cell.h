// Everything that confines a role but its seccomp filter: namespaces, Landlock and capabilities.
#pragma once

#include <cstdint>
#include <string>

#include "platform/base/result.h"
#include "platform/base/unique_fd.h"
#include "platform/jail/landlock.h"

namespace cordon::jail {

// A process that `Role::start` made calls `enter`, `admit` for each tree that it serves, and
// `lock`, all on its only thread. Then it installs its filter.
class Cell {
 public:
  // Has the process killed when the launcher dies. Moves to new mount, network, IPC and UTS
  // namespaces if the host allows that. Paths still lead where they did.
  //
  // The host's network comes with its abstract sockets, which Landlock covers only from Linux 6.12.
  // A role that keeps it needs a filter that gives it no socket to reach them with.
  static Outcome<Cell> enter(Network network = Network::kNone);

  // An O_PATH descriptor for a directory or a file, which stays usable after `lock` with all that
  // is mounted below it. Symbolic links in `path` are followed. With namespaces it is the root of a
  // mount of its own, so ".." leads nowhere, devices cannot be opened, and unless it is writable
  // nothing can be changed by way of it or of any descriptor opened beneath it. Keep it open.
  // Only with namespaces can what is mounted below it be left out.
  enum class Submounts : uint8_t { kKept, kLeftOut };
  Result<UniqueFd> admit(const std::string& path, Access access,
                         Submounts submounts = Submounts::kKept);

  // Gives up every other path, and every capability but those in `kept` (bit n is capability n).
  // Sets no_new_privs. Fails, with the causes, unless namespaces or Landlock are in force.
  Outcome<void> lock(uint64_t kept = 0) &&;

 private:
  Cell() = default;

  Outcome<void> namespaces_;
  Result<Ruleset> landlock_ = Errno{ENOSYS};
  bool has_writable_tree_ = false;
};

// The steps of a Cell that `cordon doctor` tries too.
Outcome<void> unshare_namespaces(Network network = Network::kNone);
Outcome<void> enter_empty_root();

}  // namespace cordon::jail
