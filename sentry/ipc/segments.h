// System V shared memory.
#pragma once

#include "platform/base/arithmetic.h"
#include "sentry/ipc/object.h"

namespace cordon::sentry {

class IpcNamespace;

// Its contents are a nameless tmpfs file, and so count against the sandbox's disk once attached.
class Segment final : public IpcObject {
 public:
  static Result<int32_t> get(Task& task, int32_t key, uint64_t size, uint32_t flags);
  Segment(const Task& creator, uint64_t size, Path contents, Charge charge);

  [[nodiscard]] uint64_t size() const { return size_; }
  [[nodiscard]] uint64_t units() const override { return page_up(size_) / kPageSize; }
  [[nodiscard]] SegmentStatus status_for(const Task& viewer) const;
  [[nodiscard]] uint64_t resident_pages() const;

  // `flags` are shmat's.
  Result<Address> attach(Task& task, Address address, uint32_t flags);
  // EINVAL unless a segment was attached at `address`.
  static Result<void> detach(Task& task, Address address);
  // It goes once it is no longer attached.
  void remove();
  // The host decides what is swapped, so this only shows in the mode.
  void set_locked(bool is_locked);

 private:
  class Attachment;

  void remove_if_unused();

  std::weak_ptr<IpcNamespace> space_;
  uint64_t size_;
  Path contents_;
  size_t attachments_ = 0;  // Each may have several mappings, in several processes.
  GlobalPid creator_;
  GlobalPid last_user_;
  int64_t attached_at_ = 0;
  int64_t detached_at_ = 0;
};

}  // namespace cordon::sentry
