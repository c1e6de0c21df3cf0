// What every inode of an overlay has: a lower half, an upper half, or both.
#pragma once

#include <unordered_map>

#include "platform/base/budget.h"
#include "sentry/fs/overlay/upper_layer.h"
#include "sentry/kernel/lock.h"

namespace cordon::sentry::overlay {

class Directory;
class Node;
using NodeRef = std::shared_ptr<Node>;

class Volume : public FileSystem, public std::enable_shared_from_this<Volume> {
 public:
  // Held to look into the upper layer's directories or change them, and to give a node an upper
  // half. It is not held while data is copied.
  class [[nodiscard]] Lock {
   public:
    Lock(Task& task, Volume& volume) : guard_(task, volume.mutex_, LockRank::kCopyUp) {}

   private:
    SleepingMutex::Guard guard_;
  };

  Volume(Kernel& kernel, InodeRef lower_root, UpperLayer upper);

  // Null if the lower layer is empty.
  [[nodiscard]] const InodeRef& lower_root() const { return lower_root_; }
  [[nodiscard]] UpperLayer& upper() { return upper_; }
  [[nodiscard]] Timespec now() const;

  // The lower file at a Record's origin, or null.
  Result<InodeRef> find_origin(Task& task, std::string_view path) const;
  // The inode number that the guest sees for an upper entry's.
  [[nodiscard]] uint64_t number_for(uint64_t entry_number) const;
  // The node that an upper entry already has, or null.
  [[nodiscard]] NodeRef node_for(const Inode& entry) const;

  void set_guard(FileType root_type, OverlayGuard guard);
  [[nodiscard]] bool is_guarded() const { return guard_ != nullptr; }
  Result<void> ask_guard(Task& task, gofer::Intent intent) const;

  Result<FileSystemUsage> usage(Task& task) override { return upper_.file_system().usage(task); }
  Result<void> sync(Task& task) override { return upper_.file_system().sync(task); }

 private:
  friend class Node;

  struct KeptNumber {
    uint64_t number;
    Charge charge;
  };

  InodeRef lower_root_;
  UpperLayer upper_;
  OverlayGuard guard_;
  bool is_single_file_ = false;
  SleepingMutex mutex_;
  std::unordered_map<const Inode*, Node*> nodes_;
  // The numbers of files that were seen before they had their present entry, by the entry's.
  std::unordered_map<uint64_t, KeptNumber> kept_numbers_;
};

// On its own, anything but a directory or a regular file.
class Node : public Inode {
 public:
  // It has neither a name nor an upper half yet.
  static Result<NodeRef> make(Volume& volume, FileType type, InodeRef lower);
  Node(Volume& volume, FileType type, InodeRef lower, Charge charge);
  ~Node() override;

  [[nodiscard]] Volume& volume() const { return static_cast<Volume&>(file_system()); }
  // Null once the upper half has taken over the contents, which a directory's never does.
  [[nodiscard]] const InodeRef& lower() const { return lower_; }
  [[nodiscard]] bool has_upper() const { return upper_ != nullptr; }

  Result<Attributes> attributes(Task& task) override;
  Result<void> set_attributes(Task& task, const AttributeChange& change) override;
  Result<std::string> get_xattr(Task& task, const std::string& name) override;
  Result<std::vector<std::string>> list_xattrs(Task& task) override;
  Result<void> change_xattr(Task& task, const XattrChange& change) override;
  Result<std::string> read_link(Task& task) override;
  Result<void> sync(Task& task) override;

  // The rest needs the volume's Lock.

  // For a new node: takes on an upper half that exists already.
  void attach(Stored upper);

 protected:
  // Asks the volume's guard, if it has one. Call it without the Lock.
  Result<void> check_change(Task& task, gofer::Operation operation) const;
  // The names that lead here from the root, and then `name` if there is one.
  [[nodiscard]] Result<std::vector<std::string>> path_to(std::string_view name = {}) const;
  // set_attributes, once the guard has agreed.
  Result<void> change_attributes(Task& task, const AttributeChange& change);

  [[nodiscard]] bool has_body() const { return upper_ && upper_->body; }
  // The inode that has the contents, and the extended attributes. ESTALE if they were in the lower
  // layer, and have gone.
  [[nodiscard]] Result<InodeRef> contents() const;
  // The file as the guest now sees it. Leaves out the origin.
  Result<Record> describe(Task& task);
  // Gives it, and the directories above it, an upper half. A regular file's data stays behind.
  Result<void> copy_up(Task& task);
  // Makes `body` the contents of a regular file that has none in the upper layer.
  Result<void> take_body(Task& task, const InodeRef& body);

  InodeRef lower_;
  // Replaced and never changed, so that a copy is a consistent view without the Lock.
  std::shared_ptr<const Stored> upper_;
  bool nameless_ = false;

 private:
  friend class Directory;

  Result<Attributes> upper_attributes(Task& task);
  [[nodiscard]] std::optional<std::string> origin() const;
  Result<void> copy_up_parents(Task& task);
  Result<void> copy_up_alone(Task& task);
  Result<void> furnish(Task& task, Inode& body, const Record& record) const;
  Result<void> copy_up_root(Task& task, const Record& record);
  Result<void> store_in(Task& task, Directory& directory, std::string_view name,
                        const Blueprint& plan);
  Result<void> store_at_home(Task& task, const Blueprint& plan);
  Result<void> set_record(Task& task, Record record);
  void replace_upper(Stored upper);
  void unregister();

  Result<void> prepare_for_link(Task& task);
  Result<void> prepare_for_move(Task& task, Directory& to, std::string_view new_name);
  void set_home(Directory& parent, std::string_view name);
  Result<bool> has_one_name(Task& task);
  void lose_last_name(Task& task);

  // Null for the root and for a file with no name. With several names, it may be a former one.
  std::shared_ptr<Directory> parent_;
  std::string name_;
  uint64_t number_ = 0;  // Known once there is an upper half, or is about to be.
  Charge charge_;
};

}  // namespace cordon::sentry::overlay
