#include "sentry/fs/host/gofer.h"

#include <algorithm>

#include "sentry/fs/host/file_system.h"
#include "sentry/fs/host/inode.h"
#include "sentry/fs/tmpfs/quota.h"
#include "sentry/kernel/task.h"

namespace cordon::sentry {
namespace {

size_t room_for_idle_files(Kernel& kernel) {
  return std::clamp<uint64_t>(tmpfs::Quota::of(kernel)->descriptor_limit() / 16, 256, 2048);
}

struct IdleFiles {
  explicit IdleFiles(Kernel& kernel)
      : cache(std::make_shared<Cache>(room_for_idle_files(kernel))) {}

  std::shared_ptr<Cache> cache;
};

}  // namespace

Gofer::Gofer(Kernel& kernel, std::unique_ptr<gofer::Client> client)
    : kernel_(kernel),
      client_(std::move(client)),
      idle_files_(kernel.subsystem<IdleFiles>().cache) {}

Result<InodeRef> Gofer::root(uint32_t index, CachePolicy policy,
                             std::optional<std::array<uint32_t, 2>> owner) {
  if (index >= client_->roots().size()) return Errno{ENOENT};
  const auto file_system = std::make_shared<HostFileSystem>(shared_from_this(), index, policy);
  file_system->owner = owner;
  return file_system->make_inode(client_->roots()[index].status,
                                 TRY(file_system->reserve_inode(/*link_target_size=*/0)));
}

void Gofer::charge(Inode& root, uint64_t size) {
  static_cast<HostFileSystem&>(root.file_system()).growth().add(size);
}

}  // namespace cordon::sentry
