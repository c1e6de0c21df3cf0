// The tree of files that a sandbox will have, while it is being planned.
#pragma once

#include <string>
#include <vector>

#include "tools/cordon/cli/host_view.h"
#include "tools/cordon/sandbox/sandbox.h"

namespace cordon::cli {

class Layout {
 public:
  // In order of precedence.
  enum class Origin : uint8_t { kDefault, kHome, kEssential, kWorkspace, kVolume };

  struct Entry {
    control::Mount mount;
    Origin origin = Origin::kDefault;
    sandbox::HostPath source;  // If it is a HostTree.

    // Null if it is something else.
    [[nodiscard]] const control::HostTree* host_tree() const {
      return std::get_if<control::HostTree>(&mount.source);
    }
  };

  // Entries may come in any order. One replaces another at the same path, unless that one has
  // precedence. A workspace or a volume also replaces the defaults beneath it.
  void add(control::Mount mount, Origin origin = Origin::kDefault);
  void add_host(sandbox::HostPath source, std::string path, control::Sharing sharing,
                Origin origin = Origin::kDefault);
  // Removes what has this origin at or beneath `path`.
  void remove(std::string_view path, Origin origin);
  // Repeats the host's symlinks on the way to `file`, so that the same names lead to it.
  void add_links_to(const Resolved& file, Origin origin = Origin::kDefault);

  // Parents come first.
  [[nodiscard]] const std::vector<Entry>& entries() const { return entries_; }
  std::vector<Entry>& entries() { return entries_; }
  // The innermost mount that holds `path`.
  [[nodiscard]] const Entry* tree_at(std::string_view path) const;
  // Whether the host's `path` is at the same path in the sandbox, unless it is hidden.
  [[nodiscard]] bool mirrors(std::string_view path) const;
  [[nodiscard]] bool has_entry_at(std::string_view path) const;
  // A host tree brings its own symlinks.
  [[nodiscard]] bool is_needed(const Entry& entry) const;

  // `store_directory` holds the entries' stores, if any has one.
  [[nodiscard]] sandbox::Container container(const std::string& store_directory = "") const;

 private:
  void insert(Entry entry);

  std::vector<Entry> entries_;
};

}  // namespace cordon::cli
