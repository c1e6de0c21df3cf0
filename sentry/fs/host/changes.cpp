#include "sentry/fs/host/changes.h"

#include "platform/base/host_io.h"
#include "sentry/fs/host/gofer.h"
#include "sentry/kernel/kernel.h"
#include "sentry/vfs/notify.h"

namespace cordon::sentry {

std::shared_ptr<void> HostChanges::follow(const Result<gofer::Handle>& watch, UniqueFd socket,
                                          const InodeRef& inode) {
  if (!watch.ok()) {
    const bool is_full = watch.failed_with(ENOSPC) || watch.failed_with(EMFILE);
    if (is_full && !std::exchange(has_complained_, true)) {
      gofer_.kernel().log(
          "no more files can be watched on the host; the rest report only the sandbox's own "
          "changes");
    }
    return nullptr;
  }
  if (socket.valid()) {
    socket_ = std::move(socket);
    auto readiness =
        HostWatch::create(gofer_.kernel(), socket_.get(), [this](Events) { receive(); });
    if (readiness.ok()) {
      readiness_ = readiness.take();
      readiness_->expect(kReadable);
    }
  }
  watched_[*watch] = inode;
  return {this, [gofer = gofer_.shared_from_this(), handle = *watch](HostChanges* changes) {
            changes->watched_.erase(handle);
            gofer->client().release(handle);
          }};
}

void HostChanges::receive() {
  constexpr int kMaxAtOnce = 256;
  const auto held = gofer_.shared_from_this();  // A change may end the last watch.
  for (int count = 0; count < kMaxAtOnce; ++count) {
    std::array<std::byte, gofer::Change::kMaxSize> bytes;
    const auto packet = host::receive_packet(socket_.get(), bytes, {}, 0);
    if (packet.failed_with(EAGAIN)) break;
    if (!packet.ok() || packet->size == 0) return;
    const auto change =
        wire::decode<gofer::Change>(Bytes(bytes).first(std::min(packet->size, bytes.size())));
    if (change.ok()) deliver(*change);
  }
  readiness_->expect(kReadable);
}

void HostChanges::deliver(const gofer::Change& change) {
  std::vector<InodeRef> concerned;
  if (change.events == IN_Q_OVERFLOW) {
    for (const auto& [handle, inode] : watched_) concerned.push_back(inode.lock());
  } else if (const auto found = watched_.find(change.watch); found != watched_.end()) {
    concerned.push_back(found->second.lock());
  }
  for (const InodeRef& inode : concerned) {
    if (inode) notify(*inode, {change.events, change.name, change.cookie});
  }
}

}  // namespace cordon::sentry
