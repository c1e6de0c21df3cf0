// System V's shared memory, semaphores and message queues.
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>

#include <linux/capability.h>

#include "sentry/ipc/ipc_namespace.h"
#include "sentry/ipc/messages.h"
#include "sentry/ipc/segments.h"
#include "sentry/ipc/semaphores.h"
#include "sentry/syscalls/groups.h"
#include "sentry/syscalls/row.h"
#include "sentry/syscalls/waiting.h"

namespace cordon::sentry {
namespace {

IpcNamespace& space_of(const Task& task) { return *task.namespaces().ipc; }

int32_t clamped(uint64_t value) {
  return static_cast<int32_t>(std::min<uint64_t>(value, INT32_MAX));
}

// IPC_STAT; and the two commands that take an index for `id` and return the id, of which the second
// needs no access.
template <class T>
Result<int32_t> report_status(const Task& task, const IpcTable& table, int32_t id, bool is_index,
                              bool needs_access, Address out) {
  const auto object = TRY(as<T>(is_index ? table.at_index(id) : table.find(id)));
  if (needs_access) TRY(object->check_access(task, kMayRead));
  TRY(task.copy_out(out, bytes_of(object->status_for(task))));
  return is_index ? object->id() : 0;
}

template <class T>
Result<std::shared_ptr<T>> find_to_control(const Task& task, const IpcTable& table, int32_t id,
                                           int capability = CAP_SYS_ADMIN) {
  auto object = TRY(as<T>(table.find(id)));
  TRY(object->check_control(task, capability));
  return object;
}

// Shared memory.

Result<int32_t> sys_shmget(Task& task, int32_t key, uint64_t size, uint32_t flags) {
  return Segment::get(task, key, size, flags);
}

Result<Address> sys_shmat(Task& task, int32_t id, Address address, uint32_t flags) {
  const Address start{page_down(address.value)};
  if ((start != address && (flags & SHM_RND) == 0) || (start.is_null() && (flags & SHM_REMAP) != 0))
    return Errno{EINVAL};
  const auto segment = TRY(as<Segment>(space_of(task).segments.find(id)));
  return segment->attach(task, start, flags);
}

Result<void> sys_shmdt(Task& task, Address address) {
  if (!page_aligned(address.value)) return Errno{EINVAL};
  return Segment::detach(task, address);
}

SegmentUsage usage_of(const IpcTable& segments) {
  SegmentUsage usage{.count = clamped(segments.objects().size())};
  for (const auto& [index, object] : segments.objects()) {
    const auto& segment = static_cast<const Segment&>(*object);
    usage.pages += segment.units();
    usage.resident_pages += segment.resident_pages();
  }
  return usage;
}

Result<int32_t> sys_shmctl(Task& task, int32_t id, int32_t command, Address argument) {
  const IpcLimits& limits = space_of(task).limits;
  const IpcTable& table = space_of(task).segments;
  if (id < 0) return Errno{EINVAL};
  switch (command) {
    case IPC_INFO:
      TRY(Out<SegmentLimits>{argument}.write(
          task, {limits.max_segment_size, 1, limits.max_segments, limits.max_segments,
                 limits.max_segment_pages}));
      return table.highest_index();
    case SHM_INFO:
      TRY(Out<SegmentUsage>{argument}.write(task, usage_of(table)));
      return table.highest_index();
    case IPC_STAT:
    case SHM_STAT:
    case SHM_STAT_ANY:
      return report_status<Segment>(task, table, id, command != IPC_STAT, command != SHM_STAT_ANY,
                                    argument);
    case IPC_SET: {
      const SegmentStatus wanted = TRY(In<SegmentStatus>{argument}.read(task));
      TRY(TRY(find_to_control<Segment>(task, table, id))
              ->set_permissions(task, wanted.permissions));
      return 0;
    }
    case IPC_RMID: TRY(find_to_control<Segment>(task, table, id))->remove(); return 0;
    case SHM_LOCK:
    case SHM_UNLOCK:
      TRY(find_to_control<Segment>(task, table, id, CAP_IPC_LOCK))->set_locked(command == SHM_LOCK);
      return 0;
    default: return Errno{EINVAL};
  }
}

// Semaphores.

Result<int32_t> sys_semget(Task& task, int32_t key, int32_t count, uint32_t flags) {
  return SemaphoreSet::get(task, key, count, flags);
}

Result<void> sys_semtimedop(Task& task, int32_t id, In<SemaphoreOperation> in, uint32_t count,
                            In<Timespec> timeout) {
  if (count > space_of(task).limits.max_semaphore_operations) return Errno{E2BIG};
  if (count == 0) return Errno{EINVAL};
  const Charge charge = TRY(Charge::of(task.kernel().heap(), count * sizeof(SemaphoreOperation)));
  const auto operations = TRY(in.read_array(task, count));
  const Deadline deadline = deadline_after(task, TRY(read_timeout(task, timeout)));
  const auto set = TRY(as<SemaphoreSet>(space_of(task).semaphore_sets.find(id)));
  return set->operate(task, operations, deadline);
}

Result<void> sys_semop(Task& task, int32_t id, In<SemaphoreOperation> in, uint32_t count) {
  return sys_semtimedop(task, id, in, count, {});
}

SemaphoreLimits semaphore_limits(const IpcNamespace& space, bool with_usage) {
  constexpr int32_t kNominal = 1024000000;
  const IpcLimits& limits = space.limits;
  const uint64_t total = space.semaphore_sets.units();
  return {kNominal,
          clamped(limits.max_semaphore_sets),
          clamped(limits.max_semaphores),
          kNominal,
          clamped(limits.max_semaphores_in_set),
          clamped(limits.max_semaphore_operations),
          500,
          with_usage ? clamped(space.semaphore_sets.objects().size()) : 20,
          SemaphoreSet::kMaxValue,
          with_usage ? clamped(total) : SemaphoreSet::kMaxValue};
}

// The commands that are about a set's values.
Result<int32_t> control_values(Task& task, SemaphoreSet& set, size_t index, int32_t command,
                               Address argument) {
  TRY(set.check_access(task, command == SETVAL || command == SETALL ? kMayWrite : kMayRead));
  if (command == SETALL) {
    TRY(set.set_values(task, 0, TRY(In<uint16_t>{argument}.read_array(task, set.size()))));
    return 0;
  }
  if (command == GETALL) {
    std::vector<uint16_t> values(set.size());
    for (size_t each = 0; each < values.size(); ++each) values[each] = set.value(each);
    TRY(Out<uint16_t>{argument}.write_array(task, values));
    return 0;
  }
  if (index >= set.size()) return Errno{EINVAL};
  switch (command) {
    case GETVAL: return set.value(index);
    case GETPID: return set.last_user(index).in(task.pids()).value;
    case SETVAL:
      TRY(set.set_values(task, index, std::array{static_cast<uint16_t>(argument.value)}));
      return 0;
    default: return clamped(set.waiter_count(index, command == GETZCNT));
  }
}

Result<int32_t> sys_semctl(Task& task, int32_t id, uint32_t index, int32_t command,
                           Address argument) {
  IpcTable& table = space_of(task).semaphore_sets;
  if (id < 0) return Errno{EINVAL};
  switch (command) {
    case IPC_INFO:
    case SEM_INFO:
      TRY(Out<SemaphoreLimits>{argument}.write(
          task, semaphore_limits(space_of(task), command == SEM_INFO)));
      return table.highest_index();
    case IPC_STAT:
    case SEM_STAT:
    case SEM_STAT_ANY:
      return report_status<SemaphoreSet>(task, table, id, command != IPC_STAT,
                                         command != SEM_STAT_ANY, argument);
    case IPC_SET: {
      const SemaphoreSetStatus wanted = TRY(In<SemaphoreSetStatus>{argument}.read(task));
      TRY(TRY(find_to_control<SemaphoreSet>(task, table, id))
              ->set_permissions(task, wanted.permissions));
      return 0;
    }
    case IPC_RMID: table.remove(*TRY(find_to_control<SemaphoreSet>(task, table, id))); return 0;
    default:
      if (command < GETPID || command > SETALL) return Errno{EINVAL};
      if (command == SETVAL && static_cast<uint32_t>(argument.value) > SemaphoreSet::kMaxValue)
        return Errno{ERANGE};
      return control_values(task, *TRY(as<SemaphoreSet>(table.find(id))), index, command, argument);
  }
}

// Message queues.

Result<int32_t> sys_msgget(Task& task, int32_t key, uint32_t flags) {
  return MessageQueue::get(task, key, flags);
}

Result<void> sys_msgsnd(Task& task, int32_t id, In<int64_t> in, uint64_t size, uint32_t flags) {
  const int64_t type = TRY(in.read(task));
  if (size > space_of(task).limits.max_message_size || id < 0 || type < 1) return Errno{EINVAL};
  Charge charge = TRY(Charge::of(task.kernel().heap(), 2 * sizeof(MessageQueue::Message) + size));
  auto text = TRY(In<std::byte>{in[1].address}.read_array(task, size));
  const auto queue = TRY(as<MessageQueue>(space_of(task).message_queues.find(id)));
  return queue->send(task, {type, std::move(text), std::move(charge)}, flags);
}

Result<size_t> sys_msgrcv(Task& task, int32_t id, Out<int64_t> out, int64_t size, int64_t type,
                          uint32_t flags) {
  if (size < 0 ||
      ((flags & MSG_COPY) != 0 && ((flags & MSG_EXCEPT) != 0 || (flags & IPC_NOWAIT) == 0)))
    return Errno{EINVAL};
  const auto queue = TRY(as<MessageQueue>(space_of(task).message_queues.find(id)));
  const MessageQueue::Message message =
      TRY(queue->receive(task, type, static_cast<uint64_t>(size), flags));
  const Bytes text =
      Bytes(message.text).first(std::min(message.text.size(), static_cast<size_t>(size)));
  TRY(out.write(task, message.type));
  TRY(task.copy_out(out[1].address, text));
  return text.size();
}

MessageLimits message_limits(const Task& task, bool with_usage) {
  const IpcNamespace& space = space_of(task);
  MessageLimits shown{512000,
                      16384,
                      clamped(space.limits.max_message_size),
                      clamped(space.limits.message_queue_capacity),
                      clamped(space.limits.max_message_queues),
                      16,
                      16384,
                      UINT16_MAX};
  if (!with_usage) return shown;
  uint64_t messages = 0;
  uint64_t bytes = 0;
  for (const auto& [index, queue] : space.message_queues.objects()) {
    const MessageQueueStatus status = static_cast<const MessageQueue&>(*queue).status_for(task);
    messages += status.count;
    bytes += status.bytes;
  }
  shown.pool_or_queues = clamped(space.message_queues.objects().size());
  shown.map_or_messages = clamped(messages);
  shown.headers_or_bytes = clamped(bytes);
  return shown;
}

Result<int32_t> sys_msgctl(Task& task, int32_t id, int32_t command, Address argument) {
  IpcTable& table = space_of(task).message_queues;
  if (id < 0) return Errno{EINVAL};
  switch (command) {
    case IPC_INFO:
    case MSG_INFO:
      TRY(Out<MessageLimits>{argument}.write(task, message_limits(task, command == MSG_INFO)));
      return table.highest_index();
    case IPC_STAT:
    case MSG_STAT:
    case MSG_STAT_ANY:
      return report_status<MessageQueue>(task, table, id, command != IPC_STAT,
                                         command != MSG_STAT_ANY, argument);
    case IPC_SET: {
      const MessageQueueStatus wanted = TRY(In<MessageQueueStatus>{argument}.read(task));
      TRY(TRY(find_to_control<MessageQueue>(task, table, id))->configure(task, wanted));
      return 0;
    }
    case IPC_RMID: table.remove(*TRY(find_to_control<MessageQueue>(task, table, id))); return 0;
    default: return Errno{EINVAL};
  }
}

}  // namespace

std::span<const Syscall> ipc_syscalls() {
  static constexpr std::array kRows{
      syscall<sys_shmget>(29, "shmget", "key size:extent flags:ipc_flags")
          .returns("segment")
          .partial("No huge pages."),
      syscall<sys_shmat>(30, "shmat", "id:segment address flags:attach_flags"),
      syscall<sys_shmctl>(31, "shmctl",
                          "id:segment command:segment_command argument:inout(SegmentStatus)")
          .partial("SHM_LOCK shows in the mode, and locks nothing."),
      syscall<sys_semget>(64, "semget", "key count flags:ipc_flags").returns("semaphores"),
      syscall<sys_semop>(
          65, "semop",
          "id:semaphores operations:in(SemaphoreOperation[]) count:u32=count(operations)"),
      syscall<sys_semctl>(66, "semctl", "id:semaphores index command:semaphore_command argument"),
      syscall<sys_shmdt>(67, "shmdt", "address"),
      syscall<sys_msgget>(68, "msgget", "key flags:ipc_flags").returns("messages"),
      syscall<sys_msgsnd>(
          69, "msgsnd",
          "id:messages message:in(TypedMessage) size:length flags:message_queue_flags"),
      syscall<sys_msgrcv>(
          70, "msgrcv",
          "id:messages message:out(TypedMessage) size:length type flags:message_queue_flags"),
      syscall<sys_msgctl>(
          71, "msgctl",
          "id:messages command:message_queue_command argument:inout(MessageQueueStatus)"),
      syscall<sys_semtimedop>(
          220, "semtimedop",
          "id:semaphores operations:in(SemaphoreOperation[]) count:u32=count(operations) timeout"),
  };
  return kRows;
}

}  // namespace cordon::sentry
