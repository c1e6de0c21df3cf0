// From the text of a path to a place.
#pragma once

#include <string>
#include <string_view>

#include "sentry/kernel/credentials.h"
#include "sentry/vfs/mount.h"

namespace cordon::sentry {

inline constexpr size_t kMaxNameSize = 255;

struct ResolveOptions {
  bool follow = true;                        // A symbolic link in the last component.
  bool allow_empty = false;                  // An empty path stands for the descriptor's file.
  uint64_t restrictions = 0;                 // The RESOLVE_* flags of openat2.
  const Credentials* credentials = nullptr;  // Null: the task's own.

  // From AT_SYMLINK_NOFOLLOW and AT_EMPTY_PATH.
  static ResolveOptions from_at_flags(uint32_t flags);
};

// A relative `path` starts at `directory`, which may be kCurrentDirectory.
Result<Path> resolve(Task& task, Fd directory, std::string_view path,
                     const ResolveOptions& options = {});

// The place of an open file, O_PATH or not, or the current directory for kCurrentDirectory.
Result<Path> place_of(const Task& task, Fd fd);

// One walk along a path, for callers that treat the last component in a way of their own.
class Walk {
 public:
  enum class Last { kName, kDot, kDotDot, kRoot };

  // `path` must outlive the walk.
  Walk(Task& task, std::string_view path, const ResolveOptions& options = {});
  Walk(const Walk&) = delete;
  Walk& operator=(const Walk&) = delete;

  // Goes from `directory` to the one that holds the last component, which the task may search.
  Result<void> start(Fd directory);

  [[nodiscard]] const Path& directory() const { return here_; }
  [[nodiscard]] Last last() const { return last_; }
  [[nodiscard]] std::string_view name() const { return name_; }
  [[nodiscard]] bool has_trailing_slash() const { return !rest_.empty(); }

  // Takes the last component, wherever it leads.
  Result<Path> finish();
  // The same for O_CREAT: if the name that it leads to is missing, has `create` make it.
  Result<Path> finish_creating(FunctionRef<Result<Path>(const Path&, std::string_view)> create);

 private:
  [[nodiscard]] bool restricted(uint64_t restrictions) const;
  Result<void> go_to_start(Fd directory);
  Result<void> go_to_root();
  Result<void> go_to_last();
  void take_component();
  Result<bool> advance(bool follow);
  Result<void> ascend();
  Result<Path> arrive();
  Result<void> enter_mounts(Path& path) const;
  Result<bool> follow_link(const Path& link);

  Task& task_;
  ResolveOptions options_;
  const Credentials& credentials_;
  Path root_;
  Path here_;
  std::string expansion_;  // What is left of the path, once a link has been put in.
  std::string_view name_;
  std::string_view rest_;  // What follows `name_`.
  Last last_ = Last::kRoot;
  int links_followed_ = 0;
};

}  // namespace cordon::sentry
