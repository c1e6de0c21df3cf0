// Host files, as a gofer serves them.
#pragma once

#include <memory>

#include "gofer/client/client.h"
#include "platform/base/arithmetic.h"
#include "sentry/fs/host/cache.h"
#include "sentry/fs/host/changes.h"
#include "sentry/vfs/inode.h"

namespace cordon::sentry {

enum class CachePolicy : uint8_t {
  // Nobody else is expected to change the files, as in an overlay's lower layer: what has been
  // seen once is trusted.
  kExclusive,
  // The guest sees each change that the host made before its syscall began.
  kShared,
};

// An attached gofer. Its inodes keep it alive.
class Gofer : public std::enable_shared_from_this<Gofer> {
 public:
  // `client` comes from gofer::Client::connect, which waits, and so is called without the kernel
  // lock.
  Gofer(Kernel& kernel, std::unique_ptr<gofer::Client> client);

  // The root, a directory or a regular file, of a new file system over export `index`. Makes no
  // call. ENOENT if there is no such export. All of its files seem to be `owner`'s, if there is
  // one.
  Result<InodeRef> root(uint32_t index, CachePolicy policy,
                        std::optional<std::array<uint32_t, 2>> owner = {});
  // For what is under such a root as if the guest had written it, even past the disk's limit.
  static void charge(Inode& root, uint64_t size);

  [[nodiscard]] Kernel& kernel() const { return kernel_; }
  [[nodiscard]] gofer::Client& client() const { return *client_; }
  // The descriptors of files that were open lately, so that opening one again takes no call. All
  // gofers share it, as they do the sentry's limit on descriptors.
  Cache& idle_files() { return *idle_files_; }
  Cache& listings() { return listings_; }
  HostChanges& changes() { return changes_; }

  // If `attempt` finds either process out of descriptors, closes the idle ones and tries again.
  template <class F>
  auto retry_with_room(F attempt) {
    auto result = attempt();
    if (!result.failed_with(ENFILE) || idle_files_->empty()) return result;
    idle_files_->clear();
    return attempt();
  }

 private:
  static constexpr size_t kMaxListingBytes = 8 * kMiB;

  Kernel& kernel_;
  std::unique_ptr<gofer::Client> client_;
  std::shared_ptr<Cache> idle_files_;
  Cache listings_{kMaxListingBytes};
  HostChanges changes_{*this};
};

}  // namespace cordon::sentry
