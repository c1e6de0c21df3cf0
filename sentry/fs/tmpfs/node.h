// What every inode of a tmpfs has.
#pragma once

#include <forward_list>

#include "platform/base/budget.h"
#include "sentry/fs/tmpfs/quota.h"
#include "sentry/fs/tmpfs/tmpfs.h"

namespace cordon::sentry::tmpfs {

class Volume : public FileSystem, public std::enable_shared_from_this<Volume> {
 public:
  // What the heap is charged for an inode, and for a name on top of its length.
  static constexpr uint64_t kInodeCost = 608;
  static constexpr uint64_t kNameCost = 128;

  Volume(Kernel& kernel, ScratchFiles scratch_files, uint64_t size = 0);

  [[nodiscard]] const ScratchFiles& scratch_files() const { return scratch_files_; }
  [[nodiscard]] const std::shared_ptr<Quota>& quota() const { return quota_; }
  // What its files' pages are charged to.
  Budget& disk();
  [[nodiscard]] Timespec now() const;
  uint64_t next_inode_number() { return ++last_inode_number_; }
  // Heap for inodes, names and the like. Without it the file system is full: ENOSPC.
  Result<Charge> charge(uint64_t amount);

  Result<FileSystemUsage> usage(Task& task) override;

 private:
  ScratchFiles scratch_files_;
  std::shared_ptr<Quota> quota_;
  Budget own_disk_;
  uint64_t last_inode_number_ = 0;
};

// On its own, a FIFO, a socket or a device.
class Node : public Inode {
 public:
  // It starts with no links.
  Node(const std::shared_ptr<Volume>& volume, const NewNode& node, Charge charge);

  [[nodiscard]] uint64_t number() const { return attributes_.number; }
  Result<Attributes> attributes(Task& task) override;
  Result<void> set_attributes(Task& task, const AttributeChange& change) override;
  Result<std::string> get_xattr(Task& task, const std::string& name) override;
  Result<std::vector<std::string>> list_xattrs(Task& task) override;
  Result<void> change_xattr(Task& task, const XattrChange& change) override;

  // A name in some directory has come to stand for this, or has ceased to.
  virtual void gain_name();
  virtual void lose_name();
  void note_change() { attributes_.changed = volume().now(); }

 protected:
  [[nodiscard]] Volume& volume() const { return static_cast<Volume&>(file_system()); }
  void note_modification() { attributes_.modified = attributes_.changed = volume().now(); }
  void note_access();

  Attributes attributes_;

 private:
  struct Xattr {
    std::string name;
    std::string value;
    Charge charge;
  };

  Charge charge_;
  std::forward_list<Xattr> xattrs_;  // Most files have none, and this is the smallest container.
};

}  // namespace cordon::sentry::tmpfs
