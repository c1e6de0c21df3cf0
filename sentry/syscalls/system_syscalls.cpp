// The machine as a whole.
#include <sys/personality.h>
#include <sys/random.h>

#include <algorithm>

#include "sentry/abi/process.h"
#include "sentry/fs/dev/dev.h"
#include "sentry/fs/types.h"
#include "sentry/mm/machine_memory.h"
#include "sentry/syscalls/row.h"

namespace cordon::sentry {
namespace {

SystemName::Field field(std::string_view text) {
  SystemName::Field result{};
  text.copy(result.data(), result.size() - 1);
  return result;
}

Result<void> sys_uname(Task& task, Out<SystemName> out) {
  const UtsNamespace& names = *task.namespaces().uts;
  return out.write(
      task,
      {field("Linux"), field(names.host_name), field(Kernel::kRelease), field(Kernel::kVersion),
       field((task.process().settings.personality & PER_MASK) == PER_LINUX32 ? "i686" : "x86_64"),
       field(names.domain_name)});
}

template <std::string UtsNamespace::*Name>
Result<void> sys_set_name(Task& task, In<char> in, uint32_t size) {
  if (!task.credentials().has_in(*task.namespaces().uts->owner, CAP_SYS_ADMIN)) return Errno{EPERM};
  if (size > UtsNamespace::kMaxNameSize) return Errno{EINVAL};
  const std::vector<char> text = TRY(in.read_array(task, size));
  (*task.namespaces().uts.*Name).assign(text.begin(), std::find(text.begin(), text.end(), '\0'));
  return {};
}

Result<void> sys_sysinfo(Task& task, Out<SystemInfo> out) {
  Kernel& kernel = task.kernel();
  const MachineMemory memory = MachineMemory::measure(task);
  return out.write(task,
                   {.uptime = (kernel.uptime() + Duration::nanoseconds(999'999'999)).in_seconds(),
                    .total_memory = memory.total,
                    .free_memory = memory.free,
                    .tasks = static_cast<uint16_t>(task.pids().task_count()),
                    .memory_unit = 1});
}

// This kernel has nothing to say, so its log is always empty.
Result<int32_t> sys_syslog(Task& task, int32_t action, Address buffer, int32_t size) {
  enum : int32_t { kRead = 2, kReadAll = 3, kReadAndClear = 4, kSetLevel = 8, kCapacity = 10 };
  constexpr int32_t kNominalCapacity = 1 << 17;
  if (action != kReadAll && action != kCapacity && !task.credentials().has(CAP_SYSLOG))
    return Errno{EPERM};
  if (action < 0 || action > kCapacity || (action == kSetLevel && (size < 1 || size > 8)) ||
      (action >= kRead && action <= kReadAndClear && (buffer.is_null() || size < 0))) {
    return Errno{EINVAL};
  }
  if (action == kRead && size != 0) TRY(wait_until(task, [] { return false; }));
  return action == kCapacity ? kNominalCapacity : 0;
}

Result<size_t> sys_sysfs(Task& task, int32_t question, uint64_t subject, Address out) {
  enum : int32_t { kIndexOfName = 1, kNameAtIndex, kCount };
  if (question == kCount) return kFileSystemTypes.size();
  if (question == kIndexOfName) {
    const auto* found = std::ranges::find(kFileSystemTypes, TRY(InString{{subject}}.read(task)));
    if (found == kFileSystemTypes.end()) return Errno{EINVAL};
    return static_cast<size_t>(found - kFileSystemTypes.begin());
  }
  if (question != kNameAtIndex || subject >= kFileSystemTypes.size()) return Errno{EINVAL};
  TRY(task.copy_out(out, text_bytes(std::string(kFileSystemTypes[subject]) + '\0')));
  return size_t{0};
}

Result<size_t> sys_getrandom(Task& task, OutBytes out,
                             Flags<GRND_NONBLOCK | GRND_RANDOM | GRND_INSECURE> flags) {
  TRY(flags.known_or(EINVAL));
  if (flags.has(GRND_RANDOM) && flags.has(GRND_INSECURE)) return Errno{EINVAL};
  out.size = std::min(out.size, kMaxTransfer);
  Sink sink = TRY(out.sink(task));
  return read_random(task, sink);
}

}  // namespace

std::span<const Syscall> system_syscalls() {
  static constexpr std::array kRows{
      syscall<sys_uname>(63, "uname", "name"),
      syscall<sys_sysinfo>(99, "sysinfo", "info").partial("No load average."),
      syscall<sys_set_name<&UtsNamespace::host_name>>(170, "sethostname",
                                                      "name size:u32=size(name)"),
      syscall<sys_set_name<&UtsNamespace::domain_name>>(171, "setdomainname",
                                                        "name size:u32=size(name)"),
      syscall<sys_getrandom>(318, "getrandom", "buffer size flags:random_flags"),
      syscall<sys_syslog>(103, "syslog", "action buffer size").partial("The log is always empty."),
      syscall<sys_sysfs>(139, "sysfs", "question subject name"),
  };
  return kRows;
}

}  // namespace cordon::sentry
