// Passes on what the host's inotify says of exported files. The sentry does not get the inotify
// descriptor, since that would tell it the names of hidden files.
#pragma once

#include <map>

#include "gofer/server/echo.h"
#include "gofer/server/tree.h"

namespace cordon::gofer {

class Watcher {
 public:
  // The user's allowance on the host is shared with all their other programs.
  static constexpr size_t kMaxWatches = 16384;

  struct Means {
    // The ends of a pair that does not block, since a confined gofer can make no socket. Without
    // them nothing can be watched.
    std::pair<UniqueFd, UniqueFd> sockets;
    // A descriptor's number after this makes a path that leads to its file.
    std::string descriptor_prefix = "/proc/self/fd/";
  };

  explicit Watcher(Means means)
      : prefix_(std::move(means.descriptor_prefix)),
        socket_(std::move(means.sockets.first)),
        peer_(std::move(means.sockets.second)) {}

  [[nodiscard]] bool is_watching() const { return !watches_.empty(); }
  [[nodiscard]] bool has(Handle handle) const { return watches_.contains(handle); }
  // `file` is at `place`. Gives the sentry's end of the socket, the first time.
  Result<UniqueFd> add(Handle handle, const Place& place, const Tree& tree, const HostFile& file);
  void remove(Handle handle);

  // What is hidden in a directory depends on where it is, so one tells of its entries only while it
  // is where it was last seen.
  void note_place(const Tree& tree, Names path, Identity file);
  void note_swap(const Tree& tree, Names one, Names other);

  // Passes changes on until `fd` has something to read.
  Result<void> work_until_readable(int fd);
  // Passes on those that have come.
  void pass_on(const Echo& left_out = {});

 private:
  struct Watched {
    int number;  // The host's, which is the same for each watch of a file.
    Identity identity;
    Handle root;
    const Tree* tree;
    std::string path;  // Of a directory, with a slash after each name. Shorter than PATH_MAX.
  };

  Result<void> start();
  void swap_prefixes(const Tree& tree, const std::string& one, const std::string& other);
  [[nodiscard]] static bool is_echo(const Watched& watched, const Change& change, const Echo& echo);
  [[nodiscard]] static bool may_tell(const Watched& watched, const Change& change);
  void send(const Change& change);

  std::string prefix_;
  UniqueFd inotify_;
  UniqueFd socket_;
  UniqueFd peer_;  // Until it is handed over.
  bool has_lost_changes_ = false;
  std::map<Handle, Watched> watches_;
  std::multimap<int, Handle> handles_;
  std::multimap<Identity, Handle> directories_;
};

}  // namespace cordon::gofer
