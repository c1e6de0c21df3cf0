// /proc/sysvipc and /proc/sys/fs/mqueue. They are about the reader's IPC namespace.
#include "sentry/fs/proc/ipc_settings.h"
#include "sentry/ipc/messages.h"
#include "sentry/ipc/segments.h"
#include "sentry/ipc/semaphores.h"

namespace cordon::sentry::proc {
namespace {

using namespace synthetic;

std::string start_of(const IpcObject& object, const IpcPermissions& permissions) {
  return fmt::format("{:10} {:10}  {:4o}", permissions.key, object.id(), permissions.mode);
}

std::string owners_of(const IpcPermissions& of) {
  return fmt::format("{:5} {:5} {:5} {:5}", of.uid, of.gid, of.creator_uid, of.creator_gid);
}

Result<void> show_segments(const Query& query, Text& out) {
  out.append(
      "       key      shmid perms                  size  cpid  lpid nattch   uid   gid  cuid  "
      "cgid      atime      dtime"
      "      ctime                   rss                  swap\n");
  for (const auto& [index, object] : query.task.namespaces().ipc->segments.objects()) {
    const auto& segment = static_cast<const Segment&>(*object);
    const SegmentStatus status = segment.status_for(query.task);
    out.print("{} {:21} {:5} {:5}  {:5} {} {:10} {:10} {:10} {:21} {:21}\n",
              start_of(segment, status.permissions), status.size, status.creator.value,
              status.last_user.value, status.attachments, owners_of(status.permissions),
              status.attached_at, status.detached_at, status.changed_at,
              segment.resident_pages() * kPageSize, 0);
  }
  return {};
}

Result<void> show_semaphores(const Query& query, Text& out) {
  out.append(
      "       key      semid perms      nsems   uid   gid  cuid  cgid      otime      ctime\n");
  for (const auto& [index, set] : query.task.namespaces().ipc->semaphore_sets.objects()) {
    const SemaphoreSetStatus status = static_cast<const SemaphoreSet&>(*set).status_for(query.task);
    out.print("{} {:10} {} {:10} {:10}\n", start_of(*set, status.permissions), status.count,
              owners_of(status.permissions), status.operated_at, status.changed_at);
  }
  return {};
}

Result<void> show_queues(const Query& query, Text& out) {
  out.append(
      "       key      msqid perms      cbytes       qnum lspid lrpid   uid   gid  cuid  cgid      "
      "stime      rtime      ctime\n");
  for (const auto& [index, queue] : query.task.namespaces().ipc->message_queues.objects()) {
    const MessageQueueStatus status =
        static_cast<const MessageQueue&>(*queue).status_for(query.task);
    out.print("{}  {:10} {:10} {:5} {:5} {} {:10} {:10} {:10}\n",
              start_of(*queue, status.permissions), status.bytes, status.count,
              status.last_sender.value, status.last_receiver.value, owners_of(status.permissions),
              status.sent_at, status.received_at, status.changed_at);
  }
  return {};
}

constexpr std::array kEntries{file("msg", show_queues), file("sem", show_semaphores),
                              file("shm", show_segments)};

constexpr std::array kQueueEntries{
    ipc_setting<65536, &IpcLimits::default_posix_capacity>("msg_default"),
    ipc_setting<65536, &IpcLimits::max_posix_capacity>("msg_max"),
    ipc_setting<16 * kMiB, &IpcLimits::default_posix_size>("msgsize_default"),
    ipc_setting<16 * kMiB, &IpcLimits::max_posix_size>("msgsize_max"),
    ipc_setting<INT32_MAX, &IpcLimits::max_posix_queues>("queues_max"),
};

}  // namespace

constexpr Directory kIpcDirectory{kEntries};
constexpr Directory kQueueSysctlDirectory{kQueueEntries};

}  // namespace cordon::sentry::proc
