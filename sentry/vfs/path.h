#pragma once

#include <memory>
#include <string>

namespace cordon::sentry {

class Dentry;
class Inode;
class Mount;

// A place in a mount namespace.
struct Path {
  std::shared_ptr<Mount> mount;
  std::shared_ptr<Dentry> dentry;

  [[nodiscard]] Inode& inode() const;
  // As /proc shows it to a task with that `root`: "/a/b", "/a/b (deleted)" or "pipe:[7]".
  [[nodiscard]] std::string describe(const Path& root) const;
  bool operator==(const Path&) const = default;
};

// What CLONE_FS shares.
struct FsContext {
  Path root;
  Path cwd;
  uint32_t umask = 022;
};

}  // namespace cordon::sentry
