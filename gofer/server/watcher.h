// Passes on what the host's inotify says of exported files. The sentry does not get the inotify
// descriptor, since that would tell it the names of hidden files.
#pragma once

#include <map>

#include "gofer/server/tree.h"

namespace cordon::gofer {

class Watcher {
 public:
  // The user's allowance on the host is shared with all their other programs.
  static constexpr size_t kMaxWatches = 16384;

  // A descriptor's number after `descriptor_prefix` makes a path that leads to its file.
  explicit Watcher(std::string descriptor_prefix) : prefix_(std::move(descriptor_prefix)) {}

  [[nodiscard]] bool has(Handle handle) const { return watches_.contains(handle); }
  // `file` is at `path`. Gives the sentry's end of the socket, the first time.
  Result<UniqueFd> add(Handle handle, const Tree& tree, Names path, const HostFile& file);
  void remove(Handle handle);

  // Passes changes on until `fd` has something to read.
  Result<void> work_until_readable(int fd);
  // Passes on those that have come, but for any to these entries, where "" is a file itself.
  void pass_on(std::span<const std::string> own_doing = {});

 private:
  struct Watched {
    int number;  // The host's, which is the same for each watch of a file.
    const Tree* tree;
    std::vector<std::string> path;
  };

  Result<void> start();
  [[nodiscard]] static bool may_tell(const Watched& watched, const Change& change);
  void send(const Change& change);

  std::string prefix_;
  UniqueFd inotify_;
  UniqueFd socket_;
  UniqueFd peer_;  // Until it is handed over.
  bool has_lost_changes_ = false;
  std::map<Handle, Watched> watches_;
  std::multimap<int, Handle> handles_;
};

}  // namespace cordon::gofer
