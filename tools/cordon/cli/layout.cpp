#include "tools/cordon/cli/layout.h"

#include <algorithm>

#include "tools/cordon/text/text.h"

namespace cordon::cli {
namespace {

bool is_tree(const control::Mount& mount) {
  return std::holds_alternative<control::HostTree>(mount.source) ||
         std::holds_alternative<control::Tmpfs>(mount.source) ||
         std::holds_alternative<control::KernelTree>(mount.source);
}

ptrdiff_t depth(std::string_view path) {
  return path == "/" ? 0 : std::count(path.begin(), path.end(), '/');
}

}  // namespace

void Layout::add(control::Mount mount, Origin origin) { insert({std::move(mount), origin}); }

void Layout::add_host(sandbox::HostPath source, std::string path, control::Sharing sharing,
                      Origin origin) {
  insert({{std::move(path), control::HostTree{.sharing = sharing}}, origin, std::move(source)});
}

void Layout::remove(std::string_view path, Origin origin) {
  std::erase_if(entries_, [&](const Entry& entry) {
    return entry.origin == origin && is_within(entry.mount.path, path);
  });
}

void Layout::add_links_to(const Resolved& file, Origin origin) {
  for (const Symlink& link : file.followed) add({link.path, control::Symlink{link.target}}, origin);
}

void Layout::insert(Entry entry) {
  const auto replaces = [](const Entry& winner, const Entry& loser) {
    if (winner.mount.path == loser.mount.path) return winner.origin >= loser.origin;
    return winner.origin >= Origin::kWorkspace && loser.origin == Origin::kDefault &&
           is_within(loser.mount.path, winner.mount.path);
  };
  std::erase_if(entries_, [&](const Entry& old) { return replaces(entry, old); });
  for (const Entry& old : entries_) {
    if (replaces(old, entry)) return;
  }
  const auto deeper = std::find_if(entries_.begin(), entries_.end(), [&](const Entry& old) {
    return depth(old.mount.path) > depth(entry.mount.path);
  });
  entries_.insert(deeper, std::move(entry));
}

const Layout::Entry* Layout::tree_at(std::string_view path) const {
  const auto found = std::find_if(entries_.rbegin(), entries_.rend(), [&](const Entry& entry) {
    return is_tree(entry.mount) && is_within(path, entry.mount.path);
  });
  return found == entries_.rend() ? nullptr : &*found;
}

bool Layout::mirrors(std::string_view path) const {
  const Entry* tree = tree_at(path);
  return tree != nullptr && tree->source.path == tree->mount.path;
}

bool Layout::has_entry_at(std::string_view path) const {
  return std::any_of(entries_.begin(), entries_.end(),
                     [&](const Entry& entry) { return entry.mount.path == path; });
}

bool Layout::is_needed(const Entry& entry) const {
  return !std::holds_alternative<control::Symlink>(entry.mount.source) ||
         !mirrors(entry.mount.path);
}

sandbox::Container Layout::container(const std::string& store_directory) const {
  sandbox::Container container;
  // A store is in export 0 unless it says otherwise.
  if (!store_directory.empty())
    container.exports.push_back({.path = store_directory, .is_private = true});
  for (const Entry& entry : entries_) {
    if (const control::HostTree* tree = entry.host_tree()) {
      container.mount_host(entry.source, entry.mount.path, tree->sharing);
      std::get<control::HostTree>(container.mounts.back().source).owner = tree->owner;
      container.mounts.back().read_only = entry.mount.read_only;
      container.mounts.back().store = entry.mount.store;
    } else if (is_needed(entry)) {
      container.mounts.push_back(entry.mount);
    }
  }
  return container;
}

}  // namespace cordon::cli
