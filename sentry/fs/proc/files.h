// The parts of /proc, for the tables that put them together.
#pragma once

#include "sentry/fs/proc/subjects.h"

namespace cordon::sentry::proc {

// The directories /proc/PID, /proc/PID/net, /proc/sys and /proc/sys/net.
extern const synthetic::Directory kProcessDirectory;
extern const synthetic::Directory kNetDirectory;
extern const synthetic::Directory kSysctlDirectory;
extern const synthetic::Directory kNetSysctlDirectory;
// And /proc/PID/ns, /proc/sysvipc and /proc/sys/fs/mqueue.
extern const synthetic::Directory kNamespaceDirectory;
extern const synthetic::Directory kIpcDirectory;
extern const synthetic::Directory kQueueSysctlDirectory;
// And /proc/cordon.
extern const synthetic::Directory kCordonDirectory;

// These are about a Thread.
Result<void> show_stat(const Query& query, Text& out);
Result<void> show_statm(const Query& query, Text& out);
Result<void> show_status(const Query& query, Text& out);
Result<void> show_limits(const Query& query, Text& out);

Result<void> show_maps(const Query& query, Text& out);
Result<void> show_smaps(const Query& query, Text& out);
Result<FileRef> open_memory(const Query& query, const Path& path, uint32_t flags);
Result<void> show_cmdline(const Query& query, Text& out);
Result<void> show_environ(const Query& query, Text& out);
Result<void> show_auxv(const Query& query, Text& out);

Result<void> show_uid_map(const Query& query, Text& out);
Result<void> store_uid_map(const Query& query, std::string_view text);
Result<void> show_gid_map(const Query& query, Text& out);
Result<void> store_gid_map(const Query& query, std::string_view text);
Result<void> show_setgroups(const Query& query, Text& out);
Result<void> store_setgroups(const Query& query, std::string_view text);

// A leader that has exited still counts.
size_t thread_count(const Process& process);
// 'R', 'S', 'T', 't' or 'Z'.
char state_letter(const Task& task);

// What an address space holds, in bytes. All zero for a task that has none.
struct MemoryUse {
  uint64_t mapped = 0;
  uint64_t resident = 0;  // The platform knows only the peak.
  uint64_t locked = 0;
  uint64_t data = 0;
  uint64_t stack = 0;
  uint64_t program_code = 0;
  uint64_t other_code = 0;

  static MemoryUse of(Task& reader, const Task& target);
};

}  // namespace cordon::sentry::proc
