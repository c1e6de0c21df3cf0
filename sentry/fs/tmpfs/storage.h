// Where a tmpfs file's bytes are: in the sentry's heap while it is small and unmapped, and else in
// a host file, which is also what mappings show.
#pragma once

#include <vector>

#include "platform/base/arithmetic.h"
#include "platform/base/budget.h"
#include "sentry/fs/tmpfs/quota.h"
#include "sentry/fs/tmpfs/tmpfs.h"
#include "sentry/mm/backing.h"

namespace cordon::sentry::tmpfs {

// The bytes of one file, and nothing else about it. The owner serializes everything that is not
// const; reads may overlap any of it.
class Storage {
 public:
  // Larger files cost a host descriptor each, and a copy of this much is brief enough to be made
  // under the kernel lock.
  static constexpr uint64_t kSmallSize = 128 * kKiB;

  // Both must outlive this.
  Storage(const std::shared_ptr<Quota>& quota, const ScratchFiles& scratch_files)
      : quota_(quota), scratch_files_(scratch_files), charge_(quota->heap()) {}

  [[nodiscard]] uint64_t size() const { return size_; }
  // Null while the bytes are in the heap.
  [[nodiscard]] const std::shared_ptr<Backing>& backing() const { return backing_; }
  // Whether anything maps the host file, or is about to.
  [[nodiscard]] bool is_mapped() const { return backing_.use_count() > 1; }

  Result<size_t> read(Task& task, Sink& sink, uint64_t offset) const;
  Result<size_t> write(Task& task, Source& source, uint64_t offset);
  Result<void> resize(Task& task, uint64_t size);
  // These two leave the size alone.
  Result<void> punch_hole(Task& task, uint64_t offset, uint64_t size);
  Result<void> preallocate(Task& task, uint64_t offset, uint64_t size);

  // Gives the file a backing. `reach` is how large it may be about to become, which decides between
  // memory and disk.
  Result<void> move_to_host(Task& task, uint64_t reach, Quota::Purpose purpose);
  // Gives up the host descriptor, if the file is small and unmapped and the heap has room.
  Result<void> move_to_heap(Task& task);

 private:
  bool reserve_heap(uint64_t size);
  void release_heap();
  Result<void> make_room(Task& task, uint64_t end);
  Result<void> adopt(Task& task, UniqueFd file, Charge charge, Charge descriptor);
  Result<size_t> read_heap(Sink& sink, uint64_t offset) const;
  Result<size_t> write_heap(Source& source, uint64_t offset);

  const std::shared_ptr<Quota>& quota_;
  const ScratchFiles& scratch_files_;
  uint64_t size_ = 0;
  std::vector<std::byte> bytes_;  // The start of the file. The rest is zeros.
  Charge charge_;
  std::shared_ptr<Backing> backing_;
  bool on_disk_ = false;
};

}  // namespace cordon::sentry::tmpfs
