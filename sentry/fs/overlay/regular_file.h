#pragma once

#include "sentry/fs/overlay/node.h"

namespace cordon::sentry::overlay {

// Its data is copied up at the first change to it. So a truncation copies only what it keeps, and
// opening for writing, or changing the mode, times or name, copies nothing.
class RegularFile : public Node {
 public:
  using Node::Node;

  Result<void> set_attributes(Task& task, const AttributeChange& change) override;
  Result<void> change_xattr(Task& task, const XattrChange& change) override;
  Result<void> open_data(Task& task, bool write) override;
  void close_data(bool write) override;
  Result<size_t> read(Task& task, Sink& sink, uint64_t offset) override;
  Result<size_t> write(Task& task, Source& source, uint64_t offset) override;
  Result<size_t> append(Task& task, Source& source, uint64_t& offset_written) override;
  Result<void> allocate(Task& task, int mode, uint64_t offset, uint64_t size) override;
  Result<uint64_t> find_extent(Task& task, uint64_t offset, bool hole) override;
  Result<std::shared_ptr<Backing>> backing(Task& task, const MapAccess& access) override;

  // The guard has agreed to its making, and the opening is part of that.
  void permit_first_opening() { is_new_ = true; }

 private:
  class OpenData;
  using Data = std::shared_ptr<OpenData>;

  Result<Data> data(Task& task, bool write);
  Result<Data> writable_data(Task& task);
  Result<void> copy_data_up(Task& task, uint64_t limit);
  Result<void> create_body(Task& task, uint64_t limit);
  Result<void> move_mappings(Task& task);

  size_t opens_ = 0;
  size_t writers_ = 0;
  bool is_new_ = false;
  // Shared by all who have the file open, so a copy-up switches them all.
  Data data_;
  // What shared mappings of the lower data use, until they have moved.
  std::weak_ptr<Backing> lower_backing_;
  bool copying_ = false;
  WaitQueue copy_ended_;
};

}  // namespace cordon::sentry::overlay
