#pragma once

#include "platform/base/function_ref.h"
#include "sentry/fs/host/inode.h"
#include "sentry/mm/backing.h"

namespace cordon::sentry {

// The sentry reads, writes and maps the host's own descriptor and caches no data, so all three
// agree with each other and with the host.
class HostRegularFile : public HostInode {
 public:
  explicit HostRegularFile(Origin origin);
  ~HostRegularFile() override;

  Result<void> set_attributes(Task& task, const AttributeChange& change) override;
  Result<void> open_data(Task& task, bool write) override;
  void close_data(bool write) override;
  std::shared_ptr<void> watch_host(Task& task) override;
  Result<size_t> read(Task& task, Sink& sink, uint64_t offset) override;
  Result<size_t> write(Task& task, Source& source, uint64_t offset) override;
  Result<size_t> append(Task& task, Source& source, uint64_t& offset_written) override;
  Result<void> allocate(Task& task, int mode, uint64_t offset, uint64_t size) override;
  Result<uint64_t> find_extent(Task& task, uint64_t offset, bool hole) override;
  Result<std::shared_ptr<Backing>> backing(Task& task, const MapAccess& access) override;
  Result<void> sync(Task& task) override;

  // Takes the descriptor with which the file was made, for the open that follows.
  void offer(UniqueFd descriptor, PinRef pin);

 private:
  struct Data : Backing {
    Data(UniqueFd descriptor, bool for_writing, PinRef held);

    bool writable;
    PinRef pin;  // Null on a read-only export.
  };

  [[nodiscard]] PinRef pin() const override;
  Result<void> refresh(Task& task) override;
  // The file's Data, with a descriptor that allows `write`.
  Result<std::shared_ptr<Data>> obtain_data(Task& task, bool write);
  Result<std::shared_ptr<Data>> open_on_host(Task& task, bool write);
  Result<gofer::Held> ask_to_open(Task& task, bool write, UniqueFd& descriptor);
  // EBADF unless the data is open.
  [[nodiscard]] Result<SharedFd> descriptor() const;

  // Calls `write`, with as much of `source` as the limit on disk space leaves room for.
  Result<size_t> write_charged(Task& task, Source& source, std::optional<uint64_t> offset,
                               FunctionRef<Result<size_t>()> write);
  // The most that a write to these bytes can add to the footprint.
  [[nodiscard]] uint64_t cost_of(uint64_t offset, uint64_t size) const;
  void presume(uint64_t cost);
  // Puts what the host says of the file's space in place of what has been presumed.
  void recount(Task& task);
  void adopt_count();

  std::weak_ptr<Data> data_;  // While it is in use, or the gofer's cache of idle files keeps it.
  std::shared_ptr<Data> in_use_;
  size_t users_ = 0;
  SleepingMutex host_offset_;  // For the two operations that use the descriptor's own offset.

  // Asking the host after each write would double its cost, so the footprint is mostly presumed.
  uint64_t presumed_size_;
  uint64_t presumed_cost_ = 0;  // Since the last count.
  bool has_holes_;
  bool is_mapped_ = false;  // For writing, so that any hole can be filled unseen.
  size_t writes_in_progress_ = 0;
};

}  // namespace cordon::sentry
