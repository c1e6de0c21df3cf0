#include "sentry/fs/host/gofer.h"

#include "sentry/fs/host/file_system.h"
#include "sentry/fs/host/inode.h"
#include "sentry/kernel/task.h"

namespace cordon::sentry {
Result<InodeRef> Gofer::root(uint32_t index, CachePolicy policy) {
  if (index >= client_->roots().size()) return Errno{ENOENT};
  const auto file_system = std::make_shared<HostFileSystem>(shared_from_this(), index, policy);
  return file_system->make_inode(client_->roots()[index].status,
                                 TRY(file_system->reserve_inode(/*link_target_size=*/0)));
}

}  // namespace cordon::sentry
