// /proc/sys. Outside net, only what belongs to a namespace can be changed.
#include <limits.h>

#include "sentry/fs/dev/dev.h"
#include "sentry/fs/devpts/devpts.h"
#include "sentry/fs/events/inotify.h"
#include "sentry/fs/pipe/pipe.h"
#include "sentry/fs/proc/files.h"
#include "sentry/fs/proc/ipc_settings.h"
#include "sentry/mm/io_context.h"
#include "sentry/mm/memory.h"
#include "sentry/vfs/leases.h"
#include "sentry/vfs/mount_namespace.h"

namespace cordon::sentry::proc {
namespace {

using namespace synthetic;

constexpr std::string_view kFilterActions = "kill_process kill_thread trap errno trace log allow";
constexpr std::string_view kCorePattern = "core";
constexpr std::string_view kOsType = "Linux";

template <const std::string_view& Line>
Result<void> show_line(const Query& /*query*/, Text& out) {
  out.print("{}\n", Line);
  return {};
}

template <std::string UtsNamespace::*Name>
Result<void> show_name(const Query& query, Text& out) {
  out.print("{}\n", (*query.task.namespaces().uts).*Name);
  return {};
}

// Linux goes by the file's mode alone, and container runtimes make up for that with a read-only
// mount. Here it takes what sethostname takes.
template <std::string UtsNamespace::*Name>
Result<void> store_name(const Query& query, std::string_view text) {
  if (!query.task.credentials().has_in(*query.task.namespaces().uts->owner, CAP_SYS_ADMIN))
    return Errno{EPERM};
  const size_t end = std::min({text.find('\n'), text.find('\0'), UtsNamespace::kMaxNameSize});
  (*query.task.namespaces().uts).*Name = text.substr(0, end);
  return {};
}

template <std::string UtsNamespace::*Name>
constexpr Entry name_setting(std::string_view name) {
  return setting(name, show_name<Name>, store_name<Name>);
}

Result<void> show_task_limit(const Query& query, Text& out) {
  out.print("{}\n", query.task.kernel().task_slots().limit());
  return {};
}

Result<void> show_last_pid(const Query& query, Text& out) {
  out.print("{}\n", query.task.pids().last_pid.value);
  return {};
}

Result<void> store_last_pid(const Query& query, std::string_view text) {
  PidNamespace& pids = query.task.pids();
  if (!query.task.credentials().has_in(*pids.owner, CAP_SYS_ADMIN)) return Errno{EPERM};
  const int64_t pid = TRY(parse_integers(text)).front();
  if (pid < 1 || pid >= PidNamespace::kMaxPid) return Errno{EINVAL};
  pids.last_pid = {static_cast<int32_t>(pid)};
  return {};
}

Result<void> show_lowest_address(const Query& query, Text& out) {
  out.print("{}\n", query.task.kernel().platform().layout().guest.start.value);
  return {};
}

// Of version 4.
std::string random_uuid(Kernel& kernel) {
  std::array<uint16_t, 8> words{};
  kernel.host().fill_random(mutable_bytes_of(words));
  return fmt::format("{:04x}{:04x}-{:04x}-4{:03x}-{:04x}-{:04x}{:04x}{:04x}\n", words[0], words[1],
                     words[2], words[3] & 0xfff, (words[4] & 0x3fff) | 0x8000, words[5], words[6],
                     words[7]);
}

Result<void> show_uuid(const Query& query, Text& out) {
  out.append(random_uuid(query.task.kernel()));
  return {};
}

Result<void> show_boot_id(const Query& query, Text& out) {
  std::string& id = query.about<System>().boot_id;
  if (id.empty()) id = random_uuid(query.task.kernel());
  out.append(id);
  return {};
}

constexpr std::array kRandomEntries{
    file("boot_id", show_boot_id),
    constant<kEntropyBits>("entropy_avail"),
    constant<kEntropyBits>("poolsize"),
    file("uuid", show_uuid),
};
constexpr Directory kRandom{kRandomEntries};

constexpr std::array kPtyEntries{constant<kMaxPtys>("max")};
constexpr Directory kPty{kPtyEntries};

constexpr std::array kSeccompEntries{file("actions_avail", show_line<kFilterActions>)};
constexpr Directory kSeccomp{kSeccompEntries};

constexpr std::array kKernelEntries{
    constant<kLastCapability>("cap_last_cap"),
    file("core_pattern", show_line<kCorePattern>),
    name_setting<&UtsNamespace::domain_name>("domainname"),
    name_setting<&UtsNamespace::host_name>("hostname"),
    next_id_setting<&IpcNamespace::message_queues>("msg_next_id"),
    ipc_setting<INT32_MAX, &IpcLimits::max_message_size>("msgmax"),
    ipc_setting<INT32_MAX, &IpcLimits::message_queue_capacity>("msgmnb"),
    ipc_setting<IpcTable::kIndices, &IpcLimits::max_message_queues>("msgmni"),
    constant<NGROUPS_MAX>("ngroups_max"),
    setting("ns_last_pid", show_last_pid, store_last_pid),
    file("osrelease", show_line<Kernel::kRelease>),
    file("ostype", show_line<kOsType>),
    constant<kOverflowId>("overflowgid"),
    constant<kOverflowId>("overflowuid"),
    constant<PidNamespace::kMaxPid>("pid_max"),
    directory("pty", kPty),
    directory("random", kRandom),
    constant<2>("randomize_va_space"),
    directory("seccomp", kSeccomp),
    ipc_setting<INT32_MAX, &IpcLimits::max_semaphores_in_set, &IpcLimits::max_semaphores,
                &IpcLimits::max_semaphore_operations, &IpcLimits::max_semaphore_sets>("sem"),
    next_id_setting<&IpcNamespace::semaphore_sets>("sem_next_id"),
    next_id_setting<&IpcNamespace::segments>("shm_next_id"),
    ipc_setting<UINT64_MAX, &IpcLimits::max_segment_pages>("shmall"),
    ipc_setting<UINT64_MAX, &IpcLimits::max_segment_size>("shmmax"),
    ipc_setting<IpcTable::kIndices, &IpcLimits::max_segments>("shmmni"),
    constant<0>("tainted"),
    file("threads-max", show_task_limit),
    file("version", show_line<Kernel::kVersion>),
};
constexpr Directory kKernel{kKernelEntries};

constexpr std::array kVmEntries{
    constant<Memory::kMaxMappings>("max_map_count"),
    file("mmap_min_addr", show_lowest_address),
    constant<0>("overcommit_memory"),
};
constexpr Directory kVm{kVmEntries};

constexpr std::array kInotifyEntries{
    constant<Inotify::kMaxQueuedEvents>("max_queued_events"),
    constant<Inotify::kNominalInstances>("max_user_instances"),
    constant<Inotify::kNominalWatches>("max_user_watches"),
};
constexpr Directory kInotify{kInotifyEntries};

// Open files are limited by the memory that they take, and not by their number.
constexpr std::array kFsEntries{
    constant<kMaxIoEvents>("aio-max-nr"),
    constant<1>("dir-notify-enable"),
    constant<INT64_MAX>("file-max"),
    directory("inotify", kInotify),
    constant<Leases::kBreakSeconds>("lease-break-time"),
    constant<MountNamespace::kMaxMounts>("mount-max"),
    directory("mqueue", kQueueSysctlDirectory),
    constant<kMaxOpenFiles>("nr_open"),
    constant<kMaxUnprivilegedPipeSize>("pipe-max-size"),
    constant<1>("protected_hardlinks"),
    constant<0>("protected_symlinks"),
};
constexpr Directory kFs{kFsEntries};

// Namespaces too are limited only by their memory.
constexpr std::array kUserEntries{constant<INT32_MAX>("max_user_namespaces")};
constexpr Directory kUser{kUserEntries};

constexpr std::array kEntries{directory("fs", kFs), directory("kernel", kKernel),
                              directory("net", kNetSysctlDirectory), directory("user", kUser),
                              directory("vm", kVm)};

}  // namespace

constexpr Directory kSysctlDirectory{kEntries};

}  // namespace cordon::sentry::proc
