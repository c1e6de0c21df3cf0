// A writable view of a tree that is never changed: the lower layer. The differences are kept in
// the upper layer, which may be any file system.
#pragma once

#include "gofer/protocol/messages.h"
#include "platform/base/function_ref.h"
#include "sentry/vfs/inode.h"

namespace cordon::sentry {

// Which files the upper layer may be asked to hold as they are. The rest are stored as data.
enum class UpperAttributes {
  kAny,
  // Directories, regular files and links that have the root's owner, let that owner in, and have no
  // special mode bits: what an unprivileged gofer can make, and what is harmless on the host.
  kOrdinary,
};

// The root of a new overlay. `lower` is a directory, a regular file, or null for an empty tree.
// `upper` is a directory that nothing else changes: an empty one, or one that an earlier overlay
// left. The root has the type, owner and mode of `lower` if there is one, and else of `upper`.
Result<InodeRef> make_overlay(Task& task, InodeRef lower, InodeRef upper,
                              UpperAttributes attributes = UpperAttributes::kAny);

// Says whether the guest may make a change. It is called with none of the overlay's mutexes held.
using OverlayGuard = std::function<Result<void>(Task&, gofer::Intent)>;
// `root` came from make_overlay.
void guard_overlay(Inode& root, OverlayGuard guard);

struct OverlayChange {
  enum class Kind { kAdded, kModified, kRemoved };

  Kind kind;
  std::string path;  // From the root, with no leading slash. Empty for the root itself.
};

// Visits what differs from the lower layer, a directory before its entries, until `visit` returns
// false. A directory is not modified merely because its entries are, and a removed one counts
// once. `root` came from make_overlay.
Result<void> list_overlay_changes(Task& task, Inode& root,
                                  FunctionRef<bool(const OverlayChange&)> visit);

// How many changes that would visit, but at most `limit`.
Result<uint64_t> count_overlay_changes(Task& task, Inode& root, uint64_t limit = UINT64_MAX);

}  // namespace cordon::sentry
