// Address spaces.
#include <sys/mman.h>

#include <linux/membarrier.h>

#include "platform/base/host_io.h"
#include "sentry/mm/memory.h"
#include "sentry/syscalls/row.h"
#include "sentry/vfs/fd_table.h"
#include "sentry/vfs/mount.h"
#include "sentry/vfs/open.h"

namespace cordon::sentry {
namespace {

using When = platform::Pin::When;
constexpr uint32_t kProtections = PROT_READ | PROT_WRITE | PROT_EXEC;
// What mmap knew before MAP_SHARED_VALIDATE made unknown flags an error.
constexpr uint32_t kLegacyMapFlags =
    MAP_TYPE | MAP_FIXED | MAP_ANONYMOUS | MAP_DENYWRITE | MAP_EXECUTABLE | MAP_GROWSDOWN |
    MAP_LOCKED | MAP_NORESERVE | MAP_POPULATE | MAP_NONBLOCK | MAP_STACK | MAP_HUGETLB | MAP_32BIT;
using MapFlags = Flags<kLegacyMapFlags | MAP_FIXED_NOREPLACE>;

// The pages from an aligned `start` that hold `size` bytes. `error` if they wrap around.
Result<Range> pages(Address start, uint64_t size, int error) {
  if (!page_aligned(start.value)) return Errno{EINVAL};
  const auto range = Range::sized(start, page_up(size));
  if (!range || page_up(size) < size) return Errno{error};
  return *range;
}

Memory::Placement placement_for(MapFlags flags) {
  if (flags.has(MAP_FIXED_NOREPLACE)) return Memory::Placement::kExactlyIfFree;
  if (flags.has(MAP_FIXED)) return Memory::Placement::kExactly;
  return flags.has(MAP_32BIT) ? Memory::Placement::kLow2GiB : Memory::Placement::kAnywhere;
}

Result<void> attach_file(Task& task, Memory::MapRequest& request, const FileRef& file,
                         uint64_t offset) {
  Mapping& mapping = request.mapping;
  const auto end = checked_add(offset, request.size);
  if (!end || *end > INT64_MAX) return Errno{EOVERFLOW};
  const bool writing = (mapping.protection & PROT_WRITE) != 0;
  mapping.may_write = !mapping.shared || file->writable();
  mapping.may_execute = allows_execution(*file->path().mount);
  if (!file->readable() || (writing && !mapping.may_write)) return Errno{EACCES};
  if ((mapping.protection & PROT_EXEC) != 0 && !mapping.may_execute) return Errno{EPERM};

  MapAccess access{
      .shared = mapping.shared, .write = mapping.shared && mapping.may_write, .end = *end};
  auto backing = file->backing(task, access);
  // A file that is sealed against writing can still be mapped for reading only.
  if (backing.failed_with(EPERM) && access.write && !writing) {
    access.write = mapping.may_write = false;
    backing = file->backing(task, access);
  }
  request.backing = TRY(backing);
  if (request.backing) {
    mapping.file = file;
    mapping.offset = offset;
  }
  return {};
}

Result<std::shared_ptr<Backing>> create_shared_memory(Task& task, uint64_t size) {
  auto charge = Charge::of(task.kernel().disk(), size);
  if (!charge.ok()) return Errno{ENOMEM};
  auto file = unlocked(task, [&] { return host::create_memory_file(size); });
  if (!file.ok()) return Errno{ENOMEM};
  auto backing =
      std::make_shared<Backing>(std::make_shared<const UniqueFd>(file.take()), charge.take());
  backing->is_in_memory = true;
  return backing;
}

Result<Address> sys_mmap(Task& task, Address address, uint64_t size, Flags<kProtections> protection,
                         MapFlags flags, Fd fd, uint64_t offset) {
  if (!page_aligned(offset)) return Errno{EINVAL};
  const FileRef file = flags.has(MAP_ANONYMOUS) ? nullptr : TRY(task.fds().get(fd));
  if (flags.has(MAP_HUGETLB)) return Errno{file ? EINVAL : ENOMEM};
  if (size == 0) return Errno{EINVAL};
  if (page_up(size) == 0) return Errno{ENOMEM};
  if (flags.has(MAP_FIXED | MAP_FIXED_NOREPLACE) && !page_aligned(address.value))
    return Errno{EINVAL};
  const uint32_t type = flags.bits & MAP_TYPE;
  if (type == MAP_SHARED_VALIDATE && file) {
    TRY(flags.known_or(EOPNOTSUPP));
  } else if (type != MAP_SHARED && type != MAP_PRIVATE) {
    return Errno{EINVAL};
  }
  if (flags.has(MAP_GROWSDOWN) && (file || type != MAP_PRIVATE)) return Errno{EINVAL};

  Memory::MapRequest request{.address = {page_down(address.value)},
                             .size = page_up(size),
                             .placement = placement_for(flags),
                             .populate = flags.has(MAP_POPULATE) && !flags.has(MAP_NONBLOCK),
                             .sparse = flags.has(MAP_NORESERVE),
                             .mapping = {.protection = protection.bits & kProtections,
                                         .shared = type != MAP_PRIVATE,
                                         .locked = flags.has(MAP_LOCKED)}};
  if (flags.has(MAP_GROWSDOWN)) request.mapping.role = Mapping::Role::kGrowsDown;
  if (request.size > task.kernel().platform().layout().guest.size()) return Errno{ENOMEM};
  if (file) TRY(attach_file(task, request, file, offset));
  if (request.mapping.shared && !request.backing) {
    request.backing = TRY(create_shared_memory(task, request.size));
  }
  return task.memory().map(task, request);
}

Result<void> sys_munmap(Task& task, Address start, uint64_t size) {
  const Range range = TRY(pages(start, size, EINVAL));
  if (range.empty() || range.end > kUserSpaceEnd) return Errno{EINVAL};
  return task.memory().unmap(task, range);
}

constexpr uint32_t kProtectSemaphore = 8;

Result<void> sys_mprotect(Task& task, Address start, uint64_t size,
                          Flags<kProtections | kProtectSemaphore | PROT_GROWSDOWN> protection) {
  Range range = TRY(pages(start, size, ENOMEM));
  if (range.empty()) return {};
  TRY(protection.known_or(EINVAL));
  if (protection.has(PROT_GROWSDOWN)) {
    const Mapping* stack = task.memory().mappings().find(start);
    if (stack == nullptr) return Errno{ENOMEM};
    if (stack->role != Mapping::Role::kStack && stack->role != Mapping::Role::kGrowsDown)
      return Errno{EINVAL};
    range.start = stack->range.start;
  }
  return task.memory().protect(task, range, protection.bits & kProtections);
}

// There are no protection keys, as on a processor without them.
Result<void> sys_pkey_mprotect(Task& task, Address start, uint64_t size, uint32_t protection,
                               int32_t key) {
  if (key != -1) return Errno{EINVAL};
  return sys_mprotect(task, start, size, {protection});
}

Result<void> sys_mseal(Task& task, Address start, uint64_t size, uint64_t flags) {
  if (flags != 0) return Errno{EINVAL};
  const Range range = TRY(pages(start, size, EINVAL));
  return range.empty() ? Result<void>() : task.memory().seal(task, range);
}

// As Linux now does, this only makes another mapping of the file.
Result<void> sys_remap_file_pages(Task& task, Address start, uint64_t size, uint64_t protection,
                                  uint64_t page, uint32_t /*flags*/) {
  const Range range = TRY(pages({page_down(start.value)}, page_down(size), EINVAL));
  const auto offset = checked_multiply(page, kPageSize);
  const Mapping* first = task.memory().mappings().find(range.start);
  if (protection != 0 || range.empty() || !offset || first == nullptr || !first->shared)
    return Errno{EINVAL};
  const auto end = checked_add(*offset, range.size());
  bool is_of_one_file = task.memory().mappings().mapped_prefix(range) == range;
  task.memory().mappings().for_each(range, [&](const Mapping& part) {
    is_of_one_file &= part.shared && part.backing.get() == first->backing.get();
  });
  if (!is_of_one_file || !end || *end > INT64_MAX) return Errno{EINVAL};

  Memory::MapRequest request{.address = range.start,
                             .size = range.size(),
                             .placement = Memory::Placement::kExactly,
                             .mapping = {.protection = first->protection,
                                         .shared = true,
                                         .may_write = first->may_write,
                                         .may_execute = first->may_execute,
                                         .file = first->file,
                                         .offset = *offset},
                             .backing = first->backing.get()};
  if (const FileRef& file = request.mapping.file) {
    request.backing =
        TRY(file->backing(task, {.shared = true, .write = request.mapping.may_write, .end = *end}));
  }
  TRY(task.memory().map(task, request));
  return {};
}

// A file system charges for what a shared mapping could write, so it must hear of a longer one.
Result<void> announce_growth(Task& task, Address start, uint64_t size) {
  const Mapping* mapping = task.memory().mappings().find(start);
  if (mapping == nullptr || !mapping->file || !mapping->shared || !mapping->may_write) return {};
  const auto end = checked_add(mapping->offset_of(start), size);
  if (!end || *end > INT64_MAX) return Errno{EINVAL};
  const FileRef file = mapping->file;
  if (!file->backing(task, {.shared = true, .write = true, .end = *end}).ok()) return Errno{ENOMEM};
  return {};
}

Result<Address> sys_mremap(Task& task, Address start, uint64_t old_size, uint64_t new_size,
                           Flags<MREMAP_MAYMOVE | MREMAP_FIXED | MREMAP_DONTUNMAP> flags,
                           Address destination) {
  TRY(flags.known_or(EINVAL));
  const bool fixed = flags.has(MREMAP_FIXED);
  if (fixed && (!flags.has(MREMAP_MAYMOVE) || !page_aligned(destination.value)))
    return Errno{EINVAL};
  const bool keep_source = flags.has(MREMAP_DONTUNMAP);
  if (keep_source && (!flags.has(MREMAP_MAYMOVE) || old_size != new_size)) return Errno{EINVAL};
  if (page_up(new_size) == 0) return Errno{EINVAL};
  if (new_size > old_size) TRY(announce_growth(task, start, page_up(new_size)));
  return task.memory().remap(task,
                             {.from = TRY(pages(start, old_size, EINVAL)),
                              .new_size = page_up(new_size),
                              .may_move = flags.has(MREMAP_MAYMOVE),
                              .keep_source = keep_source,
                              .destination = fixed ? std::optional(destination) : std::nullopt});
}

Result<Address> sys_brk(Task& task, Address wanted) {
  return task.memory().set_break(task, wanted);
}

Result<void> sys_madvise(Task& task, Address start, uint64_t size, int32_t advice) {
  const bool known = (advice >= MADV_NORMAL && advice <= MADV_DONTNEED) ||
                     (advice >= MADV_FREE && advice <= MADV_DONTNEED_LOCKED);
  if (!known) return Errno{EINVAL};
  return task.memory().advise(task, TRY(pages(start, size, EINVAL)), advice);
}

Result<void> sys_msync(Task& task, Address start, uint64_t size,
                       Flags<MS_ASYNC | MS_SYNC | MS_INVALIDATE> flags) {
  TRY(flags.known_or(EINVAL));
  if (flags.has(MS_ASYNC) && flags.has(MS_SYNC)) return Errno{EINVAL};
  return task.memory().sync(task, TRY(pages(start, size, ENOMEM)), flags.has(MS_SYNC),
                            flags.has(MS_INVALIDATE));
}

Result<void> sys_mincore(Task& task, Address start, uint64_t size, Out<std::byte> out) {
  const Range range = TRY(pages(start, size, ENOMEM));
  std::vector<std::byte> chunk;
  for (uint64_t done = 0; done < range.size() / kPageSize; done += chunk.size()) {
    if (task.is_killed()) return kInterrupted;
    chunk.resize(std::min(range.size() / kPageSize - done, 64 * kKiB));
    TRY(task.memory().residency(task, start + done * kPageSize, chunk));
    TRY(out[done].write_array(task, chunk));
  }
  return {};
}

Result<void> check_may_lock(const Task& task) {
  if (task.process().limit(RLIMIT_MEMLOCK).soft == 0 && !task.credentials().has(CAP_IPC_LOCK)) {
    return Errno{EPERM};
  }
  return {};
}

Result<void> lock(Task& task, Address start, uint64_t size, When when) {
  const auto padded = checked_add(size, start.value % kPageSize);
  if (!padded) return Errno{EINVAL};
  return task.memory().set_locked(task, TRY(pages({page_down(start.value)}, *padded, EINVAL)),
                                  when);
}

Result<void> sys_mlock2(Task& task, Address start, uint64_t size, Flags<MLOCK_ONFAULT> flags) {
  TRY(flags.known_or(EINVAL));
  TRY(check_may_lock(task));
  return lock(task, start, size, flags.has(MLOCK_ONFAULT) ? When::kOnTouch : When::kNow);
}

Result<void> sys_mlock(Task& task, Address start, uint64_t size) {
  return sys_mlock2(task, start, size, {0});
}

Result<void> sys_munlock(Task& task, Address start, uint64_t size) {
  return lock(task, start, size, When::kNever);
}

Result<void> sys_mlockall(Task& task, Flags<MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT> flags) {
  TRY(flags.known_or(EINVAL));
  if (!flags.has(MCL_CURRENT | MCL_FUTURE)) return Errno{EINVAL};
  TRY(check_may_lock(task));
  const When when = flags.has(MCL_ONFAULT) ? When::kOnTouch : When::kNow;
  if (flags.has(MCL_CURRENT)) TRY(task.memory().set_all_locked(task, when));
  task.memory().lock_future_mappings = flags.has(MCL_FUTURE) ? when : When::kNever;
  return {};
}

Result<void> sys_munlockall(Task& task) {
  task.memory().lock_future_mappings = When::kNever;
  return task.memory().set_all_locked(task, When::kNever);
}

Result<uint32_t> sys_membarrier(Task& task, uint32_t command, Flags<0> flags) {
  TRY(flags.known_or(EINVAL));
  uint32_t& registered = task.memory().registered_barriers;
  switch (command) {
    case MEMBARRIER_CMD_QUERY:
      return MEMBARRIER_CMD_GLOBAL | MEMBARRIER_CMD_GLOBAL_EXPEDITED |
             MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED | MEMBARRIER_CMD_PRIVATE_EXPEDITED |
             MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED;
    case MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED:
    case MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED: registered |= command; return 0U;
    case MEMBARRIER_CMD_PRIVATE_EXPEDITED:
      if ((registered & MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) == 0) return Errno{EPERM};
      [[fallthrough]];
    case MEMBARRIER_CMD_GLOBAL:
    case MEMBARRIER_CMD_GLOBAL_EXPEDITED:
      TRY(unlocked(task, [&] { return task.kernel().platform().memory_barrier(); }));
      return 0U;
    default: return Errno{EINVAL};
  }
}

}  // namespace

std::span<const Syscall> memory_syscalls() {
  static constexpr std::array kRows{
      syscall<sys_mmap>(9, "mmap",
                        "address size:extent protection flags:map_flags fd:file offset:page_offset")
          .partial("No MAP_HUGETLB. A MAP_GROWSDOWN mapping grows for a touch, not for a syscall."),
      syscall<sys_mprotect>(10, "mprotect", "address size:extent protection"),
      syscall<sys_munmap>(11, "munmap", "address size:extent"),
      syscall<sys_brk>(12, "brk", "address"),
      syscall<sys_mremap>(25, "mremap",
                          "address old_size:extent new_size:extent flags:remap_flags destination"),
      syscall<sys_msync>(26, "msync", "address size:extent flags:msync_flags"),
      syscall<sys_mincore>(27, "mincore", "address size:extent pages"),
      syscall<sys_madvise>(28, "madvise", "address size:extent advice:memory_advice")
          .partial("No advice newer than MADV_DONTNEED_LOCKED. Hints are checked and ignored."),
      syscall<sys_mlock>(149, "mlock", "address size:extent"),
      syscall<sys_munlock>(150, "munlock", "address size:extent"),
      syscall<sys_mlockall>(151, "mlockall", "flags:mlockall_flags")
          .partial("Locks only the top 256 KiB of the stack."),
      syscall<sys_munlockall>(152, "munlockall", ""),
      syscall<sys_membarrier>(324, "membarrier", "command:barrier flags")
          .partial("No SYNC_CORE or RSEQ commands."),
      syscall<sys_mlock2>(325, "mlock2", "address size:extent flags:mlock_flags"),
      syscall<sys_remap_file_pages>(216, "remap_file_pages",
                                    "address size:extent protection page flags"),
      syscall<sys_pkey_mprotect>(329, "pkey_mprotect", "address size:extent protection key")
          .partial("There are no keys, so only -1 is taken."),
      syscall<sys_mseal>(462, "mseal", "address size:extent flags"),
  };
  return kRows;
}

}  // namespace cordon::sentry
