#pragma once

#include <map>

#include "gofer/protocol/messages.h"
#include "sentry/vfs/inode.h"

namespace cordon::sentry {

// A host file has an inode for each export that shows it, as when two containers mount one volume.
// This gives them the same Commons. Its copies share one table.
class HostCommons {
 public:
  // Null if the file has none, unless it is to be made.
  std::shared_ptr<Commons> find(const gofer::Status& file, bool makes);

 private:
  using Table = std::map<std::pair<gofer::Identity, uint32_t>, std::weak_ptr<Commons>>;

  // Shared with its entries, some of which end only as the kernel does.
  std::shared_ptr<Table> table_ = std::make_shared<Table>();
};

}  // namespace cordon::sentry
