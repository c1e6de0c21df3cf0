#pragma once

#include <map>

#include "gofer/protocol/messages.h"
#include "platform/base/unique_fd.h"
#include "sentry/kernel/event_loop.h"
#include "sentry/vfs/inode.h"

namespace cordon::sentry {

class Gofer;

// Hears from a gofer what the host does to the files that the guest watches, and tells their marks.
class HostChanges {
 public:
  explicit HostChanges(Gofer& gofer) : gofer_(gofer) {}

  // Takes the answer to a gofer::Watch of `inode`, with any socket that it brought. As
  // Inode::watch_host.
  std::shared_ptr<void> follow(const Result<gofer::Handle>& watch, UniqueFd socket,
                               const InodeRef& inode);

 private:
  void receive();
  void deliver(const gofer::Change& change);

  Gofer& gofer_;
  UniqueFd socket_;
  std::unique_ptr<HostWatch> readiness_;
  std::map<gofer::Handle, std::weak_ptr<Inode>> watched_;
  bool has_complained_ = false;
};

}  // namespace cordon::sentry
