// The parts of the syscall table, one for each file of handlers.
#pragma once

#include "sentry/syscalls/table.h"

// clang-format off
#define CORDON_SYSCALL_GROUPS(GROUP) \
  GROUP(memory_syscalls)             \
  GROUP(futex_syscalls)              \
  GROUP(process_syscalls)            \
  GROUP(wait_syscalls)               \
  GROUP(identity_syscalls)           \
  GROUP(prctl_syscalls)              \
  GROUP(resource_syscalls)           \
  GROUP(scheduling_syscalls)         \
  GROUP(signal_syscalls)             \
  GROUP(time_syscalls)               \
  GROUP(timer_syscalls)              \
  GROUP(system_syscalls)             \
  GROUP(open_syscalls)               \
  GROUP(descriptor_syscalls)         \
  GROUP(read_write_syscalls)         \
  GROUP(stat_syscalls)               \
  GROUP(attribute_syscalls)          \
  GROUP(directory_syscalls)          \
  GROUP(storage_syscalls)            \
  GROUP(memfd_syscalls)              \
  GROUP(pipe_syscalls)               \
  GROUP(poll_syscalls)               \
  GROUP(epoll_syscalls)              \
  GROUP(event_file_syscalls)         \
  GROUP(socket_syscalls)             \
  GROUP(message_syscalls)            \
  GROUP(xattr_syscalls)              \
  GROUP(confinement_syscalls)        \
  GROUP(mount_syscalls)              \
  GROUP(namespace_syscalls)          \
  GROUP(inspection_syscalls)         \
  GROUP(ptrace_syscalls)             \
  GROUP(numa_syscalls)               \
  GROUP(copy_syscalls)               \
  GROUP(splice_syscalls)             \
  GROUP(aio_syscalls)                \
  GROUP(ipc_syscalls)                \
  GROUP(queue_syscalls)              \
  GROUP(unsupported_syscalls)
// clang-format on

namespace cordon::sentry {

#define CORDON_DECLARE_GROUP(name) std::span<const Syscall> name();
CORDON_SYSCALL_GROUPS(CORDON_DECLARE_GROUP)
#undef CORDON_DECLARE_GROUP

}  // namespace cordon::sentry
