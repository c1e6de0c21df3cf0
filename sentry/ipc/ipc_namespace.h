#pragma once

#include "sentry/ipc/object.h"
#include "sentry/kernel/namespace.h"
#include "sentry/vfs/path.h"

namespace cordon::sentry {

// What /proc/sys/kernel and /proc/sys/fs/mqueue set. The defaults are Linux's. Whatever they say,
// the sandbox's limits on memory and disk hold.
struct IpcLimits {
  uint64_t max_segment_size = UINT64_MAX - (1 << 24);
  uint64_t max_segment_pages = UINT64_MAX - (1 << 24);
  uint64_t max_segments = 4096;

  uint64_t max_semaphores_in_set = 32000;
  uint64_t max_semaphores = 1024000000;
  uint64_t max_semaphore_operations = 500;
  uint64_t max_semaphore_sets = 32000;

  uint64_t max_message_size = 8192;
  uint64_t message_queue_capacity = 16384;
  uint64_t max_message_queues = 32000;

  uint64_t max_posix_queues = 256;
  uint64_t max_posix_capacity = 10;
  uint64_t max_posix_size = 8192;
  uint64_t default_posix_capacity = 10;
  uint64_t default_posix_size = 8192;
};

class IpcNamespace : public Namespace {
 public:
  explicit IpcNamespace(Origin origin) : Namespace(Kind::kIpc, std::move(origin)) {}

  IpcLimits limits;
  IpcTable segments;
  IpcTable semaphore_sets;
  IpcTable message_queues;
  std::optional<Path> posix_queues;  // Made on first use. See posix_queue_directory.
};

}  // namespace cordon::sentry
