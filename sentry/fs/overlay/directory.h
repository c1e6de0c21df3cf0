#pragma once

#include <map>

#include "sentry/fs/overlay/node.h"

namespace cordon::sentry::overlay {

class Directory : public Node {
 public:
  using Node::Node;

  Result<InodeRef> lookup(Task& task, std::string_view name) override;
  [[nodiscard]] bool lookups_are_stable() const override;
  Result<std::vector<DirectoryEntry>> list(Task& task) override;
  Result<InodeRef> create(Task& task, std::string_view name, const NewNode& node) override;
  Result<InodeRef> create_unnamed(Task& task, const NewNode& node) override;
  Result<void> link(Task& task, std::string_view name, Inode& target) override;
  Result<void> remove(Task& task, std::string_view name, Inode& child) override;
  Result<void> rename(Task& task, std::string_view name, Inode& to, std::string_view new_name,
                      RenameMode mode) override;

  // The names that may not stand for what they do in the lower half.
  Result<std::vector<std::string>> upper_names(Task& task);

 private:
  friend class Node;

  // These give null if there is no such name.
  Result<InodeRef> find_lower(Task& task, std::string_view name);
  Result<NodeRef> lower_child(std::string_view name, InodeRef lower);
  void forget_lower_child(std::string_view name, const Node& child);

  // These ask the volume's guard, if it has one.
  Result<void> check_entry(Task& task, gofer::Operation operation, std::string_view name,
                           FileType type) const;
  Result<void> check_move(Task& task, std::string_view name, const Directory& to,
                          std::string_view new_name);

  // The rest needs the volume's Lock.
  Result<NodeRef> find(Task& task, std::string_view name);
  Result<NodeRef> upper_child(Task& task, std::string_view name, Stored stored);
  Result<std::vector<DirectoryEntry>> merge(Task& task);
  Result<bool> prepare_for_entry(Task& task, std::string_view name);
  static Result<void> check_removable(Task& task, Node& node);
  Result<void> exchange(Task& task, std::string_view name, Node& source, Directory& to,
                        std::string_view new_name, Node& target);

  // The entries that are in use and have no upper half.
  std::map<std::string, Node*, std::less<>> lower_children_;
};

}  // namespace cordon::sentry::overlay
