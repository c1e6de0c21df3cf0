// A container's files, built from the launcher's list.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "sentry/control/protocol.h"
#include "sentry/fs/tmpfs/tmpfs.h"

namespace cordon::sentry {

class Gofer;

// A host tree under a private layer.
struct PrivateTree {
  std::string path;
  InodeRef root;
  std::set<std::string> prepared;  // What the list itself changed, which is not the guest's doing.

  control::TreeChanges changes(Task& task, uint32_t count_limit, uint32_t list_limit) const;
};

// The trees that containers may have in common, by Mount::shared_as.
using SharedTrees = std::map<std::string, std::weak_ptr<Dentry>>;

// Gives `task`, which is root and has none, a mount namespace and an FsContext.
Outcome<std::vector<PrivateTree>> build_mounts(Task& task, Gofer& gofer,
                                               const ScratchFiles& scratch_files,
                                               SharedTrees& shared,
                                               const std::vector<control::Mount>& mounts);

}  // namespace cordon::sentry
