#pragma once

#include "sentry/fs/host/inode.h"

namespace cordon::sentry {

class HostDirectory : public HostInode {
 public:
  using HostInode::HostInode;
  ~HostDirectory() override;

  void prepare_walk(Task& task, std::string_view name, std::string_view rest) override;
  Result<InodeRef> lookup(Task& task, std::string_view name) override;
  [[nodiscard]] bool lookups_are_stable() const override { return host().trusts_names(); }
  Result<std::vector<DirectoryEntry>> list(Task& task) override;
  Result<InodeRef> create(Task& task, std::string_view name, const NewNode& node) override;
  Result<InodeRef> create_unnamed(Task& task, const NewNode& node) override;
  Result<void> link(Task& task, std::string_view name, Inode& target) override;
  Result<void> remove(Task& task, std::string_view name, Inode& child) override;
  Result<void> rename(Task& task, std::string_view name, Inode& to, std::string_view new_name,
                      RenameMode mode) override;
  Result<void> sync(Task& task) override;

  // The guest wants to read `name`. If it seems to be going through the directory, this has the
  // gofer open that file along with the next ones. The caller has the turn.
  void open_ahead(Task& task, std::string_view name);

 private:
  // All the entries of a directory on a frozen file system, sorted by name.
  struct Listing {
    std::vector<gofer::Entry> entries;
    Charge charge;
    bool has_hidden = false;

    [[nodiscard]] const gofer::Entry* find(std::string_view name) const;
  };

  [[nodiscard]] std::shared_ptr<const Listing> cached_listing() const;
  // Keeps a copy of `first` if it is the whole directory, and there is room.
  void cache_listing(const gofer::List::Reply& first);
  [[nodiscard]] bool listing_would_pay() const;
  Result<gofer::List::Reply> list_from(Task& task, int64_t position);
  Result<gofer::Status> status_of(Task& task, std::string_view name);

  [[nodiscard]] Result<gofer::Name> entry(std::string_view name) const;
  // The inode of the file that has been found under `name`.
  Result<InodeRef> adopt(std::string_view name, gofer::Status status);
  // Takes in that `child`, which may be null, has lost `name`.
  void disown(std::string_view name, HostInode* child, gofer::Held file);

  // Counts the space that a name has freed. `file` is what had it, and `child` its inode or null.
  void note_removal(HostInode* child, const gofer::Status& file);

  std::weak_ptr<const Listing> listing_;
  uint32_t lookups_ = 0;     // That took a call, since the last listing.
  bool unlistable_ = false;  // Too large to keep, or unreadable.
  // Since the guest last listed it: how many opens have taken a call, and what follows the last.
  std::optional<uint32_t> opens_;
  size_t next_to_open_ = 0;
};

}  // namespace cordon::sentry
