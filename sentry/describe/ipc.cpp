// System V's IPC, and POSIX's message queues.
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>

#include "sentry/describe/definer.h"

namespace cordon::describe {

void define_ipc_types(Definer& define) {
  for (const char* kind : {"segment", "semaphores", "messages"}) define.resource(kind);
  define.flags("ipc_flags", NAMED(IPC_CREAT, IPC_EXCL));
  define.structure("IpcPermissions",
                   "key:i32 uid gid creator_uid:uid creator_gid:gid mode sequence:u32 _:pad[20]");

  define.flags("attach_flags", NAMED(SHM_RDONLY, SHM_RND, SHM_REMAP, SHM_EXEC));
  define.choice("segment_command", NAMED(IPC_RMID, IPC_SET, IPC_STAT, IPC_INFO, SHM_LOCK,
                                         SHM_UNLOCK, SHM_STAT, SHM_INFO, SHM_STAT_ANY));
  define.structure("SegmentStatus",
                   "permissions:IpcPermissions size:u64 times:i64[3] creator:pid last_user:pid "
                   "attachments:u64 _:pad[16]");

  define.flags("semaphore_flags:u16", NAMED(IPC_NOWAIT, SEM_UNDO));
  define.structure("SemaphoreOperation", "index:u16 change:i16 flags:semaphore_flags");
  define.choice("semaphore_command",
                NAMED(IPC_RMID, IPC_SET, IPC_STAT, IPC_INFO, GETPID, GETVAL, GETALL, GETNCNT,
                      GETZCNT, SETVAL, SETALL, SEM_STAT, SEM_INFO, SEM_STAT_ANY));
  define.structure("SemaphoreSetStatus",
                   "permissions:IpcPermissions times:i64[4] count:u64 _:pad[16]");

  define.flags("message_queue_flags", NAMED(IPC_NOWAIT, MSG_NOERROR, MSG_EXCEPT, MSG_COPY));
  define.choice("message_queue_command",
                NAMED(IPC_RMID, IPC_SET, IPC_STAT, IPC_INFO, MSG_STAT, MSG_INFO, MSG_STAT_ANY));
  define.structure("TypedMessage", "type:i64");
  define.structure("MessageQueueStatus",
                   "permissions:IpcPermissions times:i64[3] bytes:u64 count:u64 capacity:u64 "
                   "last_sender:pid last_receiver:pid _:pad[16]");

  define.alias("queue_name:string");
  define.structure("QueueAttributes",
                   "flags:x64 capacity:i64 message_size:i64 count:i64 _:pad[32]");
}

void define_ipc_variants(Definer& define) {
  define.variants("semctl", "command=% argument:inout(SemaphoreSetStatus)",
                  NAMED(IPC_SET, IPC_STAT, IPC_INFO, SEM_STAT, SEM_INFO, SEM_STAT_ANY));
  define.variants("semctl", "command=% argument:inout(u16[4])", NAMED(GETALL, SETALL));
  define.variants("semctl", "command=% argument:i32", NAMED(SETVAL));
  define.variants("semctl", "command=% -argument",
                  NAMED(IPC_RMID, GETPID, GETVAL, GETNCNT, GETZCNT));
}

}  // namespace cordon::describe
