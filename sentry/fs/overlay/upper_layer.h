// Reads and writes an overlay's upper layer, in the form that format.h describes.
#pragma once

#include "platform/base/function_ref.h"
#include "sentry/fs/overlay/format.h"
#include "sentry/fs/overlay/overlay.h"

namespace cordon::sentry::overlay {

// A file's upper half.
struct Stored {
  InodeRef entry;       // What its names stand for: the body or a stub. Null if it has no name.
  uint64_t number = 0;  // The entry's.
  InodeRef body;        // The directory, regular file or link that has its contents and times.
  std::string key;      // Empty unless the entry is a stub.
  std::optional<Record> record;

  [[nodiscard]] FileType type() const { return record ? record->type : body->type(); }
};

// A file that is to be stored.
struct Blueprint {
  Record record;
  bool needs_record = false;  // Even if the upper can hold the type, mode and owner.
  std::string link_target;
  InodeRef body;  // An upper file to link to, instead of making one.
};

// A name in an upper directory, as that file system knows it.
struct Slot {
  InodeRef directory;
  std::string name;
};

// Null if there is no such name.
Result<InodeRef> lookup_if_present(Task& task, Inode& directory, std::string_view name);

// The caller serializes all use. Directories are the bodies of Stored ones, and names the guest's.
class UpperLayer {
 public:
  struct Found {
    std::optional<Stored> file;
    bool whiteout = false;
  };

  struct Listing {
    std::vector<DirectoryEntry> files;
    std::vector<std::string> whiteouts;
  };

  struct Draft {
    Slot slot;
    InodeRef file;
  };

  UpperLayer(InodeRef root, UpperAttributes attributes)
      : root_(std::move(root)), faithful_(attributes == UpperAttributes::kAny) {}

  // Comes first. Clears away the drafts of an earlier overlay.
  Result<void> open(Task& task);
  Result<Stored> root(Task& task);

  [[nodiscard]] FileSystem& file_system() const { return root_->file_system(); }
  // Whether no change of mode or owner can make a file need a record.
  [[nodiscard]] bool is_faithful() const { return faithful_; }
  // Whether an upper file can have this type, mode and owner itself.
  [[nodiscard]] bool can_hold(const Record& record) const;

  Result<Found> find(Task& task, const InodeRef& directory, std::string_view name);
  Result<Listing> list(Task& task, const InodeRef& directory);

  // Each of these replaces whatever has the name, and changes nothing if it fails.
  Result<Stored> store(Task& task, const InodeRef& directory, std::string_view name,
                       const Blueprint& plan);
  Result<void> link(Task& task, const InodeRef& directory, std::string_view name, Inode& entry);
  Result<void> erase(Task& task, const InodeRef& directory, std::string_view name,
                     bool leave_whiteout);
  Result<void> move(Task& task, const InodeRef& directory, std::string_view name,
                    const InodeRef& to, std::string_view new_name, bool leave_whiteout);
  Result<void> exchange(Task& task, const InodeRef& directory, std::string_view name,
                        const InodeRef& to, std::string_view new_name);

  Result<Stored> create_unnamed(Task& task, const Record& record);
  // For a directory or a stub.
  Result<void> save_record(Task& task, const Stored& file);
  // Gives a stub the body that `file` names.
  Result<void> save_body(Task& task, const Stored& file);
  // Frees what a stub stood for, once its last name has gone.
  void release(Task& task, const Stored& file);

  // An empty file that is fit to be the body of `record`. Discard it after use, linked or not.
  Result<Draft> create_draft(Task& task, const Record& record);
  void discard(Task& task, const Slot& slot);

 private:
  using Builder = FunctionRef<Result<void>(const Slot&)>;

  [[nodiscard]] NewNode body_for(const Record& record, std::string link_target = {}) const;
  [[nodiscard]] std::string fresh_key() const;
  Result<InodeRef> subdirectory(Task& task, const InodeRef& parent, std::string_view name);
  Result<InodeRef> common_directory(Task& task, InodeRef& known, std::string_view name);
  Result<Slot> slot_for(Task& task, const InodeRef& directory, std::string_view name);
  Result<Slot> draft_slot(Task& task);
  Result<Found> interpret(Task& task, const InodeRef& entry);
  Result<void> load_stub(Task& task, Stored& file);
  Result<InodeRef> create_marker(Task& task, const Slot& slot, std::string target);
  Result<void> create_whiteout(Task& task, const Slot& slot);
  Result<InodeRef> create_body(Task& task, const Slot& slot, const Blueprint& plan);
  Result<void> build(Task& task, const Slot& slot, const Blueprint& plan, Stored& file);
  Result<void> place(Task& task, const Slot& slot, bool single_step, Builder make);
  Result<void> vacate(Task& task, const Slot& slot);

  InodeRef root_;
  bool faithful_;
  Uid uid_ = 0;  // The root's, which every file can have.
  Gid gid_ = 0;
  InodeRef files_;  // These two are made when first needed.
  InodeRef work_;
};

}  // namespace cordon::sentry::overlay
