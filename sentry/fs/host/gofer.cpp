#include "sentry/fs/host/gofer.h"

#include "sentry/fs/host/file_system.h"
#include "sentry/fs/host/inode.h"
#include "sentry/kernel/task.h"

namespace cordon::sentry {
namespace {

struct ScratchSupplier {
  std::shared_ptr<Gofer> gofer;
};

}  // namespace

std::shared_ptr<Gofer> Gofer::attach(Kernel& kernel, std::unique_ptr<gofer::Client> client) {
  auto attached = std::make_shared<Gofer>(kernel, std::move(client));
  std::shared_ptr<Gofer>& supplier = kernel.subsystem<ScratchSupplier>().gofer;
  if (supplier == nullptr) supplier = attached;
  return attached;
}

Result<InodeRef> Gofer::root(uint32_t index, CachePolicy policy) {
  if (index >= client_->roots().size()) return Errno{ENOENT};
  const auto file_system = std::make_shared<HostFileSystem>(shared_from_this(), index, policy);
  return file_system->make_inode(client_->roots()[index].status,
                                 TRY(file_system->reserve_inode(/*link_target_size=*/0)));
}

Result<UniqueFd> create_scratch_file(Task& task) {
  const std::shared_ptr<Gofer> supplier = task.kernel().subsystem<ScratchSupplier>().gofer;
  if (supplier == nullptr) return Errno{EOPNOTSUPP};
  return supplier->retry_with_room([&]() -> Result<UniqueFd> {
    UniqueFd file;
    TRY(unlocked(task, [&] { return supplier->client().call(gofer::CreateScratch{}, &file); }));
    if (!file.valid()) return Errno{ENFILE};
    return file;
  });
}

}  // namespace cordon::sentry
