#pragma once

#include "sentry/fs/tmpfs/extents.h"
#include "sentry/fs/tmpfs/node.h"
#include "sentry/fs/tmpfs/storage.h"
#include "sentry/kernel/lock.h"

namespace cordon::sentry::tmpfs {

// The rules around a file's Storage: space, times and seals.
class RegularFile : public Node {
 public:
  RegularFile(const std::shared_ptr<Volume>& volume, const NewNode& node, Charge charge);

  // Takes off F_SEAL_SEAL, which every file starts with.
  void allow_sealing() { seals_ = 0; }

  Result<Attributes> attributes(Task& task) override;
  Result<void> set_attributes(Task& task, const AttributeChange& change) override;
  Result<size_t> read(Task& task, Sink& sink, uint64_t offset) override;
  Result<size_t> write(Task& task, Source& source, uint64_t offset) override;
  Result<size_t> append(Task& task, Source& source, uint64_t& offset_written) override;
  Result<void> allocate(Task& task, int mode, uint64_t offset, uint64_t size) override;
  Result<uint64_t> find_extent(Task& task, uint64_t offset, bool hole) override;
  Result<std::shared_ptr<Backing>> backing(Task& task, const MapAccess& access) override;
  [[nodiscard]] std::shared_ptr<Backing> present_backing() const override {
    return storage_.backing();
  }
  Result<uint64_t> control(Task& task, int command, uint64_t argument) override;

 private:
  struct RecentlyMapped;

  [[nodiscard]] bool is_sealed(uint32_t seals) const { return (seals_ & seals) != 0; }
  [[nodiscard]] uint64_t exposed_end() const;
  Result<void> reserve(Extent pages);
  void settle_charges();
  void notice_mapped_writes(Task& task);
  static void reclaim_descriptors(Task& task);

  // With the mutex held.
  Result<size_t> write_locked(Task& task, Source& source, uint64_t offset);
  Result<void> resize(Task& task, uint64_t size);
  Result<void> punch_hole(Task& task, Extent hole);
  Result<void> preallocate(Task& task, Extent bytes, bool keep_size);
  Result<void> add_seals(uint32_t seals);

  SleepingMutex mutex_;  // Held to change the contents, or where they are.
  Storage storage_;
  ExtentSet pages_;
  Charge disk_charge_;
  Charge extents_charge_;
  uint32_t seals_;
  // Not zero from the making of a shared writable mapping until its last stores have been noticed.
  uint64_t mapped_end_ = 0;
  Timespec host_modified_;
};

}  // namespace cordon::sentry::tmpfs
