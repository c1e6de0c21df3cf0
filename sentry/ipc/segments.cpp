#include "sentry/ipc/segments.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/shm.h>

#include <fmt/format.h>

#include "sentry/fs/tmpfs/tmpfs.h"
#include "sentry/ipc/ipc_namespace.h"
#include "sentry/kernel/task.h"
#include "sentry/mm/memory.h"
#include "sentry/vfs/open.h"

namespace cordon::sentry {

// The file of the mappings that one shmat made.
class Segment::Attachment final : public File {
 public:
  Attachment(std::shared_ptr<Segment> its_segment, uint32_t flags, Charge charge)
      : File(its_segment->contents_, flags),
        segment(std::move(its_segment)),
        charge_(std::move(charge)) {
    ++segment->attachments_;
  }
  ~Attachment() override {
    --segment->attachments_;
    segment->detached_at_ = inode().file_system().kernel().realtime().in_seconds();
    segment->remove_if_unused();
  }

  Result<std::shared_ptr<Backing>> backing(Task& task, const MapAccess& access) override {
    return inode().backing(task, access);
  }
  Result<void> sync(Task& /*task*/) override { return {}; }

  const std::shared_ptr<Segment> segment;

 private:
  Charge charge_;
};

Result<int32_t> Segment::get(Task& task, int32_t key, uint64_t size, uint32_t flags) {
  IpcNamespace& space = *task.namespaces().ipc;
  const auto fits = [&](const IpcObject& found) -> Result<void> {
    if (size > static_cast<const Segment&>(found).size_) return Errno{EINVAL};
    return {};
  };
  const auto make = [&]() -> Result<IpcTable::Ref> {
    if (size == 0 || size > space.limits.max_segment_size || size > kUserSpaceEnd.value)
      return Errno{EINVAL};
    const uint64_t pages = space.segments.units() + page_up(size) / kPageSize;
    if (pages > space.limits.max_segment_pages) return Errno{ENOSPC};
    // Programs try huge pages first, and then do without.
    if ((flags & SHM_HUGETLB) != 0) return Errno{ENOMEM};
    Charge charge = TRY(Charge::of(task.kernel().heap(), 2 * sizeof(Segment)));
    const InodeRef file =
        TRY(make_memory_file(task.kernel(), {.permissions = 0777}, /*sealable=*/false));
    Path path =
        TRY(detached_path(file, fmt::format("/SYSV{:08x} (deleted)", static_cast<uint32_t>(key))));
    return std::make_shared<Segment>(task, size, std::move(path), std::move(charge));
  };
  return space.segments.get(task, key, flags, space.limits.max_segments, fits, make);
}

Segment::Segment(const Task& creator, uint64_t size, Path contents, Charge charge)
    : IpcObject(creator, std::move(charge)),
      space_(creator.namespaces().ipc),
      size_(size),
      contents_(std::move(contents)),
      creator_(creator.process().global_pid()) {}

SegmentStatus Segment::status_for(const Task& viewer) const {
  const std::shared_ptr<Backing> backing = contents_.inode().present_backing();
  return {.permissions = permissions_for(viewer),
          .size = size_,
          .attached_at = attached_at_,
          .detached_at = detached_at_,
          .changed_at = changed_at_,
          .creator = creator_.in(viewer.pids()),
          .last_user = last_user_.in(viewer.pids()),
          .attachments = backing ? backing->shared_mapping_count() : 0};
}

// The sentry does not see pages being touched, so it takes all of a used segment for resident.
uint64_t Segment::resident_pages() const {
  return attached_at_ != 0 ? page_up(size_) / kPageSize : 0;
}

Result<Address> Segment::attach(Task& task, Address address, uint32_t flags) {
  const bool writes = (flags & SHM_RDONLY) == 0;
  const bool executes = (flags & SHM_EXEC) != 0;
  TRY(check_access(task, kMayRead | (writes ? kMayWrite : 0) | (executes ? kMayExecute : 0)));
  Charge charge = TRY(Charge::of(task.kernel().heap(), sizeof(Attachment)));
  const auto file =
      std::make_shared<Attachment>(std::static_pointer_cast<Segment>(shared_from_this()),
                                   writes ? O_RDWR : O_RDONLY, std::move(charge));
  // Only now, since a file of any size takes a host descriptor.
  const uint64_t size = page_up(size_);
  if (attached_at_ == 0 && !file->inode().set_attributes(task, {.size = size}).ok())
    return Errno{ENOMEM};
  auto backing = file->backing(task, {.shared = true, .write = writes, .end = size});
  if (!backing.ok()) return Errno{ENOMEM};

  using Placement = Memory::Placement;
  const Placement exactly =
      (flags & SHM_REMAP) != 0 ? Placement::kExactly : Placement::kExactlyIfFree;
  const auto mapped =
      task.memory().map(task, {.address = address,
                               .size = size,
                               .placement = address.is_null() ? Placement::kAnywhere : exactly,
                               .mapping = {.protection = PROT_READ | (writes ? PROT_WRITE : 0U) |
                                                         (executes ? PROT_EXEC : 0U),
                                           .shared = true,
                                           .may_write = writes,
                                           .file = file},
                               .backing = backing.take()});
  if (!mapped.ok()) return mapped.failed_with(EEXIST) ? Errno{EINVAL} : mapped.error();
  attached_at_ = now(task);
  last_user_ = task.process().global_pid();
  return mapped;
}

// Parts of it may have been unmapped, or protected, since it was attached.
Result<void> Segment::detach(Task& task, Address address) {
  std::shared_ptr<Attachment> file;
  std::vector<Range> parts;
  task.memory().mappings().for_each({address, kUserSpaceEnd}, [&](const Mapping& mapping) {
    if (mapping.range.start < address || mapping.offset != mapping.range.start - address) return;
    if (!file) file = std::dynamic_pointer_cast<Attachment>(mapping.file);
    if (file && mapping.file == file) parts.push_back(mapping.range);
  });
  if (!file) return Errno{EINVAL};
  for (const Range part : parts) TRY(task.memory().unmap(task, part));
  file->segment->detached_at_ = now(task);
  file->segment->last_user_ = task.process().global_pid();
  return {};
}

void Segment::remove() {
  permissions_.mode |= SHM_DEST;
  if (const auto space = space_.lock()) space->segments.forget_key(*this);
  remove_if_unused();
}

void Segment::remove_if_unused() {
  const auto space = space_.lock();
  if (space && attachments_ == 0 && (permissions_.mode & SHM_DEST) != 0 && !is_removed())
    space->segments.remove(*this);
}

void Segment::set_locked(bool is_locked) {
  permissions_.mode = (permissions_.mode & ~uint32_t{SHM_LOCKED}) | (is_locked ? SHM_LOCKED : 0U);
}

}  // namespace cordon::sentry
