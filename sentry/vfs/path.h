#pragma once

#include <memory>
#include <optional>
#include <string>

#include "sentry/abi/types.h"

namespace cordon::sentry {

class Dentry;
class Inode;
class Mount;

inline constexpr Fd kCurrentDirectory{-100};

// A place in a mount namespace.
struct Path {
  std::shared_ptr<Mount> mount;
  std::shared_ptr<Dentry> dentry;

  [[nodiscard]] Inode& inode() const;
  // As /proc shows it to a task with that `root`: "/a/b", "/a/b (deleted)" or "pipe:[7]".
  [[nodiscard]] std::string describe(const Path& root) const;
  // The absolute path by which a task with that `root` gets here, if this lies below it.
  [[nodiscard]] std::optional<std::string> text_from(const Path& root) const;
  // Whether this is `root` or lies below it, in the same mount or in one further down.
  [[nodiscard]] bool is_within(const Path& root) const;
  bool operator==(const Path&) const = default;
};

// What CLONE_FS shares.
struct FsContext {
  Path root;
  Path cwd;
  uint32_t umask = 022;
};

}  // namespace cordon::sentry
